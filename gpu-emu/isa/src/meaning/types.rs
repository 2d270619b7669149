//! The types in which meanings are written.
//!
//! A type in a row of a table gives both the operand's format and the Rust type that the meaning
//! works with. For example, an `f16` source is passed as the `f32` of the same value, and an `f16`
//! result is rounded from an `f32`.

#![allow(non_camel_case_types, reason = "these stand beside u32 and f32 in the table")]

use std::marker::PhantomData;

use offlane_arch::{Properties, Signature, Type};

use crate::{minifloat, real};

/// What one lane can read.
#[derive(Clone, Copy)]
pub(super) struct Bits {
    /// The operand's register or registers.
    pub(super) own: u64,
    /// The step's first scalar operand. For a scalar operation, this is EXEC.
    pub(super) uniform: u64,
    /// The lane's bit of `uniform`, repeated in every bit. For a scalar operation, this is SCC.
    pub(super) flag: u32,
    pub(super) lane: u32,
}

pub(super) trait Source {
    const TYPE: Type;
    const PROPERTIES: Properties = Properties::empty();
    type Value;
    fn read(bits: Bits) -> Self::Value;
}

pub(super) trait Sink {
    const TYPE: Type;
    const PROPERTIES: Properties = Properties::empty();
    type Value;
    /// The bits for the destination, and the flag.
    fn write(value: Self::Value, saturate: bool) -> (u64, bool);

    /// The new EXEC, if it writes that.
    fn exec(_: &Self::Value) -> u64 {
        0
    }
}

macro_rules! sources {
    ($($name:ty: $kind:expr, $([$property:ident])? |$bits:ident| -> $value:ty $body:block)*) => {$(
        impl Source for $name {
            const TYPE: Type = $kind;
            $(const PROPERTIES: Properties = Properties::$property;)?
            type Value = $value;
            #[inline(always)]
            fn read($bits: Bits) -> $value $body
        }
    )*};
}

macro_rules! sinks {
    ($($name:ty: $kind:expr, $([$($flag:ident)*])? |$it:tt: $value:ty, $saturate:tt| $body:block)*) => {$(
        impl Sink for $name {
            const TYPE: Type = $kind;
            const PROPERTIES: Properties = Properties::empty()$($(.union(Properties::$flag))*)?;
            type Value = $value;
            #[inline(always)]
            fn write($it: $value, $saturate: bool) -> (u64, bool) $body
        }
    )*};
}

pub(super) struct f16;
pub(super) struct bf16;
pub(super) struct u24;
pub(super) struct i24;
/// An integer as an `i64`, in which arithmetic is exact. A result wraps, or with `clamp` saturates.
pub(super) struct Exact<T>(PhantomData<T>);
pub(super) type U16 = Exact<u16>;
pub(super) type I16 = Exact<i16>;
pub(super) type U24 = Exact<u24>;
pub(super) type I24 = Exact<i24>;
pub(super) type U32 = Exact<u32>;
pub(super) type I32 = Exact<i32>;
/// A sum and its carry.
pub(super) struct Carry<T>(PhantomData<T>);
/// A difference and its borrow.
pub(super) struct Borrow;
/// A scalar result that sets SCC unless it is zero.
pub(super) struct Tested<T>(PhantomData<T>);
/// The bits of a float, so that it can have a float's modifiers and constants.
pub(super) struct Float<T>(PhantomData<T>);
/// The two words of a pair.
pub(super) struct Wide;
/// The word of a pair that `op_sel` has chosen.
pub(super) struct Chosen;
/// The lane's number, which takes no operand.
pub(super) struct LaneId;
/// Two words that the step gives to every lane, which take no vector operand.
pub(super) struct Uniform;
/// SCC, as an implicit source.
pub(super) struct Scc;
/// EXEC, as an implicit source.
pub(super) struct Exec;
/// The lower word of EXEC, as an implicit source.
pub(super) struct ExecLo;
/// A scalar result, and the new EXEC. SCC is set if the new EXEC is nonzero.
pub(super) struct SaveExec<T>(PhantomData<T>);

