//! Each process of a suite gets the runtime and the GPU that suit it, or is named as unchecked.

use std::collections::BTreeSet;

use offlane_tests::assert_contains;
use serde_json::Value;

use crate::clients::Client;
use crate::gpu_clients::{directives, hip};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/runtimes");

fn programs() -> Client {
    Client::built_from(
        SOURCES,
        r#"host="clang-19 -g -O2 -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu"
        $host -fPIC -DLAST=100 -c "$S/overrun.c"
        $host overrun.o -o plain
        $host overrun.o -o rpath -Wl,--disable-new-dtags,-rpath,/usr/lib/llvm-19/lib
        $host overrun.o -o host.so -shared -Wl,--enable-new-dtags,-rpath,/usr/lib/llvm-19/lib
        bitcode=--rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode
        clang-19 -O2 -fopenmp --offload-arch=gfx906 $bitcode -fPIC -shared -DLAST=99 "$S/overrun.c" -o gpu.so
        $host,amdgcn-amd-amdhsa -Xopenmp-target=amdgcn-amd-amdhsa -march=gfx906 $bitcode \
            -DLAST=100 "$S/overrun.c" -o both
        gcc -fopenmp -foffload=disable -DLAST=99 "$S/overrun.c" -o gcc
        cc "$S/opener.c" -o opener
        cp /usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1 renamed.so"#,
    )
}

fn path(client: &Client) -> String {
    client.0.join("a.out").display().to_string()
}

/// The last word of each command line that `entries` name.
fn last_words(entries: &[Value]) -> BTreeSet<&str> {
    let lines = entries.iter().flat_map(|it| it["commands"].as_array().unwrap());
    lines.map(|line| line.as_str().unwrap().rsplit(' ').next().unwrap()).collect()
}

#[test]
fn every_test_of_a_mixed_suite_is_checked_however_it_finds_its_runtime() {
    let (programs, folder) = (programs(), tempfile::tempdir().unwrap());
    let faulty = [
        "./plain plain",
        "./rpath rpath",
        "env LD_LIBRARY_PATH=/usr/lib/llvm-19/lib ./plain own_path",
        "env LD_PRELOAD=/usr/lib/llvm-19/lib/libomptarget.so.19.1 ./plain preloaded",
        "env -i ./rpath cleared",
        "env -u LD_AUDIT ./rpath unset",
        "./opener ./host.so",
        "./both both",
    ];
    let sound = [
        format!("env -i {} symbols", path(&hip::kernels("-O2"))),
        format!(
            "env LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu {}",
            path(&directives::clang_openmp())
        ),
        path(&directives::gcc_openacc("gfx900")),
        "./opener ./gpu.so".into(),
    ];
    let lines = faulty.into_iter().chain(sound.iter().map(String::as_str));
    let tests = lines.enumerate().map(|(name, line)| {
        let place = format!("WORKING_DIRECTORY {:?}", programs.0);
        format!("add_test({name} {line})\nset_tests_properties({name} PROPERTIES {place})\n")
    });
    std::fs::write(folder.path().join("CTestTestfile.cmake"), String::from_iter(tests)).unwrap();
    let expected = faulty.map(|line| line.rsplit(' ').next().unwrap());
    for flag in ["--strict", "--gpu"] {
        let words = [flag, "ctest", "-V", "--test-dir", folder.path().to_str().unwrap()];
        let checked = programs.check(&[], &words);
        assert_eq!(last_words(&checked.findings), expected.into(), "{}", checked.printed);
        assert!(checked.unchecked.is_empty(), "{}", checked.said);
        assert_contains(&checked.printed, &["8 tests failed out of 12", "last 1000, on the GPU"]);
        assert_eq!(checked.printed.matches("on the GPU").count(), 2);
    }
}

#[test]
fn the_option_decides_for_a_process_that_opens_libomptarget_before_its_own_code() {
    let opened = ["./opener", "/usr/lib/llvm-19/lib/libomptarget.so.19.1"];
    let checked = programs().check(&[], &[&opened[..], &["./host.so"]].concat());
    assert_eq!(checked.findings.len(), 1, "{}", checked.said);
    programs().check(&[], &[&["--gpu"], &opened[..], &["./gpu.so"]].concat()).assert_silent();
}

#[test]
fn a_program_with_both_kinds_of_code_gets_the_device_of_llvms_that_it_names() {
    let check = |device| programs().check(&[("OMP_DEFAULT_DEVICE", device)], &["./both"]);
    assert_contains(check("4").said, &["an access outside its allocation"]);
    assert_contains(check("0").said, &["unchecked: LLVM's own libomptarget runs"]);
}

#[test]
fn a_process_whose_kernels_run_elsewhere_is_named_and_fails_a_strict_check() {
    let (programs, other) = (programs(), path(&directives::gcc_openacc("gfx900")));
    let escapes = [
        ("./gcc 1".into(), "GCC runs target regions on the host"),
        ("./opener ./renamed.so".into(), "an HSA runtime that Offlane cannot replace"),
        ("./opener ./gpu.so ./host.so".into(), "LLVM's own libomptarget runs the target regions"),
        ("OMP_TARGET_OFFLOAD=disabled ./plain 2".into(), "OMP_TARGET_OFFLOAD is \"disabled\""),
        (format!("OFFLANE_GPU_ARCH=gfx906 {other} 3"), "the code is for gfx900"),
        (format!("ROCR_VISIBLE_DEVICES= {other} 4"), "no GPU is visible"),
    ];
    // The suite succeeds, one of its tests does offload, and `ldd` runs no kernel.
    let lines = escapes.iter().map(|(line, _)| format!("{line} 2>/dev/null; "));
    let suite = String::from_iter(lines) + "ldd ./gcc; ./opener ./gpu.so";
    let reasons = escapes.each_ref().map(|(_, reason)| *reason);
    let checked = programs.check(&[], &["--strict", "sh", "-c", &suite]);
    assert_eq!((checked.code, checked.findings.len()), (Some(66), 0), "{}", checked.said);
    assert_contains(&checked.said, &reasons);
    let expected = ["1", "./renamed.so", "./host.so", "2", "3", "4"];
    assert_eq!(last_words(&checked.unchecked), expected.into());

    let nested =
        format!("'{}' run ./gcc inner; ./opener ./gpu.so", crate::clients::installed().display());
    let checked = programs.check(&[], &["sh", "-c", &nested]);
    assert_eq!((checked.code, last_words(&checked.unchecked)), (Some(0), ["inner"].into()));
    let run = programs.launch(&[], &["sh", "-c", "./gcc; ./opener ./gpu.so"]);
    assert_contains(run.said, &["./gcc", reasons[0]]);
}

#[test]
fn a_process_that_only_loads_a_runtime_is_not_told_to_rebuild() {
    let checked = programs().check(&[], &["sh", "-c", "./opener libamdhip64.so.5"]);
    let cause = "nothing was offloaded: \"./opener\" loaded our runtime, but launched no kernel";
    assert_eq!(checked.code, Some(66));
    assert_contains(checked.said, &[cause]);
}

#[test]
fn a_program_that_only_copies_has_used_the_gpu() {
    let client =
        Client::built_from(SOURCES, r#"cc -D__HIP_PLATFORM_AMD__ "$S/copies.c" -lamdhip64"#);
    client.check(&[], &["--strict", "./a.out"]).assert_silent();
    assert_eq!(client.launch(&[], &["./a.out"]).kernels, "");
}
