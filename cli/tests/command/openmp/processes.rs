//! What follows from the device being another process: its addresses, its life and the host's, the
//! libraries that it loads, and how a program ends when something is wrong.

use std::process::Command;

use offlane_tests::{assert_contains, output_of, skip};

use super::Clang;
use crate::clients::{Client, Run};

const TWO_DEVICES: [(&str, &str); 1] = [("OFFLOAD_EMUL_NUM", "2")];

fn processes() -> Client {
    Clang::V19.built(r#"cc -g -O1 -Wall -Werror "$S/processes.c""#)
}

fn run_case(case: &str) -> Run {
    processes().launch(&[], &["./a.out", case])
}

#[track_caller]
fn assert_case_passes(case: &str) {
    run_case(case).assert_passed(&format!("{case}\n"), &["__omp_offloading"]);
}

#[track_caller]
fn assert_ends(run: Run, code: i32, printed: &str, said: &[&str]) {
    assert_eq!((run.status.code(), &*run.printed), (Some(code), printed), "{}", run.said);
    assert_contains(run.said, said);
}

#[test]
fn no_address_is_valid_in_two_processes_even_without_randomisation() {
    let limited = ["sh", "-c", "ulimit -v 4000000; ulimit -f 100000; exec \"$@\"", "sh"];
    for wrapper in [&[][..], &["setarch", "-R"], &["setarch", "-RL"], &limited] {
        let words = [wrapper, &["./a.out", "apart"]].concat();
        processes().launch(&TWO_DEVICES, &words).assert_passed("apart\n", &["readable_on"]);
    }
}

#[test]
fn a_forked_child_gets_a_device_of_its_own() {
    ["forks", "forks_during_launches"].into_iter().for_each(assert_case_passes);
    processes().check(&[], &["./a.out", "forks"]).assert_silent();
}

#[test]
fn the_device_is_none_of_the_programs_children_and_yet_dies_with_it() {
    assert_case_passes("reaps_all");
    // It has standard output open, so this would not return while it ran.
    let run = run_case("killed");
    assert!(!run.status.success() && run.kernels.contains("killed"), "{}", run.said);
}

#[test]
fn a_device_starts_though_a_killed_libomp_had_its_pid() {
    let contained = ["unshare", "-rmpf", "--mount-proc"];
    if !Command::new("env").args(contained).arg("true").status().unwrap().success() {
        return skip("a pid namespace");
    }
    let script = r#"mount -t tmpfs none /dev/shm
        for pid in $(seq 300); do : >"/dev/shm/__KMP_REGISTERED_LIB_${pid}_0"; done
        sh -c 'rm "/dev/shm/__KMP_REGISTERED_LIB_$$_0"; exec ./a.out bound_host'; exit"#;
    let run = processes().launch(&[], &[&contained[..], &["sh", "-ec", script]].concat());
    run.assert_passed("bound_host\n", &["__omp_offloading"]);
}

#[test]
fn a_program_that_ends_abruptly_leaves_nothing_in_dev_shm() {
    let contained = ["unshare", "-rm"];
    if !Command::new("env").args(contained).arg("true").status().unwrap().success() {
        return skip("a mount namespace");
    }
    let script = "mount -t tmpfs none /dev/shm
        for case in abort_in_kernel absent killed; do ./a.out bound_host $case; done >&2; ls /dev/shm";
    let checked = processes().check(&[], &[&contained[..], &["sh", "-c", script]].concat());
    assert_eq!((checked.findings.len(), &*checked.printed), (2, ""), "{}", checked.said);
}

#[test]
fn a_device_follows_the_hosts_streams_and_leaves_it_its_files_and_signals() {
    const CASES: &str = "descriptors_close redirections input_and_directory system_calls \
        hosts_descriptors contended_lock checkpoint";
    let client = Clang::V19.built(r#"cc -g -O1 -Wall -Werror "$S/files.c""#);
    let words: Vec<_> = ["--strict", "./a.out"].into_iter().chain(CASES.split(' ')).collect();
    let printed = CASES.replace(' ', "\n") + "\n";
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let [plain, checked, stock] =
        folders.each_ref().map(|it| [("FOLDER", it.path().to_str().unwrap())]);
    client
        .launch(&plain, &words[1..])
        .assert_passed(&printed, &["say", "system_calls", "checkpoint"]);
    let checked = client.check(&checked, &words);
    assert_eq!((checked.code, &*checked.said, &checked.printed), (Some(0), "", &printed));
    let mut llvm = Command::new(client.0.join("a.out"));
    llvm.args(&words[2..]).envs(stock).env("LD_LIBRARY_PATH", "/usr/lib/llvm-19/lib");
    assert_eq!(output_of(&mut llvm), printed);
}

#[test]
fn kernels_from_many_threads_run_at_once() {
    assert_case_passes("kernels_meet");
}

#[test]
fn a_device_has_every_cpu_though_the_thread_that_starts_it_is_bound() {
    assert_case_passes("bound_host");
}

/// The device's link gets the host's libraries too, and fails for clang's static runtime.
#[test]
fn address_sanitizer_works_in_the_host_or_on_both_sides() {
    let client = Clang::V19.built(
        r#"cc -g -c -Xarch_host -fsanitize=address "$S/processes.c" -o host.o
        cc -g -c -fsanitize=address "$S/processes.c" -o both.o
        runtime=$(gcc -print-file-name=libasan.so)
        cc "$runtime" host.o; cc "$runtime" both.o -o both"#,
    );
    // LeakSanitizer needs ptrace, which a container may forbid.
    let variables = [TWO_DEVICES[0], ("ASAN_OPTIONS", "detect_leaks=0")];
    let preloaded =
        ["sh", "-c", "LD_PRELOAD=$(gcc -print-file-name=libasan.so) ./a.out apart forks"];
    for words in [["./a.out", "apart", "forks"], preloaded] {
        client.launch(&variables, &words).assert_passed("apart\nforks\n", &["count_up"]);
    }
    client.check(&variables, &["./a.out", "forks"]).assert_silent();
    let run = client.launch(&variables, &["./both", "forks"]);
    assert_ends(run, 0, "forks\n", &["a sanitizer in both"]);
}

#[test]
fn the_program_ends_as_it_would_if_its_kernels_were_part_of_it() {
    assert_ends(run_case("exit_in_kernel"), 3, "host, device", &["exit code 3", "processes.c:"]);
    assert_ends(run_case("abort_in_kernel"), 134, "", &["SIGABRT", "abort_in_kernel"]);
    let run = run_case("exit_during_kernel");
    assert_eq!((run.status.code(), &*run.said), (Some(7), ""));
    run_case("launch_at_exit").assert_passed("launch_at_exit\nat exit 11\n", &["count_up"]);
}

#[test]
fn a_directive_that_cannot_be_obeyed_ends_the_program_and_is_named() {
    for (case, said) in [
        ("null_section", &["`nothing[0:4]`", "at 0x0"][..]),
        ("negative_length", &["`cells[0:length]`", "-4 bytes"]),
        ("huge_section", &["`vast[0:1L << 41]`", "TiB for the device"]),
        ("extended_section", &["`cells[0:8]`", "`cells[0:4]`", "only in part"]),
        ("mapped_apart", &["`cells[6:2]`", "`cells[0:2]`", "behind one pointer"]),
        ("absent", &["`missing`", "must be present"]),
        ("no_such_device", &["no device 9", "OFFLOAD_EMUL_NUM"]),
    ] {
        assert_ends(run_case(case), 1, "", &[said, &["processes.c:"]].concat());
    }
    assert_ends(run_case("double_free"), 1, "", &["omp_target_free", "freed already"]);
    let none = [("OMP_TARGET_OFFLOAD", "mandatory"), ("OFFLOAD_EMUL_NUM", "0")];
    assert_ends(processes().launch(&none, &["./a.out", "forks"]), 1, "", &["mandatory"]);
}

#[test]
fn under_check_such_a_directive_is_a_finding() {
    for (case, variable) in [
        ("null_section", Some("nothing")),
        ("negative_length", Some("cells")),
        ("extended_section", Some("cells")),
        ("absent", Some("missing")),
        ("double_free", None),
    ] {
        let checked = processes().check(&[], &["./a.out", case]);
        let [finding] = &checked.findings[..] else { panic!("{case}: {}", checked.said) };
        let found = (checked.code, finding["kind"].as_str(), finding["variable"].as_str());
        assert_eq!(found, (Some(66), Some("invalid-mapping"), variable), "{}", checked.said);
        assert!(finding["file"].as_str().unwrap().ends_with("processes.c"), "{}", checked.said);
        assert_ne!(finding["help"], "");
    }
}

#[test]
fn a_section_that_runs_off_the_hosts_memory_is_named() {
    let run = run_case("past_the_host_object");
    assert!(!run.status.success());
    assert_contains(run.said, &["page[0:5000]", "processes.c:"]);
}

#[test]
fn what_is_passed_over_or_refused_is_said() {
    let said = ["nothing is copied", "`cells[0:8]`"];
    assert_ends(run_case("oversized_update"), 0, "oversized_update\n", &said);
    let said = ["omp_target_memcpy fails", "not memory of device 0", "omp_target_alloc fails"];
    assert_ends(run_case("swapped_devices"), 0, "swapped_devices\n", &said);
}

#[test]
fn an_unknown_abi_or_machine_is_refused_by_name() {
    let client = Clang::V19.built(r#"clang-19 "$S/future.c" -L/usr/lib/llvm-19/lib -lomptarget"#);
    for (case, said) in [
        ("entries", "table of offload entries has version 2"),
        ("arguments", "block of kernel arguments has version 4"),
        ("amd", "offlane run --gpu"),
        ("cuda", "one for CUDA"),
    ] {
        assert_ends(client.launch(&[], &["./a.out", case]), 1, "", &[said]);
    }
}

#[test]
fn libraries_bring_their_images_and_take_them_away() {
    let opened = "opened starts at 1\nlaunch 2\nopened ends at 2\n".repeat(2);
    for clang in Clang::BOTH {
        let client = clang.built(
            r#"cc -fPIC -shared -DNAME='"opened"' -Wl,-Bsymbolic "$S/plugin.c" -o opened.so
            cc -fPIC -shared -DNAME='"linked"' "$S/plugin.c" -o liblinked.so
            echo 'int twice(int x) { return 2 * x; }' | gcc -fPIC -shared -x c - -o libplain.so
            gcc "$S/loader.c" -o plain
            cc -DLINKED "$S/loader.c" -L. -llinked -lplain -Wl,-rpath,'$ORIGIN'"#,
        );
        client.launch(&[], &["./plain"]).assert_passed(&opened, &["launch"]);
        client.check(&[], &["./plain"]).assert_silent();
        let printed = format!("linked starts at 1\n{opened}call 2\nlinked ends at 1\n");
        client.launch(&[], &["./a.out"]).assert_passed(&printed, &["launch", "main"]);
    }
}

#[test]
fn what_only_seems_to_point_into_the_host_is_translated() {
    let cases =
        ["./a.out", "function_table", "lambda", "constant_table", "this_pointer", "virtual_calls"];
    // clang 19 does not list its tables of virtual functions.
    for (clang, words) in [(Clang::V19, &cases[..5]), (Clang::V22, &cases)] {
        let client = clang.built(r#"cxx -g -O1 -Wno-openmp-mapping "$S/translated.cpp""#);
        let kernels = Vec::from_iter(
            words[1..].iter().map(|it| if *it == "this_pointer" { "as_raja" } else { it }),
        );
        client.launch(&[], words).assert_passed(&(words[1..].join("\n") + "\n"), &kernels);
        client.check(&[], words).assert_silent();
    }
}

#[test]
fn unified_shared_memory_runs_in_the_host_with_a_note() {
    for clang in Clang::BOTH {
        let client = clang.built(r#"cc -g -O1 -Wall -Werror "$S/unified.c""#);
        let run = client.launch(&TWO_DEVICES, &["./a.out", "shared"]);
        assert_eq!(run.kernels.lines().count(), 9, "{}", run.said);
        assert_ends(run, 0, "shared\n", &["requires unified shared memory"]);
        let checked = client.check(&[], &["--strict", "./a.out", "shared"]);
        assert_eq!((checked.code, checked.unchecked.len()), (Some(66), 3), "{}", checked.said);
        assert_contains(
            checked.said,
            &["unchecked: kernel shared, line ", "unified shared memory"],
        );
    }
}
