//! The control socket: start-up, descriptors, and requests too rare to need a ring.
//!
//! The host sends [`Setup`] and the device answers [`Hello`]. From then on every [`Envelope`] gets
//! one [`Response`]. Both first messages start with the version, in every version.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Convention;

const MESSAGE_BYTES: usize = 32 << 10;

/// A refusal is cut to this many characters, so that it fits in a message.
pub(crate) const REFUSAL_CHARS: usize = MESSAGE_BYTES / 4 - 8;

/// Regions to unmap in one envelope.
pub(crate) const UNMAP_BATCH: usize = 1024;

/// Comes with two descriptors: the fault file and the outbox.
#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(crate) version: u32,
    pub(crate) memory_limit: Option<usize>,
    pub(crate) wait_for_debugger: bool,
    pub(crate) host: u32,
    /// The signals that the host handles, ignores or blocks, with signal 1 as the lowest bit.
    pub(crate) host_signals: u64,
    /// The log to record kernels in, and the host's pid.
    pub(crate) trace: Option<(OsString, u32)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) version: u32,
    pub(crate) pid: u32,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    /// Regions that the host has dropped. They ride along, so that no destructor waits for the device.
    pub(crate) unmap: Vec<u64>,
    pub(crate) request: Request,
}

/// [`Convention`](crate::Convention) as it is sent, so that the public type need not be
/// serialisable.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Convention")]
enum SentConvention {
    Run,
    Words,
    Typed(String),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Map the attached file.
    Map,
    /// Map the attached file at this address, or refuse.
    MapAt {
        address: u64,
    },
    /// Map the attached file and serve it as a pipeline.
    Open {
        stack_size: usize,
        cpus: Option<Vec<usize>>,
        flush: bool,
    },
    Load {
        name: String,
        source: Source,
        /// For `dlopen`.
        flags: i32,
    },
    Unload {
        library: u32,
    },
    Find {
        library: Option<u32>,
        name: String,
        #[serde(with = "SentConvention")]
        convention: Convention,
    },
    /// Copy within the device's address space.
    Copy {
        from: u64,
        to: u64,
        length: usize,
    },
    /// Keep the attached file open, and say its descriptor.
    Keep,
    /// Make the attached file this standard stream.
    Redirect {
        stream: i32,
    },
    /// Send notices to the attached socket.
    Listen,
    /// Change the holds on an address, and say whether any are left.
    Hold {
        address: u64,
        change: i64,
    },
    /// Fault in these bytes of a region.
    Warm {
        region: u64,
        offset: usize,
        length: usize,
    },
    /// From now on map memory only inside this window, and say what is mapped outside it.
    Confine(Range<usize>),
    /// Move the pages at this address into the attached file, and leave that mapped in their place.
    Expose {
        address: u64,
    },
    /// Have the sandbox allow the attached file, or all that is in the attached folder.
    Allow {
        is_writable: bool,
    },
    /// Enter the sandbox, for good.
    Restrict,
    /// Finish the queued calls and stop serving. It has no response.
    ShutDown {
        /// The pipelines not to wait for. With any, the process ends once its values are dropped.
        stuck: Vec<u64>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Source {
    Path(OsString),
    Descriptor,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Response {
    Done,
    Mapped { address: u64 },
    Loaded { library: u32, bias: u64 },
    Confined { outside: Vec<Range<usize>> },
    Found { index: u32, library: Option<u32> },
    Held(bool),
    Kept { descriptor: i32 },
    Refused(String),
}

/// One end of a socket pair that keeps message boundaries.
#[derive(Debug)]
pub(crate) struct Socket(pub(crate) OwnedFd);

impl Socket {
    pub(crate) fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = rustix::net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        Ok((Self(near), Self(far)))
    }

    pub(crate) fn send(
        &self,
        message: &impl Serialize,
        files: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(io::Error::other)?;
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut attachments = SendAncillaryBuffer::new(&mut space);
        if !files.is_empty() {
            attachments.push(SendAncillaryMessage::ScmRights(files));
        }
        retry_on_intr(|| {
            rustix::net::sendmsg(
                &self.0,
                &[IoSlice::new(&bytes)],
                &mut attachments,
                SendFlags::NOSIGNAL,
            )
        })?;
        Ok(())
    }

    /// Fails with `UnexpectedEof` if the peer is gone, and `InvalidData` if it sent nonsense.
    pub(crate) fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        // Sized by a peek: zeroing room for the longest message would cost a new process page faults.
        let peek = RecvFlags::PEEK | RecvFlags::TRUNC;
        let (_, length) = retry_on_intr(|| rustix::net::recv(&self.0, &mut [0; 1], peek))?;
        let mut bytes = vec![0; length.min(MESSAGE_BYTES)];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut attachments = RecvAncillaryBuffer::new(&mut space);
        if length == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        retry_on_intr(|| {
            rustix::net::recvmsg(
                &self.0,
                &mut [IoSliceMut::new(&mut bytes)],
                &mut attachments,
                RecvFlags::CMSG_CLOEXEC,
            )
        })?;
        let mut files = Vec::new();
        for attachment in attachments.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = attachment {
                files.extend(received);
            }
        }
        Ok((postcard::from_bytes(&bytes).map_err(|_| io::ErrorKind::InvalidData)?, files))
    }

    /// Ends the conversation for both sides, whoever else holds a copy of either end.
    pub(crate) fn hang_up(&self) {
        let _ = rustix::net::shutdown(&self.0, Shutdown::Both);
    }
}
