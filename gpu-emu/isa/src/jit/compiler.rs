//! Compiling segments: row loops, the scalar code around them, calls to handlers, and branches.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;

use foldhash::HashMap;
use iced_x86::Code::*;
use iced_x86::Register::{AL, EAX, ECX, EDX, R12D, R14D, RAX, RCX, RDI, RSI};
use offlane_arch::{ScalarOp, WaveSize};

use super::abi::{self, CONTEXT, LANE, LANES_LEFT, WAVE, WORKSPACE};
use super::access::Route;
use super::allocator::Allocator;
use super::assembler::{Assembler, Label, MachineCode, at, x86};
use super::graph::Graph;
use super::liveness::{Live, SCC, Selected, live_after};
use super::row_loop::{Constants, Item, Placement, RowLoop};
use super::transfer::Transfer;
use super::window::load_row_mask;
use super::{body, count, scalar};
use crate::ir::{Access, Action, Condition, Operation, Scalar, Space, Value};
use crate::state::EXEC;
use crate::step::{Step, detail};

pub(super) struct Compiler<'a> {
    asm: Assembler,
    wave_size: WaveSize,
    steps: &'a [Step],
    /// The address of each step's code, or zero.
    entries: &'a [AtomicUsize],
    /// Where the segments that are being compiled begin, by their first steps.
    starts: HashMap<usize, Label>,
    /// The label of code that returns to the interpreter, at the step whose index is in EDX.
    leave: Label,
    /// Like `leave`, with the index in EAX.
    stopped: Label,
    transfers: Vec<Transfer>,
    bail_outs: Vec<BailOut>,
}

/// Code that has the interpreter run some steps when the compiled code cannot. It is placed after
/// all the hot code.
struct BailOut {
    label: Label,
    resume: Label,
    steps: Vec<Range<u32>>,
    /// For a row loop, the masks that its earlier rows have computed, and whether EXEC is among
    /// them.
    masks: Option<(Vec<(Value, i32)>, bool)>,
}

impl<'a> Compiler<'a> {
    /// The caller must then call `segment` once for each step in `starts`.
    pub(super) fn new(
        is_evex: bool,
        wave_size: WaveSize,
        steps: &'a [Step],
        entries: &'a [AtomicUsize],
        starts: impl Iterator<Item = usize>,
    ) -> Self {
        let mut asm = Assembler::new(is_evex);
        let (leave, stopped) = (asm.label(), asm.label());
        let starts = starts.map(|step| (step, asm.label())).collect();
        Self {
            starts,
            asm,
            wave_size,
            steps,
            entries,
            leave,
            stopped,
            transfers: Vec::new(),
            bail_outs: Vec::new(),
        }
    }

    /// Compiles a segment, and returns the label of its code. With `falls_through`, the segment
    /// that is compiled next must be the one that follows it in the routine.
    pub(super) fn segment(
        &mut self,
        segment: &[Selected],
        live_at_end: Live,
        route: impl Fn(&Access, &Step) -> Option<Route>,
        falls_through: bool,
    ) -> Label {
        let (start, mut constants, mut rows) = (
            self.starts[&(segment[0].steps.start as usize)],
            Constants::default(),
            self.row_loop(),
        );
        self.asm.bind(start);
        for (selected, live_after) in segment.iter().zip(live_after(segment, live_at_end)) {
            let Selected { operation, steps, is_last } = selected;
            let Some(operation) = operation.as_ref().filter(|it| !it.is_indirect()) else {
                self.finish_loop(&mut rows);
                self.interpret(steps);
                constants.clear();
                continue;
            };
            let route = match operation {
                Operation::Access(access) => route(access, &self.steps[steps.end as usize - 1]),
                _ => None,
            };
            let item = Item { operation, steps, is_last: *is_last, live_after, route };
            self.item(&item, &mut rows, &constants);
            note_constants(operation, &mut constants);
        }
        self.finish_loop(&mut rows);
        if let Some(last) = segment.last().filter(|_| !falls_through) {
            self.go_to(last.steps.end as usize);
        }
        start
    }

