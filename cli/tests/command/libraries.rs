//! Putting the C libraries in place, from a folder whose name a shell must not act on.

use std::path::{Path, PathBuf};
use std::process::Command;

use offlane_tests::{assert_contains, output_of, prefix};
use tempfile::{TempDir, tempdir};

use crate::{OFFLANE, assert_ends};

const HOME: &str = "it's$(here)";

/// The command with its libraries in [`HOME`], and another `libcoi_host` in `other`.
fn installed() -> TempDir {
    let folder = tempdir().unwrap();
    let script = r#"mkdir -p other "$1/bin" && cp -a "$2/lib" "$2/include" "$1" && cp "$3" "$1/bin"
        cc -shared -fPIC -Wl,-soname,libcoi_host.so.0 -o other/libcoi_host.so.0 "$4/other_coi.c""#;
    let mut shell = Command::new("sh");
    shell.args(["-ec", script, "sh", HOME]).arg(prefix()).arg(OFFLANE).arg(sources());
    output_of(shell.current_dir(&folder));
    folder
}

fn sources() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/c")
}

fn offlane(folder: &TempDir, arguments: &[&str]) -> Command {
    let mut command = Command::new(folder.path().join(HOME).join("bin/offlane"));
    command.args(arguments).current_dir(folder).env("LD_LIBRARY_PATH", "/the/users");
    command
}

#[test]
fn path_and_env_name_the_folder_that_the_command_is_in() {
    let folder = installed();
    let home = folder.path().canonicalize().unwrap().join(HOME).display().to_string();
    for part in ["lib", "include"] {
        assert_eq!(output_of(&mut offlane(&folder, &["path", part])), format!("{home}/{part}\n"));
    }
    let (show, expected) =
        ("printenv LD_LIBRARY_PATH", format!("{home}/lib/openmp:{home}/lib:/the/users\n"));
    let line = format!("eval \"$(\"$0\" env)\"; eval \"$(\"$0\" env)\"; {show}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &line, &format!("{home}/bin/offlane")]).env("LD_LIBRARY_PATH", "/the/users");
    assert_eq!(output_of(&mut shell), expected);
    assert_eq!(output_of(&mut offlane(&folder, &["run", "sh", "-c", show])), expected);

    std::fs::remove_dir_all(format!("{home}/lib")).unwrap();
    assert_ends(&mut offlane(&folder, &["path", "lib"]), 125, &["cargo xtask dist"]);
}

#[test]
fn ours_are_preloaded_only_if_an_rpath_leads_to_others() {
    let folder = installed();
    for (tags, preloaded) in [("--enable-new-dtags", false), ("--disable-new-dtags", true)] {
        let mut compiler = Command::new("cc");
        compiler.arg(sources().join("which_coi.c")).arg("other/libcoi_host.so.0");
        output_of(compiler.arg(format!("-Wl,{tags},-rpath,$ORIGIN/other")).current_dir(&folder));
        let mut bare = Command::new(folder.path().join("a.out"));
        assert_contains(output_of(bare.env_remove("LD_LIBRARY_PATH")), &["devices: 99"]);
        let output = output_of(offlane(&folder, &["run", "./a.out"]).env("OFFLOAD_EMUL_NUM", "3"));
        assert_eq!(output, format!("devices: 3, preloaded: {}\n", u8::from(preloaded)));
    }
}

#[test]
fn the_gpus_folder_is_on_the_path_only_if_that_is_asked_for() {
    let folder = installed();
    let lib = folder.path().canonicalize().unwrap().join(HOME).join("lib").display().to_string();
    let (show, expected) = ("printenv LD_LIBRARY_PATH", format!("{lib}/gpu:{lib}:/the/users"));
    let mut command = offlane(&folder, &["run", "--gpu", "sh", "-c", show]);
    let path = output_of(&mut command);
    assert!(path.starts_with(&expected), "{path}");
    let exports = output_of(&mut offlane(&folder, &["env", "--gpu"]));
    assert_eq!(output_of(Command::new("sh").args(["-c", &(exports + show)])), path);

    assert_ends(&mut offlane(&folder, &["run", "true"]), 0, &["nothing was offloaded", "--gpu"]);
    assert_ends(&mut command, 0, &["nothing was offloaded", "launched no kernel"]);
    assert_ends(command.env("ROCR_VISIBLE_DEVICES", "-1"), 0, &["leave no GPU"]);
    assert_ends(command.env("OFFLANE_GPU_ARCH", "sm_80"), 0, &["OFFLANE_GPU_ARCH is \"sm_80\""]);
    std::fs::remove_dir_all(lib).unwrap();
    assert_ends(&mut command, 125, &["cargo xtask dist"]);
}

#[test]
fn build_tools_are_given_the_gpus_architecture_unless_the_user_has_a_list() {
    let folder = installed();
    let mut command = offlane(&folder, &["run", "--gpu", "sh", "-c", r#"cat "$ROCM_TARGET_LST""#]);
    assert_eq!(output_of(&mut command), "gfx906\n");
    assert_eq!(output_of(command.env("OFFLANE_GPUS", "dsp,gfx900")), "gfx900\n");
    std::fs::write(folder.path().join("own"), "gfx90a").unwrap();
    assert_eq!(output_of(command.env("ROCM_TARGET_LST", "own")), "gfx90a");
}

#[test]
fn a_program_whose_library_links_hsa_gets_ours_despite_that_librarys_rpath() {
    let folder = installed();
    for (tags, preloaded) in [("--enable-new-dtags", 0), ("--disable-new-dtags", 1)] {
        let script = r#"hsa=libhsa-runtime64.so.1
            cc -shared -fPIC -Wl,-soname,$hsa -o other/$hsa "$1/other_hsa.c"
            cc -shared -fPIC -o libwhich.so "$1/which_hsa.c" other/$hsa -Wl,$2,-rpath,'$ORIGIN/other'
            cc -L. -lwhich -Wl,--enable-new-dtags,-rpath,'$ORIGIN'
            ./a.out"#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", script, "sh"]).arg(sources()).arg(tags).current_dir(&folder);
        assert_contains(output_of(&mut shell), &["status: 99"]);
        let output = output_of(&mut offlane(&folder, &["run", "./a.out"]));
        assert_eq!(output, format!("status: 0, preloaded: {preloaded}\n"));
    }
}
