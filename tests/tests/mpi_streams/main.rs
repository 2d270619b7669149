//! The preloaded library under plain socket programs, with real TCP as the oracle.

mod fallback;

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use offlane_tests::{assert_contains, build_folder, c_compiler, output_of, prefix};
use tempfile::TempDir;

static DIFFERENTIAL: LazyLock<PathBuf> = LazyLock::new(|| compile("streams", "differential"));
static BEHAVIOUR: LazyLock<PathBuf> = LazyLock::new(|| compile("streams", "behaviour"));
static CAPACITY: LazyLock<PathBuf> = LazyLock::new(|| compile("streams", "capacity"));
static FALLBACK: LazyLock<PathBuf> = LazyLock::new(|| compile("streams", "fallback"));

fn compile(folder: &str, name: &str) -> PathBuf {
    let program = build_folder("streams").join(name);
    let flags = ["-O1", "-U_FORTIFY_SOURCE", "-D_FORTIFY_SOURCE=2"];
    output_of(c_compiler(&program).args(flags).arg(format!("{folder}/{name}.c")));
    program
}

fn library() -> PathBuf {
    prefix().join("lib/mpi/libofflane-mpi.so.0")
}

/// The list that also preloads an empty library, since ours knows others by their names alone.
fn library_beside(name: &str) -> OsString {
    let other = build_folder("streams").join(name);
    output_of(c_compiler(&other).args(["-shared", "-x", "c", "/dev/null"]));
    std::env::join_paths([other, library()]).unwrap()
}

/// A place for a region, which no other test uses.
struct Host(TempDir);

impl Host {
    fn new() -> Self {
        Self(TempDir::new_in("/dev/shm").unwrap())
    }

    /// With a blank region that has room for so many streams.
    fn with_slots(slots: u64) -> Self {
        let host = Self::new();
        File::create(host.region()).unwrap().set_len((132 + 516 * slots) << 10).unwrap();
        host
    }

    fn region(&self) -> PathBuf {
        self.0.path().join("region")
    }

    fn wrapped(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env("LD_PRELOAD", library())
            .env("OFFLANE_MPI_REGION", self.region())
            .env("OFFLANE_MPI_REPORT", "1");
        command
    }
}

/// Runs `command` to a successful end, and returns what the library said.
#[track_caller]
fn report_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{command:?} ended with {}:\n{report}", output.status);
    report
}

#[track_caller]
fn assert_all_moved(report: &str) {
    assert_contains(report, &["through the region"]);
    assert!(!report.contains("on TCP") && !report.contains("nothing"), "{report}");
}

#[test]
fn random_calls_give_what_they_give_on_tcp() {
    let report = report_of(Host::new().wrapped(&*DIFFERENTIAL).args(["0", "250"]));
    // Some streams are shut down before they have moved, which is worth comparing too.
    let count = |line: &str| line.split_once("): ")?.1.split(' ').next()?.parse::<u32>().ok();
    let moved = report.lines().filter(|line| line.contains("through the region"));
    assert!(moved.filter_map(count).max() > Some(400), "{report}");
}

/// Runs each of the program's cases on TCP and then under the library, and checks the reports.
fn compare_with_tcp(program: &Path, check: impl Fn(&str)) {
    let cases = output_of(&mut Command::new(program));
    assert!(cases.lines().count() > 5, "{cases}");
    for case in cases.lines() {
        output_of(Command::new(program).arg(case));
        check(&report_of(Host::new().wrapped(program).arg(case)));
    }
}

#[track_caller]
fn assert_some_moved(report: &str) {
    assert_contains(report, &["through the region"]);
}

#[test]
fn calls_that_wait_do_what_they_do_on_tcp() {
    compare_with_tcp(&BEHAVIOUR, assert_all_moved);
}

#[test]
fn signals_timeouts_and_cancellation_do_what_they_do_on_tcp() {
    compare_with_tcp(&compile("streams", "interrupts"), assert_all_moved);
}

#[test]
fn a_stream_takes_as_much_as_tcp_without_a_reader() {
    compare_with_tcp(&CAPACITY, assert_all_moved);
}

#[test]
fn a_number_that_is_used_again_is_no_longer_the_stream() {
    compare_with_tcp(&compile("streams", "numbers"), assert_some_moved);
}

#[test]
fn whatever_inherits_a_stream_gets_every_byte_or_an_error() {
    compare_with_tcp(&compile("streams", "handover"), assert_some_moved);
}

#[test]
fn an_mpis_streams_stay_moved_beside_its_helpers_and_take_as_much_as_tcp() {
    let libraries = library_beside("libmpi.so");
    for (program, case) in
        [(&*FALLBACK, "helpers_are_run"), (&*CAPACITY, "both_ends_send_before_they_read")]
    {
        assert_all_moved(&report_of(
            Host::new().wrapped(program).arg(case).env("LD_PRELOAD", &libraries),
        ));
    }
}

#[test]
fn old_idioms_do_what_they_do_on_tcp() {
    let idioms = compile("mpi", "idioms");
    for (case, route) in [
        ("select_up_to_the_limit", "through the region"),
        ("a_file_knows_its_descriptor", "through the region"),
        ("a_mark_is_inherited_from_the_listener", "only TCP can serve"),
    ] {
        output_of(Command::new(&idioms).arg(case));
        assert_contains(report_of(Host::new().wrapped(&idioms).arg(case)), &[route]);
    }
}

#[test]
fn the_programs_reach_the_fortified_entry_points() {
    let imports = output_of(Command::new("nm").arg("--dynamic").arg(&*BEHAVIOUR));
    assert_contains(
        imports,
        &["__read_chk", "__recv_chk", "__recvfrom_chk", "__poll_chk", "__ppoll_chk"],
    );
}
