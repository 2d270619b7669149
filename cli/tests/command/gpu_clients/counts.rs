//! `--coverage`, `--profile` and the totals of `--report`, with `genhtml` and `callgrind_annotate` as readers.

use std::fs;
use std::path::Path;
use std::process::Command;

use offlane_tests::{assert_contains, line_ending_with, output_of};
use tempfile::TempDir;

use super::{Client, SOURCES};
use crate::clients::{installed, offlane};

pub(super) fn counted() -> Client {
    Client::built(r#"hipcc -g -O2 "$S/counted.hip" "$S/unlaunched.hip""#)
}

pub(super) fn line(marker: &str) -> u32 {
    line_ending_with("cli/tests/clients/counted.hip", marker)
}

/// Runs the shell's `script` in a new folder, with `$O` as the command and `$A` as the program.
fn folder_after(script: &str) -> TempDir {
    let (folder, mut shell) = (TempDir::new().unwrap(), Command::new("sh"));
    shell.args(["-ec", script]).env("O", installed()).env("A", counted().0.join("a.out"));
    output_of(shell.current_dir(&folder));
    folder
}

fn text(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

/// The record of the source file whose path ends with `name`.
#[track_caller]
pub(super) fn record<'a>(tracefile: &'a str, name: &str) -> &'a str {
    let mut records = tracefile.split("SF:");
    records.find(|it| it.lines().next().unwrap().ends_with(name)).expect(tracefile)
}

/// What `genhtml` says of a tracefile, which it must take without a warning.
pub(super) fn genhtml(tracefile: &Path) -> String {
    let (pages, mut genhtml) = (TempDir::new().unwrap(), Command::new("genhtml"));
    genhtml.args(["--branch-coverage", "--demangle-cpp", "-o"]).arg(pages.path()).arg(tracefile);
    let output = genhtml.output().unwrap();
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn optimised_lines_count_their_active_lanes_in_all_processes_and_ranks() {
    let folder = folder_after(
        r#"$O run --coverage one.info $A counts
        $O run --coverage suite.info sh -c '$A counts; env -i $A counts'
        mpiexec.mpich -n 2 $O run --coverage ranks.info --profile ranks.out $A counts"#,
    );
    for (name, runs) in [("one.info", 1), ("suite.info", 2), ("ranks.info", 2)] {
        let tracefile = text(&folder, name);
        let lines =
            [("// gathers", 192), ("// diverges", 48), ("with no lane", 0), ("// stalls", 0)];
        let lines =
            lines.map(|(marker, count)| format!("\nDA:{},{}\n", line(marker), count * runs));
        let ours = record(&tracefile, "counted.hip");
        assert_contains(ours, &lines.each_ref().map(String::as_str));
        assert_contains(
            ours,
            &[&format!("FNDA:{},_Z6gatherPVKiPii", 192 * runs), "FNDA:0,_Z5chainPi"],
        );
        assert_contains(
            record(&tracefile, "unlaunched.hip"),
            &["FNDA:0,_Z10unlaunchedPi", "DA:6,0"],
        );
        assert_eq!(tracefile.matches("SF:").count(), 2, "{tracefile}");
    }
    assert_contains(genhtml(&folder.path().join("ranks.info")), &["(2 of 10 functions)"]);
    assert_eq!(costs(&text(&folder, "ranks.out"), "// gathers")[3], 2 * 768);
}

/// The events of one line of `counted.hip`.
#[track_caller]
fn costs(profile: &str, marker: &str) -> Vec<u64> {
    let start = format!("{} ", line(marker));
    let costs = profile.lines().find_map(|it| it.strip_prefix(&start)).expect(profile);
    costs.split(' ').map(|it| it.parse().unwrap()).collect()
}

#[test]
fn a_profile_has_each_lines_lanes_and_traffic_and_the_report_has_their_totals() {
    let folder = folder_after("$O run --profile out --report $A counts 2> report");
    let profile = text(&folder, "out");
    // Two waves read 256 bytes in a row, and one a word from every other line.
    assert_eq!(costs(&profile, "// gathers")[2..], [0, 768, 2 * 4 + 64, 0, 0]);
    let diverging = costs(&profile, "// diverges");
    assert_eq!((diverging[2], &diverging[3..5]), (3 * diverging[1], &[3 * 64, 3][..]));
    // With a stride of 32 words, each half of the wave asks one bank for 32 of them.
    assert_eq!(costs(&profile, "// conflicts")[5..], [512, 2 * 31]);

    let mut annotate = Command::new("callgrind_annotate");
    annotate
        .args(["--auto=yes", "--show-percs=no", "--threshold=100"])
        .arg(folder.path().join("out"));
    let output = annotate.current_dir(SOURCES).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let annotated = String::from_utf8(output.stdout).unwrap();
    let numbers = |text: &str, part: &str| -> Vec<u64> {
        let words = text.lines().find(|it| it.contains(part)).expect(text).split_whitespace();
        words.filter_map(|it| it.replace(',', "").parse().ok()).collect()
    };
    assert_eq!(numbers(&annotated, "// gathers"), costs(&profile, "// gathers"));
    // The table is made from the counters alone, and the profile from the code.
    let report = text(&folder, "report");
    let totals = &report[report.find("GPU kernel").expect(&report)..];
    for kernel in ["gather(int", "columns(int*"] {
        let mut costs = numbers(&annotated, kernel);
        costs.drain(1..3);
        assert_eq!(numbers(totals, kernel), costs, "{report}");
    }
}

#[test]
fn counts_are_the_same_on_any_threads_with_any_seed_in_compiled_code_and_under_check() {
    let folder = folder_after(
        "OFFLANE_GPU_THREADS=1 $O run --profile 0 $A many
        OFFLANE_GPU_THREADS=5 $O run --profile 1 $A many
        $O run --seed 3 --profile 2 $A many
        $O check --profile 3 $A many
        OFFLANE_GPU_JIT=always $O run --profile 4 $A many
        OFFLANE_GPU_JIT=never $O run --profile 5 $A many",
    );
    assert_eq!(costs(&text(&folder, "0"), "// gathers")[3], 5000 * 256);
    for other in ["1", "2", "3", "4", "5"] {
        assert_eq!(text(&folder, other), text(&folder, "0"));
    }
}

#[test]
fn code_without_lines_has_a_profile_by_kernel_and_an_empty_coverage_that_says_why() {
    let (folder, mut command) = (TempDir::new().unwrap(), offlane());
    command.args(["run", "--coverage", "info", "--profile", "out"]);
    command.arg(super::hip::kernels("-O2").0.join("a.out")).arg("atomics").current_dir(&folder);
    crate::assert_ends(&mut command, 0, &["the coverage is empty", "compile with -g"]);
    assert_contains(text(&folder, "out"), &["fl=???\nfn=accumulate("]);
}
