//! What an instruction reads, writes and waits for, including the registers that are not among its
//! operands.

use crate::instruction::{DstUnused, Encoding, Instruction, MatrixFields};
use crate::op::{ControlOp, CrossLaneOp, MemoryOp, Op, Properties};
use crate::opcode::{Format, Traits};
use crate::operand::{Operand, Source, Special};
use crate::register::{Register, RegisterSet};
use crate::target::{Family, Features};
use crate::types::{HwReg, HwRegField, Type};
use crate::wait::{Counter, Waits};

/// The effects of one instruction on its wave.
///
/// A vector register that is written only in the active lanes does not count as read. MODE does not
/// count as read either, where it only controls how floats round or how vector registers are
/// indexed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Effects {
    /// The registers whose values it may use.
    pub reads: RegisterSet,
    /// The registers that it may change.
    pub writes: RegisterSet,
    /// Whether it also accesses registers that are chosen at run time.
    pub is_indirect: bool,
    /// The counters that it raises until it has completed.
    pub counters: &'static [Counter],
    /// What it waits for before the wave goes on.
    pub waits: Waits,
}

impl Instruction {
    /// What it reads, writes and waits for.
    pub fn effects(&self) -> Effects {
        let mut effects = Effects {
            is_indirect: self.opcode.is(Properties::INDIRECT),
            counters: self.counters(),
            waits: self.waits(),
            ..Effects::default()
        };
        self.src.iter().for_each(|&source| self.add(&mut effects.reads, source));
        [self.dst, self.sdst].into_iter().for_each(|dst| self.add(&mut effects.writes, dst));
        if self.keeps_part_of_dst() {
            self.add(&mut effects.reads, self.dst);
        }
        if let Encoding::Matrix(MatrixFields { scales: Some(scales), .. }) = self.encoding {
            scales
                .iter()
                .for_each(|it| self.add(&mut effects.reads, Operand::new(it.source, Type::B32)));
        }
        if let Encoding::Image(fields) = self.encoding {
            fields.address().iter().for_each(|&it| effects.reads.insert(Register::Vgpr(it), 1));
        }
        if self.opcode.is(Properties::SWAPS) {
            self.add(&mut effects.writes, self.src[0]);
        }
        self.add_implicit(&mut effects);
        if let Some(dual) = self.dual.as_deref().map(Self::effects) {
            effects.reads.extend(&dual.reads);
            effects.writes.extend(&dual.writes);
        }
        effects
    }

    /// What the instruction waits for. This is part of [`Self::effects`], but quicker to compute.
    pub fn waits(&self) -> Waits {
        use {ControlOp::*, Counter::*};
        let (family, [first, second, ..]) = (self.target.family, self.src);
        let (Op::Control(op), field) = (self.op(), first.field()) else { return Waits::default() };
        let counts: &[_] = match op {
            s_waitcnt => return Waits::of_waitcnt(field, family),
            s_wait_idle => &Counter::ALL.map(|counter| (counter, 0)),
            // The count is not known here if a register is added to it.
            _ if first.register().is_some() => &[],
            s_waitcnt_vmcnt => &[(Vm, second.field())],
            s_waitcnt_vscnt => &[(Vs, second.field())],
            s_waitcnt_expcnt => &[(Exp, second.field())],
            s_waitcnt_lgkmcnt => &[(Lgkm, second.field())],
            s_wait_loadcnt => &[(Vm, field)],
            s_wait_storecnt => &[(Vs, field)],
            s_wait_expcnt => &[(Exp, field)],
            s_wait_dscnt => &[(Lgkm, field)],
            s_wait_kmcnt => &[(Km, field)],
            s_wait_samplecnt => &[(Sample, field)],
            s_wait_loadcnt_dscnt => &[(Vm, field >> 8), (Lgkm, field)],
            s_wait_storecnt_dscnt => &[(Vs, field >> 8), (Lgkm, field)],
            _ => &[],
        };
        Waits::new(counts, family)
    }

    fn add(&self, set: &mut RegisterSet, operand: Operand) {
        let mask = self.wave_size.mask_words();
        match operand.source {
            Source::Register(first) => set.insert(first, operand.words),
            Source::Special(Special::Vccz) => set.insert(Register::VccLo, mask),
            Source::Special(Special::Execz) => set.insert(Register::ExecLo, mask),
            Source::Special(Special::Scc) => set.insert(Register::Scc, 1),
            _ => {}
        }
    }

