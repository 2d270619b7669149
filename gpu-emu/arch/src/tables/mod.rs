//! Each family's table of opcodes, and finding one by its number.
//!
//! Of the rows that share a format and a number, a target has the features for at most one.

mod gfx10;
mod gfx11;
mod gfx12;
mod gfx9;
mod image;
mod row;

use std::sync::LazyLock;

use crate::opcode::{Format, Opcode};
use crate::target::{Family, Target};

/// A family's rows, in the order of their formats and numbers.
fn table(family: Family) -> &'static [&'static Opcode] {
    static GFX9: LazyLock<Vec<&Opcode>> = LazyLock::new(|| sorted(gfx9::ROWS));
    static GFX10: LazyLock<Vec<&Opcode>> = LazyLock::new(|| sorted(gfx10::ROWS));
    static GFX11: LazyLock<Vec<&Opcode>> =
        LazyLock::new(|| sorted(&[gfx11::KEPT_IN_GFX12, gfx11::ROWS].concat()));
    static GFX12: LazyLock<Vec<&Opcode>> =
        LazyLock::new(|| sorted(&[gfx11::KEPT_IN_GFX12, gfx12::ROWS].concat()));
    match family {
        Family::Gfx9 => &GFX9,
        Family::Gfx10 => &GFX10,
        Family::Gfx11 => &GFX11,
        Family::Gfx12 => &GFX12,
    }
}

fn sorted(parts: &[&'static [Opcode]]) -> Vec<&'static Opcode> {
    let mut rows: Vec<_> = parts.iter().copied().flatten().collect();
    rows.sort_by_key(|row| key(row));
    rows
}

fn key(row: &Opcode) -> (Format, u32) {
    (row.format, row.number.into())
}

pub(crate) fn find(target: &Target, format: Format, number: u32) -> Option<&'static Opcode> {
    let rows = table(target.family);
    let first = rows.partition_point(|row| key(row) < (format, number));
    let mut alike = rows[first..].iter().take_while(|row| key(row) == (format, number));
    alike.find(|row| row.is_on(target)).copied()
}

#[test]
fn no_target_has_two_opcodes_with_one_number() {
    for target in Target::ALL {
        let rows = Vec::from_iter(table(target.family).iter().filter(|it| it.is_on(target)));
        assert!(rows.len() > 1000, "{target} has {} opcodes", rows.len());
        let clash = rows.windows(2).find(|pair| key(pair[0]) == key(pair[1]));
        assert!(clash.is_none(), "{target} has {clash:?}");
    }
}
