//! Laying out `target/dist`: the executables, the C libraries and their headers. It can be moved.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use offlane_link::Workspace;

use crate::shell::{root, target};

/// Each executable, after the package that has it.
const BINARIES: [(&str, &str); 2] = [("offlane", "offlane"), ("target-main", "offlane-device")];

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
    Ok(dist)
}
