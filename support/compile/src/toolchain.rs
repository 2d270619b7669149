//! Finding clang, and saying what to install when none will do.

use std::io;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::Error;

/// The releases of clang that write each code object version.
fn releases(version: u8) -> Option<RangeInclusive<u32>> {
    match version {
        2 | 3 => Some(13..=17),
        4 => Some(13..=40),
        5 => Some(15..=40),
        6 => Some(19..=40),
        _ => None,
    }
}

pub(crate) fn rocm() -> PathBuf {
    offlane_settings::rocm_folder().unwrap_or("/opt/rocm".into())
}

/// The compilers to try, in order.
///
/// ROCm's own comes first, and then the others from the oldest up. A distribution builds its device
/// libraries with one clang, which is the oldest that can read them, and suits them best.
pub(crate) fn compilers(chosen: Option<&Path>, version: u8) -> Result<Vec<PathBuf>, Error> {
    let unknown = || Error(format!("there is no code object version {version}; choose 2 to 6"));
    let releases = releases(version).ok_or_else(unknown)?;
    if let Some(clang) = chosen.map(PathBuf::from).or_else(offlane_settings::clang) {
        return Ok(vec![clang]);
    }
    let path = std::env::var_os("PATH").unwrap_or_default();
    let find = |name| std::env::split_paths(&path).map(|it| it.join(&name)).find(|it| it.is_file());
    let names = releases.map(|release| format!("clang-{release}")).chain(["clang".into()]);
    let own = Some(rocm().join("llvm/bin/clang")).filter(|clang| clang.is_file());
    Ok(own.into_iter().chain(names.filter_map(find)).collect())
}

const NO_LINKER: &str = "\"ld.lld\" doesn't exist";
const NEWER_BITCODE: &str = "Reader: 'LLVM";
const UNKNOWN_GPU: &str = "invalid target ID";

/// Whether the compiler's message `said` is about the compiler rather than the source, so that
/// another compiler may succeed.
pub(crate) fn is_unfit(said: &str) -> bool {
    let signs = [NO_LINKER, NEWER_BITCODE, UNKNOWN_GPU, "in '-mcode-object-version"];
    signs.iter().any(|sign| said.contains(sign))
}

pub(crate) fn advice(said: &str) -> &'static str {
    match () {
        () if said.contains(NO_LINKER) => {
            "\nInstall the package lld, of the same release as clang."
        }
        () if said.contains(NEWER_BITCODE) => "\nInstall a clang as new as the device libraries.",
        () if said.contains(UNKNOWN_GPU) => {
            "\nCheck the target's name, or install a newer clang with its lld: 19 has gfx942, gfx1201 \
             and most generic targets, and 22 has gfx950."
        }
        () if said.contains("undefined hidden symbol") => {
            "\nIf that is a built-in function, the device libraries are too old for this clang. Set \
             OFFLANE_DEVICE_LIBS to the folder of ockl.bc in a newer ROCm."
        }
        () => "",
    }
}

pub(crate) fn no_compiler(version: u8) -> Error {
    let release = if version == 6 { 19 } else { 15 };
    Error(format!(
        "cannot find a clang for code object version {version}; install the packages \
         clang-{release} and lld-{release}, or set OFFLANE_CLANG to its path"
    ))
}

pub(crate) fn cannot_start(clang: &Path, why: &io::Error) -> Error {
    Error(format!("cannot start {clang:?}: {why}; install it, or name another in OFFLANE_CLANG"))
}
