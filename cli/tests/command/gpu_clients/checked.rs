//! `check` on what real compilers make: each mistake is found at its line, and correct code is silent.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use offlane_tests::assert_contains;
use serde_json::Value;

use super::{SOURCES, directives, hip};
use crate::clients::{Checked, Client};

/// The cases of `bugs.hip` after which HIP ends the program.
const FATAL: [&str; 5] =
    ["underrun", "private_overrun", "use_after_free", "host_pointer", "endless_wait"];

/// A kind of finding, and a line.
type Mark = (String, u64);

fn check(client: &Client, options: &[&str], cases: &[&str]) -> Checked {
    let mut variables = vec![("OFFLANE_GPUS", "2")];
    variables.extend(cases.contains(&"endless_wait").then_some(("OFFLANE_CHECK_PATIENCE", "0.1")));
    client.check(&variables, &[options, &["./a.out"], cases].concat())
}

#[track_caller]
fn assert_silent(client: &Client, cases: &[&str]) {
    let checked = check(client, &["--strict"], cases);
    checked.assert_silent();
    assert!(checked.unchecked.is_empty(), "{}", checked.said);
}

/// The marked lines of `source`, by the kernel above them.
pub(super) fn marks(source: &str) -> BTreeMap<String, Vec<Mark>> {
    let text = std::fs::read_to_string(Path::new(SOURCES).join(source)).unwrap();
    let (mut marks, mut kernel) = (BTreeMap::<_, Vec<_>>::new(), "");
    for (line, number) in text.lines().zip(1..) {
        if let Some((_, rest)) = line.split_once("__global__ void ") {
            kernel = rest.split('(').next().unwrap();
        }
        if let Some((_, kind)) = line.split_once("// finds ") {
            marks.entry(kernel.to_owned()).or_default().push((kind.to_owned(), number));
        }
    }
    marks
}

#[track_caller]
pub(super) fn mark(finding: &Value, source: &str) -> Mark {
    assert_eq!(finding["file"], format!("{SOURCES}/{source}"), "{finding:#}");
    (finding["kind"].as_str().unwrap().into(), finding["line"].as_u64().unwrap())
}

