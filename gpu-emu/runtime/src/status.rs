//! Errors. HSA can return only a status, so a cause that the status cannot express is also printed.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::fmt::Display;

use hsa_sys::*;
use offlane_report::tell;
use parking_lot::Mutex;

pub(crate) type Result<T = ()> = std::result::Result<T, hsa_status_t>;

/// Fails with `status` unless `condition` holds.
pub(crate) fn ensure(condition: bool, status: hsa_status_t) -> Result {
    if condition { Ok(()) } else { Err(status) }
}

/// Fails with "invalid argument" unless `condition` holds.
pub(crate) fn require(condition: bool) -> Result {
    ensure(condition, HSA_STATUS_ERROR_INVALID_ARGUMENT)
}

/// Prints `reason`, and returns `status`.
#[cold]
pub(crate) fn refuse(status: hsa_status_t, reason: impl Display) -> hsa_status_t {
    tell(reason);
    status
}

/// Prints only the first message with this `subject`. It is for errors that a client may repeat
/// without end.
#[cold]
pub(crate) fn tell_once(subject: &'static str, message: impl Display) {
    static TOLD: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    if TOLD.lock().insert(subject) {
        tell(message);
    }
}

macro_rules! meanings {
    ($($status:ident: $meaning:literal,)*) => {
        /// The name of `status`, and what it means.
        pub(crate) fn describe(status: hsa_status_t) -> Option<&'static CStr> {
            let text = match status {
                $($status => concat!(stringify!($status), ": ", $meaning, "\0"),)*
                _ => return None,
            };
            CStr::from_bytes_with_nul(text.as_bytes()).ok()
        }
    };
}

meanings! {
    HSA_STATUS_SUCCESS: "the call succeeded",
    HSA_STATUS_INFO_BREAK: "a callback ended the iteration",
    HSA_STATUS_ERROR: "the call failed, or is not supported",
    HSA_STATUS_ERROR_INVALID_ARGUMENT: "an argument cannot be used",
    HSA_STATUS_ERROR_INVALID_QUEUE_CREATION: "the agent has no such queues",
    HSA_STATUS_ERROR_INVALID_ALLOCATION: "that memory cannot be allocated, or never was",
    HSA_STATUS_ERROR_INVALID_AGENT: "no such agent, or one of the wrong kind",
    HSA_STATUS_ERROR_INVALID_REGION: "no such region",
    HSA_STATUS_ERROR_INVALID_SIGNAL: "no such signal",
    HSA_STATUS_ERROR_INVALID_QUEUE: "no such queue",
    HSA_STATUS_ERROR_OUT_OF_RESOURCES: "memory or another resource has run out",
    HSA_STATUS_ERROR_INVALID_PACKET_FORMAT: "a packet is malformed",
    HSA_STATUS_ERROR_RESOURCE_FREE: "a resource could not be released",
    HSA_STATUS_ERROR_NOT_INITIALIZED: "hsa_init has not been called in this process",
    HSA_STATUS_ERROR_REFCOUNT_OVERFLOW: "hsa_init has been called too often",
    HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS: "the arguments do not go together",
    HSA_STATUS_ERROR_INVALID_INDEX: "an index is out of range",
    HSA_STATUS_ERROR_INVALID_ISA: "no such instruction set",
    HSA_STATUS_ERROR_INVALID_ISA_NAME: "no instruction set has that name",
    HSA_STATUS_ERROR_INVALID_CODE_OBJECT: "the code object cannot be used",
    HSA_STATUS_ERROR_INVALID_EXECUTABLE: "no such executable",
    HSA_STATUS_ERROR_FROZEN_EXECUTABLE: "the executable is frozen",
    HSA_STATUS_ERROR_INVALID_SYMBOL_NAME: "no symbol has that name",
    HSA_STATUS_ERROR_VARIABLE_ALREADY_DEFINED: "a variable is defined twice",
    HSA_STATUS_ERROR_VARIABLE_UNDEFINED: "a variable is not defined",
    HSA_STATUS_ERROR_EXCEPTION: "a kernel raised an exception",
    HSA_STATUS_ERROR_INVALID_CODE_SYMBOL: "no such symbol in a code object",
    HSA_STATUS_ERROR_INVALID_EXECUTABLE_SYMBOL: "no such symbol in an executable",
    HSA_STATUS_ERROR_INVALID_FILE: "the file cannot be read",
    HSA_STATUS_ERROR_INVALID_CODE_OBJECT_READER: "no such code object reader",
    HSA_STATUS_ERROR_INVALID_CACHE: "no such cache",
    HSA_STATUS_ERROR_INVALID_WAVEFRONT: "no such wavefront",
    HSA_STATUS_ERROR_INVALID_SIGNAL_GROUP: "no such signal group",
    HSA_STATUS_ERROR_INVALID_RUNTIME_STATE: "the runtime is not in the state for that",
    HSA_STATUS_ERROR_FATAL: "a queue cannot go on",
    HSA_STATUS_ERROR_INVALID_MEMORY_POOL: "no such memory pool",
    HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION: "a kernel left its LDS or its private memory",
    HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION: "a kernel reached an instruction that cannot be run",
    HSA_STATUS_ERROR_MEMORY_FAULT: "a kernel touched memory that it may not",
    HSA_STATUS_CU_MASK_REDUCED: "the mask of compute units was narrowed",
    HSA_STATUS_ERROR_OUT_OF_REGISTERS: "a kernel needs too many registers",
    HSA_STATUS_ERROR_RESOURCE_BUSY: "a resource is in use",
    HSA_STATUS_ERROR_NOT_SUPPORTED: "the agent does not support that",
    HSA_EXT_STATUS_ERROR_IMAGE_FORMAT_UNSUPPORTED: "such an image cannot have that format",
    HSA_EXT_STATUS_ERROR_IMAGE_SIZE_UNSUPPORTED: "the image is empty or too large",
    HSA_EXT_STATUS_ERROR_IMAGE_PITCH_UNSUPPORTED: "the image cannot have those pitches",
    HSA_EXT_STATUS_ERROR_SAMPLER_DESCRIPTOR_UNSUPPORTED: "no sampler can do that",
}
