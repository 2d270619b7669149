//! Decoding a call's arguments, and replying. This is the part of a `#[kernel]` expansion that runs
//! in the device.
//!
//! Values of a fixed size are in the call's data. Every other argument is a separate operand.

use std::any::{Any, type_name};
use std::ops::{Deref, DerefMut};

use coi::Access;
use coi::raw::{HostSlice, InvocationExt};
use target_main::Invocation;
use target_main::raw::state::{self, Key};

use crate::Element;
use crate::codec::{Codec, Text};

/// The arguments that have yet to be taken.
#[derive(Debug)]
pub struct Frame<'i, 'a> {
    side: Side<'i, 'a>,
    data: &'a [u8],
}

#[derive(Debug)]
enum Side<'i, 'a> {
    Device(&'i mut Invocation<'a>),
    Host { slices: std::vec::IntoIter<HostSlice<'a>>, reply: &'i mut Vec<u8> },
}

impl<'i, 'a> Frame<'i, 'a> {
    #[inline]
    pub fn new(invocation: &'i mut Invocation<'a>) -> Self {
        Self { data: invocation.data(), side: Side::Device(invocation) }
    }

    pub(crate) fn on_host(
        data: &'a [u8],
        slices: &'a mut [HostSlice<'_>],
        reply: &'i mut Vec<u8>,
    ) -> Self {
        let reborrowed = slices.iter_mut().map(|slice| match slice {
            HostSlice::Read(bytes) => HostSlice::Read(bytes),
            HostSlice::Write(bytes) => HostSlice::Write(bytes),
        });
        Self {
            data,
            side: Side::Host { slices: reborrowed.collect::<Vec<_>>().into_iter(), reply },
        }
    }

    #[inline]
    fn operand(&mut self) -> Result<&'a [u8], String> {
        match &mut self.side {
            Side::Device(invocation) => invocation.buffer(),
            Side::Host { slices, .. } => match slices.next() {
                Some(HostSlice::Read(bytes)) => Ok(bytes),
                _ => Err("the call lacks a slice to read".into()),
            },
        }
    }

    #[inline]
    fn operand_mut(&mut self) -> Result<&'a mut [u8], String> {
        match &mut self.side {
            Side::Device(invocation) => invocation.buffer_mut(),
            Side::Host { slices, .. } => match slices.next() {
                Some(HostSlice::Write(bytes)) => Ok(bytes),
                _ => Err("the call lacks a slice to write".into()),
            },
        }
    }

    #[inline]
    fn take(&mut self, size: usize) -> Result<&'a [u8], String> {
        self.data.split_off(..size).ok_or_else(|| "the call has too little data".into())
    }

    #[inline]
    pub fn value<T, C: Codec<T>>(&mut self, _: C) -> Result<T, String> {
        let bytes = match C::SIZE {
            Some(size) => self.take(size)?,
            None => self.operand()?,
        };
        C::decode(bytes, None)
            .map_err(|reason| format!("a kernel's argument cannot be passed: {reason}"))
    }

    #[inline]
    pub fn text<T: Text + ?Sized>(&mut self) -> Result<&'a T, String> {
        T::parse(self.operand()?)
    }

    pub fn optional<T>(
        &mut self,
        take: impl FnOnce(&mut Self) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        (self.take(1)? != [0]).then(|| take(self)).transpose()
    }

    #[inline]
    pub fn slice<T: Element>(&mut self) -> Result<&'a [T], String> {
        check_alignment::<T>()?;
        match self.operand()? {
            [] => Ok(&[]),
            bytes => bytemuck::try_cast_slice(bytes).map_err(|_| misaligned::<T>()),
        }
    }

    #[inline]
    pub fn slice_mut<T: Element>(&mut self) -> Result<&'a mut [T], String> {
        check_alignment::<T>()?;
        match self.operand_mut()? {
            [] => Ok(&mut []),
            bytes => bytemuck::try_cast_slice_mut(bytes).map_err(|_| misaligned::<T>()),
        }
    }

    pub fn array<T: Element, const N: usize>(&mut self) -> Result<&'a [T; N], String> {
        let slice = self.slice()?;
        slice.as_array().ok_or_else(|| wrong_length(slice.len(), N))
    }

    pub fn array_mut<T: Element, const N: usize>(&mut self) -> Result<&'a mut [T; N], String> {
        let slice = self.slice_mut()?;
        let length = slice.len();
        slice.as_mut_array().ok_or_else(|| wrong_length(length, N))
    }

    fn key(&mut self) -> Result<Key, String> {
        // Skip the handle's token, which only served to order the call in the host.
        self.operand()?;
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
        let replied = match self.side {
            Side::Device(invocation) => {
                let rest = C::encode_in_parts(value, &mut |part| invocation.reply_part(part));
                rest.map(|rest| invocation.reply(&rest))
            }
            Side::Host { reply, .. } => C::encode(value).map(|bytes| *reply = bytes.into_owned()),
        };
        replied.map_err(|reason| format!("a kernel's result cannot be passed: {reason}"))
    }
}

fn wrong_length(given: usize, wanted: usize) -> String {
    format!("a kernel that takes an array of {wanted} elements was given {given}")
}

/// Without this check, a call with an over-aligned type would work or fail depending on where its
/// memory happened to lie.
#[inline]
fn check_alignment<T>() -> Result<(), String> {
    if align_of::<T>() <= 4096 { Ok(()) } else { Err(misaligned::<T>()) }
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
