//! Asking cargo for staticlibs and executables.

use std::io;
use std::path::PathBuf;
use std::process::Command;

use crate::layout::{LIBRARIES, REPLACEMENTS};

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

/// The folder in which cargo has left what it built.
#[derive(Debug)]
pub struct Built(PathBuf);

impl Workspace {
    /// Builds the staticlib of every C library, and the executables of `packages`.
    ///
    /// In one go, so that what they share is compiled once. That gives each the features of the
    /// others, so a library that must lack one of ours would need a build of its own.
    pub fn build(&self, packages: &[&str]) -> io::Result<Built> {
        let replacements = REPLACEMENTS.iter().map(|library| &library.package);
        let all =
            LIBRARIES.iter().map(|library| &library.package).chain(replacements).chain(packages);
        let mut command = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
        command
            .current_dir(&self.root)
            // Under clippy, a build script's cargo would inherit its driver.
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .arg("build")
            .args(all.flat_map(|package| ["--package", package]))
            .args(self.release.then_some("--release"))
            .env("CARGO_TARGET_DIR", &self.target_dir);
        crate::run(&mut command)?;
        Ok(Built(self.target_dir.join(if self.release { "release" } else { "debug" })))
    }
}

impl Built {
    /// The path of the file called `name`.
    pub fn file(&self, name: &str) -> io::Result<PathBuf> {
        let product = self.0.join(name);
        if product.exists() {
            return Ok(product);
        }
        Err(io::Error::other(format!("cargo did not make {product:?}; unset `build.target`")))
    }

    pub(crate) fn archive(&self, package: &str) -> io::Result<PathBuf> {
        self.file(&format!("lib{}.a", package.replace('-', "_")))
    }
}
