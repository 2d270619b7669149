//! The variables that put our libraries in place. They add to the user's values, and only once.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use offlane_audit::{AUDIT, PREFER_GPU};
use offlane_settings::{Accelerator, BadSetting};

use crate::home::Home;
use crate::toolchains;

pub(crate) type Assignment = (&'static str, OsString);

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// What `run`, `check` and `env` are told about the GPU.
#[derive(clap::Args, Clone, Copy)]
#[group(skip)]
pub(crate) struct Gpu {
    /// Have compilers build for the emulated GPU, and have OpenMP code use it if device processes
    /// would also do. A program with AMDGPU code implies this
    #[arg(long)]
    gpu: bool,
    /// The GPU to emulate, such as gfx900 [default: for each process, one that it has code for]
    #[arg(long, value_name = "ARCH", value_parser = architecture)]
    arch: Option<&'static str>,
}

fn architecture(text: &str) -> Result<&'static str, String> {
    offlane_settings::parse_gpu_architecture(text).ok_or_else(|| {
        format!("choose {}", Vec::from_iter(offlane_settings::gpu_architectures()).join(" or "))
    })
}

impl Gpu {
    pub(crate) fn is_wanted(self) -> bool {
        self.gpu || self.arch.is_some()
    }

    pub(crate) fn implied_if(self, is_implied: bool) -> Self {
        Self { gpu: self.gpu || is_implied, ..self }
    }

    /// The accelerators that a process gets if it has no GPU code to choose a model by.
    pub(crate) fn accelerators(self) -> Result<Vec<Accelerator>, BadSetting> {
        self.arch.map_or_else(offlane_settings::accelerators, offlane_settings::accelerators_of)
    }
}

/// What to set for a program and its children.
///
/// The audit library chooses each process's runtimes. The library path is for linkers, for tools that
/// look for a library themselves, and for a process to which `LD_AUDIT` is not passed on.
pub(crate) fn additions(home: &Home, gpu: Gpu) -> Result<Vec<Assignment>> {
    let mut additions = vec![library_path(home, gpu.is_wanted())?, audit(home)?];
    if gpu.is_wanted() {
        additions.push((PREFER_GPU, "1".into()));
        additions.extend(toolchains::target_list(home, gpu));
    } else if std::env::var_os(PREFER_GPU).is_some() {
        additions.push((PREFER_GPU, "0".into()));
    }
    additions.extend(gpu.arch.map(|it| (offlane_settings::GPU_ARCH, it.into())));
    Ok(additions)
}

pub(crate) fn preload(libraries: &[PathBuf]) -> Result<[Assignment; 2]> {
    // Otherwise a program with ASan refuses to start.
    let allowed = put_first("ASAN_OPTIONS", &[b"verify_asan_link_order=0"]);
    Ok([paths_first("LD_PRELOAD", libraries, ": ")?, allowed])
}

/// With the GPU, our `libomptarget` comes last, so that the user's LLVM comes first. Only LLVM's
/// `libomptarget` uses the GPU.
fn library_path(home: &Home, with_gpu: bool) -> Result<Assignment> {
    let first = if with_gpu { home.gpu() } else { home.openmp() };
    let (_, path) = paths_first(LIBRARY_PATH, &[first, home.lib()], ":;")?;
    let mut folders = Vec::from_iter(std::env::split_paths(&path));
    if with_gpu {
        folders.retain(|folder| *folder != home.openmp());
        folders.push(home.openmp());
    }
    Ok((LIBRARY_PATH, std::env::join_paths(folders)?))
}

/// Puts our audit library first in `LD_AUDIT`, and removes that of any other installation of
/// Offlane.
fn audit(home: &Home) -> Result<Assignment> {
    let ours = home.lib().join(offlane_audit::LIBRARY);
    // If the file is missing, the dynamic linker only prints a warning in each process, and goes on
    // without it.
    let file = home.lib().join(offlane_audit::LIBRARY.replace("$PLATFORM", "x86_64"));
    ensure!(file.is_file(), "{file:?} is missing; run `cargo xtask dist` again");
    let (_, list) = paths_first(AUDIT, std::slice::from_ref(&ours), ":")?;
    let is_kept =
        |it: &PathBuf| *it == ours || !offlane_audit::is_library(it.as_os_str().as_bytes());
    Ok((AUDIT, std::env::join_paths(std::env::split_paths(&list).filter(is_kept))?))
}

/// The dynamic linker splits `variable` at `separators`, and has no way to quote them.
fn paths_first(variable: &'static str, paths: &[PathBuf], separators: &str) -> Result<Assignment> {
    let items: Vec<_> = paths.iter().map(|path| path.as_os_str().as_bytes()).collect();
    for (path, item) in paths.iter().zip(&items) {
        if let Some(bad) = separators.chars().find(|&it| item.contains(&(it as u8))) {
            bail!(
                "{variable} cannot hold {path:?}; move Offlane to a folder with no {bad:?} in its path"
            );
        }
    }
    Ok(put_first(variable, &items))
}

fn put_first(variable: &'static str, items: &[&[u8]]) -> Assignment {
    let present = std::env::var_os(variable).filter(|value| !value.is_empty());
    let others = present.iter().flat_map(|value| value.as_bytes().split(|&byte| byte == b':'));
    let all: Vec<_> =
        items.iter().copied().chain(others.filter(|it| !items.contains(it))).collect();
    (variable, OsString::from_vec(all.join(&b':')))
}

/// Lines for a POSIX shell.
pub(crate) fn exports(assignments: &[Assignment]) -> Result<Vec<u8>> {
    let mut lines = Vec::new();
    for (name, value) in assignments {
        let value = shlex::bytes::try_quote(OsStr::as_bytes(value))?;
        lines.extend([b"export ", name.as_bytes(), b"=", &value, b"\n"].concat());
    }
    Ok(lines)
}
