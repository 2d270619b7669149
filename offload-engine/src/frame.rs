//! Taking a call's arguments apart, and replying: the device's half of a kernel's expansion.
//!
//! Values of a fixed size are in the call's data. Everything else is an operand of its own.

use std::any::{Any, type_name};
use std::ops::{Deref, DerefMut};

use coi::Access;
use target_main::Invocation;
use target_main::state::{self, Key};

use crate::Element;
use crate::codec::Codec;

/// The arguments that have yet to be taken.
#[derive(Debug)]
pub struct Frame<'i, 'a> {
    invocation: &'i mut Invocation<'a>,
    data: &'a [u8],
}

impl<'i, 'a> Frame<'i, 'a> {
    #[inline]
    pub fn new(invocation: &'i mut Invocation<'a>) -> Self {
        Self { data: invocation.data(), invocation }
    }

    #[inline]
    fn take(&mut self, size: usize) -> Result<&'a [u8], String> {
        self.data.split_off(..size).ok_or_else(|| "the call has too little data".into())
    }

    #[inline]
    pub fn value<T, C: Codec<T>>(&mut self, _: C) -> Result<T, String> {
        let bytes = match C::SIZE {
            Some(size) => self.take(size)?,
            None => self.invocation.buffer()?,
        };
        C::decode(bytes, None)
            .map_err(|reason| format!("a kernel's argument cannot be passed: {reason}"))
    }

    #[inline]
    pub fn text(&mut self) -> Result<&'a str, String> {
        str::from_utf8(self.invocation.buffer()?).map_err(|error| error.to_string())
    }

    #[inline]
    pub fn slice<T: Element>(&mut self) -> Result<&'a [T], String> {
        match self.invocation.buffer()? {
            [] => Ok(&[]),
            bytes => bytemuck::try_cast_slice(bytes).map_err(|_| misaligned::<T>()),
        }
    }

    #[inline]
    pub fn slice_mut<T: Element>(&mut self) -> Result<&'a mut [T], String> {
        match self.invocation.buffer_mut()? {
            [] => Ok(&mut []),
            bytes => bytemuck::try_cast_slice_mut(bytes).map_err(|_| misaligned::<T>()),
        }
    }

    fn key(&mut self) -> Result<Key, String> {
        // The handle's token, which has done its work on the host.
        self.invocation.buffer()?;
        self.take(size_of::<Key>()).map(bytemuck::pod_read_unaligned)
    }

    pub fn state<T, S: Sharing<T>>(
        &mut self,
        _: S,
    ) -> Result<impl Deref<Target = T> + use<T, S>, String> {
        S::borrow(self.key()?)
    }

    pub fn state_mut<T: Any>(&mut self) -> Result<impl DerefMut<Target = T> + use<T>, String> {
        state::borrow_mut(self.key()?)
    }

    #[inline]
    pub fn reply<T, C: Codec<T>>(self, _: C, value: &T) -> Result<(), String> {
        let bytes = C::encode(value)
            .map_err(|reason| format!("a kernel's result cannot be passed: {reason}"))?;
        self.invocation.reply(&bytes);
        Ok(())
    }
}

fn misaligned<T>() -> String {
    format!("`{}` needs more alignment than the limit of 4096 bytes", type_name::<T>())
}

/// Whether calls that borrow a `&T` may run at the same time.
pub trait Sharing<T> {
    const ACCESS: Access;

    fn borrow(key: Key) -> Result<impl Deref<Target = T>, String>;
}

#[derive(Debug)]
pub struct Together;

impl<T: Any + Sync> Sharing<T> for Together {
    const ACCESS: Access = Access::Read;

    fn borrow(key: Key) -> Result<impl Deref<Target = T>, String> {
        state::borrow(key)
    }
}

#[derive(Debug)]
pub struct InTurn;

impl<T: Any> Sharing<T> for InTurn {
    const ACCESS: Access = Access::Write;

    fn borrow(key: Key) -> Result<impl Deref<Target = T>, String> {
        state::borrow_mut(key)
    }
}
