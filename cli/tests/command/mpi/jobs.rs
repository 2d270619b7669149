//! Debian's MPICH and Open MPI across containers. A job that stays on TCP gets the right results
//! too, so every test also asks the rank's report and the kernel which way the bytes went.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Output};

use offlane_tests::mpi::{Cluster, Mpi};
use offlane_tests::{assert_contains, output_of};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde_json::Value;

use super::{cluster, wrapping};

const WRAPPER: &str = "offlane mpi --region /run/shared/region --report --";

/// Every rank here sends at least this much to a peer, and launchers send far less.
const MIB: u64 = 1 << 20;

/// Runs a job of `ranks` to a successful end, and returns what it printed.
#[track_caller]
fn printed_by(cluster: &Cluster, ranks: usize, job: &mut Command) -> String {
    let Output { status, stdout, stderr } = job.output().unwrap();
    let [printed, launcher] = [stdout, stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    let said: String = (0..ranks).map(|rank| cluster.said(rank)).collect();
    assert!(status.success(), "{cluster:?}: {status}\n{printed}{launcher}{said}");
    printed
}

/// Runs `program` wrapped, with the harness's `options`, and asserts that each rank was accelerated.
#[track_caller]
fn accelerated(cluster: &Cluster, ranks: usize, options: &[&str], program: &str) -> String {
    let mut job = cluster.job(options, &format!("{WRAPPER} {program}"));
    let printed = printed_by(cluster, ranks, &mut job);
    (0..ranks).for_each(|rank| assert_accelerated(cluster, rank));
    printed
}

#[track_caller]
fn assert_accelerated(cluster: &Cluster, rank: usize) {
    let (said, sent) = (cluster.said(rank), cluster.sent_over_network(rank));
    assert!(sent < MIB / 2, "{cluster:?}: rank {rank} sent {sent} bytes over TCP:\n{said}");
    assert!(sent_through_region(&said).values().sum::<u64>() >= MIB, "{said}");
    assert!(!said.contains("accelerated nothing"), "{said}");
}

/// From a rank's report, the bytes by the rank that they went to.
fn sent_through_region(report: &str) -> BTreeMap<usize, u64> {
    let number_after =
        |line: &str, words| line.split_once(words)?.1.split(' ').next()?.parse().ok();
    let entry = |line| {
        Some((number_after(line, "with rank ")? as usize, number_after(line, "region: sent ")?))
    };
    report.lines().filter_map(entry).collect()
}

fn with_exchange(mpi: Mpi, flags: &[&str]) -> Cluster {
    let cluster = cluster(mpi);
    output_of(cluster.compiler("mpicc", "c/mpi/exchange.c").args(flags));
    cluster
}

#[test]
fn netpipe_finds_every_byte_intact() {
    for (mpi, netpipe) in [(Mpi::Mpich, "NPmpich2"), (Mpi::OpenMpi, "NPopenmpi")] {
        let cluster = cluster(mpi);
        accelerated(&cluster, 2, &[], &format!("{netpipe} -i -n 2 -u {}", 8 * MIB));
        let said = cluster.said(0);
        assert_contains(&said, &["6291457 bytes"]);
        assert_eq!(said.matches(" times -->").count(), said.matches("check passed").count());
    }
}

/// Debian builds this and mpi4py only for Open MPI.
#[test]
fn hpcc_passes_its_own_checks() {
    let cluster = cluster(Mpi::OpenMpi);
    cluster.configure_hpcc(200);
    // Otherwise each message waits for a time slice when other tests have the cores.
    accelerated(&cluster, 2, &[], "env OMPI_MCA_mpi_yield_when_idle=1 hpcc");
    assert!(cluster.hpcc_passed());
}

#[test]
fn mpi4py_works_from_several_threads() {
    let cluster = cluster(Mpi::OpenMpi);
    fs::write(cluster.file("objects.py"), include_str!("../../../../tests/mpi/objects.py"))
        .unwrap();
    assert_eq!(accelerated(&cluster, 2, &[], "/usr/bin/python3 objects.py"), "host0 host1\n");
}

#[test]
fn fortran_gets_the_result_that_it_gets_on_tcp() {
    for mpi in Mpi::BOTH {
        let cluster = cluster(mpi);
        output_of(&mut cluster.compiler("mpif90", "mpi/heat.f90"));
        let on_tcp = printed_by(&cluster, 2, &mut cluster.job(&[], "./a.out"));
        assert!(on_tcp.ends_with(" of 131072\n") && cluster.sent_over_network(0) > MIB);
        assert_eq!(accelerated(&cluster, 2, &[], "./a.out"), on_tcp);
    }
}

/// Two of them are in one container, where the MPI uses its own shared memory.
#[test]
fn four_ranks_share_two_cores() {
    let (allowed, mut two) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).take(2).for_each(|cpu| two.set(cpu));
    sched_setaffinity(None, &two).unwrap();
    for mpi in Mpi::BOTH {
        let printed = accelerated(&with_exchange(mpi, &[]), 4, &["--ranks", "2,1,1"], "./a.out");
        assert_eq!(printed, "4 ranks agree\n");
    }
}

