//! What the client sends to the service's one run function: a [`Request`], and then more bytes.

use std::ffi::CStr;

use bytemuck::{CheckedBitPattern, NoUninit};

/// The run function. A process in which COI finds it is a device.
pub const SERVE: &CStr = c"offlane_myo_serve";

/// Room for the answer to a step of the handshake. Any other reply is one [`Outcome`].
pub const HANDSHAKE_REPLY: usize = 1024;

/// What to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u64)]
pub enum Operation {
    /// Answer the step that follows.
    Handshake,
    /// Look for the shared variables that have been missing.
    BindVariables,
    /// Call the thunk, or if that is zero, the function whose name follows.
    Call,
    /// The same, once the sink's `myoiLibInit` has had time to register it.
    CallAfterInit,
}

/// The start of every message.
#[derive(Clone, Copy, Debug, NoUninit, CheckedBitPattern)]
#[repr(C)]
#[expect(missing_docs, reason = "see `Operation`")]
pub struct Request {
    pub operation: Operation,
    pub thunk: usize,
    pub argument: usize,
}

impl Request {
    /// A message of this and `rest`.
    #[inline]
    pub fn with(self, rest: &[u8]) -> Vec<u8> {
        [bytemuck::bytes_of(&self), rest].concat()
    }

    /// Undoes [`with`](Self::with).
    #[inline]
    pub fn split(message: &[u8]) -> Option<(Self, &[u8])> {
        let (request, rest) = message.split_at_checked(size_of::<Self>())?;
        Some((bytemuck::checked::try_pod_read_unaligned(request).ok()?, rest))
    }
}

impl From<Operation> for Request {
    fn from(operation: Operation) -> Self {
        Self { operation, thunk: 0, argument: 0 }
    }
}

/// How a request ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Outcome {
    /// The service has said why.
    Failed,
    /// It was carried out.
    Done,
    /// The sink has not registered the function.
    Unknown,
}
