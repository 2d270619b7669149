//! Laying out `target/dist`: the executables, the C libraries, their headers and the manual. It can be moved.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use offlane_link::Workspace;

use crate::packages;
use crate::shell::{command, root, run, target};

/// Each executable, after the package that has it.
const BINARIES: [(&str, &str); 2] = [("offlane", "offlane"), ("target-main", "offlane-device")];

const DOCUMENTS: [&str; 4] = ["README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"];

/// Lays out the folder, and makes the tarball and the Debian package from it.
pub(crate) fn make(dev: bool) -> Result<PathBuf> {
    let dist = lay_out(dev)?;
    let (folder, level) = if dev { ("packages-dev", 1) } else { ("packages", 9) };
    packages::make(&dist, &target().join(folder), level).context("cannot make the packages")?;
    eprintln!("The packages are in {}.", target().join(folder).display());
    Ok(dist)
}

pub(crate) fn lay_out(dev: bool) -> Result<PathBuf> {
    let workspace = Workspace { root: root().into(), release: !dev, target_dir: target() };
    let built = workspace.build(&BINARIES.map(|(package, _)| package))?;
    let dist = target().join(if dev { "dist-dev" } else { "dist" });
    // Removed first, since an executable that is running cannot be overwritten.
    if dist.exists() {
        fs::remove_dir_all(&dist)?;
    }
    offlane_link::lay_out(&workspace, &built, &dist).context("cannot lay out the C libraries")?;
    let bin = dist.join("bin");
    fs::create_dir(&bin)?;
    for (_, name) in BINARIES {
        fs::copy(built.file(name)?, bin.join(name))?;
    }
    run(command(bin.join("offlane"), ["--write-manual"]).arg(dist.join("share")))?;
    let documents = dist.join("share/doc/offlane");
    fs::create_dir_all(&documents)?;
    run(command("cp", ["-R"]).args(DOCUMENTS).arg(documents))?;
    let package = dist.join("share/offlane/python");
    fs::create_dir_all(&package)?;
    run(command("cp", ["-R", "python/pyproject.toml", "python/offlane_triton"]).arg(package))?;
    Ok(dist)
}
