//! `check` on whole programs: the order of their work, their calls, and the host's accesses.

use std::collections::BTreeMap;
use std::path::Path;

use offlane_tests::assert_contains;

use super::checked::mark;
use super::{SOURCES, directives};
use crate::clients::{Checked, Client};

const VARIABLES: [(&str, &str); 1] = [("OFFLANE_GPUS", "2")];

fn hip() -> Client {
    Client::built(
        r#"hipcc -g -O1 -std=c++17 -I"$("$OFFLANE" path include)" "$S/program.hip" -lpthread"#,
    )
}

fn openacc() -> Client {
    directives::gcc(r#"gcc-12 -g -fopenacc "$S/queues.c""#, "gfx906")
}

/// For each case of `source`, the kinds and lines that its findings may have. `finds KIND in NAME` stands
/// for the first store to an array in the kernel `NAME`.
fn marks(source: &str) -> BTreeMap<String, Vec<(String, u64)>> {
    let text = std::fs::read_to_string(Path::new(SOURCES).join(source)).unwrap();
    let line_of = |name| {
        let mut lines =
            text.lines().zip(1..).skip_while(|it| !it.0.contains(&format!("void {name}(")));
        lines.find(|it| it.0.contains("] = ") || it.0.contains("] += ")).unwrap().1
    };
    let (mut marks, mut case) = (BTreeMap::<_, Vec<_>>::new(), None);
    for (line, number) in text.lines().zip(1..) {
        if let Some((name, rest)) = line.split_once("void ").and_then(|it| it.1.split_once('(')) {
            case = rest.contains(" fixed)").then_some(name);
        }
        if let Some((case, (_, mark))) = case.zip(line.split_once("// finds ")) {
            let (kind, line) =
                mark.split_once(" in ").map_or((mark, number), |it| (it.0, line_of(it.1)));
            marks.entry(case.to_owned()).or_default().push((kind.to_owned(), line));
        }
    }
    marks
}

fn check(client: &Client, words: &[&str]) -> Checked {
    client.check(&VARIABLES, &[&["--strict", "./a.out"], words].concat())
}

/// Returns what was said of each case.
fn assert_twins_differ(client: &Client, source: &str) -> BTreeMap<String, String> {
    let run = |(case, marks): (String, Vec<_>)| {
        let fixed = check(client, &[&format!("fixed_{case}")]);
        fixed.assert_silent();
        assert_eq!(fixed.said, "", "of {case}");
        let Checked { code, said, findings, .. } = check(client, &[&case]);
        let is_right =
            !findings.is_empty() && findings.iter().all(|it| marks.contains(&mark(it, source)));
        assert!(is_right && code == Some(66), "{case} should give {marks:?}:\n{said}");
        (case, said)
    };
    marks(source).into_iter().map(run).collect()
}

#[test]
fn mistakes_with_hip_are_found_with_the_hosts_lines_and_their_twins_are_silent() {
    let said = assert_twins_differ(&hip(), "program.hip");
    for (case, parts) in [
        (
            "two_streams",
            &["a race between streams", "streams[0]>>>", "streams[8]>>>", "allocated here"][..],
        ),
        (
            "early_read",
            &["the host reads memory that a copy may still be writing", "hipMemcpyAsync(host.data"],
        ),
        ("staging_reused", &["the host writes memory that a copy may still be reading"]),
        ("refused_launch", &["HIP has refused a launch", "fails with `hipErrorInvalid"]),
        (
            "long_download",
            &["`hipMemcpy` goes outside its source", "reads 4096 bytes", "of 1024 bytes"],
        ),
        ("double_free", &["the memory was freed here", "the memory was allocated here"]),
        ("peer", &["without peer access", "the kernel was launched here"]),
        ("own_pool", &["0 bytes after the pool's block of 992 bytes"]),
        ("leak", &["`hipMalloc` has left 5 blocks"]),
    ] {
        assert_contains(&said[case], parts);
    }
}

#[test]
fn mistakes_with_openacc_are_found_and_their_twins_are_silent() {
    check(&openacc(), &["private_copy"]).assert_silent();
    let said = assert_twins_differ(&openacc(), "queues.c");
    assert_contains(
        &said["two_queues"],
        &["a race between queues", "`async(1)`", "`async(2)`", "`wait` clause"],
    );
    assert_contains(&said["early_read"], &["put a `wait(1)` directive before this"]);
}

#[test]
fn mistakes_with_nowait_are_found_with_either_compiler_and_their_twins_are_silent() {
    let gcc = directives::gcc(r#"gcc-12 -g -fopenmp "$S/tasks.c""#, "gfx906");
    for client in [gcc, directives::clang(r#"-g "$S/tasks.c""#)] {
        check(&client, &["apart"]).assert_silent();
        let said = assert_twins_differ(&client, "tasks.c");
        assert_contains(&said["two_tasks"], &["a race between directives", "a `depend` clause"]);
        assert_contains(&said["early_read"], &["put a `taskwait` directive before this"]);
    }
}

#[test]
fn idioms_are_silent_and_fresh_memory_holds_junk() {
    let checked = check(&hip(), &["idioms", "junk"]);
    checked.assert_silent();
    assert_eq!((&*checked.printed, &*checked.said), ("idioms\njunk\n", ""));
}

#[test]
fn a_report_lists_the_memory_that_is_no_leak() {
    let checked = hip().check(&[], &["--strict", "--report", "./a.out", "fixed_leak"]);
    checked.assert_silent();
    assert_contains(
        checked.said,
        &["not freed at the exit:\n  1 block of 1", "from `hipMalloc` at "],
    );
}

#[test]
fn every_wait_that_is_left_out_of_a_random_pipeline_is_found() {
    const SEEDS: u32 = 24;
    check(&hip(), &["--seed", &SEEDS.to_string(), "whole_pipeline"]).assert_silent();
    let is_missed = |seed: &u32| {
        let findings = check(&hip(), &["--seed", &seed.to_string(), "broken_pipeline"]).findings;
        !findings.iter().any(|it| it["kind"] == "race")
    };
    assert_eq!(Vec::from_iter((0..SEEDS).filter(is_missed)), [0_u32; 0]);
}
