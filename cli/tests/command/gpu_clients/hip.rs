//! HIP, and the libraries on top of it. The programs check their own results.

use offlane_tests::assert_contains;

use super::Client;

/// Each case of `kernels.hip` that prints only its name, with its kernel.
pub(crate) const KERNEL_CASES: [(&str, &str); 9] = [
    ("shared_memory", "sum_blocks"),
    ("dynamic_shared_memory", "reverse"),
    ("shuffles", "exchange"),
    ("atomics", "accumulate"),
    ("half_precision", "halve"),
    ("maths", "evaluate"),
    ("symbols", "weigh"),
    ("compute_units", "locate"),
    ("assertion_that_holds", "insist"),
];

/// No build names the architecture, so each shows that hipcc finds ours.
pub(crate) fn kernels(flags: &str) -> Client {
    Client::built(&format!(r#"hipcc {flags} "$S/kernels.hip""#))
}

pub(crate) fn runtime() -> Client {
    Client::built(
        r#"hipcc -O1 "$S/runtime.hip"
        hipcc --genco "$S/plugin.hip" -o plugin.hsaco
        cmake -S "$S" -B . -DCMAKE_CXX_COMPILER=hipcc && cmake --build ."#,
    )
}

pub(crate) fn rocprim() -> Client {
    Client::built(r#"hipcc -O2 -std=c++17 "$S/rocprim.hip""#)
}

pub(crate) fn rocrand() -> Client {
    Client::built(r#"c++ -O1 -D__HIP_PLATFORM_AMD__ "$S/rocrand.cpp" -lrocrand -lamdhip64"#)
}

#[track_caller]
fn assert_cases(client: &Client, variables: &[(&str, &str)], cases: &[(&str, &str)]) {
    let (names, kernels): (Vec<_>, Vec<_>) = cases.iter().copied().unzip();
    let run = client.launch(variables, &[&["./a.out"], &names[..]].concat());
    run.assert_passed(&(names.join("\n") + "\n"), &kernels);
}

#[track_caller]
fn assert_kernels_work(client: &Client, variables: &[(&str, &str)]) {
    assert_cases(client, variables, &KERNEL_CASES);
    let run = client.launch(variables, &["./a.out", "printing"]);
    run.assert_passed("item 70 has 17.50\nprinting\n", &["greet"]);
}

#[test]
fn kernels_work_at_o0() {
    assert_kernels_work(&kernels("-O0"), &[]);
}

#[test]
fn kernels_work_at_o1_on_a_gfx900() {
    let client = Client::built(
        r#"eval "$(OFFLANE_GPU_ARCH=gfx900 "$OFFLANE" env --gpu)"; hipcc -O1 "$S/kernels.hip""#,
    );
    assert_kernels_work(&client, &[]);

    // Behind a shell, only our library can see what the program was built for.
    let run = client.launch(&[], &["--arch=gfx906", "sh", "-c", "./a.out symbols"]);
    assert!(!run.status.success());
    let parts = ["a.out\" cannot use the GPU: the code is for gfx900", "--offload-arch=gfx906"];
    assert_contains(run.said, &parts);
}

#[test]
fn kernels_work_at_o2_with_and_without_avx2() {
    for portable in ["0", "1"] {
        assert_kernels_work(&kernels("-O2"), &[("OFFLANE_GPU_PORTABLE", portable)]);
    }
}

#[test]
fn kernels_work_at_o3_on_one_thread() {
    assert_kernels_work(&kernels("-O3"), &[("OFFLANE_GPU_THREADS", "1")]);
}

#[test]
fn a_failed_assertion_is_printed_and_ends_the_program() {
    let run = kernels("-O2").launch(&[], &["./a.out", "assertion_that_fails"]);
    assert!(!run.status.success() && run.printed.is_empty());
    let parts = ["assertion `item() < limit' failed", "in kernel insist(int)", "(4, 0, 0)"];
    assert_contains(run.said, &parts);
}

#[test]
fn the_runtime_has_streams_copies_every_kind_of_memory_and_two_gpus() {
    let cases = [
        ("streams_and_events", "await_flag"),
        ("fills_and_copies", "fillBuffer"),
        ("pitched_copies", "fillBuffer"),
        ("managed_memory", "append_digit"),
        ("pinned_memory", "append_digit"),
        ("registered_memory", "append_digit"),
        ("heap", "unbox"),
        ("shared_with_a_process", "append_digit"),
        ("empty_mask", "append_digit"),
        ("cycle_counter", "read_clock"),
        ("waves_in_step", "divide_by_pivots"),
        ("waves_in_step_around_a_loop", "add_up_rounds"),
        ("two_gpus", "append_digit"),
    ];
    assert_cases(&runtime(), &[("OFFLANE_GPUS", "2")], &cases);
}

#[test]
fn a_race_that_waves_in_step_hide_is_still_found() {
    let checked = runtime().check(&[], &["./a.out", "waves_in_step"]);
    assert_eq!(checked.findings.len(), 1, "{}", checked.said);
    assert_contains(checked.said, &["race", "divide_by_pivots"]);
}

#[test]
fn what_mpi_stores_in_a_gpus_memory_counts_as_initialised() {
    let check = |case| runtime().check(&[("PMI_RANK", "1")], &["./a.out", case]);
    check("received_in_full").assert_silent();
    let parts = ["warning[uninitialised]", "4088 bytes into the device allocation"];
    assert_contains(check("received_in_part").said, &parts);
}

#[test]
fn xnack_lets_kernels_reach_all_the_hosts_memory() {
    assert_cases(&runtime(), &[("HSA_XNACK", "1")], &[("unified_memory", "append_digit")]);
    runtime().check(&[], &["--arch=gfx906:xnack+", "./a.out", "unified_memory"]).assert_silent();
    assert_contains(runtime().launch(&[], &["./a.out", "unified_memory"]).said, &["is false"]);
}

#[test]
fn kernels_are_found_in_a_module_and_in_a_library_that_cmake_built() {
    assert_cases(&runtime(), &[], &[("module", "multiply"), ("library", "multiply")]);
}

#[test]
fn a_library_for_another_gpu_is_named_though_the_programs_output_is_hidden() {
    let client = Client::built(
        r#"hipcc --offload-arch=gfx803 -shared -fPIC "$S/plugin.hip" -o libplugin.so
        echo 'void launch_multiply(int *, int, int); int main() { launch_multiply(0, 1, 1); }' |
            cc -x c - -L. -lplugin -Wl,-rpath,'$ORIGIN'"#,
    );
    let run = client.launch(&[], &["--gpu", "sh", "-c", "./a.out 2>/dev/null"]);
    let parts =
        ["nothing was offloaded: ", "libplugin.so\" cannot use the GPU: the code is for gfx803"];
    assert_contains(run.said, &parts);
}

#[test]
fn an_overrun_is_reported_and_ends_the_program() {
    let run = runtime().launch(&[], &["./a.out", "overrun"]);
    assert!(!run.status.success() && run.printed.is_empty());
    let parts = ["in kernel append_digit(int*, int)", "0 bytes after the device allocation"];
    assert_contains(run.said, &parts);
}

#[test]
fn managed_and_shared_memory_are_checked() {
    let checked = runtime()
        .check(&[], &["./a.out", "shared_with_a_process", "managed_memory", "managed_overrun"]);
    assert_eq!(checked.findings.len(), 1, "{}", checked.said);
    assert_contains(checked.said, &["0 bytes after the managed allocation of 4092 bytes"]);
}

#[test]
fn rocprim_reduces_scans_and_sorts() {
    let cases = [("reduce", "block_reduce"), ("scan", "lookback_scan"), ("sort", "sort")];
    assert_cases(&rocprim(), &[], &cases);
}

#[test]
fn rocrand_gives_its_generators_known_answers() {
    let cases = [
        ("philox", "philox4x32_10"),
        ("sobol", "sobol"),
        ("xorwow", "xorwow"),
        ("mrg32k3a", "mrg32k3a"),
        ("normal", "normal_distribution"),
    ];
    assert_cases(&rocrand(), &[], &cases);
}

#[test]
fn a_report_has_the_kernels_source_names() {
    let run = rocrand().launch(&[], &["--report", "./a.out", "sobol"]);
    assert_contains(run.said, &["rocrand_host::detail::generate_kernel<", "from device"]);
}
