//! ATMI's C library, used by real C programs and freshly compiled kernels.

mod cases;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use offlane_tests::code_objects::Build;
use offlane_tests::{build_folder, c_compiler, output_of, prefix};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/c/atmi");

/// The folder of the cases' program and its code objects, which are built once.
fn programs() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = build_folder("atmi-c");
        compile_kernels(&folder, "gfx906");
        let sources = ["case", "enqueue", "kernels", "machine", "tasks"];
        let mut compiler = c_compiler(&folder.join("host"));
        compiler.args(sources.map(|name| format!("atmi/{name}.c")));
        let flags = ["run_case.c", "-rdynamic", "-latmi_runtime", "-lhsa-runtime64", "-ldl"];
        output_of(compiler.args(flags));
        folder
    })
}

fn compile_kernels(folder: &Path, architecture: &str) {
    for name in ["kernels", "enqueue"] {
        let build = Build::new(format!("{SOURCES}/{name}.cl")).architecture(architecture);
        let build = build.include(prefix().join("include")).flag("-Wall").flag("-Werror");
        build.compile_to(folder.join(format!("{name}.hsaco"))).unwrap();
    }
}

/// The command that runs one case.
fn host(case: &str) -> Command {
    let mut command = Command::new(programs().join("host"));
    command.arg(case).current_dir(programs()).env("OFFLANE_HSA", "emulated");
    command
}

#[test]
fn kernels_run_and_launch_tasks_on_recent_gpus() {
    for architecture in ["gfx942", "gfx1100", "gfx1201"] {
        let folder = tempfile::tempdir().unwrap();
        compile_kernels(folder.path(), architecture);
        for case in [
            "grids_have_the_macros_shapes_on_both_kinds_of_device",
            "a_local_pointer_is_given_as_its_size",
            "a_fault_fails_its_task_and_those_after_it",
            "a_task_ends_with_all_that_descend_from_it",
            "every_item_launches_a_task_of_its_own",
        ] {
            output_of(host(case).current_dir(&folder).env("OFFLANE_GPU_ARCH", architecture));
        }
    }
}

#[test]
fn agents_and_pools_work_with_the_programs_own_hsa() {
    let mut host = host("agents_and_pools_work_with_the_programs_own_hsa");
    output_of(host.env("LD_LIBRARY_PATH", prefix().join("lib/gpu")));
}

#[test]
fn the_layouts_are_atmis_in_c_and_in_cpp_before_and_after_concepts() {
    for (language, standard) in [("c", "c11"), ("c++", "c++11"), ("c++", "c++20")] {
        let mut compiler = c_compiler("/dev/null".as_ref());
        compiler.args(["-x", language, &format!("-std={standard}"), "-fsyntax-only"]);
        output_of(compiler.arg("atmi/layouts.c"));
    }
}

#[test]
fn the_library_exports_what_its_headers_declare_and_nothing_else() {
    let read = |name| fs::read_to_string(prefix().join("include").join(name)).unwrap();
    let headers = ["atmi.h", "atmi_runtime.h", "atmi_interop_hsa.h"].map(read).concat();
    let name = |line: &str| {
        let is_declaration = line.starts_with(char::is_alphabetic) && !line.starts_with("typedef");
        let (start, _) = line.split_once(['(', ';']).filter(|_| is_declaration)?;
        start.rsplit([' ', '*']).next().map(String::from)
    };
    let declared: BTreeSet<_> = headers.lines().filter_map(name).collect();
    assert_eq!(offlane_tests::exported_symbols("libatmi_runtime.so.0"), declared);
    assert_eq!(declared.len(), 42);
}

#[test]
fn valgrind_finds_nothing() {
    offlane_tests::assert_clean_under_valgrind(&host("copies_are_tasks_and_keep_their_memory"));
}
