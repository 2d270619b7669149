//! Finding the code objects in a file, without reading more of it than that takes.
//!
//! Each byte is searched at most once, and never one inside a code object.

mod archive;
mod bundle;
mod compressed;
mod found;
mod host;

use std::collections::HashSet;

pub use found::{Container, Found};
pub use host::{has_directive_section, has_offload_section};

use crate::error::{Error, ErrorKind, Result};
use crate::input::Input;
use crate::{Mismatch, TargetId, elf};

/// What starts an image of clang's OpenMP, and a file of `clang-offload-packager`.
const OFFLOAD_MAGIC: &[u8] = b"\x10\xff\x10\xad";
const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";
const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";

/// The code objects in `bytes`, in the order of the file.
///
/// The bytes may be a code object; a clang offload bundle, plain or compressed; a program, library or
/// object file from HIP, clang's OpenMP or GCC; or a static library of any of these.
pub fn scan(bytes: &[u8]) -> Scan<'_> {
    let budget = compressed::Budget::new(bytes.len());
    Scan { tasks: vec![Task::File(Input::new(bytes))], budget, intermediate: false, spirv: false }
}

/// Each target that `bytes` has machine code for, once. This reads no metadata, and so is quick.
pub fn targets(bytes: &[u8]) -> Result<Vec<TargetId>> {
    let (mut targets, mut seen) = (Vec::new(), HashSet::new());
    for found in scan(bytes) {
        let target = found?.target;
        if seen.insert(target.clone()) {
            targets.push(target);
        }
    }
    Ok(targets)
}

/// The code object in `bytes` that [suits](TargetId::choose) the GPU `agent` best.
pub fn select<'a>(
    bytes: &'a [u8],
    agent: &TargetId,
) -> std::result::Result<Found<'a>, SelectError> {
    // Keep only the first object of each target. The others cannot be chosen, and would keep their
    // bundles in memory.
    let mut seen = HashSet::new();
    let firsts =
        scan(bytes).filter(|it| it.as_ref().map_or(true, |it| seen.insert(it.target.clone())));
    Ok(agent.choose(firsts.collect::<Result<Vec<_>>>()?, Found::target)?)
}

/// Why [`select`] found nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SelectError {
    /// The bytes cannot be read.
    #[error(transparent)]
    Unreadable(#[from] Error),
    /// They hold nothing for this GPU.
    #[error(transparent)]
    Mismatch(#[from] Mismatch),
}

/// The iterator of [`scan`]. After an error, it goes on with the next section or archive member.
pub struct Scan<'a> {
    /// A stack of the parts that are left to scan.
    tasks: Vec<Task<'a>>,
    budget: compressed::Budget,
    intermediate: bool,
    spirv: bool,
}

