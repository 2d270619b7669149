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
    let (show, expected) = ("printenv LD_LIBRARY_PATH", format!("{home}/lib:/the/users\n"));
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
