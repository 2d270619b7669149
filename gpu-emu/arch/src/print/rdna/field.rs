//! The fields that RDNA adds or lays out differently, as text.

use std::fmt::{self, Display, Formatter};

use crate::instruction::MemoryFields;
use crate::op::MemoryOp;
use crate::operand::Operand;
use crate::print::field::counters;
use crate::target::Family::{self, Gfx10, Gfx11, Gfx12};
use crate::types::{Field, HwRegField};

pub(super) fn write(
    out: &mut Formatter<'_>,
    operand: Operand,
    kind: Field,
    family: Family,
) -> fmt::Result {
    let field = operand.field();
    match kind {
        Field::WaitCnt => counters(out, field, family),
        Field::HwReg => hardware_register(out, HwRegField::new(field), family),
        Field::SendMsg if family >= Gfx11 => message(out, field, family),
        Field::SendMsg => match field & 0x37f {
            11 => write!(out, "sendmsg(MSG_GET_DDID)"),
            _ => operand.fmt(out),
        },
        Field::DepCtr => dependencies(out, field),
        Field::Delay => delay(out, field),
        Field::Version => version(out, field),
        _ => operand.fmt(out),
    }
}

/// Each hardware register's number and name, and the first and the last family that have it.
#[rustfmt::skip]
const HARDWARE_REGISTERS: &[(u8, &str, Family, Family)] = &[
    (1, "MODE", Gfx10, Gfx11), (1, "WAVE_MODE", Gfx12, Gfx12),
    (2, "STATUS", Gfx10, Gfx11), (2, "WAVE_STATUS", Gfx12, Gfx12),
    (3, "TRAPSTS", Gfx10, Gfx11), (4, "WAVE_STATE_PRIV", Gfx12, Gfx12),
    (5, "GPR_ALLOC", Gfx10, Gfx11), (5, "WAVE_GPR_ALLOC", Gfx12, Gfx12),
    (6, "LDS_ALLOC", Gfx10, Gfx11), (6, "WAVE_LDS_ALLOC", Gfx12, Gfx12),
    (7, "IB_STS", Gfx10, Gfx12), (10, "PERF_SNAPSHOT_DATA", Gfx12, Gfx12),
    (11, "PERF_SNAPSHOT_PC_LO", Gfx12, Gfx12), (12, "PERF_SNAPSHOT_PC_HI", Gfx12, Gfx12),
    (15, "PERF_SNAPSHOT_DATA1", Gfx12, Gfx12), (15, "SH_MEM_BASES", Gfx10, Gfx11),
    (16, "PERF_SNAPSHOT_DATA2", Gfx12, Gfx12), (16, "TBA_LO", Gfx10, Gfx10),
    (17, "TBA_HI", Gfx10, Gfx10), (17, "WAVE_EXCP_FLAG_PRIV", Gfx12, Gfx12),
    (18, "PERF_SNAPSHOT_PC_LO", Gfx11, Gfx11), (18, "TMA_LO", Gfx10, Gfx10),
    (18, "WAVE_EXCP_FLAG_USER", Gfx12, Gfx12), (19, "PERF_SNAPSHOT_PC_HI", Gfx11, Gfx11),
    (19, "TMA_HI", Gfx10, Gfx10), (19, "WAVE_TRAP_CTRL", Gfx12, Gfx12),
    (20, "FLAT_SCR_LO", Gfx10, Gfx11), (20, "WAVE_SCRATCH_BASE_LO", Gfx12, Gfx12),
    (21, "FLAT_SCR_HI", Gfx10, Gfx11), (21, "WAVE_SCRATCH_BASE_HI", Gfx12, Gfx12),
    (23, "HW_ID1", Gfx10, Gfx11), (23, "WAVE_HW_ID1", Gfx12, Gfx12),
    (24, "HW_ID2", Gfx10, Gfx11), (24, "WAVE_HW_ID2", Gfx12, Gfx12),
    (25, "POPS_PACKER", Gfx10, Gfx10), (26, "WAVE_SCHED_MODE", Gfx12, Gfx12),
    (27, "PERF_SNAPSHOT_DATA", Gfx11, Gfx11), (29, "SHADER_CYCLES", Gfx10, Gfx11),
    (29, "SHADER_CYCLES_LO", Gfx12, Gfx12), (30, "SHADER_CYCLES_HI", Gfx12, Gfx12),
    (31, "WAVE_DVGPR_ALLOC_LO", Gfx12, Gfx12), (32, "WAVE_DVGPR_ALLOC_HI", Gfx12, Gfx12),
];

fn hardware_register(out: &mut Formatter<'_>, field: HwRegField, family: Family) -> fmt::Result {
    match HARDWARE_REGISTERS.iter().find(|it| it.0 == field.id && (it.2..=it.3).contains(&family)) {
        Some((_, name, ..)) => write!(out, "hwreg(HW_REG_{name}"),
        None => write!(out, "hwreg({}", field.id),
    }?;
    match (field.offset, field.size) {
        (0, 32) => write!(out, ")"),
        (offset, width) => write!(out, ", {offset}, {width})"),
    }
}

