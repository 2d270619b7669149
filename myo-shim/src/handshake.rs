//! What the host asks of a device in order to share the heap with it, and the device's answers.
//!
//! This module does not send the messages. Rust devices get them through a service of the engine,
//! and C devices through a COI run function.

#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use serde::{Deserialize, Serialize};

use crate::memory::{Plan, Reservation};
use crate::{Error, Heap, Result};

/// One request from the host.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Say whether the range is free.
    Probe(Plan),
    /// Map the heap from the file that has been sent, and has this descriptor in the device.
    Join(Plan, RawFd),
    /// Use the mapping that this process has made.
    Adopt(Plan),
}

impl Step {
    /// The request, for the device to [`answer`](Self::answer).
    pub fn encode(self) -> Vec<u8> {
        postcard::to_stdvec(&self).unwrap_or_default()
    }

    /// What the device's `answer` says. More bytes may follow it.
    pub fn outcome(answer: &[u8]) -> Result<()> {
        postcard::take_from_bytes(answer).map_err(garbled)?.0
    }

    /// Carries out `request` in the device.
    ///
    /// # Safety
    /// It is from the host's [`encode`](Self::encode), and what it says about this process is true.
    pub unsafe fn answer(request: &[u8]) -> Vec<u8> {
        let outcome = postcard::from_bytes(request).map_err(garbled).and_then(|step| match step {
            Self::Probe(plan) => Reservation::new(plan).map(drop),
            Self::Join(plan, file) => {
                // SAFETY: the descriptor was sent for this one request, and nothing else owns it.
                Heap::join(plan, unsafe { OwnedFd::from_raw_fd(file) }).map(drop)
            }
            // SAFETY: the host asks this only once the process has joined.
            Self::Adopt(plan) => unsafe { Heap::adopt(plan) }.map(drop),
        });
        postcard::to_stdvec(&outcome).unwrap_or_default()
    }
}

fn garbled(_: postcard::Error) -> Error {
    Error::Mapping("the host and the device do not understand each other; rebuild both".into())
}
