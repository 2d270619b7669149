//! What `offlane mpi` passes on and what it refuses. Real jobs are in `jobs`.

mod jobs;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use offlane_tests::mpi::{Cluster, Mpi};
use offlane_tests::output_of;
use rustix::process::Signal;

use crate::{OFFLANE, assert_ends};

const LIBRARY: &str = "offlane/lib/mpi/libofflane-mpi.so.0";

/// One that has the command as well.
fn cluster(mpi: Mpi) -> Cluster {
    let cluster = Cluster::new(mpi);
    fs::hard_link(OFFLANE, cluster.file("offlane/bin/offlane")).unwrap();
    cluster
}

/// The command by itself, with no launcher or container.
fn wrapping(cluster: &Cluster, region: &str, words: &[&str]) -> Command {
    let mut command = Command::new(cluster.file("offlane/bin/offlane"));
    command.args(["mpi", "--region", region]).args(words).current_dir(cluster.file("."));
    command
}

#[test]
fn the_command_becomes_the_program_and_adds_to_the_users_preloads() {
    let cluster = cluster(Mpi::OpenMpi);
    let script = |text| wrapping(&cluster, "region", &["--", "sh", "-c", text]);
    let words = ["printf", "[%s]", "--report", "a b", "", "--", "$HOME"];
    let printed = output_of(&mut wrapping(&cluster, "region", &words));
    assert_eq!(printed, "[--report][a b][][--][$HOME]");
    assert_eq!(output_of(&mut script("echo $PPID")), format!("{}\n", std::process::id()));
    assert_ends(&mut script("exit 42"), 42, &[]);
    assert_eq!(script("kill $$").status().unwrap().signal(), Some(Signal::TERM.as_raw()));

    let [library, region] = [LIBRARY, "region"]
        .map(|name| cluster.file(".").canonicalize().unwrap().join(name).display().to_string());
    let twice = "offlane/bin/offlane mpi --region region printenv LD_PRELOAD OFFLANE_MPI_REGION";
    let printed = output_of(script(twice).env("LD_PRELOAD", "libm.so.6"));
    assert_eq!(printed, format!("{library}:libm.so.6\n{region}\n"));
}

#[test]
fn mistakes_are_named_before_the_program_starts() {
    let cluster = cluster(Mpi::OpenMpi);
    let touch = |region| wrapping(&cluster, region, &["touch", "started"]);
    assert_ends(&mut wrapping(&cluster, "region", &["absent"]), 127, &["cannot run \"absent\""]);
    assert_ends(&mut wrapping(&cluster, "region", &[]), 2, &["PROGRAM"]);
    assert_ends(touch("region").env("OFFLANE_MPI_REPORT", "often"), 125, &["\"often\""]);
    assert!(!cluster.file("region").exists());

    for region in ["none/region", "offlane", "/dev/null"] {
        assert_ends(&mut touch(region), 125, &[region]);
    }

    fs::remove_file(cluster.file(LIBRARY)).unwrap();
    assert_ends(&mut touch("region"), 125, &["libofflane-mpi", "cargo xtask dist"]);
    assert!(!cluster.file("started").exists());
}

#[test]
fn a_static_program_runs_and_is_told_that_it_gains_nothing() {
    let cluster = cluster(Mpi::OpenMpi);
    fs::write(cluster.file("three.c"), "int main(void) { return 3; }").unwrap();
    output_of(Command::new("cc").args(["-static", "three.c"]).current_dir(cluster.file(".")));
    assert_ends(&mut wrapping(&cluster, "region", &["./a.out"]), 3, &["TCP", "linked statically"]);
}
