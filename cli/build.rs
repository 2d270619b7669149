//! Builds the C libraries into the command, since `cargo install` installs nothing but executables.
//!
//! Only a release build carries them, unless [`CARRY`] says otherwise: it takes a cargo of its own.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, io};

use offlane_link::{CARRY, Workspace};

fn main() -> io::Result<()> {
    let variable = |name| env::var_os(name).map(PathBuf::from).unwrap_or_default();
    let (out, release) = (variable("OUT_DIR"), variable("PROFILE") == Path::new("release"));
    let root = variable("CARGO_MANIFEST_DIR").with_file_name("");
    println!("cargo::rerun-if-env-changed={CARRY}");

    let archive = out.join("libraries.tar");
    let file = File::create(&archive)?;
    if env::var_os(CARRY).map_or(release, |wish| wish != "0") {
        let workspace = Workspace { root, release, target_dir: out.join("target") };
        pack(&workspace, &out.join("home"), file)?;
    }
    let mut digest = DefaultHasher::new();
    digest.write(&fs::read(archive)?);
    println!("cargo::rustc-env=LIBRARIES_DIGEST={:016x}", digest.finish());
    Ok(())
}

fn pack(workspace: &Workspace, home: &Path, archive: File) -> io::Result<()> {
    let built = workspace.build_nested()?;
    if home.exists() {
        fs::remove_dir_all(home)?;
    }
    offlane_link::lay_out(workspace, &built, home)?;
    offlane_link::strip(home)?;
    for source in offlane_link::sources(workspace, &built)? {
        println!("cargo::rerun-if-changed={}", source.display());
    }
    let mut archive = tar::Builder::new(archive);
    archive.follow_symlinks(false);
    archive.mode(tar::HeaderMode::Deterministic);
    for folder in ["lib", "include"] {
        archive.append_dir_all(folder, home.join(folder))?;
    }
    archive.finish()
}