#[test]
fn one_job_mixes_accelerated_remote_and_unwrapped_ranks() {
    let line = format!(
        "case $RANK in
            0 | 1) {WRAPPER} ./a.out ;;
            2) offlane mpi --region /dev/shm/region ./a.out ;;
            3) ./a.out ;;
        esac"
    );
    for mpi in Mpi::BOTH {
        let cluster = with_exchange(mpi, &[]);
        let printed = printed_by(&cluster, 4, &mut cluster.job(&["--ranks", "1,1,1,1"], &line));
        assert_eq!(printed, "4 ranks agree\n");
        for (rank, peer) in [(0, 1), (1, 0)] {
            let said = cluster.said(rank);
            let moved = Vec::from_iter(sent_through_region(&said));
            assert!(matches!(moved[..], [(to, MIB..)] if to == peer), "{said}");
            assert_contains(said, &["10.213.0.4 on TCP: the peer", "10.213.0.5 on TCP: the peer"]);
        }
        assert_contains(cluster.said(2), &["rank 2 accelerated nothing"]);
        assert!(cluster.sent_over_network(2) > 9 * MIB);
        assert_eq!(cluster.said(3), "");
    }
}

#[test]
fn ranks_that_accelerate_nothing_give_the_right_reason() {
    let cluster = with_exchange(Mpi::OpenMpi, &[]);
    // Each container has its own `/dev/shm`.
    let line = "offlane mpi --region /dev/shm/region ./a.out";
    printed_by(&cluster, 2, &mut cluster.job(&[], line));
    for rank in 0..2 {
        assert_contains(cluster.said(rank), &["accelerated nothing: the peer is on another host"]);
    }
    printed_by(&cluster, 2, &mut cluster.job(&["--ranks", "2"], line));
    assert_contains(cluster.said(1), &["accelerated nothing: its only TCP peers were local"]);
}

#[test]
fn a_killed_rank_ends_the_job_and_the_region_serves_the_next() {
    let wrapped = "offlane mpi --region region --report ./a.out";
    for mpi in Mpi::BOTH {
        let cluster = with_exchange(mpi, &[]);
        let ended = cluster.job(&[], &format!("exec {wrapped} die")).output().unwrap();
        let said = String::from_utf8_lossy(&ended.stderr);
        assert!(!ended.status.success() && !said.contains("timeout:"), "{ended:?}");
        assert!(cluster.sent_over_network(1) < MIB / 2);
        let [used, new] = ["region", "new"].map(|region| {
            output_of(&mut wrapping(&cluster, region, &["true"]));
            cluster.file(region).metadata().unwrap().blocks()
        });
        assert!(used < new * 3 / 2, "the dead ranks' rings should have been freed");

        assert_eq!(printed_by(&cluster, 2, &mut cluster.job(&[], wrapped)), "2 ranks agree\n");
        (0..2).for_each(|rank| assert_accelerated(&cluster, rank));
    }
}

