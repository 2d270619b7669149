//! `MyoError`, and the boundary at which errors and panics become one.

use std::fmt::Display;

use myo_shim::Error;

/// The result of a function behind the C boundary. A failure has been explained already.
pub type Result<T = ()> = std::result::Result<T, Status>;

/// The values of `MyoError` that we return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
#[expect(missing_docs, reason = "each is the C constant of that name")]
pub enum Status {
    NotImplemented = -1,
    Success = 0,
    Error = 1,
    InvalidEnv = 2,
    InvalidArgument = 3,
    NotInitialized = 4,
    AlreadyFinalized = 5,
    OutOfRange = 7,
    OutOfMemory = 8,
    AlreadyExists = 9,
}

impl Status {
    /// Writes `reason` to standard error.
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
            Error::NotOpen => Self::NotInitialized,
            Error::Exhausted { .. } | Error::Mapping(_) => Self::OutOfMemory,
            Error::DoubleFree(_) | Error::Foreign(_) | Error::Unknown(_) | Error::Invalid(_) => {
                Self::InvalidArgument
            }
            Error::Duplicate(_) => Self::AlreadyExists,
            Error::DeviceNumber(_) | Error::NoDevice(_) | Error::Limit(_) => Self::OutOfRange,
            // C makes no calls through the engine, so this is one of its settings.
            Error::Engine(_) => Self::InvalidEnv,
            _ => Self::Error,
        };
        status.because(error)
    }
}

/// Runs the body of an exported function that returns a status. No panic gets past it.
#[inline]
pub fn guard(body: impl FnOnce() -> Result) -> Status {
    guard_or(Status::Error, || Ok(body().err().unwrap_or(Status::Success)))
}

/// The same for one that returns a value, which is `failure` after an error.
#[inline]
pub fn guard_or<T>(failure: T, body: impl FnOnce() -> Result<T>) -> T {
    offlane_ffi::catch(body).and_then(Result::ok).unwrap_or(failure)
}