sources! {
    Wide: Type::B64, |bits| -> [u32; 2] { [bits.own as u32, (bits.own >> 32) as u32] }
    Float<u16>: Type::F16, |bits| -> u16 { bits.own as u16 }
    Float<u32>: Type::F32, |bits| -> u32 { bits.own as u32 }
    u16: Type::B16, |bits| -> u16 { bits.own as u16 }
    i16: Type::B16, |bits| -> i16 { bits.own as i16 }
    u24: Type::B32, |bits| -> u32 { bits.own as u32 & 0xff_ffff }
    i24: Type::B32, |bits| -> i32 { (bits.own as i32) << 8 >> 8 }
    u32: Type::B32, |bits| -> u32 { bits.own as u32 }
    i32: Type::B32, |bits| -> i32 { bits.own as i32 }
    u64: Type::B64, |bits| -> u64 { bits.own }
    i64: Type::I64, |bits| -> i64 { bits.own as i64 }
    f16: Type::F16, |bits| -> f32 { real::widen(bits.own as u32) }
    bf16: Type::Bf16, |bits| -> f32 { minifloat::widen_bf16(bits.own as u32) }
    Chosen: Type::B32x2, |bits| -> u32 { bits.own as u32 }
    f32: Type::F32, |bits| -> f32 { f32::from_bits(bits.own as u32) }
    f64: Type::F64, |bits| -> f64 { f64::from_bits(bits.own) }
    bool: Type::Mask, |bits| -> bool { (bits.flag as i32) < 0 }
    LaneId: Type::None, |bits| -> u32 { bits.lane }
    Uniform: Type::None, |bits| -> [u32; 2] { [bits.uniform as u32, (bits.uniform >> 32) as u32] }
    Scc: Type::None, [READS_SCC] |bits| -> bool { bits.flag != 0 }
    Exec: Type::None, [READS_EXEC] |bits| -> u64 { bits.uniform }
    ExecLo: Type::None, [READS_EXEC] |bits| -> u32 { bits.uniform as u32 }
}

impl<T: Source<Value: Into<i64>>> Source for Exact<T> {
    const TYPE: Type = T::TYPE;
    type Value = i64;

    #[inline(always)]
    fn read(bits: Bits) -> i64 {
        T::read(bits).into()
    }
}

/// Both halves of a register.
impl<T: Source> Source for [T; 2] {
    const TYPE: Type = T::TYPE.packed();
    type Value = [T::Value; 2];

    #[inline(always)]
    fn read(bits: Bits) -> Self::Value {
        [T::read(bits), T::read(Bits { own: bits.own >> 16, ..bits })]
    }
}

#[inline(always)]
fn fit(value: i64, saturate: bool, least: impl Into<i64>, most: impl Into<i64>) -> i64 {
    if saturate { value.max(least.into()).min(most.into()) } else { value }
}

sinks! {
    Wide: Type::B64, |[low, high]: [u32; 2], _| { (u64::from(high) << 32 | u64::from(low), false) }
    u16: Type::B16, |it: u16, _| { (it.into(), false) }
    i16: Type::B16, |it: i16, _| { ((it as u16).into(), false) }
    u32: Type::B32, |it: u32, _| { (it.into(), false) }
    i32: Type::B32, |it: i32, _| { ((it as u32).into(), false) }
    u64: Type::B64, |it: u64, _| { (it, false) }
    i64: Type::I64, |it: i64, _| { (it as u64, false) }
    f16: Type::F16, |it: f32, _| { (real::narrow(it).into(), false) }
    bf16: Type::Bf16, |it: f32, _| { (minifloat::narrow_bf16(it).into(), false) }
    f32: Type::F32, |it: f32, _| { (it.to_bits().into(), false) }
    f64: Type::F64, |it: f64, _| { (it.to_bits(), false) }
    bool: Type::None, [SETS_FLAG] |it: bool, _| { (0, it) }
    U16: Type::B16, [SATURATES] |it: i64, on| { u16::write(fit(it, on, 0, u16::MAX) as u16, on) }
    I16: Type::B16, [SATURATES] |it: i64, on| { u16::write(fit(it, on, i16::MIN, i16::MAX) as u16, on) }
    U32: Type::B32, [SATURATES] |it: i64, on| { u32::write(fit(it, on, 0, u32::MAX) as u32, on) }
    I32: Type::B32, [SATURATES] |it: i64, on| { u32::write(fit(it, on, i32::MIN, i32::MAX) as u32, on) }
    Carry<u32>: Type::B32, [SETS_FLAG SATURATES] |(sum, carry): (u32, bool), on| {
        (if on && carry { u32::MAX } else { sum }.into(), carry)
    }
    Carry<u64>: Type::B64, [SETS_FLAG SATURATES] |(sum, carry): (u64, bool), on| {
        (if on && carry { u64::MAX } else { sum }, carry)
    }
    // The flag is the sign of the exact sum.
    Carry<i64>: Type::I64, [SETS_FLAG SATURATES] |(sum, negative): (i64, bool), on| {
        let limit = if negative { i64::MIN } else { i64::MAX };
        (if on && negative != (sum < 0) { limit } else { sum } as u64, negative)
    }
    Borrow: Type::B32, [SETS_FLAG SATURATES] |(rest, borrow): (u32, bool), on| {
        (if on && borrow { 0 } else { rest }.into(), borrow)
    }
}

