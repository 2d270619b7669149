//! The soak: a short seeded run, and a mistake for each of its checks to find.

use std::process::Command;

use offlane_tests::{assert_contains, output_of, prefix};

const LAYERS: [&str; 7] = ["engine", "coi", "myo", "atmi", "openmp", "mpi", "pool"];

fn soak(options: &str) -> Command {
    let mut soak = Command::new(env!("CARGO_BIN_EXE_soak"));
    soak.args(["--seed", "1", "--prefix"]).arg(prefix()).args(options.split(' '));
    soak
}

#[track_caller]
fn assert_found(options: &str, parts: &[&str]) {
    let output = soak(&format!("--for 0s {options}")).output().unwrap();
    assert_contains(String::from_utf8_lossy(&output.stderr), parts);
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn every_layer_holds() {
    let summary = output_of(&mut soak("--for 2s"));
    assert_contains(&summary, &["passed", "seed 1", "no process is left"]);
    for layer in LAYERS {
        let row = summary.lines().find_map(|line| line.strip_prefix(layer)).unwrap();
        let counts = Vec::from_iter(row.split_whitespace().map(|it| it.parse::<u64>().unwrap()));
        let [launches, messages, kills, crashes, faults, ..] = counts[..] else { panic!("{row}") };
        assert!(launches + messages > 0 && kills + crashes + faults > 0, "{summary}");
    }
}

#[test]
fn a_wrong_result_fails_it_in_every_layer() {
    for layer in LAYERS {
        assert_found(&format!("--only {layer} --sabotage result"), &["wrong result", layer]);
    }
}

#[test]
fn each_kind_of_leak_fails_it() {
    for leak in ["descriptors", "threads", "mappings", "memory"] {
        assert_found(&format!("--only coi --sabotage {leak}"), &[&format!("a leak: {leak}")]);
    }
}

#[test]
fn a_hang_or_a_leftover_process_fails_it() {
    assert_found("--only engine --sabotage hang --patience 1s", &["a hang", "thread"]);
    assert_found("--only coi --sabotage process", &["processes are left", "(sleep)"]);
}
