//! A call that has been built but not yet made. This is the part of a `#[kernel]` expansion that
//! runs in the host.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use coi::raw::{HostSlice, LaunchExt};
use coi::{Access, Launch};

use crate::argument::sealed::Token;
use crate::codec::{Codec, Text};
use crate::frame::{Frame, Sharing};
use crate::handle::HandleState;
use crate::owner::{NO_SHARED_HEAP, Owner};
use crate::{Error, In, InOut, Lend, Result};

/// Room for a reply whose size is not known. A longer one takes two more system calls.
const USUAL_REPLY: usize = 992;

/// The kernel that a call is for.
#[derive(Debug)]
pub struct Target {
    pub(crate) name: fn() -> &'static str,
    pub(crate) signature: fn() -> String,
    /// `None` for a kernel that is only declared.
    entry: Option<Entry>,
    slot: AtomicUsize,
}

type Entry = fn(Frame<'_, '_>) -> Result<(), String>;

impl Target {
    pub const fn new(
        name: fn() -> &'static str,
        signature: fn() -> String,
        entry: Option<Entry>,
    ) -> Self {
        Self { name, signature, entry, slot: AtomicUsize::new(0) }
    }

    /// A small number that is unique to this kernel, by which each device's cache of functions is
    /// indexed.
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

/// A kernel with its arguments. Give it to [`Pool::run`](crate::Pool::run),
/// [`Device::run`](crate::Device::run) or [`Stream::submit`](crate::Stream::submit), which yield the kernel's `R`.
#[must_use = "a call does nothing until it is given to `Device::run` or `Stream::submit`"]
pub struct Call<'a, R> {
    pub(crate) target: &'static Target,
    pub(crate) launch: Launch<'a>,
    /// Why an argument could not be added.
    failure: Option<Box<str>>,
    /// Keeps the handles' values alive on the device until the call has been queued.
    handles: Vec<Arc<HandleState>>,
    uses_shared_heap: bool,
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
    /// Runs the kernel in this process, with none of a device's protection against crashes.
    ///
    /// Arguments and the result take the same path as for a device, and a panic is caught. Buffers,
    /// and handles to values on a device, cannot be used.
    pub fn run_on_host(mut self) -> Result<R> {
        self.check_arguments()?;
        let refuse = |why| {
            Error::Value(format!("kernel `{}` cannot run in the host: {why}", (self.target.name)()))
        };
        let entry = self.target.entry.ok_or_else(|| refuse("its code is only in an image"))?;
        let (data, mut slices) = self
            .launch
            .host_parts()
            .ok_or_else(|| refuse("it is given something that is on a device"))?;
        let saved: Vec<_> = writable(&mut slices).map(|bytes| bytes.to_vec()).collect();
        let mut reply = Vec::new();
        let ran = coi::raw::catch_panic(|| entry(Frame::on_host(data, &mut slices, &mut reply)))
            .map_err(Error::Panicked);
        let result = ran
            .and_then(|ran| ran.map_err(Error::Value))
            .and_then(|()| self.reply.read(self.target, &reply, Some(&Owner::HOST)));
        if result.is_err() {
            writable(&mut slices)
                .zip(saved)
                .for_each(|(bytes, saved)| bytes.copy_from_slice(&saved));
        }
        result
    }

    pub(crate) fn name(&self) -> &'static str {
        (self.target.name)()
    }

    #[inline]
    fn check_arguments(&self) -> Result<()> {
        self.failure
            .as_ref()
            .map_or(Ok(()), |reason| Err(self.target.bad_value("an argument", reason)))
    }

    /// Whether the call can be sent to a device.
    #[inline]
    pub(crate) fn check(&self, is_sandboxed: bool) -> Result<()> {
        if self.uses_shared_heap && is_sandboxed {
            return Err(self.target.bad_value("a value", NO_SHARED_HEAP));
        }
        if self.handles.iter().any(|kept| kept.token().is_none()) {
            return Err(self.target.bad_value(
                "an argument",
                "its handle was made in this process, not on the device",
            ));
        }
        self.check_arguments()
    }
}

fn writable<'s, 'a>(
    slices: &'s mut [HostSlice<'a>],
) -> impl Iterator<Item = &'s mut [u8]> + use<'s, 'a> {
    slices.iter_mut().filter_map(|slice| {
        if let HostSlice::Write(bytes) = slice { Some(&mut **bytes) } else { None }
    })
}

impl<R> fmt::Debug for Call<'_, R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("kernel", &(self.target.name)()).finish_non_exhaustive()
    }
}

/// Puts a [`Call`] together. [`Frame`] takes the arguments out in the same order.
///
/// It works in place, because moving a call costs more than adding an argument to it.
pub struct Arguments<'c, 'a> {
    launch: &'c mut Launch<'a>,
    failure: &'c mut Option<Box<str>>,
    handles: &'c mut Vec<Arc<HandleState>>,
    uses_shared_heap: &'c mut bool,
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
            handles: Vec::new(),
            uses_shared_heap: C::IS_IN_SHARED_HEAP,
            reply: Reply { decode: C::decode, may_hold_handles: C::MAY_HOLD_HANDLES },
        }
    }

    #[inline]
    pub fn of<R>(call: &'c mut Call<'a, R>) -> Self {
        let Call { launch, failure, handles, uses_shared_heap, .. } = call;
        Self { launch, failure, handles, uses_shared_heap }
    }

    #[inline]
    pub fn value<T, C: Codec<T>>(self, _: C, value: T) {
        *self.uses_shared_heap |= C::IS_IN_SHARED_HEAP;
        match C::encode(&value) {
            Ok(bytes) if C::SIZE.is_some() => _ = self.launch.data(&bytes),
            Ok(bytes) => _ = self.launch.owned(bytes.into_owned()),
            Err(reason) => *self.failure = Some(reason.into()),
        }
    }

    #[inline]
    pub fn text<T: Text + ?Sized + 'a>(self, text: &'a (impl AsRef<T> + ?Sized)) {
        self.launch.slice(text.as_ref().bytes());
    }

    pub fn optional<T>(self, value: Option<T>, add: impl FnOnce(Self, T)) {
        self.launch.data(&[value.is_some().into()]);
        if let Some(value) = value {
            add(self, value);
        }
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
        let kept = &handle.handle(Token).kept;
        self.launch.data(&kept.key.to_ne_bytes());
        match kept.token() {
            Some(token) => self.launch.buffer(token, access),
            None => self.launch.slice(&[]),
        };
        self.handles.push(kept.clone());
    }
}
