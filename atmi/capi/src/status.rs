//! The boundary at which errors and panics become a status, and a line on standard error.

use atmi::{Error, Result, Task};

/// `ATMI_NULL_TASK_HANDLE`.
pub(crate) const NO_TASK: u64 = u64::MAX;

/// `atmi_status_t`.
#[derive(Clone, Copy)]
#[repr(u32)]
pub(crate) enum Status {
    Success,
    Unknown,
    Error,
    KernelCountOverflow,
}

/// Refuses a call.
macro_rules! refuse {
    ($($reason:tt)*) => {
        return Err(atmi::Error::Invalid(format!($($reason)*)))
    };
}

pub(crate) use refuse;

/// Runs the body of the exported `function`. No panic gets past it.
#[inline]
pub(crate) fn attempt<T>(function: &str, body: impl FnOnce() -> Result<T>) -> Result<T, Status> {
    let result = offlane_ffi::catch(body).ok_or(Status::Unknown)?;
    result.inspect_err(|error| explain(function, error)).map_err(|_| Status::Error)
}

#[inline]
pub(crate) fn status(function: &str, body: impl FnOnce() -> Result<()>) -> Status {
    attempt(function, body).err().unwrap_or(Status::Success)
}

#[inline]
pub(crate) fn task_handle(function: &str, body: impl FnOnce() -> Result<Task>) -> u64 {
    attempt(function, body).map_or(NO_TASK, Task::to_raw)
}

#[cold]
pub(crate) fn explain(function: &str, error: &Error) {
    offlane_report::tell(format_args!("{function}: {error}"));
}
