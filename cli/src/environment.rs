//! The variables that put our libraries in place. They add to the user's values, and only once.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::home::Home;
use crate::program::Program;
use crate::toolchains;

pub(crate) type Assignment = (&'static str, OsString);

/// What to set for `program`, or for programs in general.
pub(crate) fn additions(
    home: &Home,
    with_gpu: bool,
    program: Option<&Program>,
) -> Result<Vec<Assignment>> {
    let folders = home.folders(with_gpu);
    let (variable, path) = library_path(&folders)?;
    let mut additions =
        vec![(variable, if with_gpu { with_llvms_openmp(home, &path)? } else { path })];
    additions.extend(with_gpu.then(|| toolchains::target_list(home)).flatten());
    // An RPATH beats the library path, and only a preload beats that.
    let shadowed = program.map_or(Ok(Vec::new()), |it| shadowed_libraries(&folders, it))?;
    if !shadowed.is_empty() {
        additions.extend(preload(&shadowed)?);
    }
    Ok(additions)
}

pub(crate) fn preload(libraries: &[PathBuf]) -> Result<[Assignment; 2]> {
    // Otherwise a program with ASan refuses to start.
    let allowed = put_first("ASAN_OPTIONS", &[b"verify_asan_link_order=0"]);
    Ok([paths_first("LD_PRELOAD", libraries, ": ")?, allowed])
}

pub(crate) fn library_path(folders: &[PathBuf]) -> Result<Assignment> {
    paths_first("LD_LIBRARY_PATH", folders, ":;")
}

/// Takes out our `libomptarget`, which an outer `offlane` may have put on `path`, and adds LLVM's.
fn with_llvms_openmp(home: &Home, path: &OsStr) -> Result<OsString> {
    let mut folders: Vec<_> =
        std::env::split_paths(path).filter(|it| *it != home.openmp()).collect();
    for folder in toolchains::openmp_folders() {
        // After the user's, who may have another LLVM.
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    Ok(std::env::join_paths(folders)?)
}

/// The libraries in `folders` in whose place `program` would link or open another.
fn shadowed_libraries(folders: &[PathBuf], program: &Program) -> Result<Vec<PathBuf>> {
    let (mut shadowed, rpath) = (Vec::new(), program.rpath());
    for folder in folders {
        let missing = || format!("cannot read {folder:?}; run `cargo xtask dist` again");
        for entry in folder.read_dir().with_context(missing)? {
            let entry = entry?;
            let (name, ours) = (entry.file_name(), entry.path().canonicalize()?);
            let linked = program.libraries.iter().filter(|it| it.ends_with(&name)).cloned();
            let mut namesakes = linked.chain(rpath.iter().map(|it| it.join(&name)));
            let first = namesakes.find_map(|it| it.canonicalize().ok());
            // The links are names for the linker.
            if entry.file_type()?.is_file() && first.is_some_and(|first| first != ours) {
                shadowed.push(entry.path());
            }
        }
    }
    shadowed.sort();
    Ok(shadowed)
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
