//! COI's C libraries, used by real C programs.

mod cases;
mod interface;
mod observed;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use offlane_tests::{build_folder, c_compiler, output_of};

/// The files in `folder`, which is relative to this package.
fn files(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// The folder of the programs in `c/coi`, which are built once.
fn programs() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = build_folder("coi-c");
        let libraries = build_folder("coi-c/libraries");
        for (output, arguments) in [
            ("libraries/libbase.so", "-shared -fPIC coi/base.c -Wl,-soname,libbase.so"),
            (
                "libraries/libplugin.so",
                "-shared -fPIC coi/plugin.c -Wl,-soname,libplugin.so -lbase",
            ),
            ("libraries/libunlinked.so", "-shared -fPIC coi/plugin.c"),
            ("sink", "-rdynamic coi/sink.c -lcoi_device"),
            ("linked-sink", "-rdynamic coi/sink.c coi/plugin.c -lcoi_device -lbase"),
        ] {
            output_of(
                c_compiler(&folder.join(output))
                    .arg("-L")
                    .arg(&libraries)
                    .args(arguments.split(' ')),
            );
        }
        let sources =
            files("c/coi/host").into_iter().filter(|file| file.extension().unwrap() == "c");
        let flags = ["run_case.c", "-DCOI_LIBRARY_VERSION=2", "-rdynamic", "-lcoi_host", "-ldl"];
        output_of(c_compiler(&folder.join("host")).args(sources).args(flags));
        folder
    })
}

/// The command that runs one case.
fn host(case: &str) -> Command {
    let mut command = Command::new(programs().join("host"));
    command.arg(case).current_dir(programs());
    command
}

#[test]
#[cfg(feature = "toolchains")]
fn valgrind_finds_nothing() {
    for case in
        ["a_pipeline_has_its_cpu_and_its_stack", "every_kind_of_buffer_is_copied_to_every_other"]
    {
        offlane_tests::assert_clean_under_valgrind(&host(case));
    }
}