pub(super) fn bugs(level: &str) -> Client {
    Client::built(&format!(r#"hipcc -g {level} "$S/bugs.hip""#))
}

/// Each of `cases` has a finding, and none at a line that is not marked.
#[track_caller]
fn assert_found(client: &Client, cases: &[&str]) -> Checked {
    let (checked, marks) = (check(client, &[], cases), marks("bugs.hip"));
    let mut unexplained = checked.findings.len();
    for &case in cases {
        let is_its = |it: &&Value| it["kernel"].as_str().unwrap().contains(&format!(" {case}<"));
        let found: Vec<_> =
            checked.findings.iter().filter(is_its).map(|it| mark(it, "bugs.hip")).collect();
        let is_right = !found.is_empty() && found.iter().all(|it| marks[case].contains(it));
        assert!(is_right, "{case} gives {found:?}:\n{}", checked.said);
        unexplained -= found.len();
    }
    assert_eq!((unexplained, checked.code), (0, Some(66)), "{}", checked.said);
    checked
}

fn assert_twins_differ(level: &str, unseen: &[&str]) -> Checked {
    let (client, cases) = (bugs(level), Vec::from_iter(marks("bugs.hip").into_keys()));
    let twins: Vec<_> = cases.iter().map(|case| format!("fixed_{case}")).collect();
    assert_silent(&client, &Vec::from_iter(twins.iter().map(|it| &**it).chain(["idioms"])));
    let cases =
        cases.iter().map(|it| &**it).filter(|it| !FATAL.contains(it) && !unseen.contains(it));
    assert_found(&client, &Vec::from_iter(cases))
}

#[test]
fn mistakes_are_found_and_their_twins_are_silent_at_o0() {
    // Unoptimised code waits for every store, which is all that a fence does. It also returns both
    // halves of a ballot from a function.
    assert_twins_differ("-O0", &["missing_fence", "narrow_ballot"]);
}

#[test]
fn mistakes_are_found_and_their_twins_are_silent_at_o2() {
    let Checked { said, findings, .. } = assert_twins_differ("-O2", &[]);
    assert_contains(
        said,
        &[
            "|     out[item()] = item(); // finds out-of-bounds",
            "in kernel void tail_overrun<false>(int*, int)",
            "work-item (232, 0, 0) of work-group (3, 0, 0), which is lane 40 of wave 3",
            "0 bytes after the device allocation of 4000 bytes",
            "0 bytes after the host allocation of 13 bytes",
            "0: atomicAdd(int*, int) at /usr/include/hip/",
            "the kernel declares 0 bytes, and the launch adds 100",
            "28 of a wave's lanes do not reach it",
            "put `s_waitcnt vmcnt(0)` between the two",
            "a race between the lanes of a wave on shared memory (LDS)",
            "a value shuffled from an idle lane goes into a stored value",
        ],
    );
    let of = |case| findings.iter().find(|it| it["kernel"].to_string().contains(case)).unwrap();
    assert_eq!([&of("bin_too")["variable"], &of("short_upload")["variable"]], ["bins", "indices"]);
    let race = of("missing_barrier");
    let is_side = |it: &&Value| !it["message"].as_str().unwrap().ends_with(" here");
    let places = race["notes"].as_array().unwrap().iter().filter(is_side).chain([race]);
    let mut lines: Vec<_> = places.filter_map(|it| it["line"].as_u64()).collect();
    lines.sort_unstable();
    assert!(marks("bugs.hip")["missing_barrier"].iter().map(|it| it.1).eq(lines));
}

#[test]
fn faults_are_found_although_hip_aborts() {
    let said = FATAL.map(|case| assert_found(&bugs("-O2"), &[case]).said).concat();
    let parts = ["4 bytes before the", "which has been freed", "(`in`) points to host memory"];
    assert_contains(&said, &parts);
    assert_contains(said, &["its wave 0 stands here", "|     __syncthreads();"]);
}

#[test]
fn a_warning_fails_only_a_strict_check() {
    for (options, code) in [(&[][..], 0), (&["--strict"], 66)] {
        let checked = check(&bugs("-O2"), options, &["divergent_barrier"]);
        assert_eq!((checked.code, checked.findings.len()), (Some(code), 1), "{}", checked.said);
    }
}

#[test]
fn a_race_beyond_the_history_names_its_kernel_and_the_option_that_finds_it() {
    let check = |case, budget| {
        let variables = [("OFFLANE_GPU_THREADS", "1"), ("OFFLANE_CHECK_BUDGET", budget)];
        bugs("-O2").check(&variables, &["--strict", "./a.out", case])
    };
    let bounded = check("crowded_by_many", "");
    bounded.assert_silent();
    let option = "OFFLANE_CHECK_BUDGET=unlimited";
    assert_contains(&bounded.said, &["part of kernel crowded(int*, int*)", option]);
    let [omission] = &bounded.unchecked[..] else { panic!("{}", bounded.said) };
    assert_eq!((&omission["partly"], &omission["option"]), (&true.into(), &option.into()));
    for checked in [check("crowded_by_few", ""), check("crowded_by_many", "unlimited")] {
        let kinds = Vec::from_iter(checked.findings.iter().map(|it| it["kind"].as_str()));
        assert_eq!((kinds, checked.unchecked.len()), (vec![Some("race")], 0), "{}", checked.said);
    }
}

#[test]
fn mistakes_in_openmp_are_found_with_either_compiler() {
    let clang = directives::clang(r#"-g "$S/mapping.c""#);
    for client in [clang, directives::gcc(r#"gcc-12 -g -fopenmp "$S/mapping.c""#, "gfx906")] {
        assert_silent(&client, &[]);
        let Checked { code, said, findings, .. } = check(&client, &[], &["wrongly"]);
        let mut found: Vec<_> = findings.iter().map(|it| mark(it, "mapping.c")).collect();
        found.dedup();
        assert_eq!((code, &found), (Some(66), &marks("mapping.c")[""]), "{said}");
    }
}

#[test]
fn races_between_long_chunks_and_on_a_teams_stack_are_told_in_openmps_words() {
    // The first mark is that of the temporary, which clang optimises away.
    for (client, first) in [(directives::clang_openmp(), 1), (directives::gcc_openmp(), 0)] {
        assert_silent(&client, &["fixed"]);
        let Checked { said, findings, .. } = check(&client, &[], &["races"]);
        let found = BTreeSet::from_iter(findings.iter().map(|it| mark(it, "openmp.c")));
        assert_eq!(Vec::from_iter(found), marks("openmp.c")[""][first..], "{said}");
        assert_contains(&said, &["`private`", "`reduction`", "`#pragma omp atomic`"]);
        assert_contains(&said, &["in a kernel of carried_dependences"]);
        assert!(first == 1 || said.contains("1: shared_temporary at"), "{said}");
        for word in ["__syncthreads", "_omp_fn", "omp_outlined", "__omp_offloading"] {
            assert!(!said.contains(word), "{said}");
        }
    }
}

#[test]
fn a_race_at_the_edge_of_each_gang_is_found_however_the_gangs_take_turns() {
    let client = directives::gcc_openacc("gfx906");
    assert_silent(&client, &["fixed"]);
    for threads in ["1", "2", "2", "4"] {
        let checked = client.check(&[("OFFLANE_GPU_THREADS", threads)], &["./a.out", "wrongly"]);
        let [finding] = &checked.findings[..] else { panic!("{}", checked.said) };
        assert_eq!([mark(finding, "openacc.c")], marks("openacc.c")[""][..]);
        assert_eq!(finding["count"], 3, "{}", checked.said);
        assert_contains(&finding["help"], &["`reduction`", "`#pragma acc atomic`"]);
    }
}

#[test]
fn fortran_gets_its_own_directives_in_the_help() {
    for (flag, directive) in [("-fopenmp", "`!$omp atomic`"), ("-fopenacc", "`!$acc atomic`")] {
        let said = check(&directives::gfortran(flag), &[], &["wrongly"]).said;
        assert_contains(said, &["warning[race]", "`reduction`", directive]);
    }
}

#[test]
fn a_stack_overflow_under_gcc_is_called_one() {
    let Checked { code, said, .. } = check(&directives::gcc_openmp(), &[], &["recursion"]);
    assert_eq!(code, Some(66), "{said}");
    assert_contains(
        said,
        &["error[out-of-bounds]: a stack overflow", "0: descend", "-mstack-size="],
    );
}

#[test]
fn hip_and_its_own_kernels_are_silent() {
    let cases = Vec::from_iter(hip::KERNEL_CASES.iter().map(|it| it.0).chain(["printing"]));
    for level in ["-O0", "-O3"] {
        assert_silent(&hip::kernels(level), &cases);
    }
    let cases = "streams_and_events fills_and_copies pitched_copies managed_memory pinned_memory \
                 registered_memory two_gpus module library";
    assert_silent(&hip::runtime(), &Vec::from_iter(cases.split(' ')));
}

#[test]
fn rocprim_and_rocrand_are_silent() {
    assert_silent(&hip::rocprim(), &["reduce", "scan", "sort"]);
    assert_silent(&hip::rocrand(), &["philox", "sobol"]);
}

#[test]
fn the_runtimes_of_openmp_and_openacc_are_silent() {
    use directives::{clang_openmp, gcc_openacc, gcc_openmp, gfortran};
    for client in [clang_openmp(), gcc_openmp(), gcc_openacc("gfx906"), gfortran("-fopenmp")] {
        assert_silent(&client, &[]);
    }
}
