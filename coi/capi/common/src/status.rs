//! `COIRESULT`, and the boundary at which errors and panics become one.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::fmt::Display;

use coi::Error;
use coi::raw::CrashExt;

/// The result of a function behind the C boundary.
pub type Result<T = ()> = std::result::Result<T, Status>;

macro_rules! statuses {
    ($($variant:ident = $name:literal,)*) => {
        /// `COIRESULT`, numbered from zero.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u32)]
        #[expect(missing_docs, reason = "each is the C constant of the same name")]
        pub enum Status { $($variant),* }

        const NAMES: &[&CStr] = &[$($name),*];
    };
}

statuses! {
    Success = c"COI_SUCCESS",
    Error = c"COI_ERROR",
    NotInitialized = c"COI_NOT_INITIALIZED",
    AlreadyInitialized = c"COI_ALREADY_INITIALIZED",
    AlreadyExists = c"COI_ALREADY_EXISTS",
    DoesNotExist = c"COI_DOES_NOT_EXIST",
    InvalidPointer = c"COI_INVALID_POINTER",
    OutOfRange = c"COI_OUT_OF_RANGE",
    NotSupported = c"COI_NOT_SUPPORTED",
    TimeOutReached = c"COI_TIME_OUT_REACHED",
    MemoryOverlap = c"COI_MEMORY_OVERLAP",
    ArgumentMismatch = c"COI_ARGUMENT_MISMATCH",
    SizeMismatch = c"COI_SIZE_MISMATCH",
    OutOfMemory = c"COI_OUT_OF_MEMORY",
    InvalidHandle = c"COI_INVALID_HANDLE",
    Retry = c"COI_RETRY",
    ResourceExhausted = c"COI_RESOURCE_EXHAUSTED",
    AlreadyLocked = c"COI_ALREADY_LOCKED",
    NotLocked = c"COI_NOT_LOCKED",
    MissingDependency = c"COI_MISSING_DEPENDENCY",
    UndefinedSymbol = c"COI_UNDEFINED_SYMBOL",
    Pending = c"COI_PENDING",
    BinaryAndHardwareMismatch = c"COI_BINARY_AND_HARDWARE_MISMATCH",
    ProcessDied = c"COI_PROCESS_DIED",
    InvalidFile = c"COI_INVALID_FILE",
    EventCanceled = c"COI_EVENT_CANCELED",
    VersionMismatch = c"COI_VERSION_MISMATCH",
    BadPort = c"COI_BAD_PORT",
    AuthenticationFailure = c"COI_AUTHENTICATION_FAILURE",
    CommNotInitialized = c"COI_COMM_NOT_INITIALIZED",
    IncorrectFormat = c"COI_INCORRECT_FORMAT",
}

impl Status {
    /// Fails with this status if `wrong`.
    #[inline]
    pub fn when(self, wrong: bool) -> Result {
        if wrong { Err(self) } else { Ok(()) }
    }

    /// Fails if `value` passes one of COI's limits, and says which.
    #[inline]
    pub fn unless_within(what: &str, value: usize, limit: usize) -> Result<()> {
        if value <= limit {
            return Ok(());
        }
        Err(Self::OutOfRange.because(format_args!("{what} are {value}, and the limit is {limit}")))
    }

    /// Writes `reason` to standard error, for a failure that the status alone does not explain.
    #[cold]
    pub fn because(self, reason: impl Display) -> Self {
        offlane_report::tell(reason);
        self
    }
}

impl From<Error> for Status {
    #[cold]
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Crashed(crash) => {
                crash.print_once();
                return Self::ProcessDied;
            }
            Error::Dependency(cause) => return (*cause).into(),
            Error::Stopped => return Self::ProcessDied,
            Error::Forked | Error::Foreign(_) => return Self::InvalidHandle,
            Error::Cancelled => return Self::EventCanceled,
            Error::Mapped => return Self::Retry,
            Error::OutOfRange { .. } => return Self::OutOfRange,
            Error::OutOfMemory { .. } => Self::OutOfMemory,
            Error::Limit { .. } | Error::Os { .. } => Self::ResourceExhausted,
            _ => Self::Error,
        };
        status.because(error)
    }
}

/// Runs the body of an exported function. No panic gets past it.
#[inline]
pub fn guard(body: impl FnOnce() -> Result) -> Status {
    offlane_ffi::catch(body).unwrap_or(Err(Status::Error)).err().unwrap_or(Status::Success)
}

#[unsafe(no_mangle)]
extern "C" fn COIResultGetName(status: u32) -> *const c_char {
    NAMES.get(status as usize).unwrap_or(&c"COI_UNKNOWN_RESULT").as_ptr()
}
