//! Passing a handle as a kernel's whole argument or result. It is sent as a few words, without the
//! ticket that serde needs.

#![allow(unsafe_code)]

use std::any::type_name;
use std::borrow::Cow;

use bytemuck::Pod;
use offload_engine::raw::{Argument, Codec, Owner};

use crate::{Error, Heap, Result, Shareable, Shared};

/// A type that travels by reference to the heap.
pub trait Passed: Sized {
    /// What is sent.
    type Words: Pod;

    /// Prepares the value for being sent once.
    fn send(&self) -> Result<Cow<'_, Self::Words>>;

    /// Makes the value from what was sent.
    ///
    /// # Safety
    /// `words` came from one `send` of this type, in any process.
    unsafe fn receive(heap: Heap, words: Self::Words) -> Result<Self>;
}

/// The codec of every [`Passed`] type.
#[derive(Debug, Default)]
pub struct InPlace;

impl<T: Passed> Codec<T> for InPlace {
    const SIZE: Option<usize> = Some(size_of::<T::Words>());
    const MAY_HOLD_HANDLES: bool = true;
    const IS_IN_SHARED_HEAP: bool = true;

    #[inline]
    fn encode(value: &T) -> Result<Cow<'_, [u8]>, String> {
        Ok(match value.send().map_err(|error| error.to_string())? {
            Cow::Borrowed(words) => bytemuck::bytes_of(words).into(),
            Cow::Owned(words) => bytemuck::bytes_of(&words).to_vec().into(),
        })
    }

    #[inline]
    fn decode(bytes: &[u8], _: Option<&Owner>) -> Result<T, String> {
        let words = bytemuck::try_pod_read_unaligned(bytes).map_err(|error| error.to_string())?;
        // SAFETY: the engine has matched the two signatures, and decodes each value once. That
        // the other side sent what it encoded is the trust that `Heap::open` asks for.
        Heap::get().and_then(|heap| unsafe { T::receive(heap, words) }).map_err(|it| it.to_string())
    }
}

/// A digest of the type's layout, to catch an image whose type has the host's name but another
/// layout.
pub(crate) const fn layout_of<T>() -> u64 {
    (size_of::<T>() as u64) << 8 | align_of::<T>().ilog2() as u64
}

impl<T: Shareable> Argument for Shared<T> {
    type Codec = InPlace;
}

impl<T: Shareable> Passed for Shared<T> {
    type Words = [u64; 2];

    #[inline]
    fn send(&self) -> Result<Cow<'_, [u64; 2]>> {
        // The kernel could not acquire it, and its caller would wait for ever.
        self.arena().check_deadlock(false)?;
        self.lend().map(|_| Cow::Borrowed(self.words()))
    }

    #[inline]
    unsafe fn receive(heap: Heap, [address, layout]: [u64; 2]) -> Result<Self> {
        if layout != layout_of::<T>() {
            let name = type_name::<T>();
            return Err(Error::Invalid(format!(
                "the two sides lay `{name}` out differently; rebuild both"
            )));
        }
        // SAFETY: `send` made this loan, and the caller receives it once.
        unsafe { Self::from_loan(heap, address as usize) }
    }
}
