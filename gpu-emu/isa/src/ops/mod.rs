//! The opcode table: one row for each instruction, in a file for each family.
//!
//! A row reads `Encoding number name(sources) -> result [traits] { meaning }`, with the types of
//! [`lane`](crate::lane). A vector row gives the meaning for one lane, without branches where it can,
//! so that the compiler turns it into the host's vector instructions. No meaning may panic.
//!
//! A meaning with costly special cases may be followed by `, usually { .. }`: a cheaper one that gives the
//! same bits, or else a NaN.

mod compare;
mod control;
mod convert;
mod cross_lane;
pub(crate) mod directed;
mod division;
mod float;
pub(crate) mod half;
mod integer;
mod maths;
pub(crate) mod memory;
pub(crate) mod modifiers;
mod packed;
pub(crate) mod real;
mod scalar;

use crate::opcode::Opcode;

static FAMILIES: &[&[Opcode]] = &[
    scalar::ROWS,
    control::ROWS,
    control::TRANSLATED,
    integer::ROWS,
    integer::TRANSLATED,
    float::ROWS,
    division::ROWS,
    maths::ROWS,
    half::ROWS,
    convert::ROWS,
    compare::FLOATS,
    compare::INTEGERS,
    compare::CLASSES,
    packed::ROWS,
    cross_lane::ROWS,
    memory::SCALAR,
    memory::VECTOR,
    memory::ATOMICS,
    memory::LDS,
    memory::TRANSLATED,
];

pub(crate) fn rows() -> impl Iterator<Item = &'static Opcode> {
    FAMILIES.iter().chain(memory::LDS_ATOMICS).copied().flatten()
}

macro_rules! traits {
    ($($flag:ident)*) => {
        $crate::opcode::Traits::empty()$(.union($crate::opcode::Traits::$flag))*
    };
}

macro_rules! or_unit {
    () => {
        ()
    };
    ($result:ty) => {
        $result
    };
}

macro_rules! row {
    ($encoding:ident $number:expr, $name:expr, ($($source:ty),*) -> $result:ty, $traits:expr, $action:expr) => {
        $crate::opcode::Opcode {
            encoding: $crate::opcode::Encoding::$encoding,
            number: $number,
            name: $name,
            traits: <$result as $crate::lane::Sink>::TRAITS.union($traits),
            result: <$result as $crate::lane::Sink>::TYPE,
            sources: <($($source,)*) as $crate::lane::Sources>::TYPES,
            action: $action,
        }
        .with_packed_types()
    };
}

/// A handler from a meaning for one lane.
macro_rules! lanewise {
    (($($argument:tt: $source:ty),*) -> $result:ty $([$($flag:ident)*])? $meaning:block) => {
        $crate::cpu::handler!(|cpu, wave, step, _| {
            const BY_LANE: bool =
                $crate::ops::traits!($($($flag)*)?).contains($crate::opcode::Traits::BY_LANE);
            $crate::lanewise::run::<($($source,)*), $result, BY_LANE>(
                cpu,
                wave,
                step,
                #[inline(always)]
                |($($argument,)*)| $meaning,
            )
        })
    };
    (($($argument:tt: $source:ty),*) -> $result:ty $([$($flag:ident)*])? $meaning:block usually $usually:block) => {
        $crate::cpu::handler!(|cpu, wave, step, _| $crate::lanewise::try_first::<($($source,)*), $result>(
            cpu,
            wave,
            step,
            #[inline(always)]
            |($($argument,)*)| $usually,
            #[inline(always)]
            |wave| $crate::lanewise::run::<($($source,)*), $result, false>(
                cpu,
                wave,
                step,
                #[inline(always)]
                |($($argument,)*)| $meaning,
            ),
        ))
    };
}

/// Rows of the vector ALU.
macro_rules! vector {
    ($(
        $encoding:ident $number:literal $name:ident ($($argument:tt: $source:ty),*) -> $result:ty
        $([$($flag:ident)*])? $meaning:block $(, usually $usually:block)?
    )*) => {
        &[$($crate::ops::row!(
            $encoding $number, stringify!($name), ($($source),*) -> $result,
            $crate::ops::traits!($($($flag)*)?),
            $crate::opcode::Action::Run($crate::ops::lanewise!(
                ($($argument: $source),*) -> $result $([$($flag)*])? $meaning $(usually $usually)?
            ))
        )),*]
    };
}

/// Rows of the scalar unit. A meaning sees the whole wave, and may stop it with `?`.
macro_rules! scalar_unit {
    (|$wave:ident, $step:ident, $bus:ident| $(
        $encoding:ident $number:literal $name:ident ($($argument:tt: $source:ty),*) $(-> $result:ty)?
        $([$($flag:ident)*])? $meaning:block
    )*) => {
        &[$($crate::ops::row!(
            $encoding $number, stringify!($name), ($($source),*) -> $crate::ops::or_unit!($($result)?),
            $crate::ops::traits!($($($flag)*)?),
            $crate::opcode::Action::Run($crate::cpu::Handler::plain(|$wave, $step, $bus| {
                let ($($argument,)*) = $wave.operands::<($($source,)*)>($step);
                let (value, _) = ($meaning, $bus);
                $wave.deliver::<$crate::ops::or_unit!($($result)?)>($step, value);
                Ok(())
            }))
        )),*]
    };
}

/// Rows that choose their own steps.
macro_rules! translated {
    ($(
        $encoding:ident $number:literal $name:ident ($($source:ty),*) $(-> $result:ty)?
        $([$($flag:ident)*])? = $translate:expr;
    )*) => {
        &[$($crate::ops::row!(
            $encoding $number, stringify!($name), ($($source),*) -> $crate::ops::or_unit!($($result)?),
            $crate::ops::traits!($($($flag)*)?),
            $crate::opcode::Action::Translate($translate)
        )),*]
    };
}

pub(crate) use {lanewise, or_unit, row, scalar_unit, traits, translated, vector};
