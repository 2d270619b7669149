//! Installing what the checks and tests need. A tool that cannot be had is an error.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::shell::{cargo, command, run};

/// Each program, with the Debian package that has it.
const PROGRAMS: &[(&str, &str)] = &[
    ("cc", "gcc"),
    ("c++", "g++"),
    ("cppcheck", "cppcheck"),
    ("gdb", "gdb"),
    ("pkg-config", "pkg-config"),
    ("shellcheck", "shellcheck"),
    ("unshare", "util-linux"),
    ("valgrind", "valgrind"),
    ("xz", "xz-utils"),
];

/// Each folder, with the Debian package that has it. The first holds liboffloadmic and its emulator.
const FOLDERS: &[(&str, &str)] =
    &[("/usr/src/gcc-12", "gcc-12-source"), ("/usr/include/hsa", "libhsa-runtime-dev")];

/// Each cargo command, with the rustup component that has it.
const COMPONENTS: [(&str, &str); 2] = [("fmt", "rustfmt"), ("clippy", "clippy")];

fn works(mut command: Command) -> bool {
    command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}

fn missing_packages() -> Vec<&'static str> {
    let programs = PROGRAMS.iter().filter(|(program, _)| !works(command(program, ["--version"])));
    let folders = FOLDERS.iter().filter(|(folder, _)| !Path::new(folder).exists());
    programs.chain(folders).map(|(_, package)| *package).collect()
}

pub(crate) fn install() -> Result<()> {
    for (_, component) in COMPONENTS.iter().filter(|(name, _)| !works(cargo([name, "--version"]))) {
        eprintln!("Installing {component}.");
        run(&mut command("rustup", ["component", "add", component]))?;
    }
    let packages = missing_packages();
    if packages.is_empty() {
        return Ok(());
    }
    let list = packages.join(" ");
    eprintln!("Installing the Debian packages {list}.");
    let is_root = command("id", ["-u"]).output()?.stdout == b"0\n";
    let apt = |arguments: &[&str]| {
        let mut apt = command(
            if is_root { "env" } else { "sudo" },
            ["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"],
        );
        run(apt.args(arguments))
            .with_context(|| format!("install these yourself, then try again: {list}"))
    };
    apt(&["update"])?;
    apt(&[&["install", "--yes", "--no-install-recommends"], &packages[..]].concat())?;
    ensure!(missing_packages().is_empty(), "still missing: {}", missing_packages().join(" "));
    Ok(())
}
