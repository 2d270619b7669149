//! `check` on kernels that trap, that the program does not wait for, or that cannot be followed.

use offlane_tests::assert_contains;
use serde_json::{Value, json};

use super::checked::{mark, marks};
use super::{Client, directives};
use crate::clients::Checked;

const SOURCE: &str = "endings.hip";

pub(super) fn built() -> Client {
    Client::built(r#"hipcc -std=c++17 -g -O2 "$S/endings.hip""#)
}

fn check(variables: &[(&str, &str)], words: &[&str]) -> Checked {
    built().check(variables, words)
}

fn kernels(entries: &[Value]) -> Vec<&str> {
    entries.iter().filter_map(|it| it["kernel"].as_str()).collect()
}

#[test]
fn a_trap_and_a_failed_assertion_are_findings_at_their_lines() {
    for (case, message) in [("insist", "an assertion has failed"), ("give_up", "has trapped")] {
        let Checked { code, said, findings, unchecked, .. } = check(&[], &["./a.out", case]);
        let found = Vec::from_iter(findings.iter().map(|it| mark(it, SOURCE)));
        assert_eq!((code, &found, unchecked), (Some(66), &marks(SOURCE)[case], vec![]), "{said}");
        assert_contains(said, &[message]);
    }
}

#[test]
fn an_openmp_region_that_aborts_is_one_finding_with_either_compiler() {
    let clang = directives::clang(r#"-g "$S/aborting.c""#);
    let gcc = directives::gcc(r#"gcc-12 -g -fopenmp "$S/aborting.c""#, "gfx906");
    for (client, expected) in [clang, gcc].iter().zip(&marks("aborting.c")[""]) {
        let Checked { code, said, findings, .. } = client.check(&[], &["./a.out"]);
        let found = Vec::from_iter(findings.iter().map(|it| mark(it, "aborting.c")));
        assert_eq!((code, found), (Some(66), vec![expected.clone()]), "{said}");
    }
}

#[test]
fn kernels_that_are_running_or_queued_at_exit_are_checked_to_their_end() {
    let patient = [("OFFLANE_CHECK_PATIENCE", "600")];
    let Checked { code, said, findings, unchecked, .. } =
        check(&patient, &["./a.out", "late_overrun"]);
    assert_eq!(mark(&findings[0], SOURCE), marks(SOURCE)["late_overrun"][0]);
    assert_eq!((code, &findings[0]["count"], unchecked), (Some(66), &json!(3), vec![]), "{said}");
}

#[test]
fn a_kernel_that_never_finishes_is_named_and_fails_a_strict_check() {
    let hasty = [("OFFLANE_CHECK_PATIENCE", "0.05")];
    for (words, code) in [
        (&["./a.out", "endless_at_exit"][..], 0),
        (&["--strict", "./a.out", "endless_at_exit"], 66),
        (&["--strict", "./a.out", "endless_at_once"], 66),
    ] {
        let checked = check(&hasty, words);
        assert_eq!((checked.code, checked.findings.len()), (Some(code), 0), "{}", checked.said);
        assert_eq!(kernels(&checked.unchecked)[0], "endless(unsigned int volatile*)");
        let command = format!("./a.out {}", words.last().unwrap());
        assert_eq!(checked.unchecked[0]["commands"], json!([command]));
        assert_contains(checked.said, &["unchecked: kernel endless(", &command]);
    }
}

#[test]
fn a_killed_process_leaves_the_kernel_and_the_line_that_it_was_running() {
    let words = ["--gpu", "--strict", "sh", "-c", "./a.out endless_until_killed; true"];
    let Checked { code, said, unchecked, .. } = check(&[], &words);
    let [entry] = &unchecked[..] else { panic!("{said}") };
    assert_eq!((code, &entry["line"]), (Some(66), &marks(SOURCE)["endless"][0].1.into()), "{said}");
    assert_contains(said, &["kernel endless(", "it was last seen at"]);
}

#[test]
fn only_a_kernel_that_uses_host_memory_goes_unchecked_on_an_apu() {
    let apu = [("OFFLANE_GPU_APU", "1")];
    check(&apu, &["--strict", "./a.out", "nothing"]).assert_silent();
    let Checked { code, said, unchecked, .. } =
        check(&apu, &["--strict", "./a.out", "host_memory"]);
    assert_eq!((code, kernels(&unchecked)), (Some(66), vec!["set(int*)"]), "{said}");
}

#[test]
fn long_and_foreign_names_are_demangled_for_reports_suppressions_and_the_table() {
    let Checked { said, findings, .. } = check(&[], &["--report", "./a.out", "names"]);
    let [relax, size] = kernels(&findings)[..] else { panic!("{said}") };
    assert!(relax.starts_with("void relax<Box<Box<") && relax.contains("799"), "{relax}");
    assert_eq!(size, "größe(int*)");
    let rows = ["void relax<Box<...>, std::integer_sequence<...> >(int*) ", size];
    assert!(rows.iter().all(|name| said.lines().any(|it| it.starts_with(name))), "{said}");

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "*: relax\n*: größe\n").unwrap();
    let words = ["--suppressions", file.path().to_str().unwrap(), "./a.out", "names"];
    check(&[], &words).assert_silent();
}
