//! What can go wrong, with a request or inside a task.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Task;

/// The result of an operation on a [`Runtime`](crate::Runtime).
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a task returns.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why an operation failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The task has failed, or a member of the group has.
    #[error(transparent)]
    Failed(Arc<Failure>),
    /// The task was not run, since one that it comes after has failed.
    #[error("the task was skipped, since {0}")]
    Skipped(Arc<Failure>),
    /// Tasks would wait for each other.
    #[error("the tasks form a cycle: {0}")]
    Cycle(String),
    /// The handle is made up, or is from another runtime.
    #[error("{0} is not a task of this runtime; it may be from one that has been stopped")]
    UnknownTask(Task),
    /// There is no such device, memory, kernel, implementation or variable.
    #[error("{0}")]
    NotFound(String),
    /// A module cannot be read, suits no GPU, or defines a variable again.
    #[error("{0}")]
    Module(String),
    /// An argument or a request does not fit.
    #[error("{0}")]
    Invalid(String),
    /// 67 million tasks, or four times as many dependencies, are unfinished.
    #[error("too many tasks are unfinished; wait for some before launching more")]
    TooManyTasks,
    /// The runtime could not start.
    #[error("{0}")]
    Start(String),
    /// The runtime has been dropped.
    #[error("the runtime has been stopped")]
    Stopped,
    /// The HSA runtime refused.
    #[error(transparent)]
    Hsa(Arc<offlane_hsa::Error>),
}

impl Error {
    /// The task at the root of a failure, and what happened to it.
    pub fn failure(&self) -> Option<&Arc<Failure>> {
        match self {
            Self::Failed(failure) | Self::Skipped(failure) => Some(failure),
            _ => None,
        }
    }

    pub(crate) fn no_thread(cause: std::io::Error) -> Self {
        Self::Start(format!("cannot start a thread: {cause}; raise `ulimit -u` or `ulimit -v`"))
    }

    #[cold]
    pub(crate) fn failed(task: &str, cause: Cause) -> Self {
        Self::Failed(Arc::new(Failure { task: task.into(), cause, is_reported: false.into() }))
    }

    /// Notes that a wait has handed this to the program.
    #[cold]
    pub(crate) fn note_reported(&self) {
        self.failure().inspect(|failure| failure.is_reported.store(true, Ordering::Relaxed));
    }
}

impl From<offlane_hsa::Error> for Error {
    fn from(error: offlane_hsa::Error) -> Self {
        match error {
            offlane_hsa::Error::NotFound(message) => Self::NotFound(message),
            offlane_hsa::Error::Invalid(message) => Self::Invalid(message),
            error => Self::Hsa(Arc::new(error)),
        }
    }
}

impl From<offlane_settings::BadSetting> for Error {
    fn from(error: offlane_settings::BadSetting) -> Self {
        Self::Start(error.to_string())
    }
}

/// A task that has failed by itself.
#[derive(Debug, thiserror::Error)]
#[error("task `{task}` {cause}")]
#[non_exhaustive]
pub struct Failure {
    /// The name that it was given, or else that of its kernel or its closure.
    pub task: String,
    /// What happened.
    pub cause: Cause,
    pub(crate) is_reported: AtomicBool,
}

/// How a task has failed.
#[derive(Debug)]
#[non_exhaustive]
pub enum Cause {
    /// Its closure panicked with this message, or a host function that its kernel called did.
    Panicked(String),
    /// Its closure returned this error.
    Returned(BoxError),
    /// Its kernel made a bad access, trapped, or met an instruction that the GPU does not have.
    #[non_exhaustive]
    Fault {
        /// The kernel's symbol.
        kernel: String,
        /// The address and the reason.
        fault: offlane_hsa::Fault,
    },
    /// Its kernel called this on the host, and was stopped.
    Unanswered(String),
    /// Its kernel could not be given to the GPU, or it comes after a task that waits for its scope.
    Refused(Box<Error>),
    /// It was created, or is a template, and nothing was left that could have started it.
    NeverActivated,
    /// It failed or was skipped so many failures ago that the reason has been dropped.
    Forgotten,
}

impl Cause {
    /// Runs a task's closure, and says how it has failed, if it has.
    #[inline]
    pub(crate) fn of(closure: impl FnOnce() -> Result<(), BoxError>) -> Option<Self> {
        match catch_unwind(AssertUnwindSafe(closure)) {
            Ok(outcome) => outcome.err().map(Self::Returned),
            Err(panic) => Some(Self::panicked(panic)),
        }
    }

    pub(crate) fn panicked(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text =
            text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("(no message)").into();
        // Even dropping a payload may panic.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(std::mem::forget);
        Self::Panicked(text)
    }
}

/// Drops something of the program's. A panic would end a worker, or unwind a wait for tasks that borrow.
#[inline]
pub(crate) fn discard<T>(value: T) {
    let _ = catch_unwind(AssertUnwindSafe(|| drop(value))).map_err(Cause::panicked);
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Panicked(message) => write!(f, "panicked: {message}"),
            Self::Returned(error) => write!(f, "failed: {error}"),
            Self::Fault { kernel, fault } => write!(f, "faulted in kernel `{kernel}`: {fault}"),
            Self::Unanswered(callee) => write!(f, "called {callee}"),
            Self::Refused(error) => write!(f, "could not be dispatched: {error}"),
            Self::NeverActivated => f.write_str("was waited for, but never activated or filled"),
            Self::Forgotten => f.write_str("failed or was skipped, too long ago to say why"),
        }
    }
}
