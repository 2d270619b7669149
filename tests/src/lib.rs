//! What the test suites share.

#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;

    #[doc = include_str!("../../docs/rust/guide.md")]
    struct Guide;

    #[doc = include_str!("../../docs/rust/pool.md")]
    struct Pool;

    #[doc = include_str!("../../docs/rust/sandbox.md")]
    struct Sandbox;

    #[doc = include_str!("../../docs/rust/several-devices.md")]
    struct Engine;

    #[doc = include_str!("../../docs/rust/enqueue.md")]
    struct Enqueue;

    #[doc = include_str!("../../docs/coi-myo-atmi/coi-rust.md")]
    struct Coi;

    #[doc = include_str!("../../docs/gpu/code-objects.md")]
    struct Inspect;

    #[doc = include_str!("../../docs/coi-myo-atmi/myo.md")]
    struct Myo;

    #[doc = include_str!("../../docs/rust/task-graphs.md")]
    struct Atmi;
}

mod c_libraries;
mod clang_22;
pub mod code_objects;
pub mod jobs;
pub mod mpi;
mod original;

use std::fmt::{Debug, Display};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub use c_libraries::{
    assert_clean_under_valgrind, build_folder, c_compiler, exported_symbols, prefix,
};
pub use clang_22::{clang_22, llvm_22};
pub use original::{liboffloadmic, made_once};

/// Far longer than anything should take. It turns a hang into a failure, and measures nothing.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Long enough for something that should not happen to show itself.
pub const MOMENT: Duration = Duration::from_millis(50);

const ISOLATED: &str = "OFFLANE_TEST_ISOLATED";

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Asserts that `text` has each of `parts` in it.
#[track_caller]
pub fn assert_contains(text: impl Display, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// Asserts that `result` is an error whose message has each of `parts` in it.
#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, impl Display>, parts: &[&str]) {
    match result {
        Ok(value) => panic!("expected an error about {parts:?}, got {value:?}"),
        Err(error) => assert_contains(error, parts),
    }
}

/// Runs `command` to a successful end, and returns its standard output.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().expect("the command should start");
    let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
    assert!(status.success(), "{command:?} ended with {status}:\n{stdout}\n{stderr}");
    stdout.into()
}

/// In the test's own process, returns a command that runs the test again alone, as the last words
/// of the shell line `prefix`. In that second process, runs `body` and exits.
pub fn alone<Body: FnOnce()>(prefix: &str, body: Body) -> Command {
    if is_alone() {
        body();
        println!("{ISOLATED}");
        std::process::exit(0);
    }
    let path = std::any::type_name::<Body>().trim_end_matches("::{{closure}}");
    let (_, test) = path.split_once("::").expect("the body should be a closure in the test");
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("{prefix} \"$@\""), "sh"])
        .arg(std::env::current_exe().expect("a path"));
    command.args(["--exact", test, "--nocapture"]).env(ISOLATED, "1");
    command
}

/// Whether this is the second process of a test that runs [`alone`].
pub fn is_alone() -> bool {
    std::env::var_os(ISOLATED).is_some()
}

/// Runs `body` [`alone`], for tests that change or count things in the whole process.
#[track_caller]
pub fn isolated(prefix: &str, body: impl FnOnce()) -> String {
    let output = output_of(&mut alone(prefix, body));
    assert_contains(&output, &[ISOLATED]);
    output
}

/// For a test that lacks a privilege: fails in CI, and says so elsewhere.
pub fn skip(need: &str) {
    assert!(std::env::var_os("CI").is_none(), "this test needs {need}");
    // Not `eprintln!`, which the harness would hide.
    std::io::stderr().write_all(format!("SKIPPED: a test that needs {need}\n").as_bytes()).unwrap();
}

/// The letter for the state of a process, such as `Z` for a zombie, if there is such a process.
pub fn process_state(pid: u32) -> Option<char> {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?.rsplit_once(") ")?.1.chars().next()
}

/// The number of entries in a folder, such as `/proc/self/fd`.
pub fn entries(folder: impl AsRef<Path>) -> usize {
    folder.as_ref().read_dir().expect("a folder").count()
}

/// Sends a signal to a process that the test has started.
pub fn signal(pid: u32, signal: rustix::process::Signal) {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed()).expect("a pid");
    rustix::process::kill_process(pid, signal).expect("the process should exist");
}

/// The number of the line in the source file `path` that ends with `marker`.
pub fn line_ending_with(path: &str, marker: &str) -> u32 {
    let source =
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path))
            .expect("a source file");
    source.lines().position(|line| line.ends_with(marker)).expect("the marker") as u32 + 1
}

/// Compiles `c/library.c` in `folder`, with more `flags`.
pub fn c_library(folder: &Path, flags: &[&str]) -> PathBuf {
    let library = folder.join(format!("lib{}.so", entries(folder)));
    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", "-g", "-Wall", "-Wextra", "-Werror"])
        .args(flags)
        .arg("-o")
        .arg(&library);
    output_of(compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/c/library.c")));
    library
}

/// Cargo with the words of `line`, at the root of the workspace.
pub fn cargo(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args(line.split(' ')).current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    command
}
