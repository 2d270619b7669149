//! Telling the user's own code from that of compilers and installed libraries, by its path.

use std::path::{Component, Path, PathBuf};

use super::render::source_line;
use crate::Frame;

/// Where packages are installed.
const ROOTS: [&str; 6] =
    ["/usr/include/", "/usr/lib/", "/usr/lib64/", "/usr/local/include/", "/opt/rocm", "/rustc/"];

/// The folders in which the OpenMP runtimes and their C library were built.
const RUNTIMES: [&str; 3] = ["/DeviceRTL/", "/libgomp/", "/newlib/"];

/// The folders of toolchains that may be anywhere, and those in which their libraries were built.
const PARTS: [&str; 15] = [
    "/include/c++/",
    "/include/hip/",
    "/include/hipcub/",
    "/include/hiprand/",
    "/include/rocprim/",
    "/include/rocrand/",
    "/include/thrust/",
    "/lib/clang/",
    "/lib/gcc/",
    "/sysroot/usr/include/",
    "/libgcc/",
    "/libgfortran/",
    "/ockl/src/",
    "/ocml/src/",
    "/opencl/src/",
];

pub(super) fn is_users(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(is_users_file)
}

/// Whether the [tidy](tidy_path) path `file` is neither the system's nor a toolchain's.
pub fn is_users_file(file: &str) -> bool {
    !ROOTS.iter().any(|it| file.starts_with(it))
        && !PARTS.iter().chain(&RUNTIMES).any(|it| file.contains(it))
}

pub(super) fn is_runtimes(frame: &Frame) -> bool {
    frame.file.as_deref().is_some_and(|file| RUNTIMES.iter().any(|it| file.contains(it)))
}

pub(super) fn is_directive(frame: &Frame) -> bool {
    let text = frame
        .file
        .as_deref()
        .zip(frame.line)
        .and_then(|(file, line)| source_line(file, line as usize));
    text.map_or(frame.column == Some(1), |it| {
        it.trim_start().starts_with('#') || it.contains("_Pragma")
    })
}

/// `file` without `.` and `..`, of which compilers leave many. The file need not be on this machine.
pub fn tidy_path(file: &str) -> String {
    let mut path = PathBuf::new();
    for part in Path::new(file).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.file_name().is_some() && !path.is_symlink() => {
                path.pop();
            }
            part => path.push(part),
        }
    }
    path.to_string_lossy().into()
}

#[test]
fn headers_are_known_wherever_their_toolchain_is() {
    for (file, expected) in [
        ("/home/a/./src/../include/grid.h", true),
        ("/usr/src/app/main.hip", true),
        ("/home/a/hip/main.hip", true),
        ("/home/a/../../usr/include/math.h", false),
        ("/opt/rocm-6.3.3/include/rocblas/rocblas.h", false),
        ("/home/a/env/include/hip/amd_detail/amd_hip_atomic.h", false),
        ("../../../src/libgomp/config/gcn/bar.c", false),
    ] {
        assert_eq!(
            is_users(&Frame { file: Some(tidy_path(file)), ..Frame::default() }),
            expected,
            "{file}"
        );
    }
}