#[test]
fn a_file_that_is_no_region_is_left_alone_and_the_job_goes_over_tcp() {
    let (cluster, notes) = (with_exchange(Mpi::Mpich, &[]), "precious".repeat(1 << 17));
    fs::write(cluster.file("notes"), &notes).unwrap();
    printed_by(&cluster, 2, &mut cluster.job(&[], "offlane mpi --region notes ./a.out"));
    assert_contains(cluster.said(1), &["/run/job/notes", "rank 1 accelerated nothing"]);
    assert!(fs::read(cluster.file("notes")).unwrap() == notes.as_bytes());
}

#[test]
fn ranks_need_not_be_root_and_keep_the_region_to_themselves() {
    let line = format!(
        "{WRAPPER} ./a.out && stat --format \"$(id -u) %u %a\" /run/shared/region >mode.$RANK"
    );
    for mpi in Mpi::BOTH {
        let cluster = with_exchange(mpi, &[]);
        printed_by(&cluster, 2, &mut cluster.job(&["--not-root"], &line));
        (0..2).for_each(|rank| assert_accelerated(&cluster, rank));
        assert_eq!(fs::read(cluster.file("mode.0")).unwrap(), b"65534 65534 600\n");
        assert_ne!(cluster.file("mode.0").metadata().unwrap().uid(), 0);
    }
}

#[test]
fn a_program_with_address_sanitizer_is_accelerated() {
    let cluster = with_exchange(Mpi::OpenMpi, &["-fsanitize=address"]);
    // The leaks are Open MPI's.
    let line = format!("ASAN_OPTIONS=detect_leaks=0 {WRAPPER} ./a.out");
    assert_eq!(printed_by(&cluster, 2, &mut cluster.job(&[], &line)), "2 ranks agree\n");
    (0..2).for_each(|rank| assert_accelerated(&cluster, rank));
}

/// How many kernels each process has in `job.json`, by its title.
fn launches(cluster: &Cluster) -> Vec<(String, usize)> {
    let trace: Value =
        serde_json::from_slice(&fs::read(cluster.file("job.json")).unwrap()).unwrap();
    let (mut titles, mut counts) = (BTreeMap::new(), BTreeMap::new());
    for event in trace["traceEvents"].as_array().unwrap() {
        let pid = event["pid"].as_u64().unwrap();
        if event["name"] == "process_name" {
            let title = event["args"]["name"].as_str().unwrap();
            assert!(titles.insert(pid, title).is_none_or(|earlier| earlier == title));
        } else if event["cat"] == "kernel" {
            *counts.entry(titles[&pid].to_owned()).or_default() += 1;
        }
    }
    counts.into_iter().collect()
}

/// The containers start alike, so the ranks have the same pid.
#[test]
fn ranks_that_each_offload_to_their_own_device_share_one_trace() {
    for (mpi, line) in [
        (Mpi::Mpich, format!("{WRAPPER} offlane run --trace job.json ./a.out")),
        (Mpi::OpenMpi, format!("offlane run --trace job.json -- {WRAPPER} ./a.out")),
    ] {
        let cluster = cluster(mpi);
        let mut compiler = cluster.compiler("mpicc", "c/mpi/offload.c");
        compiler.envs([("MPICH_CC", "clang-19"), ("OMPI_CC", "clang-19")]);
        compiler.args(["-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu"]);
        output_of(compiler.arg("-Wl,-rpath,/usr/lib/llvm-19/lib"));
        let printed = printed_by(&cluster, 2, &mut cluster.job(&[], &line));
        assert_eq!(printed, format!("{}\n", 3 * 999 * 999));
        (0..2).for_each(|rank| assert_accelerated(&cluster, rank));
        assert_eq!(launches(&cluster), [("rank 0 device".into(), 1), ("rank 1 device".into(), 2)]);
    }
}
