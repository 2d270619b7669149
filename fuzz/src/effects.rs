//! An instrument that holds each instruction to what it says that it reads and writes.

use offlane_arch::{Instruction, MemoryOp, Mode, Op, Register, Target, Traits};
use offlane_isa::ir::{Reg, Value};
use offlane_isa::{Context, Event, Hooks, Instrument, Observer, Position, Selector, Site, Vector};

/// All that instructions of `target` can name.
pub(crate) fn registers(target: &Target) -> impl Iterator<Item = Register> + use<> {
    let vectors = 0..usize::from(target.limits.vgprs);
    vectors.chain(Register::VECTORS..Register::COUNT).filter_map(Register::at)
}

pub(crate) struct EffectsAudit(pub(crate) &'static Target);

impl Instrument for EffectsAudit {
    fn selector(&self) -> Selector {
        |site| {
            assert_operations_keep_to_effects(site);
            Hooks::INSTRUCTION
        }
    }

    fn observe(&self, group: &Position) -> Box<dyn Observer> {
        Box::new(Group { target: self.0, waves: (0..group.waves).map(|_| None).collect() })
    }
}

fn assert_operations_keep_to_effects(site: &Site<'_>) {
    let (instruction, mut effects) = (site.instruction, site.instruction.effects());
    if effects.is_indirect || site.operations().any(|it| it.is_indirect()) {
        return;
    }
    // These change EXEC on the way, and put it back.
    let has_own_lanes = matches!(
        instruction.op(),
        Op::CrossLane(_)
            | Op::Matrix(_)
            | Op::Image(_)
            | Op::Memory(MemoryOp::Formatted { .. } | MemoryOp::LoadTransposed { .. })
    ) || instruction.memory_fields().gds
        || instruction.opcode.has(Traits::UNIFORM);
    if instruction.dpp().is_some() || has_own_lanes {
        effects.reads.insert(Register::ExecLo, 2);
        effects.writes.insert(Register::ExecLo, 2);
    }
    let named = |value: Value| value.regs().filter_map(Reg::register);
    for operation in site.operations() {
        for register in operation.sources().into_iter().flat_map(named) {
            assert!(effects.reads.contains(register), "`{instruction}` reads {register}");
        }
        for register in operation.results().into_iter().flat_map(named) {
            assert!(effects.writes.contains(register), "`{instruction}` writes {register}");
            effects.reads.insert(register, 1);
        }
    }
}

struct Group {
    target: &'static Target,
    /// Each wave's latest instruction, and its registers before that.
    waves: Vec<Option<(Instruction, Vec<Vector>)>>,
}

impl Group {
    fn assert_only_results_changed(&mut self, wave: &Context<'_>) {
        let Some((instruction, before)) = self.waves[wave.number() as usize].take() else { return };
        let effects = instruction.effects();
        for (register, value) in registers(self.target).zip(before) {
            let may_change = effects.is_indirect || effects.writes.contains(register);
            assert!(
                may_change || wave.register(register) == value,
                "`{instruction}` changed {register}"
            );
        }
    }
}

impl Observer for Group {
    fn instruction(&mut self, wave: &mut Context<'_>, instruction: &Instruction) {
        self.assert_only_results_changed(wave);
        if !Mode(wave.register(Register::Mode)[0]).has(Mode::GPR_IDX_EN) {
            let before = registers(self.target).map(|it| wave.register(it)).collect();
            self.waves[wave.number() as usize] = Some((instruction.clone(), before));
        }
    }

    fn event(&mut self, wave: &mut Context<'_>, event: Event) {
        if event == Event::Ended {
            self.assert_only_results_changed(wave);
        }
    }
}
