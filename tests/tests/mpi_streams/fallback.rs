//! Every reason for which a stream stays on TCP, jobs that share a region, and which processes
//! print a report.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::process::{Child, Command, Stdio};

use offlane_tests::assert_contains;

use crate::{FALLBACK, Host, assert_all_moved, library_beside, report_of};

impl Host {
    #[track_caller]
    fn run(&self, case: &str) -> String {
        report_of(self.wrapped(&*FALLBACK).arg(case))
    }

    /// Runs `script` as the root of new namespaces, with the program as `$0`.
    #[track_caller]
    fn run_script(&self, script: &str) -> String {
        let mut unshare = self.wrapped("unshare");
        report_of(unshare.args(["--map-root-user", "--mount", "sh", "-ec", script]).arg(&*FALLBACK))
    }

    /// Starts a job that holds two slots until its input ends.
    fn hold_two_slots(&self) -> Child {
        let mut job = self.wrapped(&*FALLBACK);
        job.arg("holds_two_streams").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut job = job.stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(job.stdout.as_mut().unwrap()).lines().next();
        assert_eq!(line.unwrap().unwrap(), "holding");
        job
    }

    fn allocated(&self) -> u64 {
        self.region().metadata().unwrap().blocks() * 512
    }
}

#[track_caller]
fn assert_none_moved(report: &str, reason: &str) {
    assert_contains(
        report,
        &[&format!("on TCP: {reason}"), &format!("accelerated nothing: {reason}")],
    );
    assert!(!report.contains("through the region"), "{report}");
}

#[track_caller]
fn report_at_end(job: Child) -> String {
    let output = job.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_peer_without_the_library_gets_plain_tcp() {
    for case in ["unwrapped_client", "unwrapped_server"] {
        assert_none_moved(&Host::new().run(case), "the peer is on another host");
    }
}

#[test]
fn strangers_with_the_same_addresses_are_not_joined() {
    let report = Host::new().run_script("$0 same_addresses_in_two_networks");
    assert_none_moved(&report, "the ");
}

#[test]
fn a_socket_that_needs_the_kernel_stays_there_or_the_call_is_refused() {
    for case in ["handed_to_another_program", "used_in_ways_that_need_the_kernel"] {
        assert_none_moved(&Host::new().run(case), "the socket was used in a way");
    }
    let refusals = ["cannot be used with SCM_RIGHTS", "is reset: the peer wrote to it"];
    assert_contains(Host::new().run("too_late_for_the_kernel"), &refusals);
}

#[test]
fn a_program_that_has_io_uring_is_left_on_tcp() {
    let (host, reason) = (Host::new(), "the socket was used in a way");
    assert_contains(host.run("io_uring_is_used"), &["through the region", reason]);
    let mut job = host.wrapped(&*FALLBACK);
    job.arg("io_uring_is_used").env("HAS_LIBURING", "1");
    assert_none_moved(&report_of(job.env("LD_PRELOAD", library_beside("liburing.so.2"))), reason);
}

#[test]
fn zero_copy_is_refused_so_that_the_stream_can_move() {
    assert_all_moved(&Host::new().run("zero_copy_is_refused"));
}

#[test]
fn the_program_may_close_and_reuse_every_descriptor() {
    assert_contains(Host::new().run("every_descriptor_is_closed"), &["the region cannot be used"]);
}

#[test]
fn a_full_region_leaves_only_the_last_stream_on_tcp() {
    let lines = [
        "4 streams with 127.0.0.1 through",
        "2 streams with 127.0.0.1 on TCP: the region was full",
    ];
    assert_contains(Host::with_slots(2).run("three_streams_at_once"), &lines);
}

#[test]
fn a_full_file_system_means_tcp_and_no_bus_error() {
    let script = |size| {
        format!(
            "mount -t tmpfs -o size={size} tmpfs ${{OFFLANE_MPI_REGION%/*}}; $0 three_streams_at_once"
        )
    };
    let one_slot = [
        "2 streams with 127.0.0.1 through",
        "4 streams with 127.0.0.1 on TCP: the region's file system",
    ];
    assert_contains(Host::new().run_script(&script("1m")), &one_slot);
    assert_contains(
        Host::new().run_script(&script("64k")),
        &["No space left", "accelerated nothing"],
    );
}

#[test]
fn a_limit_on_file_sizes_means_tcp_and_no_signal() {
    assert_contains(
        Host::new().run_script("ulimit -f 64; $0 one_stream"),
        &["ulimit -f", "nothing"],
    );
}

#[test]
fn a_region_of_another_version_is_left_alone() {
    let host = Host::with_slots(1);
    fs::File::options()
        .write(true)
        .open(host.region())
        .unwrap()
        .write_at(b"offlane\x63", 0)
        .unwrap();
    let before = fs::read(host.region()).unwrap();
    let report = host.run("one_stream");
    assert_contains(&report, &["version 99"]);
    assert_none_moved(&report, "the region cannot be used");
    assert!(before == fs::read(host.region()).unwrap());
}

#[test]
fn rows_slots_and_memory_are_given_back() {
    let host = Host::with_slots(1);
    assert_all_moved(&host.run("many_streams_in_turn"));
    assert_eq!(host.allocated(), 132 << 10);
    assert_contains(
        host.run("refused_connections_leave_no_row"),
        &["2 streams with 127.0.0.1 through"],
    );
}

#[test]
fn a_killed_job_loses_its_slots_and_a_living_one_does_not() {
    let host = Host::with_slots(4);
    let (survivor, mut victim) = (host.hold_two_slots(), host.hold_two_slots());
    assert_none_moved(&host.run("one_stream"), "the region was full");
    victim.kill().unwrap();
    victim.wait().unwrap();
    // It has had the region open since before the death.
    assert_all_moved(&report_at_end(survivor));
    assert_all_moved(&host.run("many_streams_in_turn"));
    assert_eq!(host.allocated(), 132 << 10);
}

#[test]
fn jobs_race_to_create_a_region_and_then_share_it() {
    let host = Host::new();
    let start =
        |_| host.wrapped(&*FALLBACK).arg("one_stream").stderr(Stdio::piped()).spawn().unwrap();
    for job in (0..6).map(start).collect::<Vec<_>>() {
        assert_all_moved(&report_at_end(job));
    }
    assert_eq!(host.region().metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
fn only_ranks_speak_and_each_once() {
    let host = Host::new();
    let unasked = |mut command: Command| report_of(command.env_remove("OFFLANE_MPI_REPORT"));
    let case = |name| {
        let mut command = host.wrapped(&*FALLBACK);
        command.arg(name);
        command
    };
    assert_eq!(host.run("no_stream"), "");
    assert!(!host.region().exists());
    assert_eq!(unasked(case("one_stream")), "");
    assert_eq!(unasked(case("unwrapped_client")).matches("accelerated nothing").count(), 1);
    // It has a rank's variables and no MPI, so it is some rank's helper.
    assert_eq!(report_of(case("unwrapped_client").env("PMI_RANK", "3")), "");
    let line = "offlane: rank 3: 2 streams with rank 3 at 127.0.0.1 through the region: sent 15 bytes, received 15 bytes\n";
    assert_eq!(report_of(case("ends_without_exit").env("PMI_RANK", "3")), line);
}
