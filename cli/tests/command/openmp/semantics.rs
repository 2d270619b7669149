//! What the specification says of maps, routines and objects. LLVM's own runtime runs the same
//! cases, which keeps them honest.

use std::process::Command;

use offlane_tests::{assert_contains, output_of};

use super::{Clang, SOURCES};
use crate::clients::Client;

const MAPPING: &str = "directions sections counts holding members private_copies attachments rows \
    mappers partial_mappers strides device_pointers globals indirect_calls one_pointer";
const ROUTINES: &str = "memory rectangles associations devices surroundings dependences threads";
const OBJECTS: &str = "classes lambdas references device_heap";

/// Where LLVM 19's runtime departs from the specification.
const WRONG_IN_LLVM: [&str; 4] = ["one_pointer", "partial_mappers", "strides", "surroundings"];

const TWO_DEVICES: [(&str, &str); 1] = [("OFFLOAD_EMUL_NUM", "2")];

/// The last words of the global in `objects.cpp`.
fn farewell(value: u32) -> String {
    format!("the device's object ends with {value}\n")
}

fn mapping(clang: Clang) -> Client {
    clang.built(r#"cc -g -O1 -Wall -Werror "$S/mapping.c""#)
}

fn routines(clang: Clang) -> Client {
    clang.built(r#"cc -g -O1 -Wall -Werror "$S/routines.c""#)
}

fn objects(clang: Clang) -> Client {
    clang.built(r#"cxx -g -O1 -Wall -Werror "$S/objects.cpp""#)
}

/// The variables of which some case checks that the host's copy keeps its old value.
const READ_WHILE_STALE: [&str; 6] = ["announced", "mode", "near", "value", "values", "visits"];

/// Each of `cases` passes and launches a kernel, if it has one. `check` names nothing but those reads.
#[track_caller]
fn assert_right(client: &Client, cases: &str, last_words: &str) {
    let words: Vec<_> = ["./a.out"].into_iter().chain(cases.split_whitespace()).collect();
    let printed = words[1..].join("\n") + "\n" + last_words;
    let kernels =
        words[1..].iter().filter(|case| !["rectangles", "classes", "lambdas"].contains(case));
    client.launch(&TWO_DEVICES, &words).assert_passed(&printed, &Vec::from_iter(kernels.copied()));
    let mut checked = client.check(&TWO_DEVICES, &words);
    checked.findings.retain(|it| {
        let is_hosts = it["kind"] == "stale" && it["kernel"].is_null();
        !(is_hosts && READ_WHILE_STALE.iter().any(|name| it["variable"] == *name))
    });
    checked.assert_silent();
}

#[test]
fn map_clauses_do_what_the_specification_says() {
    Clang::BOTH.into_iter().for_each(|clang| assert_right(&mapping(clang), MAPPING, ""));
}

#[test]
fn routines_devices_tasks_and_threads_do_what_the_specification_says() {
    Clang::BOTH.into_iter().for_each(|clang| assert_right(&routines(clang), ROUTINES, ""));
}

#[test]
fn a_league_has_the_teams_and_threads_that_its_clauses_ask_for() {
    const CASES: &str =
        "every_team_runs every_thread_runs loops_are_shared teams_meet leagues_side_by_side";
    assert_right(&Clang::V22.built(r#"cc -g -O2 -Wall -Werror "$S/teams.c""#), CASES, "");
    let unified = Clang::V19.built(r#"cc -DUNIFIED -Wall -Werror "$S/teams.c""#);
    let words: Vec<_> = ["./a.out"].into_iter().chain(CASES.split(' ')).collect();
    let run = unified.launch(&TWO_DEVICES, &words);
    assert_eq!(run.printed, CASES.replace(' ', "\n") + "\n", "{}", run.said);
    assert_contains(run.kernels, &words[1..]);
}

#[test]
fn objects_are_made_used_and_destroyed_on_the_device() {
    for client in Clang::BOTH.map(objects) {
        assert_right(&client, &format!("constructors {OBJECTS}"), &farewell(102));
    }
}

#[test]
fn llvms_runtime_passes_the_same_cases_except_where_it_is_known_to_be_wrong() {
    let programs = [mapping, routines, objects].map(|build| build(Clang::V19));
    for (client, cases) in programs.iter().zip([MAPPING, ROUTINES, OBJECTS]) {
        // One at a time, since a mapping that it leaks would capture a later case's variables.
        for case in cases.split_whitespace().filter(|case| !WRONG_IN_LLVM.contains(case)) {
            let mut stock = Command::new(client.0.join("a.out"));
            output_of(stock.arg(case).env("LD_LIBRARY_PATH", "/usr/lib/llvm-19/lib"));
        }
    }
}

#[test]
fn entering_a_global_copies_nothing() {
    let run = mapping(Clang::V19).launch(&[], &["./a.out", "stale_global"]);
    run.assert_passed("stale_global\n", &["stale_global"]);
}

#[test]
fn the_two_sides_print_in_the_programs_order() {
    let run = routines(Clang::V19).launch(&[], &["./a.out", "printing"]);
    run.assert_passed("host 0, device 0, host 1, device 1, printing\n", &["printing"]);
}

#[test]
fn openmps_variables_choose_the_device_or_none() {
    let run = |name, value| {
        routines(Clang::V19)
            .launch(&[TWO_DEVICES[0], (name, value)], &["./a.out", "default_device"])
    };
    run("OMP_DEFAULT_DEVICE", "1").assert_passed("1: default_device\n", &["default_device"]);
    run("OMP_TARGET_OFFLOAD", "MANDATORY")
        .assert_passed("0: default_device\n", &["default_device"]);
    let disabled = run("OMP_TARGET_OFFLOAD", "DISABLED");
    assert_eq!((&*disabled.printed, &*disabled.kernels), ("-1: default_device\n", ""));
    assert_contains(disabled.said, &["nothing was offloaded: OMP_TARGET_OFFLOAD is \"DISABLED\""]);
}

#[test]
fn a_program_that_was_built_wrongly_is_told_how_to_build() {
    let client = Client::built_from(
        SOURCES,
        r#"echo 'int main(void) { _Pragma("omp target") {} _Pragma("omp barrier") }' > empty.c
        gcc -fopenmp -foffload=disable empty.c -o gcc
        clang-19 -fopenmp empty.c -o plain
        cc -shared -Wl,-soname,libomptarget.so.18.1 -x c /dev/null -o old.so
        cc empty.c -Wl,--no-as-needed old.so -o old"#,
    );
    for (program, cause) in
        [("./gcc", "GCC runs"), ("./plain", "no offload target"), ("./old", "libomptarget.so.18.1")]
    {
        let checked = client.check(&[], &[program]);
        assert_ne!(checked.code, Some(0));
        assert_contains(checked.said, &[cause, "-fopenmp-targets=x86_64-pc-linux-gnu"]);
    }
    let run = routines(Clang::V19).launch(&[], &["--gpu", "./a.out", "default_device"]);
    run.assert_passed("0: default_device\n", &["default_device"]);
}

#[test]
fn ours_is_loaded_even_if_an_rpath_leads_to_llvms() {
    let flags = "-Wl,--disable-new-dtags,-rpath,/usr/lib/llvm-19/lib";
    let client = Clang::V19.built(&format!(r#"cc {flags} "$S/routines.c""#));
    let run = client.launch(&TWO_DEVICES, &["./a.out", "surroundings"]);
    run.assert_passed("surroundings\n", &["surroundings"]);
}
