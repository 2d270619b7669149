//! What `check` makes of findings, from the emulator that this test binary links in through ATMI.

#![allow(unsafe_code)]

use std::process::Command;

use atmi::{Backend, Launch, Runtime};
use offlane_tests::{alone, assert_contains};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{OFFLANE, assert_ends, offlane};

/// Launches `saxpy` three times on buffers of 1,000 floats.
pub(crate) fn saxpy(items: u32) {
    let runtime = Runtime::builder().backend(Backend::Emulated).start().unwrap();
    let module = runtime.load(include_bytes!("../../../atmi/kernels/saxpy.hsaco")).unwrap();
    let (kernel, ones) = (module.kernel("saxpy").unwrap(), [1.0_f32; 1000]);
    let (x, y) = (runtime.upload(&ones).unwrap(), runtime.upload(&ones).unwrap());
    for _ in 0..3 {
        // SAFETY: the emulator checks every access.
        let call = unsafe { kernel.call(Launch::linear(items), &[&2.0_f32, &x, &y]) }.unwrap();
        runtime.scope(|scope| scope.spawn(call).map(drop)).unwrap();
    }
}

/// For [`alone`]: runs the test under `check` with `options`, as `"$0" "$@"` in the shell's `script`.
fn under(options: &str, script: &str) -> String {
    format!("exec {OFFLANE:?} check {options} -- sh -c '{script}'")
}

#[track_caller]
fn said(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{said}");
    said
}

fn read(json: &NamedTempFile) -> Value {
    serde_json::from_slice(&std::fs::read(json).unwrap()).unwrap()
}

#[test]
fn a_correct_program_is_silent_and_keeps_its_status() {
    let json = NamedTempFile::new().unwrap();
    let mut command = alone(&under(r#"--json "$J""#, r#""$0" "$@" && exit 3"#), || saxpy(1000));
    assert_eq!(said(command.env("J", json.path()), 3), "");
    assert_eq!(read(&json), serde_json::json!({"findings": [], "offloaded": true}));
    let refusal = ["OFFLANE_CHECK_PATIENCE is \"soon\""];
    assert_ends(command.env("OFFLANE_CHECK_PATIENCE", "soon"), 101, &refusal);
}

#[test]
fn an_error_fails_its_process_and_is_shown_once_for_all_of_them() {
    let json = NamedTempFile::new().unwrap();
    let script = r#"for run in 1 2; do "$0" "$@"; echo "status $?" >&2; done"#;
    let mut command = alone(&under(r#"--json "$J""#, script), || saxpy(1001));
    let said = said(command.env("J", json.path()), 66);
    for (part, count) in [("status 66", 2), ("an access outside", 1), ("compile with -g", 1)] {
        assert_eq!(said.matches(part).count(), count, "{said}");
    }
    let parts = ["0 bytes after the", "of 4000 bytes", "(`x`) points", "in kernel saxpy, 18 times"];
    assert_contains(said, &parts);
    let findings = read(&json)["findings"].take();
    let [finding] = &findings.as_array().unwrap()[..] else { panic!("{findings}") };
    let program = std::env::current_exe().unwrap();
    let [command] = &finding["commands"].as_array().unwrap()[..] else { panic!("{finding}") };
    assert_contains(command.as_str().unwrap(), &[program.to_str().unwrap(), "an_error_fails"]);
    assert!(finding["severity"] == "error" && finding["kind"] == "out-of-bounds");
    assert!(["file", "line"].iter().all(|key| finding.get(key) == Some(&Value::Null)));
}

#[test]
fn of_the_threads_of_cargos_harness_only_the_guilty_are_named() {
    let json = NamedTempFile::new().unwrap();
    let mut command = alone(&under(r#"--json "$J""#, r#""$0" "$@""#), || {
        let innocent = std::thread::Builder::new().name("innocent".into()).spawn(|| saxpy(1000));
        saxpy(1001);
        innocent.unwrap().join().unwrap();
    });
    let test = "checking::of_the_threads_of_cargos_harness_only_the_guilty_are_named";
    assert_contains(said(command.env("J", json.path()), 66), &[&format!("\n    in test {test}\n")]);
    assert_eq!(read(&json)["findings"][0]["tests"], serde_json::json!([test]));
}

#[test]
fn a_mistyped_kind_and_a_choice_of_nothing_are_refused() {
    assert_ends(&mut offlane(&["check", "--only=races", "true"]), 2, &["'races'", "race, barrier"]);
    assert_ends(
        &mut offlane(&["check", "--only=race", "--skip=race", "true"]),
        125,
        &["nothing to"],
    );
}

#[test]
fn a_finding_survives_a_hidden_output_and_a_sudden_death() {
    let mut command = alone(&under("", r#""$0" "$@" 2>/dev/null; true"#), || {
        saxpy(1001);
        offlane_tests::signal(std::process::id(), rustix::process::Signal::KILL);
    });
    assert_ends(&mut command, 66, &["an access outside its allocation", "1 error and 0 warnings"]);
}

#[test]
fn suppressions_hide_what_they_name_and_are_refused_by_line() {
    let file = NamedTempFile::new().unwrap();
    let mut command = alone(&under(r#"--suppressions "$S""#, r#""$0" "$@""#), || saxpy(1001));
    for (text, code, part) in [
        ("# known\r\nOut of bounds : sax*\r\n", 0, "0 errors and 0 warnings\n  1 suppressed by"),
        ("race: saxpy", 66, "1 error"),
        ("\n\noverrun: saxpy", 125, ":3: \"overrun: saxpy\" is no suppression"),
    ] {
        std::fs::write(&file, text).unwrap();
        assert_ends(command.env("S", file.path()), code, &[part]);
    }
}

#[test]
fn offloading_nothing_fails_unless_that_is_allowed() {
    let (json, cause) = (NamedTempFile::new().unwrap(), ["nothing was offloaded: "]);
    assert_ends(offlane(&["check", "--json"]).arg(json.path()).arg("true"), 66, &cause);
    assert_eq!(read(&json)["offloaded"], false);
    assert_ends(&mut offlane(&["check", "--allow-no-offload", "true"]), 0, &cause);
    assert_ends(&mut offlane(&["check", "sh", "-c", "exit 9"]), 9, &cause);
    let unwritable = ["cannot write the findings to \"/no/such\""];
    assert_ends(&mut offlane(&["check", "--json", "/no/such", "true"]), 125, &unwritable);
}

#[test]
fn a_run_that_a_signal_ends_is_not_written_down_as_clean() {
    let json = NamedTempFile::new().unwrap();
    let mut command = alone(&under(r#"--json "$J""#, r#""$0" "$@"; kill $$"#), || saxpy(1000));
    let output = command.env("J", json.path()).output().unwrap();
    let reason = "the rest of the run, which SIGTERM ended";
    assert_contains(String::from_utf8(output.stderr).unwrap(), &[reason]);
    assert_eq!(
        (output.status.code(), &read(&json)["unchecked"][0]["reason"]),
        (None, &reason.into())
    );
}

#[test]
fn the_report_has_the_table_of_kernels() {
    let mut command = alone(&under("--report", r#""$0" "$@""#), || saxpy(1000));
    let said = said(&mut command, 0);
    let row = said.lines().find(|it| it.starts_with("saxpy")).expect(&said);
    assert_eq!(row.split_whitespace().nth(1), Some("3"));
}
