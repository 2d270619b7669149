//! What a caller may pass where a kernel declares a reference.
//!
//! A host slice stays borrowed for `'a`, until the call has been waited for. A buffer or a handle
//! is borrowed only while the call is being built. After that, the device's queues keep its uses in
//! order.

use std::sync::Arc;

use bytemuck::Pod;
use coi::{Access, Launch};

use crate::container::{Elements, ElementsMut};
use crate::{Buffer, BufferSlice, BufferSliceMut, Handle, Mapped};

/// A type that slices and buffers can hold: anything that is [`Pod`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be in a slice, buffer or global that a device shares",
    label = "not plain data",
    note = "pass it or a `Vec` of it by value, which goes through serde; or if it is your own plain data, derive `bytemuck::Pod`"
)]
pub trait Element: Pod {}

#[diagnostic::do_not_recommend]
impl<T: Pod> Element for T {}

/// Keeps the methods of the traits below out of the public interface.
pub(crate) mod sealed {
    #[derive(Debug)]
    pub struct Token;

    /// Without this, a crate could have a `&Handle` of its own type pass for a mutable one.
    pub trait Exclusive {}

    impl<T> Exclusive for &mut crate::Handle<T> {}
}
use sealed::Token;

/// An argument for a `&[T]`: a reference to a slice, vector, array or box, or to a [`Buffer`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel as `&[{T}]`",
    note = "pass `&x`, where `x` is a slice, vector, array, box or `Buffer` of `{T}`; for other containers, `&x[..]`"
)]
pub trait In<'a, T> {
    #[doc(hidden)]
    fn add_to(self, launch: &mut Launch<'a>, _: Token);
}

/// An argument for a `&mut [T]`: a mutable reference to a slice, vector, array, box or [`Buffer`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be passed to a kernel as `&mut [{T}]`",
    note = "pass `&mut x`, where `x` is a slice, vector, array, box or `Buffer` of `{T}`; for other containers, `&mut x[..]`"
)]
pub trait InOut<'a, T> {
    #[doc(hidden)]
    fn add_to(self, launch: &mut Launch<'a>, _: Token);
}

#[diagnostic::do_not_recommend]
impl<'a, S: Elements + ?Sized> In<'a, S::Element> for &'a S {
    #[inline]
    fn add_to(self, launch: &mut Launch<'a>, _: Token) {
        launch.slice(bytes_of(self.elements()));
    }
}

#[diagnostic::do_not_recommend]
impl<'a, S: Elements + ?Sized> In<'a, S::Element> for &'a mut S {
    #[inline]
    fn add_to(self, launch: &mut Launch<'a>, token: Token) {
        In::add_to(&*self, launch, token);
    }
}

#[diagnostic::do_not_recommend]
impl<'a, S: ElementsMut + ?Sized> InOut<'a, S::Element> for &'a mut S {
    #[inline]
    fn add_to(self, launch: &mut Launch<'a>, _: Token) {
        launch.slice_mut(bytes_of_mut(self.elements_mut()));
    }
}

macro_rules! resident {
    ($($kind:ident for $type:ty => $access:ident $(.$field:ident)*;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<'a, T: Element> $kind<'a, T> for $type {
            #[inline]
            fn add_to(self, launch: &mut Launch<'a>, _: Token) {
                launch.buffer(&self $(.$field)*, Access::$access);
            }
        }
    )*};
}

resident! {
    In for &Buffer<T> => Read.bytes;
    In for &&Buffer<T> => Read.bytes;
    In for &Arc<Buffer<T>> => Read.bytes;
    In for &mut Buffer<T> => Read.bytes;
    In for BufferSlice<'_, T> => Read.bytes;
    In for &Mapped<&[T]> => Read.device.bytes;
    In for &Mapped<&mut [T]> => Read.device.bytes;
    InOut for &mut Buffer<T> => Write.bytes;
    InOut for BufferSliceMut<'_, T> => Write.bytes;
    InOut for &mut Mapped<&mut [T]> => Write.device.bytes;
}

/// An argument for a `&T`: a reference to the [`Handle`] of a `T` that is on the device.
#[diagnostic::on_unimplemented(
    message = "the kernel borrows a `{T}` that is on the device, and `{Self}` is no handle to one",
    note = "pass `&handle`, where an earlier kernel returned `Handle::new(value)`",
    note = "to send host data instead, declare the parameter as `&[T]`, `&str` or an owned value"
)]
pub trait Lend<T> {
    #[doc(hidden)]
    fn handle(&self, _: Token) -> &Handle<T>;
}

/// An argument for a `&mut T`: a mutable reference to the [`Handle`] of a `T` that is on the device.
#[diagnostic::on_unimplemented(
    message = "the kernel changes a `{T}` that is on the device, and `{Self}` is no mutable handle to one",
    note = "pass `&mut handle`, where an earlier kernel returned `Handle::new(value)`",
    note = "to change host data instead, declare the parameter as `&mut [T]`, or return the new value"
)]
pub trait LendMut<T>: Lend<T> + sealed::Exclusive {}

impl<T> Lend<T> for &Handle<T> {
    fn handle(&self, _: Token) -> &Handle<T> {
        self
    }
}

impl<T> Lend<T> for &mut Handle<T> {
    fn handle(&self, _: Token) -> &Handle<T> {
        self
    }
}

impl<T> LendMut<T> for &mut Handle<T> {}

/// Fails the build for elements of size zero, whose number could not be worked out from their
/// bytes.
pub(crate) const fn element_size<T>() -> usize {
    const {
        assert!(
            size_of::<T>() > 0,
            "zero-sized elements cannot be shared with a device; pass their count"
        )
    };
    size_of::<T>()
}

#[inline]
pub(crate) fn bytes_of<T: Element>(elements: &[T]) -> &[u8] {
    element_size::<T>();
    bytemuck::cast_slice(elements)
}

#[inline]
pub(crate) fn bytes_of_mut<T: Element>(elements: &mut [T]) -> &mut [u8] {
    element_size::<T>();
    bytemuck::cast_slice_mut(elements)
}
