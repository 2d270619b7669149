//! `libhsa-runtime64.so.1`, under a C program that was compiled and linked against Debian's.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use offlane_tests::code_objects::opencl;
use offlane_tests::{
    assert_contains, build_folder, c_compiler, exported_symbols, output_of, prefix,
};

use crate::{KERNELS, said_by};

const IMPORTER: &str = r#"
extern __attribute__((visibility("default"))) global uint imported;
kernel void fetch(global uint *out) { *out = imported; }
"#;

fn folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = build_folder("hsa-c");
        std::fs::write(folder.join("kernels.hsaco"), KERNELS).unwrap();
        let importer = opencl(IMPORTER, |build| build.clang("clang-15"));
        std::fs::write(folder.join("importer.hsaco"), importer).unwrap();
        let sources =
            "case images ipc loader managed memory queues signals system virtual_memory".split(' ');
        let mut compiler = c_compiler(&folder.join("client"));
        compiler.args(sources.map(|name| format!("hsa/{name}.c"))).arg("run_case.c");
        output_of(compiler.args(["-rdynamic", "-Wl,-z,now", "-lhsa-runtime64"]));
        folder
    })
}

/// The command for a case of `c/hsa`.
fn client(case: &str) -> Command {
    let mut command = Command::new(folder().join("client"));
    command.arg(case).current_dir(folder()).env("LD_LIBRARY_PATH", prefix().join("lib/gpu"));
    command
}

/// Each case is followed by a part of each line that the runtime must write, and it may write no other.
macro_rules! cases {
    ($($case:ident $($line:literal)*,)*) => {$(
        #[test]
        fn $case() {
            let (said, expected): (_, &[&str]) = (said_by(&mut client(stringify!($case))), &[$($line),*]);
            assert_contains(&said, expected);
            assert_eq!(said.matches("offlane: ").count(), expected.len(), "{said}");
        }
    )*};
}

cases! {
    starts_are_counted_and_handles_end_with_the_last,
    a_forked_child_starts_its_own_runtime "this process made no such signal",
    a_gpu_lists_its_own_instruction_set_and_then_its_generic_one,
    what_hip_7_asks_for_is_answered,
    an_unsupported_function_fails_and_says_so_once
        "OpenGL or Vulkan, so hsa_amd_image_create fails" "does not support compiling HSAIL",
    null_and_confused_arguments_are_refused "cannot have 100 packets",
    a_callback_cannot_block_a_shut_down "a callback cannot call hsa_init",
    the_process_may_exit_while_a_kernel_runs,
    handlers_that_are_due_run_before_the_exit_goes_on,

    a_signal_has_amds_layout_and_every_operation,
    waits_end_at_their_condition_or_their_time,
    a_handler_is_called_until_it_declines,
    a_handler_hears_of_work_that_ends_after_its_signal_is_destroyed,
    a_signal_has_its_times_in_the_ticks_of_the_gpu,
    a_handler_may_launch_and_wait,

    images_are_filled_copied_and_read_back,
    impossible_images_are_refused "align its data to 256 bytes" "cannot copy",
    a_gfx942_has_no_images "a gfx942 has no textures, surfaces or images",

    a_soft_queue_is_left_to_its_client,
    a_queue_has_amds_layout_and_waits_for_its_doorbell,
    a_mask_may_name_no_compute_unit,
    a_fault_reaches_the_system_handler_and_then_the_queue "GPU memory fault in kernel store",
    a_queue_that_is_destroyed_during_its_event_still_hears_of_it "GPU memory fault in kernel store",
    without_a_callback_a_fault_still_ends_the_wait "GPU memory fault in kernel store",

    regions_are_what_gcc_looks_for,
    pointer_info_finds_the_allocation_and_honours_the_size,
    registering_memory_is_only_a_hint,
    an_integrated_gpu_finds_locked_memory_at_the_hosts_address,
    a_block_that_has_just_been_freed_is_still_copied "which has been freed",
    locked_memory_is_reached_until_it_is_unlocked
        "after the range of locked host memory of 64 bytes" "which has been freed",
    fills_and_copies_are_exact_and_timed,
    a_box_is_copied_between_pitches,
    copies_and_frees_outside_an_allocation_are_refused
        "cannot copy 4 KiB" "8 bytes into the device allocation" "cannot fill 4 KiB"
        "which has been freed" "no allocation is near this",

    a_mapping_is_reached_as_far_as_its_access_allows
        "outside every allocation" "into the read-only mapping of virtual memory" "which has been freed",
    physical_memory_keeps_its_contents_until_its_last_handle_and_mapping_go,
    there_may_be_more_physical_memories_than_descriptors,
    reservations_are_placed_as_asked_and_misuse_is_refused "it is not the memory of an emulated GPU",

    managed_pages_of_ours_are_reached_until_they_are_freed "managed allocation of 100 bytes",
    a_gpus_memory_cannot_be_managed_nor_unmapped_memory_locked "are not all mapped",
    managed_pages_of_the_clients_are_reached_while_they_are_mapped
        "0 bytes after the managed allocation" "read-only" "which has been freed",
    advice_is_remembered_by_the_page_until_the_pages_are_new,

    another_process_reads_and_writes_an_exported_allocation,
    an_export_loses_no_write_of_a_running_kernel,
    only_a_live_allocation_is_shared "4 bytes into the device allocation" "it must still be allocated there",

    symbols_are_listed_by_either_route,
    the_host_defines_a_variable_that_code_imports "`imported`, which nothing defines",
    the_loader_extension_finds_loaded_code,
    unloaded_code_cannot_be_launched "is no kernel of a frozen executable",
}

#[test]
fn an_exit_that_waits_for_a_faulted_kernel_is_finished() {
    let output = client("an_exit_handler_waits_for_a_kernel_that_faulted").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_contains(String::from_utf8_lossy(&output.stderr), &["null pointer", "on its way out"]);
}

#[test]
fn it_exports_all_that_debians_does_under_both_names_and_stays_loaded() {
    let library = prefix().join("lib/gpu/libhsa-runtime64.so");
    let (ours, debians) = (
        exported_symbols("gpu/libhsa-runtime64.so"),
        exported_symbols("/usr/lib/x86_64-linux-gnu/libhsa-runtime64.so.1"),
    );
    assert!(debians.len() > 200 && debians.contains("hsa_init@@ROCR_1"));
    assert_eq!(Vec::from_iter(debians.difference(&ours)), [""; 0]);
    let others =
        ours.difference(&debians).filter(|it| !it.starts_with("hsa_") || !it.ends_with("@@ROCR_1"));
    assert_eq!(
        Vec::from_iter(others),
        ["offlane_driver_files@@ROCR_1", "offlane_hook@@ROCR_1", "offlane_mark_block@@ROCR_1"]
    );
    let dynamic = output_of(Command::new("readelf").arg("-d").arg(library));
    assert_contains(dynamic, &["soname: [libhsa-runtime64.so.1]", "NODELETE"]);
    assert!(!prefix().join("lib/libhsa-runtime64.so.1").exists());
}

#[test]
#[cfg(feature = "toolchains")]
fn valgrind_finds_nothing() {
    offlane_tests::assert_clean_under_valgrind(&client("a_handler_may_launch_and_wait"));
}
