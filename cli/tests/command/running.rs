//! What `run` passes on, and what it says.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};

use offlane_tests::{alone, eventually, output_of, process_state, signal, skip};
use offload_engine::{Device, kernel};
use rustix::process::Signal;

use crate::{OFFLANE, assert_ends, offlane};

fn script(text: &str) -> Command {
    offlane(&["run", "--", "sh", "-c", text])
}

/// Starts a script, and returns the first line that it prints.
fn started(text: &str, input: &str) -> (Child, String) {
    let mut child = script(text).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (child, line.trim().into())
}

#[test]
fn arguments_input_and_the_exit_code_pass_through() {
    let words = ["run", "printf", "[%s]", "--report", "a b", "", "--", "$HOME"];
    assert_eq!(output_of(&mut offlane(&words)), "[--report][a b][][--][$HOME]");
    let (mut child, line) = started("read word; echo got $word; exit 42", "this\n");
    assert_eq!((line.as_str(), child.wait().unwrap().code()), ("got this", Some(42)));
}

#[test]
fn signals_reach_the_program_and_its_death_is_the_commands() {
    for sent in [Signal::TERM, Signal::USR1, Signal::ALARM] {
        let text = format!("trap 'exit 7' {}; echo; while :; do sleep 0.01; done", sent.as_raw());
        let (mut child, _) = started(&text, "");
        signal(child.id(), sent);
        assert_eq!(child.wait().unwrap().code(), Some(7));
    }
    let status = script("ulimit -c 0; kill -SEGV $$").output().unwrap().status;
    assert_eq!((status.signal(), status.core_dumped()), (Some(Signal::SEGV.as_raw()), false));

    let (mut child, pid) =
        started("rm -r \"${OFFLANE_OFFLOAD_MARKER%/*}\"; echo $$; exec sleep 600", "");
    child.kill().and_then(|()| child.wait()).unwrap();
    eventually(|| matches!(process_state(pid.parse().unwrap()), None | Some('Z')));
}

/// As the first process of a container: the leaders of its session and group are out of sight.
#[test]
fn it_runs_in_a_pid_namespace_of_its_own() {
    let contained = |program: &[&str]| {
        Command::new("unshare").args(["-rpf", "--mount-proc"]).args(program).status().unwrap()
    };
    if !contained(&["true"]).success() {
        return skip("a pid namespace");
    }
    assert_eq!(contained(&[OFFLANE, "run", "sh", "-c", "exit 42"]).code(), Some(42));
    let killed = contained(&[OFFLANE, "run", "sh", "-c", "kill -TERM $$"]);
    assert_eq!(killed.code(), Some(128 + Signal::TERM.as_raw()));
}

#[test]
fn ignored_and_blocked_signals_are_inherited_as_they_are() {
    let show = |wrapper: &[&str]| {
        let mut command = Command::new("env");
        command.args(["--ignore-signal=HUP,CHLD", "--block-signal=USR2"]).args(wrapper);
        output_of(command.args(["grep", "^Sig[BI]", "/proc/self/status"]))
    };
    assert_eq!(show(&[OFFLANE, "run"]), show(&[]));
}

#[test]
fn a_program_that_cannot_start_is_named_and_costs_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("old.json");
    std::fs::write(&trace, "old").unwrap();
    let run = |words: &[&str], code, said| {
        assert_ends(offlane(&["run"]).args(words).current_dir(&folder), code, said);
    };
    run(&["--trace=old.json", "absent"], 127, &["cannot run \"absent\""]);
    run(&["old.json"], 127, &["try ./old.json"]);
    run(&["./old.json"], 126, &["Permission denied"]);
    run(&["--trace=none/t.json", "true"], 125, &["none/t.json"]);
    run(&["--trace=.", "true"], 125, &["not an ordinary file"]);
    assert_eq!(std::fs::read(trace).unwrap(), b"old");
}

#[test]
fn only_a_run_that_offloads_nothing_is_remarked_on() {
    #[kernel]
    fn nothing() {}
    let nested = format!("exec '{OFFLANE}' run '{OFFLANE}' run --");
    let output = alone(&nested, || Device::spawn().unwrap().run(nothing()).unwrap()).output();
    let output = output.unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");

    assert_ends(&mut script("exit 3"), 3, &["nothing was offloaded"]);
    assert_ends(script("").env("OFFLOAD_EMUL_NUM", "0"), 0, &["OFFLOAD_EMUL_NUM is 0"]);
}

#[test]
fn a_program_that_only_copies_has_used_its_device() {
    let mut command = alone(&format!("exec '{OFFLANE}' check --"), || {
        let device = Device::spawn().unwrap();
        if std::env::var_os("COPY").is_some() {
            device.upload(&[1, 2, 3]).unwrap().read(&mut [0; 3]).unwrap();
        }
    });
    assert_ends(&mut command, 66, &["nothing was offloaded"]);
    assert_ends(command.env("COPY", "1"), 0, &[]);
}
