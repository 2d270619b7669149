//! Unmodified programs on the emulated GPU, with the runtimes that Debian ships for them.

use std::process::Command;

use offlane_tests::{assert_contains, output_of};
use tempfile::TempDir;

use crate::assert_ends;
use crate::libraries::{installed, offlane, sources};
use crate::tracing::events;

/// The sum of the squares up to 1,000.
const SUM: u64 = 1000 * 1001 * 2001 / 6;

/// The installed command, and `a.out` as the shell line `compiler` makes it from a source.
fn built(source: &str, compiler: &str) -> TempDir {
    let folder = installed();
    let mut shell = Command::new("sh");
    output_of(shell.args(["-c", compiler]).arg(sources().join(source)).current_dir(&folder));
    folder
}

#[test]
fn clangs_openmp_runs_and_its_launches_and_copies_are_traced() {
    let clang = r#"clang-19 -O2 -fopenmp --offload-arch=gfx906 "$0" -Wl,-rpath,/usr/lib/llvm-19/lib \
        --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"#;
    let folder = built("openmp.c", clang);
    let mut command = offlane(&folder, &["run", "--trace", "trace.json", "./a.out"]);
    assert_eq!(output_of(&mut command), format!("{SUM} on the GPU\n"));
    let trace = folder.path().join("trace.json");
    let [kernel] = &events(&trace, "kernel")[..] else { panic!("expected one launch") };
    assert_contains(&kernel["name"], &["__omp_offloading_", "_main_l"]);
    assert!(kernel["dur"].as_f64().unwrap() > 0.0);
    let copies = events(&trace, "copy");
    assert!(copies.iter().any(|it| it["name"] == "to device" && it["args"]["bytes"] == 8000));
    assert_eq!(copies.last().unwrap()["name"], "from device");
}

#[test]
fn gccs_openmp_runs_and_its_fall_back_to_the_host_is_explained() {
    let gcc = r#"gcc-12 -O2 -no-pie -fopenmp -foffload=amdgcn-amdhsa "$0" \
        -foffload-options=amdgcn-amdhsa=-march=gfx900"#;
    let folder = built("openmp.c", gcc);
    let mut command = offlane(&folder, &["run", "./a.out"]);
    let cause = ["nothing was offloaded: the code is for gfx900", "the GPU is a gfx906"];
    assert_ends(&mut command, 0, &cause);
    assert_eq!(output_of(command.env("OFFLANE_GPU_ARCH", "gfx900")), format!("{SUM} on the GPU\n"));
}

#[test]
fn rocrand_runs_on_hip_and_is_reported_by_its_source_names() {
    let folder = built("rocrand.c", r#"cc "$0" -l:librocrand.so.1 -l:libamdhip64.so.5"#);
    let output = offlane(&folder, &["run", "--report", "./a.out"]).output().unwrap();
    let [points, report] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    // The van der Corput sequence, in the order of the Gray code.
    assert_eq!(points, "0 0.5 0.75 0.25 0.375 0.875 0.625 0.125 ", "{report}");
    assert_contains(report, &["rocrand_host::detail::generate_kernel<", "from device"]);
}