    fn keeps_part_of_dst(&self) -> bool {
        use CrossLaneOp::*;
        match self.op() {
            Op::Memory(
                MemoryOp::Load { d16: Some(_), .. }
                | MemoryOp::Formatted { components: 1, d16: Some(_), .. },
            ) => !self.target.has(Features::SRAMECC),
            Op::CrossLane(
                v_writelane_b32
                | v_permlane16_b32
                | v_permlanex16_b32
                | v_permlane16_var_b32
                | v_permlanex16_var_b32,
            ) => true,
            _ if self.opcode.is(Properties::SWAPS) => true,
            _ => matches!(self.dst_sel(), (part, DstUnused::Preserve) if part.width < 32),
        }
    }

    /// The properties of the instruction's operation, with those that its format and its fields
    /// add.
    fn implicit_properties(&self) -> Properties {
        use {ControlOp::*, CrossLaneOp::*, Properties as P};
        let (opcode, fields) = (self.opcode, self.memory_fields());
        let hardware_register =
            || HwRegField::new(self.src[0].field()).register(self.target.family);
        let mut properties = self.op().signature().properties;
        properties |= match self.op() {
            Op::Control(s_getreg_b32) => match hardware_register() {
                HwReg::Mode => P::READS_MODE,
                HwReg::Status => P::READS_SCC | P::READS_VCC | P::READS_EXEC,
                _ => P::empty(),
            },
            Op::Control(s_setreg_b32 | s_setreg_imm32_b32)
                if hardware_register() == HwReg::Mode =>
            {
                P::READS_MODE | P::WRITES_MODE
            }
            Op::CrossLane(v_readlane_b32 | v_writelane_b32) | Op::Matrix(_) => P::empty(),
            Op::Memory(MemoryOp::Count(_)) => P::READS_EXEC | P::READS_M0,
            Op::Memory(MemoryOp::Block { .. }) => P::READS_EXEC | P::READS_M0,
            _ if opcode.format.is_scalar() || opcode.has(Traits::UNIFORM) => P::empty(),
            _ if fields.lds
                || fields.gds
                || opcode.has(Traits::ADDTID) && opcode.format == Format::Ds =>
            {
                P::READS_EXEC | P::READS_M0
            }
            _ if opcode.has(Traits::CMPX) => P::READS_EXEC | P::WRITES_EXEC,
            _ => P::READS_EXEC,
        };
        properties
    }

    fn add_implicit(&self, Effects { reads, writes, .. }: &mut Effects) {
        use Properties as P;
        let properties = self.implicit_properties();
        // A scalar operation uses as many words of EXEC as its destination has.
        let mask = match self.op() {
            Op::Scalar(_) => self.dst.words,
            _ => self.wave_size.mask_words(),
        };
        let sets_scc = if self.opcode.format.is_scalar() { P::SETS_FLAG } else { P::empty() };
        for (read, written, register, words) in [
            (P::READS_SCC, sets_scc, Register::Scc, 1),
            (P::READS_VCC, P::empty(), Register::VccLo, mask),
            (P::READS_EXEC, P::WRITES_EXEC, Register::ExecLo, mask),
            (P::READS_M0, P::WRITES_M0, Register::M0, 1),
            (P::READS_MODE, P::WRITES_MODE, Register::Mode, 1),
        ] {
            reads.insert(register, if properties.intersects(read) { words } else { 0 });
            writes.insert(register, if properties.intersects(written) { words } else { 0 });
        }
        if let Format::Flat | Format::Scratch = self.opcode.format {
            reads.insert(Register::FlatScratchLo, 2);
        }
    }

    /// The counters that the instruction raises. This is part of [`Self::effects`], but quicker to
    /// compute.
    pub fn counters(&self) -> &'static [Counter] {
        use ControlOp::*;
        let family = self.target.family;
        let scalar: &[_] = if family >= Family::Gfx12 { &[Counter::Km] } else { &[Counter::Lgkm] };
        let is_store =
            family.is_rdna() && !self.dst.is_present() && self.memory_operands().data.is_present();
        match (self.opcode.format, self.op()) {
            (_, Op::Control(s_sendmsg | s_sendmsghalt | s_sendmsg_rtn_b32 | s_sendmsg_rtn_b64)) => {
                scalar
            }
            _ if self.opcode.is(Properties::HINT) => &[],
            (Format::Smem, _) => scalar,
            (Format::Ds, _) => &[Counter::Lgkm],
            (Format::Flat, _) if is_store => &[Counter::Vs, Counter::Lgkm],
            (_, Op::Image(op)) if op.has_sampler() && family >= Family::Gfx12 => &[Counter::Sample],
            (
                Format::Global | Format::Scratch | Format::Mubuf | Format::Mtbuf | Format::Mimg,
                _,
            ) => {
                if is_store {
                    &[Counter::Vs]
                } else {
                    &[Counter::Vm]
                }
            }
            // Its address may turn out to lie in LDS.
            (Format::Flat, _) => &[Counter::Vm, Counter::Lgkm],
            _ => &[],
        }
    }
}