    pub(super) fn finish(mut self) -> MachineCode {
        self.transfers.iter().for_each(|transfer| transfer.finish(&mut self.asm));
        for bail_out in std::mem::take(&mut self.bail_outs) {
            self.bail_out(bail_out);
        }
        self.asm.bind(self.stopped);
        x86!(self.asm, Mov_r32_rm32, EDX, EAX);
        self.asm.bind(self.leave);
        x86!(self.asm, Retnq);
        self.asm.finish()
    }

    fn row_loop<'b>(&self) -> RowLoop<'b> {
        RowLoop::new(self.asm.is_evex, self.wave_size)
    }

    fn item<'b>(&mut self, item: &Item<'b>, rows: &mut RowLoop<'b>, constants: &Constants) {
        if *item.operation == Operation::GroupFence {
            return;
        } else if rows.is_full(Allocator::registers(&self.asm)) {
            self.finish_loop(rows);
        }
        if rows.add(item, constants).is_some() {
            return;
        }
        let is_movable = match item.operation {
            Operation::Access(access) => access.space.is_scalar() && access.action == Action::Load,
            operation => matches!(operation, Operation::Scalar { .. } | Operation::CountAccess(_)),
        };
        match if is_movable { rows.place(item) } else { Placement::Neither } {
            Placement::Before => self.outside_loop(item),
            Placement::After => {}
            Placement::Neither => {
                self.finish_loop(rows);
                if rows.add(item, constants).is_none() {
                    self.outside_loop(item);
                }
            }
        }
    }

    /// Emits an operation that is not part of a row loop.
    fn outside_loop(&mut self, item: &Item<'_>) {
        let step = &self.steps[item.steps.end as usize - 1];
        match *item.operation {
            Operation::Scalar { function: Scalar::Op(op), dst, src } => {
                if scalar::operate(&mut self.asm, op, dst, src, item.live_after.has_any(SCC))
                    .is_none()
                {
                    self.interpret(item.steps);
                }
            }
            Operation::Access(
                ref access @ Access {
                    action: Action::Load,
                    space: Space::ScalarGlobal,
                    size: 4..,
                    ..
                },
            ) => {
                let (spec, label, resume) =
                    (detail!(step, Access(spec) => spec), self.asm.label(), self.asm.label());
                scalar::load_words(
                    &mut self.asm,
                    access,
                    [spec.base, spec.sdata, spec.hint],
                    label,
                );
                self.asm.bind(resume);
                let steps = vec![item.steps.clone()];
                self.bail_outs.push(BailOut { label, resume, steps, masks: None });
            }
            Operation::Count => {
                let (label, resume, steps) =
                    (self.asm.label(), self.asm.label(), vec![item.steps.clone()]);
                count::count(&mut self.asm, step, self.wave_size, label);
                self.asm.bind(resume);
                self.bail_outs.push(BailOut { label, resume, steps, masks: None });
            }
            Operation::Branch { condition, .. } => {
                self.branch(condition, item.steps.start, detail!(step, Branch(target) => *target))
            }
            _ => self.interpret(item.steps),
        }
    }

    /// Emits a branch. The branch that would end the wave's turn is left to the interpreter.
    fn branch(&mut self, condition: Condition, step: u32, target: usize) {
        let (not_taken, asm) = (self.asm.label(), &mut self.asm);
        if let Condition::Zero(value) | Condition::NotZero(value) = condition {
            let compare = if value.words() == 1 { Cmp_rm32_imm8 } else { Cmp_rm64_imm8 };
            let register = self.steps[step as usize].scalars[0].register;
            x86!(asm, compare, abi::scalar(register), 0);
            let is_zero = matches!(condition, Condition::Zero(_));
            asm.jump(if is_zero { Jne_rel32_64 } else { Je_rel32_64 }, not_taken);
        }
        x86!(asm, Mov_r32_imm32, EDX, step);
        x86!(asm, Cmp_rm32_imm8, at(CONTEXT, abi::BRANCHES), 1);
        asm.jump(Jbe_rel32_64, self.leave);
        x86!(asm, Sub_rm32_imm8, at(CONTEXT, abi::BRANCHES), 1);
        self.go_to(target);
        self.asm.bind(not_taken);
    }

    /// Jumps to the code of `step`, or returns if it has none yet.
    fn go_to(&mut self, step: usize) {
        let asm = &mut self.asm;
        if let Some(&label) = self.starts.get(&step) {
            return asm.jump(Jmp_rel32_64, label);
        }
        x86!(asm, Mov_r64_imm64, RAX, self.entries[step].as_ptr().expose_provenance() as u64);
        x86!(asm, Mov_r64_rm64, RAX, at(RAX, 0));
        x86!(asm, Mov_r32_imm32, EDX, step as u32);
        x86!(asm, Test_rm64_r64, RAX, RAX);
        asm.jump(Je_rel32_64, self.leave);
        x86!(asm, Jmp_rm64, RAX);
    }

    /// Emits a call of a function in `abi`. Its last two arguments must already be in RDX and RCX.
    fn call(&mut self, function: *const ()) {
        let asm = &mut self.asm;
        x86!(asm, VEX_Vzeroupper);
        x86!(asm, Mov_r64_rm64, RDI, CONTEXT);
        x86!(asm, Mov_r64_rm64, RSI, WAVE);
        x86!(asm, Mov_r64_imm64, RAX, function.expose_provenance() as u64);
        x86!(asm, Call_rm64, RAX);
    }

    fn interpret(&mut self, steps: &Range<u32>) {
        self.call_on_steps(abi::interpret as *const (), steps);
    }

    fn call_on_steps(&mut self, function: *const (), steps: &Range<u32>) {
        x86!(self.asm, Mov_r32_imm32, EDX, steps.start);
        x86!(self.asm, Mov_r32_imm32, ECX, steps.end);
        self.call(function);
        x86!(self.asm, Test_rm32_r32, EAX, EAX);
        self.asm.jump(Jns_rel32_64, self.stopped);
    }

    /// Loads or stores a mask of the wave's size.
    fn move_mask(&mut self, is_load: bool, register: iced_x86::Register, scalar: u8) {
        let narrow = if register == RAX { EAX } else { R14D };
        let (asm, place) = (&mut self.asm, abi::scalar(scalar));
        match (self.wave_size, is_load) {
            (WaveSize::Wave32, true) => x86!(asm, Mov_r32_rm32, narrow, place),
            (WaveSize::Wave32, false) => x86!(asm, Mov_rm32_r32, place, narrow),
            (WaveSize::Wave64, true) => x86!(asm, Mov_r64_rm64, register, place),
            (WaveSize::Wave64, false) => x86!(asm, Mov_rm64_r64, place, register),
        }
    }

    /// Emits `rows` and the scalar operations after it, and begins another loop.
    fn finish_loop(&mut self, rows: &mut RowLoop<'_>) {
        let mut rows = std::mem::replace(rows, self.row_loop());
        if rows.steps.is_empty() {
            return;
        }
        let (masks, [label, resume, some_inactive, done]) =
            (rows.finish(), [(); 4].map(|()| self.asm.label()));
        x86!(self.asm, Xor_r32_rm32, R12D, R12D);
        self.move_mask(true, LANES_LEFT, EXEC);
        for &(_, variable) in &masks {
            x86!(self.asm, Mov_rm64_r64, at(WORKSPACE, variable), LANE);
        }
        for base in &rows.accesses.bases {
            x86!(self.asm, Mov_r32_imm32, EDX, base.step);
            x86!(self.asm, Lea_r64_m, RCX, at(WORKSPACE, base.variable));
            let find =
                if base.is_private { abi::find_base::<true> } else { abi::find_base::<false> };
            self.call(find as *const ());
            x86!(self.asm, Test_rm8_r8, AL, AL);
            self.asm.jump(Je_rel32_64, label);
            x86!(
                self.asm,
                Cmp_rm32_imm32,
                at(WORKSPACE, base.variable + abi::LIMIT),
                base.least_limit
            );
            self.asm.jump(Jb_rel32_64, label);
        }

        let all = if self.wave_size == WaveSize::Wave32 {
            (Cmp_rm32_imm8, R14D)
        } else {
            (Cmp_rm64_imm8, LANES_LEFT)
        };
        x86!(self.asm, all.0, all.1, -1);
        self.asm.jump(Jne_rel32_64, some_inactive);
        self.each_row(&rows.graph, true, label);
        self.asm.jump(Jmp_rel32_64, done);
        self.asm.bind(some_inactive);
        self.each_row(&rows.graph, false, label);
        self.asm.bind(done);

        for &(registers, variable) in &masks {
            x86!(self.asm, Mov_r64_rm64, RAX, at(WORKSPACE, variable));
            self.move_mask(false, RAX, index_of(registers));
        }
        rows.deferred.iter().for_each(|item| self.outside_loop(item));
        self.asm.bind(resume);
        if rows.graph.can_bail_out() || !rows.accesses.bases.is_empty() {
            let masks = Some((masks, rows.writes_exec()));
            self.bail_outs.push(BailOut { label, resume, steps: rows.steps, masks });
        }
    }

    /// Emits the loop over the rows. With `is_full`, the loop assumes that all lanes are active,
    /// and needs no masks.
    fn each_row(&mut self, graph: &Graph, is_full: bool, bail_out: Label) {
        let asm = &mut self.asm;
        let [row, next] = [(); 2].map(|()| asm.label());
        if is_full {
            body::load_active_lanes(asm);
            asm.bind(row);
        } else {
            asm.bind(row);
            load_row_mask(asm, EAX);
            x86!(asm, Test_rm32_r32, EAX, EAX);
            asm.jump(Je_rel32_64, next);
            body::load_active_lanes(asm);
        }
        self.transfers.extend(body::emit(asm, graph, self.wave_size, is_full, bail_out));
        asm.bind(next);
        x86!(asm, Add_rm32_imm8, R12D, asm.lanes());
        x86!(asm, Shr_rm64_imm8, LANES_LEFT, asm.lanes());
        asm.jump(Jne_rel32_64, row);
    }

    fn bail_out(&mut self, BailOut { label, resume, mut steps, masks }: BailOut) {
        let saved_exec = at(WORKSPACE, abi::SAVED_EXEC);
        self.asm.bind(label);
        if masks.is_some() {
            self.move_mask(true, RAX, EXEC);
            x86!(self.asm, Mov_rm64_r64, saved_exec, RAX);
            x86!(self.asm, VEX_Shlx_r64_rm64_r64, RAX, LANES_LEFT, LANE);
            self.move_mask(false, RAX, EXEC);
        }
        steps.dedup_by(|later, earlier| {
            let is_next = earlier.end == later.start;
            earlier.end = if is_next { later.end } else { earlier.end };
            is_next
        });
        steps.iter().for_each(|steps| self.call_on_steps(abi::take_over as *const (), steps));
        if let Some((masks, writes_exec)) = masks {
            for (registers, variable) in masks {
                self.move_mask(true, RAX, index_of(registers));
                x86!(self.asm, Or_r64_rm64, RAX, at(WORKSPACE, variable));
                self.move_mask(false, RAX, index_of(registers));
            }
            if !writes_exec {
                x86!(self.asm, Mov_r64_rm64, RAX, saved_exec);
                self.move_mask(false, RAX, EXEC);
            }
        }
        self.asm.jump(Jmp_rel32_64, resume);
    }
}

fn index_of(registers: Value) -> u8 {
    registers.first().expect("a mask in registers").scalar_index()
}

fn note_constants(operation: &Operation, constants: &mut Constants) {
    for reg in operation.results().into_iter().flat_map(Value::regs) {
        constants.remove(&reg);
    }
    if let Operation::Scalar {
        function: Scalar::Op(ScalarOp::s_mov_b32 | ScalarOp::s_mov_b64),
        dst,
        src: [Value::Constant { bits, .. }, _],
    } = *operation
    {
        constants.extend(dst.regs().zip([bits as u32, (bits >> 32) as u32]));
    }
}
