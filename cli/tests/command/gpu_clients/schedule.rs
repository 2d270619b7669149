//! `--seed`, and what the command says of a kernel that does not end.

use std::collections::BTreeSet;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use offlane_tests::{assert_contains, eventually, output_of, signal};
use rustix::process::Signal;

use super::counts::{counted, line};
use super::{directives, hip};
use crate::clients::{installed, offlane};

fn printed(options: &[&str], case: &str) -> String {
    let mut command = offlane();
    command.arg("run").args(options).arg(counted().0.join("a.out")).arg(case);
    output_of(command.env("OFFLANE_GPU_THREADS", "1"))
}

fn with_seed(seed: u32, case: &str) -> String {
    printed(&["--seed", &seed.to_string()], case)
}

#[test]
fn a_race_that_passes_by_luck_fails_under_some_seed_and_again_under_the_same() {
    for case in ["waves", "groups", "streams"] {
        assert_eq!(printed(&[], case), "7\n", "{case}");
        let seed = (0..40).find(|&seed| with_seed(seed, case) != "7\n").expect(case);
        assert_ne!(with_seed(seed, case), "7\n", "{case}");
        assert!((0..40).any(|seed| with_seed(seed, case) == "7\n"), "{case}");
    }
}

#[test]
fn each_seed_has_an_order_of_its_own_and_groups_that_wait_for_earlier_ones_finish() {
    let orders = [1, 2, 3, 1, 2, 3].map(|seed| with_seed(seed, "order"));
    assert!(orders[..3] == orders[3..] && BTreeSet::from_iter(&orders).len() == 3, "{orders:?}");
    assert_eq!(with_seed(1, "chain"), "700\n");
}

#[test]
fn correct_programs_pass_under_a_seed() {
    let kernels = Vec::from_iter(hip::KERNEL_CASES.iter().map(|it| it.0).chain(["printing"]));
    for (seed, (client, cases)) in (1..).zip([
        (hip::kernels("-O2"), &kernels[..]),
        (hip::runtime(), &["streams_and_events", "fills_and_copies", "two_gpus"]),
        (hip::rocprim(), &["scan"]),
        (directives::clang_openmp(), &[]),
        (directives::gcc_openmp(), &[]),
    ]) {
        let (seed, words) = (seed.to_string(), [&["./a.out"], cases].concat());
        let [plain, seeded] = ["", &seed]
            .map(|seed| client.launch(&[("OFFLANE_GPUS", "2"), ("OFFLANE_SEED", seed)], &words));
        seeded.assert_passed(&plain.printed, &[]);
    }
}

#[test]
fn a_time_out_names_the_kernel_its_line_and_the_groups_that_were_done() {
    for (verb, sent) in [("run", Signal::TERM), ("check", Signal::INT)] {
        let (scratch, mut command) = (tempfile::tempdir().unwrap(), Command::new("env"));
        // A shell's background job inherits SIGINT as ignored, and the command then ignores it too.
        command.arg("--default-signal=INT").arg(installed());
        command.arg(verb).arg(counted().0.join("a.out")).arg("stall").env("TMPDIR", scratch.path());
        let child =
            command.env("OFFLANE_CHECK_PATIENCE", "600").stderr(Stdio::piped()).spawn().unwrap();
        // The code is copied when the kernel is first seen, and the line noted just after.
        let find = || Command::new("find").arg(scratch.path()).args(["-name", "Code-*"]).output();
        eventually(|| !find().unwrap().stdout.is_empty());
        std::thread::sleep(4 * offlane_tests::MOMENT);
        signal(child.id(), sent);
        let output = child.wait_with_output().unwrap();
        assert_eq!(output.status.signal(), Some(sent.as_raw()));
        let place = format!("counted.hip:{}\n  3 of 4 work-groups were done", line("// stalls"));
        let said = String::from_utf8(output.stderr).unwrap();
        assert_contains(
            said,
            &["came while kernel stall(int volatile*) was running", &place, "a.out stall"],
        );
    }
}

#[test]
fn a_terminal_shows_progress_and_a_kill_from_within_is_explained() {
    let scratch = tempfile::tempdir().unwrap();
    let inner = r#""$A" stall & read line; kill -9 $!; wait $!"#;
    let mut script = Command::new("script");
    script.args(["-qec", r#""$O" run sh -c "$INNER""#, "/dev/null"]).env("INNER", inner);
    script.env("O", installed()).env("A", counted().0.join("a.out")).env("TERM", "xterm");
    script.env("TMPDIR", scratch.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let (mut child, mut shown) = (script.spawn().unwrap(), String::new());
    let mut screen = child.stdout.take().unwrap();
    while !shown.contains("[stall(int volatile*): 3 of 4 work-groups, ") {
        let mut byte = [0];
        screen.read_exact(&mut byte).expect(&shown);
        shown.push(byte[0].into());
    }
    std::io::Write::write_all(child.stdin.as_mut().unwrap(), b"\n").unwrap();
    screen.read_to_string(&mut shown).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(137));
    assert_contains(shown, &["a process ended while kernel stall("]);
}
