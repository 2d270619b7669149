//! A call that has been put together, and not yet made: the host's half of a kernel's expansion.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coi::{Access, Launch};

use crate::argument::sealed::Token;
use crate::codec::Codec;
use crate::frame::Sharing;
use crate::handle::Owner;
use crate::{Error, In, InOut, Lend, Result};

/// Room for a reply whose size is not known. A longer one takes two more system calls.
const USUAL_REPLY: usize = 992;

/// The kernel that a call is for.
#[derive(Debug)]
pub struct Target {
    pub(crate) name: fn() -> &'static str,
    pub(crate) signature: fn() -> String,
    slot: AtomicUsize,
}

impl Target {
    pub const fn new(name: fn() -> &'static str, signature: fn() -> String) -> Self {
        Self { name, signature, slot: AtomicUsize::new(0) }
    }

    /// A small number of its own, so that finding it on a device is indexing.
    #[inline]
    pub(crate) fn slot(&self) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        if self.slot.load(Relaxed) == 0 {
            let _ = self.slot.compare_exchange(0, NEXT.fetch_add(1, Relaxed), Relaxed, Relaxed);
        }
        self.slot.load(Relaxed)
    }

    #[cold]
    fn bad_value(&self, what: &str, reason: &str) -> Error {
        Error::Value(format!("{what} of kernel `{}` cannot be passed: {reason}", (self.name)()))
    }
}

/// A kernel with its arguments. Give it to [`Device::run`](crate::Device::run) or
/// [`Stream::submit`](crate::Stream::submit), which yield the kernel's `R`.
#[must_use = "a call does nothing until it is given to `Device::run` or `Stream::submit`"]
pub struct Call<'a, R> {
    pub(crate) target: &'static Target,
    pub(crate) launch: Launch<'a>,
    /// Why an argument could not be added.
    failure: Option<Box<str>>,
    pub(crate) reply: Reply<R>,
}

/// How to read what a kernel returns.
pub(crate) struct Reply<R> {
    decode: fn(&[u8], Option<&Owner>) -> Result<R, String>,
    pub(crate) may_hold_handles: bool,
}

impl<R> Clone for Reply<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Reply<R> {}

impl<R> Reply<R> {
    #[inline]
    pub(crate) fn read(&self, target: &Target, bytes: &[u8], owner: Option<&Owner>) -> Result<R> {
        (self.decode)(bytes, owner).map_err(|reason| target.bad_value("the result", &reason))
    }
}

impl<R> Call<'_, R> {
    /// Reports what went wrong while the call was put together.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |reason| Err(self.target.bad_value("an argument", reason)))
    }
}

impl<R> fmt::Debug for Call<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("kernel", &(self.target.name)()).finish_non_exhaustive()
    }
}

/// Puts a [`Call`] together. [`Frame`](crate::frame::Frame) takes the arguments out in the same order.
///
/// It works in place, because moving a call costs more than adding an argument to it.
#[derive(Debug)]
pub struct Arguments<'c, 'a> {
    launch: &'c mut Launch<'a>,
    failure: &'c mut Option<Box<str>>,
}

impl<'c, 'a> Arguments<'c, 'a> {
    /// A call with no arguments yet.
    #[inline]
    #[track_caller]
    pub fn call<R, C: Codec<R>>(target: &'static Target, _: C) -> Call<'a, R> {
        let mut launch = Launch::new();
        launch.reply_room(C::SIZE.unwrap_or(USUAL_REPLY));
        Call {
            target,
            launch,
            failure: None,
            reply: Reply { decode: C::decode, may_hold_handles: C::MAY_HOLD_HANDLES },
        }
    }

    #[inline]
    pub fn of<R>(call: &'c mut Call<'a, R>) -> Self {
        Self { launch: &mut call.launch, failure: &mut call.failure }
    }

    #[inline]
    pub fn value<T, C: Codec<T>>(self, _: C, value: T) {
        match C::encode(&value) {
            Ok(bytes) if C::SIZE.is_some() => _ = self.launch.data(&bytes),
            Ok(bytes) => _ = self.launch.owned(bytes.into_owned()),
            Err(reason) => *self.failure = Some(reason.into()),
        }
    }

    #[inline]
    pub fn text(self, text: &'a str) {
        self.launch.slice(text.as_bytes());
    }

    #[inline]
    pub fn slice<T>(self, slice: impl In<'a, T>) {
        slice.add_to(self.launch, Token);
    }

    #[inline]
    pub fn slice_mut<T>(self, slice: impl InOut<'a, T>) {
        slice.add_to(self.launch, Token);
    }

    pub fn state<T, S: Sharing<T>>(self, _: S, handle: impl Lend<T>) {
        self.lend(&handle, S::ACCESS);
    }

    pub fn state_mut<T>(self, handle: impl Lend<T>) {
        self.lend(&handle, Access::Write);
    }

    fn lend<T>(self, handle: &impl Lend<T>, access: Access) {
        match handle.handle(Token).remote() {
            Some((key, token)) => _ = self.launch.data(&key.to_ne_bytes()).buffer(token, access),
            None => {
                *self.failure =
                    Some("its handle was made in this process, not returned by a kernel".into())
            }
        }
    }
}
