//! A code object that has been found, but of which only the headers have been read.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::elf::{self, Frame};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::{CodeObject, TargetId, notes, object};

/// A code object in a file. It borrows the file, unless it was compressed.
#[derive(Clone)]
pub struct Found<'a> {
    pub(super) target: TargetId,
    container: Container,
    place: Place<'a>,
}

#[derive(Clone)]
enum Place<'a> {
    File(Input<'a>),
    Inflated { bundle: Arc<Vec<u8>>, range: Range<usize>, offset: u64 },
}

/// What directly contains a [`Found`] code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Container {
    /// Nothing: it is the file or a member of an archive, or follows one that is.
    None,
    /// A clang offload bundle, as HIP makes.
    Bundle,
    /// The same, compressed.
    CompressedBundle,
    /// An image of clang's OpenMP.
    OffloadImage,
    /// A program's data, where GCC and `include_bytes!` put it.
    Data,
}

/// Whether `bytes` start like a code object for HSA.
pub(super) fn is_likely(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF\x02\x01\x01\x40")
        && elf::is_amdgpu(bytes)
        && bytes.get(52..54) == Some(&[64, 0])
}

impl<'a> Found<'a> {
    pub(super) fn new(input: Input<'a>, container: Container) -> Result<Self> {
        let version = object::version(input, &elf::header(input)?)?;
        let frame = Frame::parse(input)?;
        let notes = if version == 2 { notes::parse(&frame)? } else { Vec::new() };
        let target = object::target(&frame, version, &notes)?;
        Ok(Self { target, container, place: Place::File(frame.file) })
    }

    /// This object, which was found in `bundle`, as part of the compressed bundle at `offset`.
    pub(super) fn inflated<'b>(self, bundle: &Arc<Vec<u8>>, offset: u64) -> Found<'b> {
        let start = self.offset() as usize;
        let range = start..start + self.bytes().len();
        let place = Place::Inflated { bundle: bundle.clone(), range, offset };
        Found { target: self.target, container: Container::CompressedBundle, place }
    }

    /// What it was compiled for.
    pub fn target(&self) -> &TargetId {
        &self.target
    }

    /// What it lies in.
    pub fn container(&self) -> Container {
        self.container
    }

    /// Where it lies in the file, or where its compressed bundle does.
    pub fn offset(&self) -> u64 {
        match self.place {
            Place::File(input) => input.start,
            Place::Inflated { offset, .. } => offset,
        }
    }

    /// The code object, as a loader wants it.
    pub fn bytes(&self) -> &[u8] {
        match &self.place {
            Place::File(input) => input.bytes,
            Place::Inflated { bundle, range, .. } => &bundle[range.clone()],
        }
    }

    /// Reads it. An error's offset counts from the start of the file.
    pub fn parse(&self) -> Result<CodeObject<'_>> {
        match &self.place {
            Place::File(input) => CodeObject::read(*input),
            Place::Inflated { range, offset, .. } => {
                CodeObject::read(Input { bytes: self.bytes(), start: range.start as u64 })
                    .map_err(|error| once_inflated(&error, *offset))
            }
        }
    }
}

/// Converts an `error` in decompressed data to one at `offset`, where its compressed bundle lies.
pub(super) fn once_inflated(error: &Error, offset: u64) -> Error {
    Error::new(error.kind(), offset, format_args!("once this bundle is decompressed, {error}"))
}

impl fmt::Debug for Found<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Found").field("target", &self.target))
            .field("container", &self.container)
            .field("offset", &self.offset())
            .finish_non_exhaustive()
    }
}
