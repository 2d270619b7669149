//! Traces, with and without the command.

use std::collections::HashSet;
use std::path::Path;
use std::process::Command;

use offlane_tests::{alone, assert_contains, entries, is_alone, isolated, skip};
use offload_engine::{Device, Handle, kernel};
use serde_json::Value;
use tempfile::TempDir;

use crate::OFFLANE;

#[kernel(name = "a \"quoted\" name")]
fn bump(values: &mut [u8]) -> Handle<()> {
    values[0] += 1;
    Handle::new(())
}

#[kernel(name = "abort")]
fn abort() {
    std::process::abort();
}

fn on_streams(count: usize) {
    let device = Device::spawn().unwrap();
    let streams: Vec<_> = (0..count).map(|_| device.stream().unwrap()).collect();
    for stream in streams {
        stream.submit(bump(&mut [0; 5000])).unwrap().wait().unwrap();
    }
}

/// The process that runs alone has no use for it, and exits without dropping it.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    if is_alone() {
        std::fs::remove_dir(&folder).unwrap();
    }
    folder
}

pub(crate) fn events(trace: &Path, category: &str) -> Vec<Value> {
    let mut json: Value = serde_json::from_slice(&std::fs::read(trace).unwrap()).unwrap();
    let Value::Array(mut events) = json["traceEvents"].take() else { panic!("no events") };
    events.retain(|event| event["cat"] == category && event["ph"] == "X");
    events.sort_by(|a, b| start(a).total_cmp(&start(b)));
    events
}

fn start(event: &Value) -> f64 {
    event["ts"].as_f64().unwrap()
}

fn distinct(events: &[Value], key: &str) -> usize {
    events.iter().map(|event| &event[key]).collect::<HashSet<_>>().len()
}

/// The two ways to ask for a trace in `folder`, as the start of a shell line.
fn both_ways(folder: &Path) -> [String; 2] {
    let ways =
        [format!("exec '{OFFLANE}' run --trace t.json --"), "OFFLANE_TRACE=t.json exec".into()];
    ways.map(|way| format!("cd '{}'; rm -f t.json; ulimit -c 0; {way}", folder.display()))
}

#[test]
fn a_scripts_processes_share_one_timeline_with_a_track_for_each_stream() {
    let folder = folder();
    let trace = folder.path().join("t.json");
    for way in both_ways(folder.path()) {
        let script = r#"sh -c '"$@" & "$@"; wait; "$@"' sh"#;
        isolated(&format!("{way} {script}"), || on_streams(2));
        let (kernels, copies) = (events(&trace, "kernel"), events(&trace, "copy"));
        assert!(kernels.iter().all(|event| event["name"] == "a \"quoted\" name"));
        assert_eq!(
            (kernels.len(), distinct(&kernels, "pid"), distinct(&kernels, "tid")),
            (6, 3, 6)
        );
        assert!(copies.len() == 12 && copies.iter().all(|it| it["args"]["bytes"] == 5000));
        // The last process ran alone.
        let last = [&copies[8], &kernels[4], &copies[9], &copies[10], &kernels[5], &copies[11]];
        for [earlier, later] in last.array_windows() {
            assert!(start(earlier) + earlier["dur"].as_f64().unwrap() < start(later) + 0.01);
        }
        assert_eq!(entries(&folder), 1);
    }
}

/// Each host is pid 1, as in a container. The ranks' devices are given none of their variables.
#[test]
fn processes_with_one_pid_stay_apart_and_ranks_are_named() {
    if !is_alone() && !Command::new("unshare").args(["-rpf", "true"]).status().unwrap().success() {
        return skip("a pid namespace");
    }
    let folder = folder();
    let trace = folder.path().join("t.json");
    let script = r#"sh -c 'for rank in "" "" 0 7; do
        MIC_ENV_PREFIX=NONE PMI_RANK=$rank unshare -rpf --mount-proc "$@"; done' sh"#;
    isolated(&format!("{} {script}", both_ways(folder.path())[0]), || on_streams(1));
    for category in ["kernel", "copy"] {
        assert_eq!(distinct(&events(&trace, category), "pid"), 4);
    }
    let titles = ["rank 0 host", "rank 0 device", "rank 7 host", "rank 7 device", "\"device\""];
    assert_contains(std::fs::read_to_string(trace).unwrap(), &titles);
}

#[test]
fn what_was_recorded_survives_the_crash_of_the_device_and_then_of_the_host() {
    let folder = folder();
    for way in both_ways(folder.path()) {
        let mut command = alone(&way, || {
            on_streams(2);
            Device::spawn().unwrap().run(abort()).unwrap_err();
            abort_body();
        });
        assert_eq!(command.output().unwrap().status.code(), None);
        let kernels = events(&folder.path().join("t.json"), "kernel");
        assert_eq!((kernels.len(), entries(&folder)), (3, 1));
        assert!(kernels[2]["name"] == "abort" && kernels[2]["args"]["unfinished"] == true);
    }
}

#[test]
fn a_new_trace_replaces_the_old_and_a_report_leaves_no_file() {
    let folder = folder();
    for options in ["--trace t.json", "--trace t.json --report", "--report"] {
        let line = format!(
            "cd '{}'; TMPDIR=. exec 2>&1 '{OFFLANE}' run {options}",
            folder.path().display()
        );
        let output = isolated(&line, || on_streams(2));
        let row = output.lines().find(|line| line.starts_with("a \"quoted\" name"));
        assert_eq!(row.is_some(), options.contains("--report"), "{output}");
        row.inspect(|row| assert_contains(row, &[" 2 "]));
        assert_eq!(
            (events(&folder.path().join("t.json"), "kernel").len(), entries(&folder)),
            (2, 1)
        );
    }
}
