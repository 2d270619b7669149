//! Compiling a test's OpenCL C or assembly to a code object, and having LLVM disassemble one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub use offlane_compile::Build;

/// The code object for some OpenCL C. `configure` sets the version, `-O` level or architecture.
#[track_caller]
pub fn opencl(source: &str, configure: impl FnOnce(Build) -> Build) -> Vec<u8> {
    from_text("kernels.cl", source, configure)
}

/// The code object for some assembly, likewise.
#[track_caller]
pub fn assembly(source: &str, configure: impl FnOnce(Build) -> Build) -> Vec<u8> {
    from_text("kernels.s", source, configure)
}

/// The code object that `build` describes.
#[track_caller]
pub fn compiled(build: &Build) -> Vec<u8> {
    let folder = tempfile::tempdir().expect("a folder");
    let output = folder.path().join("kernels.hsaco");
    build.compile_to(&output).expect("the kernels should compile");
    std::fs::read(output).expect("a code object")
}

#[track_caller]
fn from_text(name: &str, source: &str, configure: impl FnOnce(Build) -> Build) -> Vec<u8> {
    let folder = tempfile::tempdir().expect("a folder");
    let path = folder.path().join(name);
    std::fs::write(&path, source).expect("room for the source");
    compiled(&configure(Build::new(path)))
}

/// The path of a file in `tests/c/objects`.
pub fn source(name: &str) -> PathBuf {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/c/objects")).join(name)
}

/// That folder's `kernels.cl` as a code object of `version`, compiled once.
pub fn sample(version: u8) -> &'static [u8] {
    static SAMPLES: [OnceLock<Vec<u8>>; 7] = [const { OnceLock::new() }; 7];
    SAMPLES[usize::from(version)]
        .get_or_init(|| compiled(&Build::new(source("kernels.cl")).version(version)))
}

/// A line of llvm-objdump's.
#[derive(Debug, PartialEq, Eq)]
pub struct Listed {
    /// Where the instruction is.
    pub address: u64,
    /// How many bytes it has.
    pub size: usize,
    /// What it is, or `.long` and a word that is none.
    pub text: String,
}

/// All the code of a code object, as llvm-objdump 19 decodes it.
#[track_caller]
pub fn objdump(object: &[u8]) -> impl Iterator<Item = Listed> + use<> {
    objdump_with(19, &[], object)
}

/// The same for any release of LLVM, with more flags.
#[track_caller]
pub fn objdump_with(
    release: u8,
    flags: &[&str],
    object: &[u8],
) -> impl Iterator<Item = Listed> + use<> {
    let file = tempfile::NamedTempFile::new().expect("a file");
    std::fs::write(&file, object).expect("room for the code object");
    let listing = crate::output_of(
        Command::new(format!("llvm-objdump-{release}")).arg("-dz").args(flags).arg(file.path()),
    );
    let listed = |line: &str| {
        let (text, comment) = line.split_once("// ")?;
        let (address, words) = comment.split_once(": ")?;
        let is_word = |word: &&str| word.len() == 8 && u32::from_str_radix(word, 16).is_ok();
        let size = 4 * words.split(' ').take_while(is_word).count();
        Some(Listed {
            address: u64::from_str_radix(address, 16).ok()?,
            size,
            // LLVM puts two spaces after the names of some image instructions.
            text: text.trim().replace("  ", " "),
        })
    };
    listing.lines().filter_map(listed).collect::<Vec<_>>().into_iter()
}

/// Debian's rocRAND, which has a bundle of seven code objects.
pub const ROCRAND: &str = "/usr/lib/x86_64-linux-gnu/librocrand.so.1";
