//! The description of a call, and how its slices are laid out in a staging block.

use std::fmt;
use std::panic::Location;

use smallvec::SmallVec;

use crate::memory::alignment_for;
use crate::raw::LaunchExt;
use crate::wire::pipeline::{MIN_ROOM, ReplyCell};
use crate::wire::record::{Call, INLINE_BODY_WORDS};
use crate::{Access, Buffer, Error, Event};

pub(super) enum Operand<'a> {
    Buffer(Buffer, Access),
    In(&'a [u8]),
    Owned(Vec<u8>),
    InOut(&'a mut [u8]),
}

impl Operand<'_> {
    /// The host bytes that go into the staging block.
    #[inline]
    pub(super) fn staged(&self) -> Option<&[u8]> {
        match self {
            Self::Buffer(..) => None,
            Self::In(bytes) => Some(bytes),
            Self::Owned(bytes) => Some(bytes),
            Self::InOut(bytes) => Some(bytes),
        }
    }
}

/// One of the slices of a [`Launch`].
#[derive(Debug)]
pub enum HostSlice<'a> {
    /// One that the function reads.
    Read(&'a [u8]),
    /// One that it may write.
    Write(&'a mut [u8]),
}

/// Hands out offsets in a staging block.
#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    pub(super) size: usize,
}

impl Layout {
    #[inline]
    pub(super) fn place(&mut self, length: usize) -> usize {
        if length == 0 {
            return 0;
        }
        let offset = self.size.next_multiple_of(alignment_for(length));
        self.size = offset + length;
        offset
    }
}

/// The arguments of one call. Nothing happens until a [`Pipeline`](crate::Pipeline) is given it.
///
/// Buffers and slices reach the function in the order in which they were added. A launch is
/// good for one call: copying slices back takes them out of it.
#[must_use = "a launch does nothing until it is run or submitted"]
pub struct Launch<'a> {
    pub(super) data: SmallVec<[u8; 32]>,
    pub(super) operands: SmallVec<[Operand<'a>; 3]>,
    pub(super) dependencies: Vec<Event>,
    pub(super) room: usize,
    pub(super) site: CallSite,
}

impl<'a> Launch<'a> {
    /// A call with no arguments. Crash reports say that it was made here.
    #[inline]
    #[track_caller]
    #[expect(clippy::new_without_default, reason = "`default` would not record its caller")]
    pub fn new() -> Self {
        let site = CallSite(Location::caller());
        Self {
            data: SmallVec::new(),
            operands: SmallVec::new(),
            dependencies: Vec::new(),
            room: 0,
            site,
        }
    }

    /// Appends to the call's data: a few bytes that travel with it.
    #[inline]
    pub fn data(&mut self, bytes: &[u8]) -> &mut Self {
        self.data.extend_from_slice(bytes);
        self
    }

    /// Adds a buffer. The call waits for earlier work on it that conflicts, and keeps it alive.
    #[inline]
    pub fn buffer(&mut self, buffer: &Buffer, access: Access) -> &mut Self {
        self.operand(Operand::Buffer(buffer.clone(), access))
    }

    /// Adds host bytes, which are copied to the device at the launch.
    #[inline]
    pub fn slice(&mut self, bytes: &'a [u8]) -> &mut Self {
        self.operand(Operand::In(bytes))
    }

    /// Like [`slice`](Self::slice), for bytes that the launch owns.
    pub fn owned(&mut self, bytes: Vec<u8>) -> &mut Self {
        self.operand(Operand::Owned(bytes))
    }

    /// Adds host bytes, which are copied in at the launch, and back by a wait that succeeds.
    #[inline]
    pub fn slice_mut(&mut self, bytes: &'a mut [u8]) -> &mut Self {
        self.operand(Operand::InOut(bytes))
    }

    #[inline]
    fn operand(&mut self, operand: Operand<'a>) -> &mut Self {
        self.operands.push(operand);
        self
    }

    /// Holds the call, and those behind it, until `event`. If that fails, the call is skipped.
    pub fn after(&mut self, event: &Event) -> &mut Self {
        self.dependencies.push(event.clone());
        self
    }

    /// Sets aside room for a reply of `bytes`.
    ///
    /// A C run function gets exactly this much. A Rust function may reply with more, more slowly.
    #[inline]
    pub fn reply_room(&mut self, bytes: usize) -> &mut Self {
        self.room = bytes;
        self
    }

    #[inline]
    pub(super) fn capacity(&self) -> usize {
        self.room.max(MIN_ROOM)
    }

    /// Where the slices start in the call's staging block, and where its body is if that is too long for the ring.
    #[inline]
    pub(super) fn layout(&self, mailbox: bool) -> (Layout, Option<usize>) {
        let body_words = Call::body_words(self.operands.len(), self.data.len());
        let mut layout =
            Layout { size: if mailbox { 0 } else { size_of::<ReplyCell>() + self.capacity() } };
        let body_at = (body_words > INLINE_BODY_WORDS).then(|| layout.place(8 * body_words));
        (layout, body_at)
    }

    #[inline]
    pub(super) fn has_outputs(&self) -> bool {
        self.operands.iter().any(|operand| matches!(operand, Operand::InOut(_)))
    }

    /// Takes the operands out, and yields the slices to copy back with their offsets in a staging block
    /// whose slices start at `layout`.
    #[inline]
    pub(super) fn outputs(
        &mut self,
        mut layout: Layout,
    ) -> impl Iterator<Item = (usize, &'a mut [u8])> {
        self.operands.drain(..).filter_map(move |operand| {
            let offset = layout.place(operand.staged()?.len());
            if let Operand::InOut(bytes) = operand { Some((offset, bytes)) } else { None }
        })
    }
}

impl fmt::Debug for Launch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launch").field("site", self.site.0).finish_non_exhaustive()
    }
}

impl LaunchExt for Launch<'_> {
    fn host_parts(&mut self) -> Option<(&[u8], Vec<HostSlice<'_>>)> {
        let slices = self.operands.iter_mut().map(|operand| match operand {
            Operand::Buffer(..) => None,
            Operand::In(bytes) => Some(HostSlice::Read(bytes)),
            Operand::Owned(bytes) => Some(HostSlice::Read(bytes)),
            Operand::InOut(bytes) => Some(HostSlice::Write(bytes)),
        });
        Some((&self.data, slices.collect::<Option<_>>()?))
    }
}

/// Where in the host's source a call was made.
#[derive(Clone, Copy)]
pub(super) struct CallSite(&'static Location<'static>);

impl CallSite {
    #[cold]
    pub(super) fn attach(self, mut error: Error) -> Error {
        if let Error::Crashed(crash) = &mut error {
            crash.site = Some(self.0);
        }
        error
    }
}
