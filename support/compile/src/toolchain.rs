//! Finding clang and ROCm's device libraries, and saying what to install when they are not there.

use std::ffi::OsString;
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

fn rocm() -> PathBuf {
    offlane_settings::rocm_folder().unwrap_or("/opt/rocm".into())
}

/// The compilers to try, in turn.
///
/// ROCm's own comes first. Then the oldest, since a distribution builds its device libraries with
/// one clang, which is the oldest that can read them and the one that suits them best.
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

pub(crate) fn device_library_flags(version: u8) -> Result<Vec<OsString>, Error> {
    let has_them = |folder: &PathBuf| folder.join("ockl.bc").is_file();
    let folder = match offlane_settings::device_libraries() {
        Some(folder) if has_them(&folder) => folder,
        Some(folder) => {
            let advice = "set it to the folder of ROCm's ockl.bc";
            return Err(Error(format!("OFFLANE_DEVICE_LIBS is {folder:?}; {advice}")));
        }
        None => usual_folders().find(has_them).ok_or_else(|| {
            Error(
                "cannot find ROCm's device libraries; install the package rocm-device-libs, or set \
                 OFFLANE_DEVICE_LIBS to the folder of ockl.bc"
                    .into(),
            )
        })?,
    };
    let mut path = OsString::from("--rocm-device-lib-path=");
    path.push(&folder);
    let mut flags = vec![path];
    // Version 6 has the hidden arguments of 5, so the libraries for 5 will do. Only the driver objects.
    if version == 6 && !folder.join("oclc_abi_version_600.bc").exists() {
        let words = "-mcode-object-version=5 -Xclang -mcode-object-version=6";
        flags.extend(words.split(' ').map(OsString::from));
    }
    Ok(flags)
}

/// Those of AMD's packages, and of Debian, Ubuntu and Fedora.
fn usual_folders() -> impl Iterator<Item = PathBuf> {
    let by_release = (13..=40).rev().flat_map(|release| {
        [
            format!("/usr/lib/llvm-{release}/lib/clang/{release}"),
            format!("/usr/lib/clang/{release}"),
            format!("/usr/lib64/rocm/llvm/lib/clang/{release}"),
        ]
    });
    let fixed = [rocm(), "/usr/lib/x86_64-linux-gnu".into(), "/usr/lib64".into()];
    fixed.into_iter().chain(by_release.map(PathBuf::from)).map(|it| it.join("amdgcn/bitcode"))
}

const NO_LINKER: &str = "\"ld.lld\" doesn't exist";
const NEWER_BITCODE: &str = "Reader: 'LLVM";

/// Whether what a compiler `said` is about itself, so that another may succeed.
pub(crate) fn is_unfit(said: &str) -> bool {
    let signs = [NO_LINKER, NEWER_BITCODE, "invalid target ID", "in '-mcode-object-version"];
    signs.iter().any(|sign| said.contains(sign))
}

pub(crate) fn advice(said: &str) -> &'static str {
    match () {
        () if said.contains(NO_LINKER) => {
            "\nInstall the package lld, of the same release as clang."
        }
        () if said.contains(NEWER_BITCODE) => "\nInstall a clang as new as the device libraries.",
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
