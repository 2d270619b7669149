//! What can go wrong. After any error, the host's slices are as they were.

use std::ops::Range;
use std::time::Duration;

use crate::{Crash, Panic};

/// The result of an operation in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call or an operation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The kernel panicked. The device lives on.
    #[error(transparent)]
    Panicked(Panic),

    /// The device has died. [`Device::restart`](crate::Device::restart) gives a new one, and a
    /// [`Pool`](crate::Pool) gets one by itself.
    #[error(transparent)]
    Crashed(Crash),

    /// A pool's call ran past its [time-out](crate::PoolBuilder::timeout), and its device was killed.
    #[error("kernel `{kernel}` ran for longer than the pool's time-out of {timeout:?}")]
    #[non_exhaustive]
    TimedOut {
        /// The kernel's name.
        kernel: &'static str,
        /// How long it was allowed.
        timeout: Duration,
    },

    /// A pool's queue is at its [limit](crate::PoolBuilder::queue_limit). The call has not run.
    #[error("the pool's queue is at its limit of {limit} calls; try again later")]
    #[non_exhaustive]
    QueueFull {
        /// How many calls may wait.
        limit: usize,
    },

    /// The pool has been [shut down](crate::Pool::shutdown).
    #[error("the pool has been shut down, and takes no more calls")]
    ShutDown,

    /// A buffer or handle is not this device's, or dates from before its restart.
    #[error(
        "a buffer or handle belongs to another device, or to this one before it was restarted; make a new one"
    )]
    Foreign,

    /// A range of elements does not lie inside its buffer.
    #[error("elements {start}..{end} are not inside a buffer of {length}")]
    #[non_exhaustive]
    OutOfRange {
        /// The first element asked for.
        start: usize,
        /// One past the last.
        end: usize,
        /// How many the buffer has.
        length: usize,
    },

    /// A whole buffer was to be read or written through a slice of another length.
    #[error(
        "the buffer has {buffer} elements and the slice {slice}; for a part, use `read_at` or `write_at`"
    )]
    #[non_exhaustive]
    LengthMismatch {
        /// The elements in the buffer.
        buffer: usize,
        /// The elements in the slice.
        slice: usize,
    },

    /// An argument could not be encoded, or a result could not be decoded.
    #[error("{0}")]
    Value(String),

    /// A data region covers only part of an existing one, or more than all of it.
    #[error(
        "host bytes {wanted:#x?} overlap the mapped {mapped:#x?} only in part; map the whole array first, and then its parts"
    )]
    #[non_exhaustive]
    PartlyMapped {
        /// The host addresses asked for.
        wanted: Range<usize>,
        /// Those of the mapping in the way.
        mapped: Range<usize>,
    },

    /// A [`global`](crate::global) is missing, is defined twice, or differs in size between the sides.
    #[error("the variable {0}")]
    Variable(String),

    /// A stream asked for more CPUs than are free.
    #[error(
        "a stream wants {wanted} CPUs, and {free} are free; ask for fewer, or drop another stream"
    )]
    #[non_exhaustive]
    TooFewCpus {
        /// How many it asked for.
        wanted: usize,
        /// How many it could have had.
        free: usize,
    },

    /// The set of devices is empty.
    #[error("there is no device: offload is disabled, or the count or OFFLOAD_EMUL_NUM is zero")]
    NoDevice,

    /// The device's initialiser returned this error.
    #[error("the device's initialiser failed: {0}")]
    Init(String),

    /// Anything else, such as a lack of memory, a limit, or a kernel that the device does not have.
    #[error(transparent)]
    Coi(coi::Error),
}

impl From<coi::BadSetting> for Error {
    fn from(setting: coi::BadSetting) -> Self {
        Self::Coi(setting.into())
    }
}

impl From<coi::Error> for Error {
    #[cold]
    fn from(error: coi::Error) -> Self {
        match error {
            coi::Error::Panicked(panic) => Self::Panicked(panic),
            coi::Error::Crashed(crash) => Self::Crashed(crash),
            coi::Error::Foreign(_) => Self::Foreign,
            other => Self::Coi(other),
        }
    }
}
