//! The fields of scalar instructions, and swizzle patterns, as text.

use std::fmt::{self, Display, Formatter};

use crate::opcode::Immediate;

pub(super) fn write(out: &mut Formatter<'_>, kind: Immediate, field: u32) -> fmt::Result {
    match kind {
        Immediate::Label => write!(out, "{field}"),
        Immediate::Count if field <= 64 => write!(out, "{field}"),
        Immediate::HardwareRegister => hardware_register(out, field),
        Immediate::Message => message(out, field),
        Immediate::Counters => counters(out, field),
        Immediate::IndexMode if field < 16 => {
            let names = ["SRC0", "SRC1", "SRC2", "DST"].into_iter().enumerate();
            let set: Vec<_> =
                names.filter(|(bit, _)| field >> bit & 1 != 0).map(|it| it.1).collect();
            write!(out, "gpr_idx({})", set.join(","))
        }
        _ => write!(out, "{field:#x}"),
    }
}

fn hardware_register(out: &mut Formatter<'_>, field: u32) -> fmt::Result {
    const BASIC: [&str; 7] =
        ["MODE", "STATUS", "TRAPSTS", "HW_ID", "GPR_ALLOC", "LDS_ALLOC", "IB_STS"];
    const LATER: [&str; 5] = ["SH_MEM_BASES", "TBA_LO", "TBA_HI", "TMA_LO", "TMA_HI"];
    match field as usize & 63 {
        id @ 1..=7 => write!(out, "hwreg(HW_REG_{}", BASIC[id - 1]),
        id @ 15..=19 => write!(out, "hwreg(HW_REG_{}", LATER[id - 15]),
        id => write!(out, "hwreg({id}"),
    }?;
    match (field >> 6 & 31, (field >> 11) + 1) {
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

fn counters(out: &mut Formatter<'_>, field: u32) -> fmt::Result {
    let counters = [
        ("vmcnt", field & 15 | field >> 14 << 4, 63),
        ("expcnt", field >> 4 & 7, 7),
        ("lgkmcnt", field >> 8 & 15, 15),
    ];
    let waits_for_none = counters.iter().all(|(_, count, most)| count == most);
    let mut separator = "";
    for (name, count, _) in
        counters.iter().filter(|(_, count, most)| waits_for_none || count != most)
    {
        write!(out, "{}{name}({count})", std::mem::replace(&mut separator, " "))?;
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
