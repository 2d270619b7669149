//! Asking cargo for staticlibs and executables.

use std::io;
use std::path::PathBuf;
use std::process::Command;

use crate::audit;
use crate::layout::parts;

/// The variable that says whether the command is built with the C libraries inside: `0` or `1`.
pub const CARRY: &str = "OFFLANE_CARRY_LIBRARIES";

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
        self.run(self.commands(packages))
    }

    /// Builds the staticlibs from inside a build script, as quickly as may be.
    pub fn build_nested(&self) -> io::Result<Built> {
        let profile = if self.release { "RELEASE" } else { "DEV" };
        let mut commands = self.commands(&[]);
        for cargo in &mut commands {
            cargo.env(format!("CARGO_PROFILE_{profile}_DEBUG"), "false");
            cargo.env("CARGO_INCREMENTAL", "0").env_remove("CARGO_BUILD_TARGET");
            // Under clippy it would inherit that driver, and with a folder in common, wait for its parent.
            cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
            cargo.env("CARGO_BUILD_BUILD_DIR", &self.target_dir).arg("--locked");
        }
        self.run(commands)
    }

    /// One for the libraries and `packages`, and one for the audit library, which has its own profile.
    fn commands(&self, packages: &[&str]) -> [Command; 2] {
        let all = parts().map(|(package, _)| package as &str).chain(packages.iter().copied());
        let [mut libraries, mut audit] = ["build", "rustc"].map(|subcommand| {
            let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
            cargo.current_dir(&self.root).arg(subcommand);
            cargo.env(CARRY, "0").env("CARGO_TARGET_DIR", &self.target_dir);
            cargo
        });
        libraries.args(all.flat_map(|package| ["--package", package]));
        libraries.args(self.release.then_some("--release"));
        audit.args(["--package", audit::PACKAGE, "--profile", audit::PROFILE]);
        audit.args(["--crate-type", "staticlib"]);
        // The user's flags may ask for a sanitizer or for coverage, which need the C library.
        audit.env("CARGO_ENCODED_RUSTFLAGS", "--cfg=freestanding");
        [libraries, audit]
    }

    fn run(&self, mut commands: [Command; 2]) -> io::Result<Built> {
        commands.iter_mut().try_for_each(crate::run)?;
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
        let name = format!("lib{}.a", package.replace('-', "_"));
        match package {
            audit::PACKAGE => Self(self.0.with_file_name(audit::PROFILE)).file(&name),
            _ => self.file(&name),
        }
    }
}
