//! Finding ROCm's device libraries, and making them serve a clang or a GPU that is newer than they are.
//!
//! The libraries are the same for every GPU, but for one small file that holds the GPU's number. They
//! only compare that with the numbers of the GPUs that they know, so the nearest earlier one does as well.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use tempfile::TempDir;

use crate::{Build, Error, toolchain};

const GPU_FILE: [&str; 2] = ["oclc_isa_version_", ".bc"];

const VERSION_6_FILE: &str = "oclc_abi_version_600.bc";

/// A GPU after this one may need code that older libraries lack.
const NEWEST_KNOWN_GPU: u32 = 0x1201;

pub(crate) struct DeviceLibraries {
    pub(crate) flags: Vec<OsString>,
    /// Links to the libraries, with one more for a GPU that they lack. The flags name it.
    _links: Option<TempDir>,
}

impl DeviceLibraries {
    pub(crate) fn find(build: &Build) -> Result<Self, Error> {
        let installed = installed_folder()?;
        let links = links_for(&installed, &build.architecture)?;
        let folder = links.as_ref().map_or(&*installed, TempDir::path);
        let mut flags = vec![OsString::from("--rocm-device-lib-path=")];
        flags[0].push(folder);
        // Version 6 has the same hidden arguments as 5, so the libraries for 5 work. Only clang's
        // driver would refuse them.
        if build.chosen_version() == 6 && !folder.join(VERSION_6_FILE).exists() {
            let words = "-mcode-object-version=5 -Xclang -mcode-object-version=6";
            flags.extend(words.split(' ').map(OsString::from));
        }
        // Clang 22 no longer links this constant, which the maths of older libraries reads.
        let flushes = build.flags.iter().any(|flag| flag == "-cl-denorms-are-zero");
        let file = folder.join(if flushes { "oclc_daz_opt_on.bc" } else { "oclc_daz_opt_off.bc" });
        if file.exists() {
            flags.extend(["-Xclang", "-mlink-builtin-bitcode", "-Xclang"].map(OsString::from));
            flags.push(file.into());
        }
        Ok(Self { flags, _links: links })
    }
}

/// Since clang 22, a built-in function that takes a generic pointer has another symbol than in old
/// libraries. This flag has it call the overloads for named address spaces, where there are any.
pub(crate) fn overloads_flag(clang: &Path) -> Option<&'static str> {
    if installed_folder().ok()?.join(VERSION_6_FILE).exists() {
        return None;
    }
    let version = Command::new(clang).arg("-dumpversion").output().ok()?.stdout;
    let release: u32 = str::from_utf8(&version).ok()?.split('.').next()?.parse().ok()?;
    (release >= 22).then_some("-D__opencl_c_named_address_space_builtins")
}

fn installed_folder() -> Result<PathBuf, Error> {
    let has_them = |folder: &PathBuf| folder.join("ockl.bc").is_file();
    match offlane_settings::device_libraries() {
        Some(folder) if has_them(&folder) => Ok(folder),
        Some(folder) => {
            let advice = "set it to the folder of ROCm's ockl.bc";
            Err(Error(format!("OFFLANE_DEVICE_LIBS is {folder:?}; {advice}")))
        }
        None => usual_folders().find(has_them).ok_or_else(|| {
            Error(
                "cannot find ROCm's device libraries; install the package rocm-device-libs, or set \
                 OFFLANE_DEVICE_LIBS to the folder of ockl.bc"
                    .into(),
            )
        }),
    }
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
    let fixed = [toolchain::rocm(), "/usr/lib/x86_64-linux-gnu".into(), "/usr/lib64".into()];
    fixed.into_iter().chain(by_release.map(PathBuf::from)).map(|it| it.join("amdgcn/bitcode"))
}

/// `None` if the libraries know the GPU, or if its name is one for clang to refuse.
fn links_for(libraries: &Path, target_id: &str) -> Result<Option<TempDir>, Error> {
    let processor = target_id.split(':').next().unwrap_or_default();
    let gpu = processor.trim_start_matches("gfx");
    let own = GPU_FILE.join(gpu);
    let Some(wanted) = number(gpu).filter(|_| !libraries.join(&own).exists()) else {
        return Ok(None);
    };
    let failure =
        |why: io::Error| Error(format!("cannot link to the files of {libraries:?}: {why}"));
    let libraries = libraries.canonicalize().map_err(failure)?;
    let names = fs::read_dir(&libraries).map_err(failure)?.flatten().map(|it| it.file_name());
    let names = Vec::from_iter(names);
    let number_of = |name: &OsString| {
        number(name.to_str()?.strip_prefix(GPU_FILE[0])?.strip_suffix(GPU_FILE[1])?)
    };
    let earlier = names.iter().filter(|it| number_of(it).is_some_and(|it| it <= wanted));
    let nearest = earlier.max_by_key(|it| (number_of(it), *it));
    let Some(nearest) = nearest.filter(|_| wanted <= NEWEST_KNOWN_GPU) else {
        return Err(Error(format!(
            "the device libraries in {libraries:?} do not know {processor}; check that name, or set \
             OFFLANE_DEVICE_LIBS to the folder of ockl.bc in a newer ROCm"
        )));
    };
    let links = TempDir::new().map_err(failure)?;
    for (name, original) in names.iter().zip(&names).chain([(&own.into(), nearest)]) {
        std::os::unix::fs::symlink(libraries.join(original), links.path().join(name))
            .map_err(failure)?;
    }
    Ok(Some(links))
}

/// What follows `gfx`, as a number that grows with the generation. A generic target has that of its first GPU.
fn number(gpu: &str) -> Option<u32> {
    let digits =
        match gpu.strip_suffix("-generic").map(|it| it.split_once('-').unwrap_or((it, "0"))) {
            Some((major, minor)) => format!("{major}{minor}0"),
            None => gpu.into(),
        };
    u32::from_str_radix(&digits, 16).ok()
}
