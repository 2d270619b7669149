//! Compiling a test's OpenCL C or assembly to a code object.

use std::path::{Path, PathBuf};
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

/// Debian's rocRAND, which has a bundle of seven code objects.
pub const ROCRAND: &str = "/usr/lib/x86_64-linux-gnu/librocrand.so.1";
