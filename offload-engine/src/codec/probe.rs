//! Choosing by what a type implements, in code where the type is known.
//!
//! A method call tries the receiver with the most references first, and passes over an impl whose
//! bounds fail. So `(&&&Probe::<T>::NEW).codec()` picks the first of the three below that fits.

use std::marker::PhantomData;

use bytemuck::{CheckedBitPattern, NoUninit};

use super::{Argument, Plain, Serde};
use crate::frame::{InTurn, Together};

#[derive(Debug)]
pub struct Probe<T>(PhantomData<T>);

impl<T> Probe<T> {
    pub const NEW: Self = Self(PhantomData);
}

pub trait IfArgument<T: Argument> {
    fn codec(&self) -> T::Codec {
        Default::default()
    }
}

impl<T: Argument> IfArgument<T> for &&Probe<T> {}

pub trait IfPlain {
    fn codec(&self) -> Plain {
        Plain
    }
}

impl<T: CheckedBitPattern + NoUninit> IfPlain for &Probe<T> {}

pub trait IfSync {
    fn sharing(&self) -> Together {
        Together
    }
}

impl<T: Sync> IfSync for &Probe<T> {}

pub trait Otherwise {
    fn codec(&self) -> Serde {
        Serde
    }

    fn sharing(&self) -> InTurn {
        InTurn
    }
}

impl<T> Otherwise for Probe<T> {}
