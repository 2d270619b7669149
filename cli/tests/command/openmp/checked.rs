//! `offlane check` names each mistake in a program's maps, and is silent once that is mended.

use std::ops::Range;
use std::path::Path;

use offlane_tests::assert_contains;
use serde_json::Value;

use super::{Clang, SOURCES};
use crate::clients::{Checked, Client};

const TWO_DEVICES: [(&str, &str); 1] = [("OFFLOAD_EMUL_NUM", "2")];

const PLAIN: &str = "-g -O0";
const OPTIMISED: &str = "-g -O2";

/// What the programs' comments put before the finding that a line deserves.
const MARK: &str = "//! ";

/// A function of a program, with the one finding that it deserves.
struct Case {
    name: String,
    /// From the end of the last case to the end of this one.
    lines: Range<u64>,
    line: u64,
    kind: String,
    variable: Option<String>,
    advice: String,
}

/// With gathers and masked moves, where the machine has them.
fn vectorised() -> String {
    let wide = if is_x86_feature_detected!("avx2") { "-mavx2 -mtune=skylake" } else { "" };
    format!("-g -O3 -ffast-math {wide}")
}

fn built(clang: Clang, file: &str, flags: &str) -> Client {
    let compiler = if file.ends_with(".cpp") { "cxx" } else { "cc" };
    clang.built(&format!(r#"{compiler} {flags} -Wall -Werror "$S/{file}""#))
}

fn source(file: &str) -> String {
    std::fs::read_to_string(Path::new(SOURCES).join(file)).unwrap()
}

fn names(file: &str) -> Vec<String> {
    source(file).split("CASE(").skip(1).map(|it| it.split(')').next().unwrap().into()).collect()
}

fn cases(file: &str) -> Vec<Case> {
    let (text, names, mut first) = (source(file), names(file), 1);
    let marks: Vec<_> = (1..)
        .zip(text.lines())
        .filter_map(|(line, it)| Some((line, it.split_once(MARK)?.1)))
        .collect();
    assert_eq!(marks.len(), names.len());
    let case = |(name, (line, mark)): (String, (u64, &str))| {
        let (finding, advice) = mark.split_once(": ").unwrap_or((mark, ""));
        let mut words = finding.split(' ').map(String::from);
        let (kind, variable) = (words.next().unwrap(), words.next());
        let end = line
            + 1
            + text.lines().skip(line as usize).position(|it| it.starts_with('}')).unwrap() as u64;
        let lines = std::mem::replace(&mut first, end)..end;
        Case { name, lines, line, kind, variable, advice: advice.into() }
    };
    names.into_iter().zip(marks).map(case).collect()
}

#[track_caller]
fn only_finding(checked: &Checked) -> &Value {
    assert_eq!(checked.findings.len(), 1, "{}{}", checked.printed, checked.said);
    &checked.findings[0]
}

fn assert_named(client: &Client, file: &str) {
    let text = source(file);
    for Case { name, lines, line, kind, variable, advice } in cases(file) {
        let checked = client.check(&TWO_DEVICES, &["./a.out", &name]);
        let (finding, said) = (only_finding(&checked), format!("{name}: {}", checked.said));
        let found =
            (finding["kind"].as_str(), finding["variable"].as_str(), finding["line"].as_u64());
        assert_eq!(found, (Some(&*kind), variable.as_deref(), Some(line)), "{said}");
        assert!(finding["file"].as_str().unwrap().ends_with(file), "{said}");
        assert!(finding["help"].as_str().unwrap_or("").contains(&advice), "{said}");
        assert_eq!(
            checked.code,
            Some(if finding["severity"] == "error" { 66 } else { 0 }),
            "{said}"
        );

        let places = finding["notes"].as_array().unwrap().iter().chain([finding]);
        let own = places.filter_map(|it| it["line"].as_u64()).filter(|it| lines.contains(it));
        let mut texts = own.map(|line| text.lines().nth(line as usize - 1).unwrap());
        assert!(
            texts.any(|it| it.contains("omp target") || it.contains("omp_target_alloc")),
            "{said}"
        );
    }
}

/// All the cases run in one process.
fn assert_silent(client: &Client, file: &str) {
    let names = names(file);
    let words: Vec<_> =
        ["--strict", "./a.out"].into_iter().chain(names.iter().map(|it| &**it)).collect();
    let checked = client.check(&TWO_DEVICES, &words);
    checked.assert_silent();
    assert_eq!(checked.printed, names.join("\n") + "\n");
}

fn assert_named_until_mended(clang: Clang, file: &str, flags: &str) {
    assert_named(&built(clang, file, flags), file);
    assert_silent(&built(clang, file, &format!("{flags} -DFIX")), file);
}

#[test]
fn wrong_addresses_are_named() {
    assert_named_until_mended(Clang::V19, "addresses.c", PLAIN);
}

#[test]
fn wrong_addresses_are_named_in_optimised_code() {
    assert_named_until_mended(Clang::V22, "addresses.c", OPTIMISED);
}

#[test]
fn wrong_contents_are_named() {
    assert_named_until_mended(Clang::V22, "contents.c", PLAIN);
}

#[test]
fn wrong_contents_are_named_in_vectorised_code() {
    assert_named_until_mended(Clang::V19, "contents.c", &vectorised());
}

/// Runs `test` if this machine lets the checker see the host's own accesses.
fn with_protection_keys(test: impl FnOnce()) {
    match std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" ospke") {
        true => test(),
        false => offlane_tests::skip("a CPU with memory protection keys"),
    }
}

#[test]
fn a_race_is_named_although_the_program_aborts_before_the_kernel_ends() {
    with_protection_keys(|| {
        let checked =
            built(Clang::V19, "limits.c", PLAIN).check(&[], &["./a.out", "abort_after_a_race"]);
        assert_eq!(only_finding(&checked)["kind"], "race");
    });
}

#[test]
fn early_reads_and_missing_waits_are_named() {
    with_protection_keys(|| assert_named_until_mended(Clang::V19, "order.c", PLAIN));
}

#[test]
fn early_reads_and_missing_waits_are_named_in_optimised_code() {
    with_protection_keys(|| assert_named_until_mended(Clang::V22, "order.c", OPTIMISED));
}

#[test]
fn the_mistakes_of_classes_are_named() {
    assert_named_until_mended(Clang::V19, "classes.cpp", PLAIN);
}

#[test]
fn correct_programs_that_look_wrong_are_silent() {
    for flags in [PLAIN, OPTIMISED, &vectorised()] {
        assert_silent(&built(Clang::V19, "innocent.c", flags), "innocent.c");
    }
}

#[test]
fn without_debug_information_the_kernel_is_named_and_the_flag_asked_for() {
    let client = built(Clang::V19, "addresses.c", "-O1");
    for (case, kind) in [
        ("never_mapped", "host-pointer"),
        ("one_short", "out-of-bounds"),
        ("after_exit_data", "use-after-free"),
    ] {
        let checked = client.check(&[], &["./a.out", case]);
        let finding = only_finding(&checked);
        assert!(
            finding["kind"] == kind && finding["line"].is_null() && finding["variable"].is_null()
        );
        assert_contains(&checked.said, &[&format!("in kernel {case}, line "), "compile with -g"]);
    }
}

#[test]
fn plain_run_explains_what_crashes() {
    let client = built(Clang::V19, "addresses.c", PLAIN);
    let crashes = "never_mapped shallow_struct host_function after_exit_data device_pointer_on_host \
        other_device device_pointer_in_a_map failed_assertion";
    let crashes: Vec<_> = crashes.split_whitespace().collect();
    for case in cases("addresses.c").iter().filter(|it| crashes.contains(&&*it.name)) {
        let run = client.launch(&TWO_DEVICES, &["./a.out", &case.name]);
        assert!(!run.status.success());
        let (kind, line) = (format!("error[{}]", case.kind), format!("addresses.c:{}", case.line));
        assert_contains(
            &run.said,
            &[&kind, &line, case.variable.as_deref().unwrap_or(""), &case.advice],
        );
    }
}

#[test]
fn a_sanitizer_in_the_host_knows_the_size_of_its_objects() {
    let client = Clang::V19.built(
        r#"cc -g -c -Xarch_host -fsanitize=address "$S/addresses.c"
        cc "$(gcc -print-file-name=libasan.so)" addresses.o"#,
    );
    let variables = [("ASAN_OPTIONS", "detect_leaks=0")];
    let checked = client.check(&variables, &["./a.out", "bytes_for_elements"]);
    assert_contains(&checked.said, &["error[oversized-section]", "its byte 256 is not"]);
}

/// The kernel and the option of each thing that went unchecked.
fn omissions(checked: &Checked) -> Vec<(&str, Option<&str>)> {
    let omissions =
        checked.unchecked.iter().map(|it| (it["kernel"].as_str().unwrap(), it["option"].as_str()));
    omissions.map(|(kernel, option)| (kernel.split(',').next().unwrap(), option)).collect()
}

#[test]
fn past_the_budget_the_kernel_is_named_with_the_option_that_lifts_it() {
    let (client, words) = (built(Clang::V19, "limits.c", PLAIN), ["./a.out", "past_the_budget"]);
    let checked = client.check(&[], &words);
    assert_eq!(only_finding(&checked)["variable"], "small");
    assert_eq!(omissions(&checked), [("past_the_budget", Some("OFFLANE_CHECK_BUDGET=unlimited"))]);
    let lifted = client.check(&[("OFFLANE_CHECK_BUDGET", "unlimited")], &words);
    assert_eq!((lifted.findings.len(), omissions(&lifted)), (2, vec![]), "{}", lifted.said);
    let refused = client.check(&[("OFFLANE_CHECK_BUDGET", "lots")], &words);
    assert_contains(refused.said, &["OFFLANE_CHECK_BUDGET is \"lots\"", "unlimited"]);
}

#[test]
fn a_small_loop_is_checked_in_full_and_any_loop_at_the_start_of_each_launch() {
    let client = built(Clang::V19, "limits.c", PLAIN);
    let checked = client.check(&[], &["--strict", "./a.out", "small_loop"]);
    assert_eq!((checked.code, &*checked.said), (Some(0), ""));
    let checked = client.check(&[("OFFLANE_CHECK_BUDGET", "0")], &["./a.out", "late_overrun"]);
    assert_eq!(only_finding(&checked)["kind"], "out-of-bounds");
    assert_eq!(omissions(&checked), [("time_loop", Some("OFFLANE_CHECK_BUDGET=unlimited"))]);
}

#[test]
fn a_kernel_that_outlasts_the_program_is_checked_or_named() {
    let client = built(Clang::V19, "limits.c", PLAIN);
    let checked = client.check(&[], &["./a.out", "never_awaited"]);
    assert_eq!(
        (&only_finding(&checked)["kind"], omissions(&checked)),
        (&"out-of-bounds".into(), vec![])
    );
    let checked = client.check(&[], &["./a.out", "exit_in_midst"]);
    assert_eq!(only_finding(&checked)["variable"], "cells");
    assert_eq!(omissions(&checked), [("spin", None)]);
    let checked = client.check(&[], &["--strict", "sh", "-c", "./a.out killed_in_kernel || true"]);
    assert_eq!((checked.code, omissions(&checked)), (Some(66), vec![("killed_in_kernel", None)]));
}

#[test]
fn past_the_guard_pages_canaries_catch_a_write() {
    let checked = built(Clang::V19, "limits.c", PLAIN).check(&[], &["./a.out", "past_the_guards"]);
    assert_eq!(only_finding(&checked)["kind"], "out-of-bounds");
    assert_contains(&checked.said, &["writes past the end of `row[0:3]`", "limit on guard pages"]);
}

#[test]
fn a_report_lists_what_is_left_on_the_device() {
    let client = built(Clang::V19, "limits.c", PLAIN);
    let words = ["--report", "./a.out", "leftovers"];
    for said in [client.launch(&[], &words).said, client.check(&[], &words).said] {
        assert_contains(
            &said,
            &["left on device 0 at exit:\n  1 KiB: `kept`, mapped at ", "300 bytes in 3 blocks"],
        );
        assert!(!said.contains("released"), "{said}");
    }
    assert_eq!(client.launch(&[], &words[1..]).said, "");
}

#[test]
fn the_programs_own_faults_go_to_its_own_handler() {
    let checked = built(Clang::V19, "limits.c", PLAIN).check(&[], &["./a.out", "own_handler"]);
    assert_eq!((checked.code, &*checked.said), (Some(libc::SIGSEGV), ""));
}

#[test]
fn the_checkers_own_faults_never_reach_the_program() {
    let words = ["./a.out", "faults_blocked", "handler_replaced"];
    let checked = built(Clang::V19, "limits.c", PLAIN).check(&[], &words);
    checked.assert_silent();
    assert_eq!(checked.printed, "faults_blocked\nhandler_replaced\n");
}

#[test]
fn a_handler_from_another_thread_gets_none_of_the_checkers_steps() {
    let words = ["./a.out", "handler_from_another_thread"];
    let checked = built(Clang::V19, "limits.c", PLAIN).check(&[], &words);
    checked.assert_silent();
    assert_contains(checked.said, &["the host's own accesses to mapped data"]);
}

#[test]
fn a_handler_that_was_there_before_the_device_hides_no_finding() {
    let checked = built(Clang::V19, "limits.c", PLAIN).check(&[], &["./a.out", "handler_first"]);
    assert_eq!(only_finding(&checked)["kind"], "device-pointer");
}