fn message(out: &mut Formatter<'_>, field: u32, family: Family) -> fmt::Result {
    let name = match (field & 255, family) {
        (1, _) => "INTERRUPT",
        (2, _) => "HS_TESSFACTOR",
        (3, _) => "DEALLOC_VGPRS",
        (5, Gfx11) => "STALL_WAVE_GEN",
        (6, Gfx11) => "HALT_WAVES",
        (9, _) => "GS_ALLOC_REQ",
        (128, _) => "RTN_GET_DOORBELL",
        (129, _) => "RTN_GET_DDID",
        (130, _) => "RTN_GET_TMA",
        (131, _) => "RTN_GET_REALTIME",
        (132, _) => "RTN_SAVE_WAVE",
        (133, _) => "RTN_GET_TBA",
        (134, _) => "RTN_GET_TBA_TO_PC",
        (135, Gfx12) => "RTN_GET_SE_AID_ID",
        _ if field > 255 => return write!(out, "{field}"),
        _ => return write!(out, "sendmsg({field}, 0, 0)"),
    };
    write!(out, "sendmsg(MSG_{name})")
}

/// Prints the counters of `s_waitcnt_depctr` that are waited for, or all counters if none is.
fn dependencies(out: &mut Formatter<'_>, field: u32) -> fmt::Result {
    const COUNTERS: [(&str, u32, u32); 7] = [
        ("hold_cnt", 7, 1),
        ("sa_sdst", 0, 1),
        ("va_vdst", 12, 15),
        ("va_sdst", 9, 7),
        ("va_ssrc", 8, 1),
        ("va_vcc", 1, 1),
        ("vm_vsrc", 2, 7),
    ];
    const UNUSED: u32 = 0x60;
    if field & UNUSED != 0 {
        return write!(out, "{field:#x}");
    }
    let shown = COUNTERS
        .into_iter()
        .filter(|&(_, shift, most)| field >> shift & most != most || field | UNUSED == 0xffff);
    let texts =
        shown.map(|(name, shift, most)| format!("depctr_{name}({})", field >> shift & most));
    out.write_str(&Vec::from_iter(texts).join(" "))
}

fn delay(out: &mut Formatter<'_>, field: u32) -> fmt::Result {
    let dependency = |id: u32| match id {
        ..=4 => format!("VALU_DEP_{id}"),
        5..=7 => format!("TRANS32_DEP_{}", id - 4),
        8 => "FMA_ACCUM_CYCLE_1".into(),
        9..=11 => format!("SALU_CYCLE_{}", id - 8),
        _ => "/* invalid instid value */".into(),
    };
    let skip = |count: u32| match count {
        ..=1 => "NEXT".into(),
        2..=5 => format!("SKIP_{}", count - 1),
        _ => "/* invalid instskip value */".to_owned(),
    };
    let (first, gap, second) = (field & 15, field >> 4 & 7, field >> 7 & 15);
    let parts = [
        (first, "instid0", dependency(first)),
        (gap, "instskip", skip(gap)),
        (second, "instid1", dependency(second)),
    ];
    let texts = Vec::from_iter(
        parts.iter().filter(|it| it.0 != 0).map(|(_, name, text)| format!("{name}({text})")),
    );
    if texts.is_empty() { out.write_str("0") } else { out.write_str(&texts.join(" | ")) }
}

fn version(out: &mut Formatter<'_>, field: u32) -> fmt::Result {
    if field & 0x1f00 != 0 {
        return write!(out, "{field:#x}");
    }
    let generations = [(0, 7), (4, 10), (6, 11), (9, 12)];
    let mut text = match generations.iter().find(|it| it.0 == field & 255) {
        Some((_, generation)) => format!("UC_VERSION_GFX{generation}"),
        None => (field & 255).to_string(),
    };
    for (bit, name) in [(13, "W64"), (14, "W32"), (15, "MDP")] {
        if field >> bit & 1 != 0 {
            let earlier = if text.contains('|') { format!("({text})") } else { text };
            text = format!("{earlier}|UC_VERSION_{name}_BIT");
        }
    }
    out.write_str(&text)
}

/// gfx12's `th` and `scope`.
pub(super) fn cache_policy(
    out: &mut Formatter<'_>,
    op: MemoryOp,
    MemoryFields { th, scope, .. }: MemoryFields,
) -> fmt::Result {
    let is_store = op.data().1 != 0;
    let kind = if is_store { "STORE" } else { "LOAD" };
    match (op, th) {
        (_, 0) => Ok(()),
        (MemoryOp::Atomic { .. }, 1..4) => {
            write!(out, " th:TH_ATOMIC_{}", ["RETURN", "NT", "NT_RETURN"][usize::from(th) - 1])
        }
        (MemoryOp::Atomic { .. }, _) if scope < 2 => write!(out, " th:TH_ATOMIC_{th:#x}"),
        (MemoryOp::Atomic { .. }, _) => {
            write!(out, " th:TH_ATOMIC_CASCADE_{}", if th & 2 == 0 { "RT" } else { "NT" })
        }
        (_, 3) if scope == 3 => write!(out, " th:TH_{kind}_BYPASS"),
        (_, 3) if is_store => write!(out, " th:TH_STORE_WB"),
        (_, 7) if !is_store => write!(out, " th:0x7"),
        _ => write!(
            out,
            " th:TH_{kind}_{}",
            ["NT", "HT", "LU", "NT_RT", "RT_NT", "NT_HT", "NT_WB"][usize::from(th) - 1]
        ),
    }?;
    match scope {
        0 => Ok(()),
        _ => write!(out, " scope:SCOPE_{}", ["SE", "DEV", "SYS"][usize::from(scope) - 1]),
    }
}

/// The patterns of `ds_swizzle_b32` that are for rotations and Fourier transforms.
pub(super) fn wide_swizzle(out: &mut Formatter<'_>, pattern: i32) -> fmt::Result {
    match pattern {
        0xe000.. => write!(out, " offset:swizzle(FFT,{})", pattern & 31),
        _ => write!(out, " offset:swizzle(ROTATE,{},{})", pattern >> 10 & 1, pattern >> 5 & 31),
    }
}
