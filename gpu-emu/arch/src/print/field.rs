//! The fields of scalar instructions, and swizzle patterns, as text.

use std::fmt::{self, Display, Formatter};

use crate::target::Family;
use crate::types::{Field, HwRegField};
use crate::wait::{Counter, Waits};

pub(super) fn write(out: &mut Formatter<'_>, kind: Field, field: u32) -> fmt::Result {
    match kind {
        Field::Label | Field::EndCode => write!(out, "{field}"),
        Field::Count if field <= 64 => write!(out, "{field}"),
        Field::HwReg => hardware_register(out, HwRegField::new(field), &[]),
        Field::SendMsg => message(out, field),
        Field::WaitCnt => counters(out, field, Family::Gfx9),
        Field::GprIdx if field < 16 => {
            let names = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate();
            let set: Vec<_> =
                names.filter(|(bit, _)| field >> bit & 1 != 0).map(|it| it.1).collect();
            write!(out, "gpr_idx({})", set.join(","))
        }
        _ => write!(out, "{field:#x}"),
    }
}

/// The hardware registers that CDNA3 adds, which have the numbers from 20 on.
pub(super) const CDNA3_REGISTERS: &[&str] = &[
    "XCC_ID",
    "SQ_PERF_SNAPSHOT_DATA",
    "SQ_PERF_SNAPSHOT_DATA1",
    "SQ_PERF_SNAPSHOT_PC_LO",
    "SQ_PERF_SNAPSHOT_PC_HI",
];

pub(super) fn hardware_register(
    out: &mut Formatter<'_>,
    field: HwRegField,
    more: &[&str],
) -> fmt::Result {
    const BASIC: [&str; 7] =
        ["MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"];
    const LATER: [&str; 5] = ["SH_MEM_BASES", "TBA_LO", "TBA_HI", "TMA_LO", "TMA_HI"];
    match usize::from(field.id) {
        id @ 1..=7 => write!(out, "hwreg(HW_REG_{}", BASIC[id - 1]),
        id @ 15..=19 => write!(out, "hwreg(HW_REG_{}", LATER[id - 15]),
        id @ 20.. if id - 20 < more.len() => write!(out, "hwreg(HW_REG_{}", more[id - 20]),
        id => write!(out, "hwreg({id}"),
    }?;
    match (field.offset, field.size) {
        (0, 32) => write!(out, ")"),
        (offset, width) => write!(out, ", {offset}, {width})"),
    }
}

fn message(out: &mut Formatter<'_>, field: u32) -> fmt::Result {
    const PLAIN: [&str; 7] = [
        "SAVEWAVE",
        "STALL_WAVE_GEN",
        "HALT_WAVES",
        "ORDERED_PS_DONE",
        "EARLY_PRIM_DEALLOC",
        "GS_ALLOC_REQ",
        "GET_DOORBELL",
    ];
    let (id, operation, stream) = (field as usize & 15, field as usize >> 4 & 7, field >> 8 & 3);
    match (id, operation, stream) {
        (1, 0, 0) => write!(out, "sendmsg(MSG_INTERRUPT)"),
        (4..=10, 0, 0) => write!(out, "sendmsg(MSG_{})", PLAIN[id - 4]),
        (3, 0, 0) => write!(out, "sendmsg(MSG_GS_DONE, GS_OP_NOP)"),
        (2 | 3, 1..=3, _) => {
            let (name, operation) =
                (["GS", "GS_DONE"][id - 2], ["CUT", "EMIT", "EMIT_CUT"][operation - 1]);
            write!(out, "sendmsg(MSG_{name}, GS_OP_{operation}, {stream})")
        }
        (15, 1 | 2 | 4, 0) => {
            let operation = ["ECC_ERR_INTERRUPT", "REG_RD", "TTRACE_PC"][operation / 2];
            write!(out, "sendmsg(MSG_SYSMSG, SYSMSG_OP_{operation})")
        }
        _ if field & !0x37f != 0 => write!(out, "{field}"),
        _ => write!(out, "sendmsg({id}, {operation}, {stream})"),
    }
}

/// Prints the counters that are waited for, or all counters if none is.
pub(super) fn counters(out: &mut Formatter<'_>, field: u32, family: Family) -> fmt::Result {
    let (waits, mut separator) = (Waits::of_waitcnt(field, family), "");
    for &counter in &Counter::ALL[..3] {
        if let Some(count) =
            waits.until(counter).or((waits == Waits::default()).then(|| counter.most(family)))
        {
            write!(out, "{}{}({count})", std::mem::replace(&mut separator, " "), counter.name())?;
        }
    }
    Ok(())
}

/// The offset of `ds_swizzle_b32`.
pub(super) struct Swizzle(pub(super) u16);

impl Display for Swizzle {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let pattern = self.0;
        let [and, or, xor] = [0, 5, 10].map(|shift| pattern >> shift & 31);
        let group = 32 - and;
        if pattern >> 8 == 0x80 {
            let [a, b, c, d] = [0, 2, 4, 6].map(|shift| pattern >> shift & 3);
            write!(out, "swizzle(QUAD_PERM,{a},{b},{c},{d})")
        } else if pattern >> 15 != 0 {
            write!(out, "{pattern}")
        } else if (and, or) == (31, 0) && xor.is_power_of_two() {
            write!(out, "swizzle(SWAP,{xor})")
        } else if (and, or) == (31, 0) && xor > 0 && (xor + 1).is_power_of_two() {
            write!(out, "swizzle(REVERSE,{})", xor + 1)
        } else if group > 1 && group.is_power_of_two() && or < group && xor == 0 {
            write!(out, "swizzle(BROADCAST,{group},{or})")
        } else {
            // What each bit of a lane's number becomes: 0, 1, preserved or inverted.
            let (from_zero, from_one) = (or ^ xor, (and | or) ^ xor);
            let letter = |bit: u16| {
                ['0', 'p', 'i', '1'][usize::from((from_zero >> bit & 1) << 1 | from_one >> bit & 1)]
            };
            write!(
                out,
                "swizzle(BITMASK_PERM,\"{}\")",
                (0..5).rev().map(letter).collect::<String>()
            )
        }
    }
}
