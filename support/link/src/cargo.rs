//! Asking cargo for one package's staticlib or executable.

use std::io;
use std::path::PathBuf;
use std::process::Command;

/// Offlane's source tree, and how to build in it.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// The folder of the workspace's manifest.
    pub root: PathBuf,
    /// Whether to build with optimisations.
    pub release: bool,
    /// Where cargo builds, as an absolute path. A build script needs a folder of its own.
    pub target_dir: PathBuf,
}

impl Workspace {
    /// Builds the staticlib of `package`, which has the package's name, and returns its path.
    pub fn archive(&self, package: &str) -> io::Result<PathBuf> {
        self.build(package, &["--lib"], &format!("lib{}.a", package.replace('-', "_")))
    }

    /// Builds the executable `name` of `package`, and returns its path.
    pub fn executable(&self, package: &str, name: &str) -> io::Result<PathBuf> {
        self.build(package, &["--bin", name], name)
    }

    /// One package at a time, since cargo would give each the features of the others.
    fn build(&self, package: &str, selection: &[&str], file: &str) -> io::Result<PathBuf> {
        let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        command
            .current_dir(&self.root)
            // Under clippy, a build script's cargo would inherit its driver.
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .args(["build", "--package", package])
            .args(selection)
            .args(self.release.then_some("--release"))
            .env("CARGO_TARGET_DIR", &self.target_dir);
        crate::run(&mut command)?;
        let product =
            self.target_dir.join(if self.release { "release" } else { "debug" }).join(file);
        if product.exists() {
            return Ok(product);
        }
        Err(io::Error::other(format!("cargo did not make {product:?}; unset `build.target`")))
    }
}
