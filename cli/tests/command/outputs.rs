//! Where `--json`, `--trace` and the other results go, and what they leave alone.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use offlane_tests::{alone, assert_contains, entries, is_alone, output_of};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::checking::saxpy;
use crate::{OFFLANE, assert_ends};

/// Each way to name an output, with the key that its JSON has.
const WAYS: [(&str, &str); 3] = [
    ("check --allow-no-offload --json", "findings"),
    ("check --allow-no-offload --trace", "traceEvents"),
    ("run --trace", "traceEvents"),
];

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = TempDir::new().unwrap();
        // The process that runs alone has no use for it, and exits without dropping it.
        if is_alone() {
            fs::remove_dir(&folder).unwrap();
        }
        Self(folder)
    }

    /// The shell's `script`, in which `$O` is the command.
    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).env("O", OFFLANE).current_dir(&self.0);
        command
    }

    /// Runs `script` likewise, in which `"$@"` is a program that calls `body`.
    fn with_program(&self, script: &str, body: impl FnOnce()) -> Command {
        let mut command = alone(r#"exec sh -c "$SCRIPT" sh"#, body);
        command.env("SCRIPT", script).env("O", OFFLANE).current_dir(&self.0);
        command
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }
}

#[test]
fn a_file_of_another_kind_is_refused_before_the_program_runs() {
    let folder = Folder::new();
    output_of(&mut folder.shell("ln -s file link"));
    for text in ["#!/bin/sh\n", "{\n  \"findings\": []\n}\n", "{\"traceEvents\": [{}\n]}\n"] {
        fs::write(folder.0.path().join("file"), text).unwrap();
        for ((way, _), name) in WAYS.into_iter().flat_map(|way| [(way, "file"), (way, "link")]) {
            let mut shell = folder.shell(&format!("$O {way} {name} touch ran"));
            assert_ends(&mut shell, 125, &["holds something other than", name]);
            assert_eq!((&*folder.text("file"), entries(&folder.0)), (text, 2));
        }
    }
    for (script, said) in [
        ("$O check --json new --trace ./new true", "give each a file of its own"),
        ("OFFLANE_TRACE=link $O check --json file true", "give each a file of its own"),
        ("$O check --json /dev/stdin true < file", "only for reading"),
        ("$O check --sarif new --coverage new true", "give each a file of its own"),
        ("$O check --sarif file true", "other than SARIF"),
        ("$O check --write-suppressions file true", "other than suppressions"),
        ("$O run --coverage file true", "other than coverage"),
        ("$O run --profile file true", "other than a profile"),
        ("$O run --trace . true", "cannot write a trace to"),
        ("$O run --trace new/ true", "cannot write a trace to"),
    ] {
        assert_ends(&mut folder.shell(script), 125, &[said]);
        assert_eq!(entries(&folder.0), 2);
    }
}

#[test]
fn our_own_file_is_replaced_in_one_step_through_its_links() {
    for (way, key) in WAYS {
        let folder = Folder::new();
        let script = format!(
            ": > file; exec 3< file; chmod 640 file; ln -s file link; $O {way} link true
            cat <&3 > by-descriptor; ln file backup; $O {way} link cp file during; test -L link"
        );
        output_of(&mut folder.shell(&script));
        for name in ["file", "by-descriptor", "backup", "during"] {
            assert_eq!(folder.json(name)[key], json!([]), "{name}");
        }
        let file = folder.0.path().join("file").metadata().unwrap();
        assert_eq!(
            (file.permissions().mode() & 0o777, file.nlink(), entries(&folder.0)),
            (0o640, 1, 5)
        );
    }
}

#[test]
fn a_stream_is_added_to() {
    for (way, key) in WAYS {
        let folder = Folder::new();
        for script in [
            "$O WAY - true >> log",
            "$O WAY /dev/stdout true >> log",
            "$O WAY /dev/stdout true | cat >> log",
            "{ echo earlier; $O WAY /dev/fd/3 true 3>&1 > /dev/null; } > log",
            "{ echo earlier; $O WAY log true; } > log",
            "mkfifo pipe; cat pipe >> log & $O WAY pipe true; wait; rm pipe",
        ] {
            let script = format!("echo earlier > log; {}", script.replace("WAY", way));
            output_of(&mut folder.shell(&script));
            let log = folder.text("log");
            let json: Value = serde_json::from_str(log.strip_prefix("earlier\n").unwrap()).unwrap();
            assert_eq!((&json[key], entries(&folder.0)), (&json!([]), 1), "{script}");
        }
    }
}

#[test]
fn a_trace_reaches_a_pipe_with_its_events_and_without_the_command_too() {
    let folder = Folder::new();
    let script = r#"$O run --trace /dev/fd/3 "$@" 3>&1 >&2 | cat > with
        OFFLANE_TRACE=/dev/fd/3 "$@" 3>&1 >&2 | cat > without"#;
    output_of(&mut folder.with_program(script, || saxpy(1000)));
    for name in ["with", "without"] {
        let events = folder.json(name)["traceEvents"].take();
        assert_eq!(events.as_array().unwrap().iter().filter(|it| it["cat"] == "kernel").count(), 3);
    }
}

#[test]
fn old_findings_never_pass_for_those_of_a_run_that_did_not_finish() {
    let folder = Folder::new();
    // As the first release wrote it.
    let old = r#"{"findings": [{"severity": "error", "kind": "hang", "variable": null, "kernel": "k",
        "count": 1, "message": "m", "file": null, "line": null, "stack": [], "notes": [], "help": null}],
        "offloaded": true, "unchecked": [{"reason": "r", "count": 2}]}"#;
    for program in ["no-such-program", "sh -c 'kill -9 $PPID'"] {
        fs::write(folder.0.path().join("f"), old).unwrap();
        output_of(&mut folder.shell(&format!("TMPDIR=. $O check --json f {program} || true")));
        let json = folder.json("f");
        assert!(json["findings"] == json!([]) && json["offloaded"] == false, "{json}");
        assert_contains(json["unchecked"].to_string(), &["has not finished"]);
    }
    output_of(&mut folder.shell("$O check --allow-no-offload --json f true"));
    assert_eq!(folder.json("f"), json!({"findings": [], "offloaded": false}));
}

#[test]
fn the_ranks_of_a_job_share_a_file_and_a_later_run_replaces_it() {
    let folder = Folder::new();
    let script = r#"mkfifo started go
        $O check --json f sh -c 'echo > started; cat go' & cat started
        for rank in a b c; do $O check --json f "$@" --skip $rank & ranks="$ranks $!"; done
        wait $ranks; echo > go; wait; cp f overlapping
        for rank in 1 0; do PMI_RANK=$rank $O check --json f "$@"; done; cp f in-turn
        PMI_RANK=0 $O check --json f "$@"; cp f again
        sh -c 'PMI_RANK=1 $O check --json f "$@"; true' sh "$@"; cp f another-job"#;
    output_of(&mut folder.with_program(script, || saxpy(1001)));
    for (name, runs, commands) in
        [("overlapping", 3, 3), ("in-turn", 2, 1), ("again", 1, 1), ("another-job", 1, 1)]
    {
        let json = folder.json(name);
        let [finding] = &json["findings"].as_array().unwrap()[..] else { panic!("{json}") };
        assert_eq!(finding["count"], 9 * runs, "{name}");
        assert_eq!(finding["commands"].as_array().unwrap().len(), commands, "{name}");
        assert!(json["offloaded"] == true && json["unchecked"].is_null(), "{json}");
    }
    assert_eq!(entries(&folder.0), 7);
}