enum Task<'a> {
    File(Input<'a>),
    /// The members of an archive from here on.
    Members(Input<'a>),
    /// Bundles, with zeros between them.
    Bundles(Input<'a>),
    /// Data in which code may lie anywhere.
    Search(Input<'a>, Container),
    Yield(Found<'a>),
}

impl<'a> Iterator for Scan<'a> {
    type Item = Result<Found<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let done = match self.tasks.pop()? {
                Task::Yield(found) => return Some(Ok(found)),
                Task::File(file) => self.file(file),
                Task::Members(rest) => self.member(rest),
                Task::Bundles(rest) => self.bundles(rest),
                Task::Search(data, container) => self.search(data, container),
            };
            if let Err(error) = done {
                return Some(Err(error));
            }
        }
    }
}

impl<'a> Scan<'a> {
    /// Whether the scan has passed GPU code that is still LLVM bitcode or GCC's LTO form, as it is in
    /// the object files of OpenMP and of `-fgpu-rdc`.
    pub fn saw_intermediate_code(&self) -> bool {
        self.intermediate
    }

    /// Whether the scan has passed SPIR-V, which a runtime compiles for the GPU that it finds.
    pub fn saw_spirv(&self) -> bool {
        self.spirv
    }

    fn file(&mut self, file: Input<'a>) -> Result<()> {
        let starts = |magic| file.bytes.starts_with(magic);
        match () {
            () if starts(elf::MAGIC) && elf::is_amdgpu(file.bytes) => {
                let found = Found::new(file, Container::None)?;
                // Several may have been joined, or dumped from memory together.
                let rest = file.after(found.bytes().len() as u64);
                self.tasks.extend([Task::Search(rest, Container::None), Task::Yield(found)]);
            }
            () if starts(elf::MAGIC) => self.host(file)?,
            () if starts(bundle::MAGIC) || starts(compressed::MAGIC) => {
                self.tasks.push(Task::Bundles(file));
            }
            () if starts(OFFLOAD_MAGIC) => self.offload_images(file),
            () if starts(archive::MAGIC) => {
                self.tasks.push(Task::Members(file.after(archive::MAGIC.len() as u64)));
            }
            () => return Err(file.error(ErrorKind::Foreign, describe_foreign(file.bytes))),
        }
        Ok(())
    }

    fn member(&mut self, rest: Input<'a>) -> Result<()> {
        let Some((member, rest)) = archive::next(rest)? else { return Ok(()) };
        self.tasks.push(Task::Members(rest));
        let magics = [elf::MAGIC, bundle::MAGIC, compressed::MAGIC, OFFLOAD_MAGIC, archive::MAGIC];
        // The rest are the index, the long names, and whatever else was put there.
        if magics.iter().any(|magic| member.bytes.starts_with(magic)) {
            self.tasks.push(Task::File(member));
        } else if member.bytes.starts_with(BITCODE_MAGIC) {
            self.intermediate |= memchr::memmem::find(member.bytes, b"amdgcn-amd-").is_some();
        }
        Ok(())
    }

    fn bundles(&mut self, rest: Input<'a>) -> Result<()> {
        let Some(start) = rest.bytes.iter().position(|&byte| byte != 0) else { return Ok(()) };
        self.bundle(rest.after(start as u64), Task::Bundles)
    }

    /// Reads the bundle at the start of `data`, and leaves what follows it to `then`.
    fn bundle(&mut self, data: Input<'a>, then: impl FnOnce(Input<'a>) -> Task<'a>) -> Result<()> {
        let bundle = match data.bytes.starts_with(compressed::MAGIC) {
            true => compressed::parse(data, &mut self.budget)?,
            false => bundle::parse(data)?,
        };
        self.intermediate |= bundle.has_bitcode;
        self.spirv |= bundle.has_spirv;
        self.tasks.push(then(data.after(bundle.size)));
        self.tasks.extend(bundle.objects.into_iter().rev().map(Task::Yield));
        Ok(())
    }

    fn search(&mut self, data: Input<'a>, container: Container) -> Result<()> {
        let firsts = [elf::MAGIC, bundle::MAGIC, compressed::MAGIC].map(|magic| magic[0]);
        for start in memchr::memchr3_iter(firsts[0], firsts[1], firsts[2], data.bytes) {
            let rest = data.after(start as u64);
            // A program that reads these formats contains their magic numbers too, so more than the
            // magic must match.
            if found::is_likely(rest.bytes) {
                // The search goes on even if this object is refused.
                let object = elf::Frame::parse(rest)?.file;
                self.tasks.push(Task::Search(rest.after(object.len()), container));
                self.tasks.push(Task::Yield(Found::new(object, container)?));
                break;
            } else if bundle::is_likely(rest.bytes) || compressed::is_likely(rest.bytes) {
                return self.bundle(rest, |after| Task::Search(after, container));
            }
        }
        Ok(())
    }

    /// Scans the images of clang's OpenMP. Their headers are skipped, since they change between
    /// releases and say nothing that the code object does not.
    fn offload_images(&mut self, images: Input<'a>) {
        let start = &images.bytes[..images.bytes.len().min(1024)];
        let has = |part: &[u8]| memchr::memmem::find(start, part).is_some();
        self.intermediate |= has(b"amdgcn") && has(BITCODE_MAGIC);
        self.spirv |= has(b"spirv64");
        self.tasks.push(Task::Search(images, Container::OffloadImage));
    }
}

impl std::fmt::Debug for Scan<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scan").finish_non_exhaustive()
    }
}

fn describe_foreign(bytes: &[u8]) -> &'static str {
    /// Gzip, xz, zstd and zip.
    const ARCHIVERS: [&[u8]; 4] = [b"\x1f\x8b", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04"];
    match () {
        () if bytes.is_empty() => "it is empty",
        () if bytes.starts_with(BITCODE_MAGIC) => {
            "this is LLVM bitcode; compile it without -emit-llvm"
        }
        () if bytes.starts_with(b"!<thin>") => {
            "this thin archive holds only names; read its members"
        }
        () if ARCHIVERS.iter().any(|magic| bytes.starts_with(magic)) => {
            "this file is compressed or zipped; unpack it first"
        }
        () if bytes.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer; fetch the file with `git lfs pull`"
        }
        () if bytes.starts_with(SPIRV_MAGIC) => "this is SPIR-V, not AMDGPU machine code",
        () if bytes.iter().take(64).all(|it| it.is_ascii_graphic() || it.is_ascii_whitespace()) => {
            "this is not a code object but text, such as a source or a script"
        }
        () => "this is not a code object, an offload bundle, an ELF file or an archive",
    }
}
