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
fn ours_are_loaded_though_an_rpath_leads_to_others() {
    let folder = installed();
    for tags in ["--enable-new-dtags", "--disable-new-dtags"] {
        let mut compiler = Command::new("cc");
        compiler.arg(sources().join("which_coi.c")).arg("other/libcoi_host.so.0");
        output_of(compiler.arg(format!("-Wl,{tags},-rpath,$ORIGIN/other")).current_dir(&folder));
        let mut bare = Command::new(folder.path().join("a.out"));
        assert_contains(output_of(bare.env_remove("LD_LIBRARY_PATH")), &["devices: 99"]);
        let mut command = offlane(&folder, &["run", "sh", "-c", "LD_LIBRARY_PATH=other ./a.out"]);
        assert_eq!(output_of(command.env("OFFLOAD_EMUL_NUM", "3")), "devices: 3\n");
    }
}

#[test]
fn ours_are_opened_by_any_name_or_path_and_no_other_library_is_replaced() {
    let folder = installed();
    let lib = folder.path().canonicalize().unwrap().join(HOME).join("lib").display().to_string();
    output_of(Command::new("cc").arg(sources().join("which_library.c")).current_dir(&folder));
    let hsa = format!("{lib}/gpu/libhsa-runtime64.so.1");
    let mut cases = vec![
        ("/opt/rocm/lib/libhsa-runtime64.so.1.14.0".to_owned(), hsa.clone()),
        ("libhsa-runtime64.so".into(), hsa.clone()),
        ("libhsa-runtime64-0f3a9c1e.so.1".into(), hsa),
        ("libomptarget.so".into(), format!("{lib}/openmp/libofflane-openmp.so.0")),
        ("libhsa-runtime64-tools.so".into(), "libhsa-runtime64-tools.so: cannot open".into()),
        ("libgomp.so.1".into(), "/lib/x86_64-linux-gnu/libgomp.so.1".into()),
    ];
    for entry in Path::new(&lib).join("pkgconfig").read_dir().unwrap() {
        let name = entry.unwrap().path().file_stem().unwrap().display().to_string();
        cases.push((format!("other/lib{name}.so"), format!("{lib}/lib{name}.so.0")));
    }
    let (asked, expected): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let printed = output_of(offlane(&folder, &["run", "./a.out"]).args(asked));
    assert_eq!(printed.lines().count(), expected.len());
    printed.lines().zip(expected).for_each(|(got, expected)| assert_contains(got, &[&expected]));
}

#[test]
fn the_gpus_folder_is_on_the_path_only_if_that_is_asked_for() {
    let folder = installed();
    let lib = folder.path().canonicalize().unwrap().join(HOME).join("lib").display().to_string();
    // No folder of LLVM's is there, whose `libgomp.so.1` would take the place of GCC's.
    let (show, expected) =
        ("printenv LD_LIBRARY_PATH", format!("{lib}/gpu:{lib}:/the/users:{lib}/openmp\n"));
    let mut command = offlane(&folder, &["run", "--gpu", "sh", "-c", show]);
    let path = output_of(&mut command);
    assert_eq!(path, expected);
    let exports = output_of(&mut offlane(&folder, &["env", "--gpu"]));
    assert_eq!(output_of(Command::new("sh").args(["-c", &(exports + show)])), path);

    assert_ends(
        &mut offlane(&folder, &["run", "true"]),
        0,
        &["nothing was offloaded", "no process of"],
    );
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
    let show = r#"cat "$ROCM_TARGET_LST"; echo "$OFFLANE_GPU_ARCH""#;
    let mut named = offlane(&folder, &["run", "--arch", "GFX900:xnack-", "sh", "-c", show]);
    assert_eq!(output_of(named.env("OFFLANE_GPU_ARCH", "gfx906")), "gfx900\ngfx900\n");
    let exports = output_of(&mut offlane(&folder, &["env", "--arch=gfx900"]));
    assert_eq!(output_of(Command::new("sh").args(["-c", &(exports + show)])), "gfx900\ngfx900\n");
    assert_ends(&mut offlane(&folder, &["check", "--arch=sm_80", "true"]), 2, &["sm_80", "gfx906"]);
    std::fs::write(folder.path().join("own"), "gfx90a").unwrap();
    assert_eq!(output_of(command.env("ROCM_TARGET_LST", "own")), "gfx90a");
}

#[test]
fn a_program_whose_library_links_hsa_gets_ours_despite_that_librarys_rpath() {
    let folder = installed();
    for tags in ["--enable-new-dtags", "--disable-new-dtags"] {
        let script = r#"hsa=libhsa-runtime64.so.1
            cc -shared -fPIC -Wl,-soname,$hsa -o other/$hsa "$1/other_hsa.c"
            cc -shared -fPIC -o libwhich.so "$1/which_hsa.c" other/$hsa -Wl,$2,-rpath,'$ORIGIN/other'
            cc -L. -lwhich -Wl,--enable-new-dtags,-rpath,'$ORIGIN'
            ./a.out"#;
        let mut shell = Command::new("sh");
        shell.args(["-ec", script, "sh"]).arg(sources()).arg(tags).current_dir(&folder);
        assert_contains(output_of(&mut shell), &["status: 99"]);
        assert_eq!(
            output_of(&mut offlane(&folder, &["run", "sh", "-c", "./a.out"])),
            "status: 0\n"
        );
    }
}
