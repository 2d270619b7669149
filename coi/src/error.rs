//! What can go wrong. Unless the device has died, a failed operation has changed nothing.

use std::io;
use std::sync::Arc;

use offlane_report::Size;

use crate::{BadSetting, Crash, Panic};

/// The result of an operation in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The process has died.
    #[error(transparent)]
    Crashed(Crash),

    /// The function panicked. The process lives on.
    #[error(transparent)]
    Panicked(Panic),

    /// The device declined, for the reason given. The process lives on.
    #[error("{0}")]
    Refused(String),

    /// The host has shut the process down.
    #[error("the device has been shut down; keep it alive for as long as it is in use")]
    Stopped,

    /// The process belongs to the parent of this forked process.
    #[error(
        "the device belongs to the process that this one was forked from; start a new one here"
    )]
    Forked,

    /// A user event was dropped before it was signalled, or a callback panicked.
    #[error("the event was cancelled: it was dropped unsignalled, or its callback panicked")]
    Cancelled,

    /// The work was skipped because something that it depended on failed.
    #[error("skipped because a dependency failed: {0}")]
    Dependency(Box<Error>),

    /// A program could not be started as a device.
    #[error("cannot start {program} as a device: {reason}")]
    #[non_exhaustive]
    Start {
        /// The program's path or name.
        program: Box<str>,
        /// What stood in the way.
        reason: Box<str>,
        /// `TimedOut` if it never served, `Unsupported` if it is from another version, `UnexpectedEof`
        /// if it ended first, and `NotFound` if that was for want of a library. Otherwise `Other`.
        kind: std::io::ErrorKind,
    },

    /// A buffer or function was used with a process other than its own.
    #[error(
        "this {0} belongs to another device process; use one made by the process that is called"
    )]
    Foreign(&'static str),

    /// A range does not lie inside its buffer.
    #[error("{length} bytes at offset {offset} do not fit in a buffer of {size} bytes")]
    #[non_exhaustive]
    OutOfRange {
        /// Where the range starts.
        offset: usize,
        /// How long it is.
        length: usize,
        /// How long the buffer is.
        size: usize,
    },

    /// One of the [`limits`](crate::limits) was passed.
    #[error("too many {what}: {value}, and the limit is {limit}")]
    #[non_exhaustive]
    Limit {
        /// What was counted.
        what: &'static str,
        /// How many there were.
        value: usize,
        /// How many there may be.
        limit: usize,
    },

    /// There is not enough memory.
    #[error("cannot allocate {} for the device: {reason}", Size(*requested as u64))]
    #[non_exhaustive]
    OutOfMemory {
        /// The size asked for, in bytes.
        requested: usize,
        /// Which supply ran out.
        reason: Box<str>,
    },

    /// A call was given a buffer that is mapped.
    #[error("the buffer is mapped; drop its mappings before passing it to a call")]
    Mapped,

    /// An argument cannot be used, for the reason given.
    #[error("{0}")]
    Invalid(String),

    /// An environment variable has a bad value.
    #[error(transparent)]
    Setting(Box<BadSetting>),

    /// The operating system refused.
    #[error("cannot {action}: {cause}{}", advice(cause))]
    #[non_exhaustive]
    Os {
        /// What was being done.
        action: &'static str,
        /// What the system said.
        cause: Arc<io::Error>,
    },
}

impl Error {
    /// For `map_err`: the system refused to do `action`.
    pub(crate) fn os<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| Self::Os { action, cause: Arc::new(cause.into()) }
    }

    pub(crate) fn out_of_memory(requested: usize, reason: impl ToString) -> Self {
        Self::OutOfMemory { requested, reason: reason.to_string().into() }
    }
}

impl From<BadSetting> for Error {
    fn from(setting: BadSetting) -> Self {
        Self::Setting(Box::new(setting))
    }
}

/// Which limit to look at, for errors that limits cause.
fn advice(cause: &io::Error) -> &'static str {
    match cause.raw_os_error() {
        Some(libc::EMFILE) => "; raise `ulimit -n`",
        Some(libc::ENOMEM) => "; raise `ulimit -v`, or free some memory",
        Some(libc::EAGAIN) => "; raise `ulimit -u` or `ulimit -v`, or use fewer threads",
        _ => "",
    }
}
