//! Telling the user's own code from that of compilers and installed libraries, by its path.
//! The functions into which compilers move the bodies of directives are the user's too.

use std::path::{Component, Path, PathBuf};

use super::Finding;
use super::render::source_line;
use crate::{Frame, demangle};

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

/// How the file names of Python's interpreter and of its `ctypes` begin. Some builds of them have
/// source lines, in folders that could be anywhere.
const PYTHON: [&str; 3] = ["python3", "libpython3", "_ctypes."];

pub(super) fn is_users(frame: &Frame) -> bool {
    let is_python = |module: &str| PYTHON.iter().any(|it| module.starts_with(it));
    frame.file.as_deref().is_some_and(is_users_file)
        && !frame.module.as_deref().is_some_and(is_python)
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

/// What follows the name of the user's function in that of an outlined one.
const SUFFIXES: [&str; 7] = [
    " [clone ._omp_",
    " [clone .omp_",
    "._omp_fn.",
    "._omp_cpyfn.",
    ".omp_outlined",
    "_omp_outlined",
    ".omp_task_entry",
];

/// The function from which the one with this `name` was outlined. It is empty if the name does not say.
pub(super) fn outlined_from(name: &str) -> Option<String> {
    let function = match name.strip_prefix("__omp_offloading_") {
        Some(rest) => {
            // Two numbers stand for the file, and `_l` with a number for the line.
            let rest = rest.splitn(3, '_').nth(2)?;
            let mut ends = rest.rmatch_indices("_l").map(|it| it.0);
            &rest[..ends.find(|end| rest[end + 2..].starts_with(|it: char| it.is_ascii_digit()))?]
        }
        None if name.starts_with("__omp_outlined__") => "",
        None => &name[..SUFFIXES.iter().filter_map(|it| name.find(it)).min()?],
    };
    Some(demangle(function).unwrap_or_else(|| function.into()))
}

/// `stack` with one frame for each run of frames that were outlined from one function.
fn restore(stack: &mut Vec<Frame>) {
    let (mut restored, mut outer) = (Vec::<Frame>::new(), None);
    for mut frame in stack.drain(..).rev() {
        let function = frame.function.as_deref().and_then(outlined_from);
        let function = function.and_then(|it| if it.is_empty() { outer.clone() } else { Some(it) });
        if function.is_some() {
            frame.function.clone_from(&function);
            restored.pop_if(|_| function == outer);
        }
        outer = function;
        restored.push(frame);
    }
    stack.extend(restored.into_iter().rev());
}

impl Finding {
    /// The same, with the user's functions in place of outlined ones. Fingerprints and suppressions
    /// need the compilers' names, so this is only for showing it.
    pub(super) fn with_users_functions(mut self) -> Self {
        restore(&mut self.stack);
        self.notes.iter_mut().for_each(|note| restore(&mut note.stack));
        self
    }
}

#[test]
fn outlined_frames_become_one_frame_of_the_users_function() {
    for (names, expected) in [
        (
            "square __omp_offloading_fe_5a_a_l2b_l10_debug___omp_outlined_debug__ __omp_offloading_fe_5a_a_l2b_l10",
            "square:0 a_l2b:1",
        ),
        ("__omp_outlined__.3 __omp_offloading_fe_5a__Z4stepPf_l7_1", "step(float*):0"),
        (
            "_Z1gv_omp_outlined_wrapper __kmpc_parallel_51 _Z1gv.omp_outlined.2",
            "g():0 __kmpc_parallel_51:1 g():2",
        ),
        ("main._omp_fn.1 GOMP_parallel main._omp_fn.0", "main:0 GOMP_parallel:1 main:2"),
        (".omp_outlined. walk walk", ".omp_outlined.:0 walk:1 walk:2"),
    ] {
        let frame = |(line, name): (u32, &str)| Frame {
            function: Some(name.into()),
            line: Some(line),
            ..Frame::default()
        };
        let mut stack = Vec::from_iter((0..).zip(names.split(' ')).map(frame));
        restore(&mut stack);
        let shown =
            stack.into_iter().map(|it| format!("{}:{}", it.function.unwrap(), it.line.unwrap()));
        assert_eq!(Vec::from_iter(shown).join(" "), expected);
    }
    let clone = demangle("_Z4stepPf._omp_fn.0").unwrap();
    assert_eq!(outlined_from(&clone).as_deref(), Some("step(float*)"));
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
