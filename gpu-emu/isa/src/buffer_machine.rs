//! The simplest [`Machine`] that can run a kernel, for examples and tests.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use crate::code::{Code, Loader};
use crate::machine::{Machine, Span};

/// A machine with one piece of code and one buffer. Its clocks always read zero.
#[derive(Clone, Debug)]
pub struct BufferMachine<'a> {
    code: Arc<Code>,
    buffer: &'a [AtomicU32],
    constants: &'a [AtomicU32],
}

impl<'a> BufferMachine<'a> {
    /// A machine whose kernels can read and write `buffer`.
    pub fn new(code: Code, buffer: &'a [AtomicU32]) -> Self {
        Self { code: code.into(), buffer, constants: &[] }
    }

    /// The same machine, whose kernels can also read `constants`.
    #[must_use]
    pub fn with_constants(self, constants: &'a [AtomicU32]) -> Self {
        Self { constants, ..self }
    }

    /// Where kernels find the buffer.
    pub fn address(&self) -> u64 {
        span(self.buffer, true).start
    }
}

fn span(words: &[AtomicU32], writable: bool) -> Span {
    let start = words.as_ptr().expose_provenance() as u64;
    Span { start, end: start + size_of_val(words) as u64, writable }
}

// SAFETY: the spans hold only atomics, and are borrowed for as long as any worker of this type
// lives.
unsafe impl Machine for BufferMachine<'_> {
    fn span(&mut self, address: u64) -> Option<Span> {
        [span(self.buffer, true), span(self.constants, false)]
            .into_iter()
            .find(|it| it.contains(address))
    }
}

impl Loader for BufferMachine<'_> {
    fn code(&mut self, _: u64) -> Option<Arc<Code>> {
        Some(self.code.clone())
    }
}
