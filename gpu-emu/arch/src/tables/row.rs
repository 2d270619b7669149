//! The notation in which tables are written.

use crate::op::{Atomic, Half, MemoryOp};

/// One opcode, from its format, number, mnemonic, operation, traits and the features that it needs.
macro_rules! row {
    ($format:ident $number:expr, $mnemonic:expr, $op:expr $(, [$($trait:ident)*] $($feature:ident)*)?) => {
        $crate::opcode::Opcode::new($crate::opcode::Format::$format, $number, $mnemonic, $op.op())
            $($(.with($crate::opcode::Traits::$trait))*
            $(.requiring($crate::target::Features::$feature))*)?
    };
}

/// The opcodes of one format. A row reads
/// `number mnemonic [traits] if FEATURE unless FEATURE = operation;`. Without `= operation`, the
/// operation is the one that is named like the mnemonic.
macro_rules! rows {
    ($format:ident: $(
        $number:literal $mnemonic:ident $([$($trait:ident)*])? $(if $feature:ident)? $(unless $excluded:ident)? $(= $op:expr)?;
    )*) => {
        &[$($crate::tables::row::row!(
            $format $number,
            stringify!($mnemonic),
            $crate::tables::row::rows!(@first $($op,)? $mnemonic),
            [$($($trait)*)?] $($feature)?
        )$(.excluding($crate::target::Features::$excluded))?),*]
    };
    (@first $op:expr $(, $unused:expr)?) => {
        $op
    };
}

/// A `v_cmp` and a `v_cmpx` row for each type with each relation. The number of `v_cmp` is the
/// type's base plus the relation's index, and that of `v_cmpx` is greater by `$gap`.
macro_rules! comparisons {
    ($gap:literal [$($base:literal $suffix:ident = $kind:ident),*] $relations:tt) => {
        [$(comparisons!($gap $base $suffix $kind $relations)),*].as_flattened()
    };
    ($gap:literal $base:literal $suffix:ident $kind:ident [$($index:literal $name:ident = $relation:ident),*]) => {
        [$(
            row!(
                Vopc $base + $index,
                concat!("v_cmp_", stringify!($name), "_", stringify!($suffix)),
                Comparison::$kind(Relation::$relation)
            ),
            row!(
                Vopc $base + $index + $gap,
                concat!("v_cmpx_", stringify!($name), "_", stringify!($suffix)),
                Comparison::$kind(Relation::$relation), [CMPX]
            ),
        )*]
    };
}

/// The same rows in several formats, each of which has its own prefix.
macro_rules! in_formats {
    ([$($format:ident $prefix:literal),*] $rows:tt) => {
        [$(in_formats!($format $prefix $rows)),*].as_flattened()
    };
    ($format:ident $prefix:literal {$($number:literal $name:ident $([$trait:ident])? = $op:expr;)*}) => {
        [$($crate::tables::row::row!($format $number, concat!($prefix, stringify!($name)), $op, [$($trait)?])),*]
    };
}

pub(super) use {comparisons, in_formats, row, rows};

pub(super) const fn load(size: u8) -> MemoryOp {
    MemoryOp::Load { size, signed: false, d16: None }
}

pub(super) const fn load_signed(size: u8) -> MemoryOp {
    MemoryOp::Load { size, signed: true, d16: None }
}

pub(super) const fn load_d16(size: u8, half: Half) -> MemoryOp {
    MemoryOp::Load { size, signed: false, d16: Some(half) }
}

pub(super) const fn load_signed_d16(size: u8, half: Half) -> MemoryOp {
    MemoryOp::Load { size, signed: true, d16: Some(half) }
}

pub(super) const fn store(size: u8) -> MemoryOp {
    MemoryOp::Store { size, from: Half::Low }
}

pub(super) const fn store_high(size: u8) -> MemoryOp {
    MemoryOp::Store { size, from: Half::High }
}

pub(super) const fn load_format(components: u8, d16: Option<Half>) -> MemoryOp {
    MemoryOp::Formatted { stores: false, components, d16 }
}

pub(super) const fn store_format(components: u8, d16: Option<Half>) -> MemoryOp {
    MemoryOp::Formatted { stores: true, components, d16 }
}

pub(super) const fn atomic(size: u8, operation: Atomic) -> MemoryOp {
    MemoryOp::Atomic { size, operation }
}

pub(super) const fn load2(size: u8, stride: u8) -> MemoryOp {
    MemoryOp::Pair { size, stride, loads: true, stores: false }
}

pub(super) const fn store2(size: u8, stride: u8) -> MemoryOp {
    MemoryOp::Pair { size, stride, loads: false, stores: true }
}

pub(super) const fn swap2(size: u8, stride: u8) -> MemoryOp {
    MemoryOp::Pair { size, stride, loads: true, stores: true }
}
