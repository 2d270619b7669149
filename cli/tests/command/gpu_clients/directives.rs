//! OpenMP and OpenACC, in C and in Fortran.

use offlane_tests::assert_contains;

use super::Client;

/// The sum of the squares up to 1,000.
const SQUARES: u64 = 1000 * 1001 * 2001 / 6;

/// `words` are a compiler of GCC's, its flags and its source.
pub(crate) fn gcc(words: &str, architecture: &str) -> Client {
    Client::built(&format!(
        "{words} -O2 -no-pie -foffload=amdgcn-amdhsa -lm -foffload-options=-lm \
         -foffload-options=amdgcn-amdhsa=-march={architecture}"
    ))
}

pub(crate) fn gcc_openmp() -> Client {
    gcc(r#"gcc-12 -g -fopenmp "$S/openmp.c""#, "gfx906")
}

pub(crate) fn gcc_openacc(architecture: &str) -> Client {
    gcc(r#"gcc-12 -g -fopenacc "$S/openacc.c""#, architecture)
}

pub(crate) fn gfortran(flag: &str) -> Client {
    let words = r#"-fno-inline "$S/squares.F90" -foffload-options=-lgfortran"#;
    gcc(&format!("gfortran-12 {flag} {words}"), "gfx906")
}

/// It asks the GPU for its architecture, and gives the program no path to `libomptarget`.
pub(crate) fn clang(words: &str) -> Client {
    clang_for("native", words)
}

fn clang_for(architecture: &str, words: &str) -> Client {
    Client::built(&format!(
        "clang-19 -O2 -fopenmp --offload-arch={architecture} {words} -lm \
         --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"
    ))
}

pub(crate) fn clang_openmp() -> Client {
    clang(r#"-g "$S/openmp.c""#)
}

fn openmp_results(last_lines: &str) -> String {
    format!(
        "squares {SQUARES}, largest 100\nbefore 1000, after 3001\nbins 25 30 25 20\nthe clocks agree\n{last_lines}"
    )
}

#[test]
fn clangs_openmp_runs_and_its_launches_and_copies_are_traced() {
    let run = clang_openmp().launch(&[], &["./a.out"]);
    let kernels = ["_reductions_l", "_resident_data_l", "_nested_parallelism_l", "_main_l"];
    run.assert_passed(&openmp_results("on the GPU\n"), &kernels);
    assert_eq!(run.kernels.lines().count(), 7);
    for direction in ["to device", "from device"] {
        assert!(run.copies.iter().any(|it| it["name"] == direction && it["args"]["bytes"] == 8000));
    }
}

#[test]
fn a_silent_fall_back_to_the_host_is_explained() {
    let run = clang_openmp().launch(&[("OFFLANE_GPU_ARCH", "gfx900")], &["./a.out"]);
    assert!(run.status.success() && run.kernels.is_empty());
    assert_contains(run.printed, &["on the host"]);
    let parts = ["nothing was offloaded: the code is for gfx906", "--offload-arch=gfx900"];
    assert_contains(run.said, &parts);
}

#[test]
fn a_program_that_is_built_for_unified_memory_gets_it() {
    let client = clang_for("gfx906:xnack+", r#""$S/unified.c""#);
    client.launch(&[], &["./a.out"]).assert_passed("the sum is 4950\n", &["_main_l"]);
}

#[test]
fn gccs_openmp_runs() {
    let printed = openmp_results("the device prints 3 and 1.5\non the GPU\n");
    let kernels = ["reductions._omp_fn", "resident_data._omp_fn", "nested_parallelism._omp_fn"];
    gcc_openmp().launch(&[], &["./a.out"]).assert_passed(&printed, &kernels);
}

#[test]
fn gccs_openacc_runs_on_either_architecture() {
    let printed = format!("the device prints {SQUARES}\nlast 1000, on the GPU\n");
    for architecture in ["gfx906", "gfx900"] {
        let run = gcc_openacc(architecture).launch(&[], &["./a.out"]);
        run.assert_passed(&printed, &["main._omp_fn.0", "main._omp_fn.1", "main._omp_fn.2"]);
    }
    let said = gcc_openacc("gfx900").launch(&[], &["--arch=gfx906", "./a.out"]).said;
    assert_contains(
        said,
        &["the code is for gfx900", "-foffload-options=amdgcn-amdhsa=-march=gfx906"],
    );
}

#[test]
fn gfortrans_openmp_and_openacc_run() {
    for flag in ["-fopenmp", "-fopenacc"] {
        let run = gfortran(flag).launch(&[], &["./a.out"]);
        run.assert_passed(
            &format!("the device prints {SQUARES}\non the GPU\n"),
            &["MAIN__._omp_fn"],
        );
    }
}
