//! The cases that are judged from outside: by what they print, record or leave behind.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use offlane_tests::{
    assert_contains, entries, eventually, line_ending_with, output_of, process_state,
};

use crate::{files, host};

#[test]
fn every_case_is_run() {
    let tests = [include_str!("cases.rs"), include_str!("observed.rs")].concat();
    for file in files("c/coi/host") {
        let source = std::fs::read_to_string(file).unwrap();
        for (case, _) in
            source.lines().filter_map(|line| line.strip_prefix("CASE(")?.split_once(')'))
        {
            assert!(
                tests.contains(&format!(" {case}\n")) || tests.contains(&format!("host({case:?})")),
                "{case}"
            );
        }
    }
}

#[test]
fn a_crash_is_reported_once_with_its_line() {
    let output = host("a_call_that_crashes_fails").output().unwrap();
    let report = String::from_utf8_lossy(&output.stderr);
    let place = format!("sink.c:{}", line_ending_with("tests/c/coi/sink.c", "/* crashes here */"));
    assert_contains(&report, &["SIGSEGV at address 0xbad0 in kernel `crash`", &place]);
    assert!(output.status.success() && report.matches("SIGSEGV").count() == 1, "{report}");
}

#[test]
fn output_stays_in_order() {
    assert_eq!(output_of(&mut host("print")), "host, sink, host");
}

#[test]
fn launches_and_copies_are_traced() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trace.json");
    output_of(host("work").env("OFFLANE_TRACE", &file));
    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["ph"] == "X");
    let mut events: Vec<_> = events.collect();
    events.sort_by(|left, right| left["ts"].as_f64().partial_cmp(&right["ts"].as_f64()).unwrap());
    let names = events
        .iter()
        .map(|event| ["cat", "name"].map(|key| event[key].as_str().unwrap()).join(" "));
    assert_eq!(
        names.collect::<Vec<_>>(),
        ["copy to device", "kernel append", "copy between buffers", "copy from device"]
    );
    assert_ne!(events[0]["pid"], events[1]["pid"]);
}

#[test]
fn a_killed_host_leaves_no_sink_and_no_files() {
    let temporary = tempfile::tempdir().unwrap();
    let mut child =
        host("get_killed").env("TMPDIR", temporary.path()).stdout(Stdio::piped()).spawn().unwrap();
    let sink = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();

    // Whatever either could leave behind is anonymous.
    for pid in [&child.id().to_string(), &sink] {
        let maps = std::fs::read_to_string(format!("/proc/{pid}/maps")).unwrap();
        let shared: Vec<_> = maps.lines().filter(|line| line.contains(" rw-s ")).collect();
        assert!(!shared.is_empty() && shared.iter().all(|line| line.contains("/memfd:")), "{maps}");
    }
    assert_contains(
        std::fs::read_link(format!("/proc/{sink}/exe")).unwrap().display(),
        &["/memfd:"],
    );
    child.kill().unwrap();
    child.wait().unwrap();
    eventually(|| matches!(process_state(sink.parse().unwrap()), None | Some('Z')));
    assert_eq!(entries(temporary.path()), 0);
}

#[test]
fn at_exit_a_sink_finishes_its_calls_unless_their_wait_has_timed_out() {
    let output = host("exit_with_calls_queued").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"written late"[..]), "{said}");
    assert_contains(said, &["cut short 1 call", "`hang`"]);
}
