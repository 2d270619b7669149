//! Turning a row of the tables of meanings into a handler.

use offlane_arch::{Properties, Signature};

use super::types::{Bits, Sink, Sources};
use crate::state::{EXEC, Outcome, SCC, Wave};
use crate::step::{Handler, Step};

pub(super) struct Meaning<Op> {
    pub(super) op: Op,
    pub(super) handler: Handler,
    /// The signature that the row's types imply.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test compares it with the operation's"))]
    pub(super) signature: Signature,
}

/// A handler from a meaning for one lane. `BY_LANE` leaves inactive lanes out, and uses no vector
/// instructions.
macro_rules! lanewise {
    (($($argument:tt: $source:ty),*) -> $result:ty $meaning:block) => {
        $crate::step::handler!(|cpu, wave, step, _| $crate::meaning::lanewise::run::<($($source,)*), $result>(
            cpu,
            wave,
            step,
            #[inline(always)]
            |($($argument,)*)| $meaning,
        ))
    };
    (($($argument:tt: $source:ty),*) -> $result:ty [BY_LANE] $meaning:block) => {
        $crate::step::Handler::plain(|wave, step, _| {
            $crate::meaning::lanewise::by_lane::<($($source,)*), $result>(wave, step, |($($argument,)*)| $meaning)
        })
    };
    (($($argument:tt: $source:ty),*) -> $result:ty $meaning:block usually $usually:block) => {
        $crate::step::handler!(|cpu, wave, step, _| $crate::meaning::lanewise::try_first::<($($source,)*), $result>(
            cpu,
            wave,
            step,
            #[inline(always)]
            |($($argument,)*)| $usually,
            #[inline(always)]
            |wave| $crate::meaning::lanewise::run::<($($source,)*), $result>(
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
        $name:ident($($argument:tt: $source:ty),*) -> $result:ty
        $([$hint:ident])? $meaning:block $(, usually $usually:block)?
    )*) => {
        &[$($crate::meaning::row::Meaning {
            op: offlane_arch::VectorOp::$name,
            handler: $crate::meaning::row::lanewise!(
                ($($argument: $source),*) -> $result $([$hint])? $meaning $(usually $usually)?
            ),
            signature: $crate::meaning::types::signature::<($($source,)*), $result>(),
        }),*]
    };
}

/// Rows of the scalar ALU.
macro_rules! scalar {
    ($($name:ident($($argument:tt: $source:ty),*) -> $result:ty $meaning:block)*) => {
        &[$($crate::meaning::row::Meaning {
            op: offlane_arch::ScalarOp::$name,
            handler: $crate::step::Handler::plain(|wave, step, _| {
                $crate::meaning::row::run_scalar::<($($source,)*), $result>(wave, step, |($($argument,)*)| $meaning)
            }),
            signature: $crate::meaning::types::signature::<($($source,)*), $result>(),
        }),*]
    };
}

pub(super) use {lanewise, scalar, vector};

#[inline(always)]
pub(super) fn run_scalar<S: Sources, R: Sink>(
    wave: &mut Wave,
    step: &Step,
    meaning: impl Fn(S::Values) -> R::Value,
) -> Outcome {
    let implied = Bits { own: 0, uniform: wave.pair(EXEC), flag: wave.word(SCC), lane: 0 };
    let value = meaning(S::read(|index, words| wave.read(step.scalars[index], words), implied));
    if const { R::PROPERTIES.contains(Properties::WRITES_EXEC) } {
        wave.write(EXEC, const { R::TYPE.words() }, R::exec(&value));
    }
    let (bits, flag) = R::write(value, false);
    wave.write(step.sdst, const { R::TYPE.words() }, bits);
    if const { R::PROPERTIES.contains(Properties::SETS_FLAG) } {
        wave.set_word(SCC, flag.into());
    }
    Ok(())
}
