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
    pub(crate) arguments: Arguments<'a>,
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
        self.arguments
            .failure
            .as_ref()
            .map_or(Ok(()), |reason| Err(self.target.bad_value("an argument", reason)))
    }
}

impl<R> fmt::Debug for Call<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("kernel", &(self.target.name)()).finish_non_exhaustive()
    }
}

/// The arguments so far. [`Frame`](crate::frame::Frame) takes them out again, in the same order.
#[derive(Debug)]
pub struct Arguments<'a> {
    pub(crate) launch: Launch<'a>,
    failure: Option<Box<str>>,
}

impl<'a> Arguments<'a> {
    #[inline]
    #[track_caller]
    pub fn none() -> Self {
        Self { launch: Launch::new(), failure: None }
    }

    #[inline]
    fn with(self, add: impl FnOnce(Launch<'a>) -> Launch<'a>) -> Self {
        Self { launch: add(self.launch), ..self }
    }

    #[cold]
    fn fail(self, reason: String) -> Self {
        Self { failure: self.failure.or(Some(reason.into())), ..self }
    }

    #[inline]
    pub fn value<T, C: Codec<T>>(self, _: C, value: T) -> Self {
        match C::encode(&value) {
            Ok(bytes) if C::SIZE.is_some() => self.with(|launch| launch.data(&bytes)),
            Ok(bytes) => self.with(|launch| launch.owned(bytes.into_owned())),
            Err(reason) => self.fail(reason),
        }
    }

    #[inline]
    pub fn text(self, text: &'a str) -> Self {
        self.with(|launch| launch.slice(text.as_bytes()))
    }

    #[inline]
    pub fn slice<T>(self, slice: impl In<'a, T>) -> Self {
        self.with(|launch| slice.add_to(launch, Token))
    }

    #[inline]
    pub fn slice_mut<T>(self, slice: impl InOut<'a, T>) -> Self {
        self.with(|launch| slice.add_to(launch, Token))
    }

    pub fn state<T, S: Sharing<T>>(self, _: S, handle: impl Lend<T>) -> Self {
        self.lend(&handle, S::ACCESS)
    }

    pub fn state_mut<T>(self, handle: impl Lend<T>) -> Self {
        self.lend(&handle, Access::Write)
    }

    fn lend<T>(self, handle: &impl Lend<T>, access: Access) -> Self {
        match handle.handle(Token).remote() {
            Some((key, token)) => {
                self.with(|launch| launch.data(&key.to_ne_bytes()).buffer(token, access))
            }
            None => {
                self.fail("its handle was made in this process, not returned by a kernel".into())
            }
        }
    }

    #[inline]
    pub fn call<R, C: Codec<R>>(self, target: &'static Target, _: C) -> Call<'a, R> {
        Call {
            target,
            arguments: self.with(|launch| launch.reply_room(C::SIZE.unwrap_or(USUAL_REPLY))),
            reply: Reply { decode: C::decode, may_hold_handles: C::MAY_HOLD_HANDLES },
        }
    }
}
