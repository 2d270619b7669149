//! Choosing a codec by the traits that a type implements, in generated code where the type is
//! known.
//!
//! This is *autoref specialisation*. A method call first tries the receiver with the most
//! references, and skips an impl whose bounds do not hold. So `(&&&Probe::<T>::NEW).codec()` picks
//! the first impl below that fits `T`. No type fits two impls that have the same number of
//! references.

use std::io;
use std::marker::PhantomData;

use bytemuck::{CheckedBitPattern, NoUninit};

use super::contiguous::Contiguous;
use super::tagged::{Fallible, IoError};
use super::{Argument, Codec, Plain, Serde};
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

macro_rules! io_results {
    ($($choice:ident: $codec:ident for $probe:ty;)*) => {$(
        pub trait $choice {
            fn codec(&self) -> Fallible<$codec, IoError> {
                Fallible::default()
            }
        }

        impl<T> $choice for $probe where $codec: Codec<T> {}
    )*};
}

io_results! {
    IfIoContiguous: Contiguous for &&Probe<io::Result<T>>;
    IfIoPlain: Plain for &&Probe<io::Result<T>>;
    IfIoSerde: Serde for &Probe<io::Result<T>>;
}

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