impl<T: Sink> Sink for (T, bool) {
    const TYPE: Type = T::TYPE;
    const PROPERTIES: Properties = Properties::SETS_FLAG;
    type Value = (T::Value, bool);

    #[inline(always)]
    fn write((value, flag): Self::Value, saturate: bool) -> (u64, bool) {
        (T::write(value, saturate).0, flag)
    }
}

impl<T: Sink> Sink for Tested<T> {
    const TYPE: Type = T::TYPE;
    const PROPERTIES: Properties = Properties::SETS_FLAG;
    type Value = T::Value;

    #[inline(always)]
    fn write(value: T::Value, saturate: bool) -> (u64, bool) {
        let (bits, _) = T::write(value, saturate);
        (bits, bits != 0)
    }
}

impl<T: Sink> Sink for SaveExec<T>
where
    T::Value: Copy + Into<u64>,
{
    const TYPE: Type = T::TYPE;
    const PROPERTIES: Properties = Properties::SETS_FLAG.union(Properties::WRITES_EXEC);
    type Value = (T::Value, T::Value);

    #[inline(always)]
    fn write((value, exec): Self::Value, _: bool) -> (u64, bool) {
        (value.into(), exec.into() != 0)
    }

    #[inline(always)]
    fn exec(&(_, exec): &Self::Value) -> u64 {
        exec.into()
    }
}

/// Both halves of a register.
impl<T: Sink> Sink for [T; 2] {
    const TYPE: Type = Type::B32;
    type Value = [T::Value; 2];

    #[inline(always)]
    fn write([low, high]: Self::Value, _: bool) -> (u64, bool) {
        (T::write(low, true).0 | T::write(high, true).0 << 16, false)
    }
}

/// The sources of a row.
pub(super) trait Sources {
    const TYPES: [Type; 4];
    const PROPERTIES: Properties;
    type Values;
    /// `own` gives the registers of the operand with this index, which has this many words.
    fn read(own: impl Fn(usize, u8) -> u64, shared: Bits) -> Self::Values;
}

macro_rules! tuples {
    ($(($($index:tt $name:ident),*))*) => {$(
        impl<$($name: Source),*> Sources for ($($name,)*) {
            const TYPES: [Type; 4] = {
                let mut types = [Type::None; 4];
                $(types[$index] = $name::TYPE;)*
                types
            };
            const PROPERTIES: Properties = Properties::empty()$(.union($name::PROPERTIES))*;
            type Values = ($($name::Value,)*);

            #[inline(always)]
            fn read(own: impl Fn(usize, u8) -> u64, shared: Bits) -> Self::Values {
                ($($name::read(Bits {
                    own: if const { matches!($name::TYPE, Type::None | Type::Mask) } {
                        0
                    } else {
                        own($index, const { $name::TYPE.words() })
                    },
                    ..shared
                }),)*)
            }
        }
    )*};
}

tuples! { (0 A) (0 A, 1 B) (0 A, 1 B, 2 C) (0 A, 1 B, 2 C, 3 D) }

/// The signature that the types of a row imply.
pub(super) const fn signature<S: Sources, R: Sink>() -> Signature {
    Signature { dst: R::TYPE, src: S::TYPES, properties: S::PROPERTIES.union(R::PROPERTIES) }
}
