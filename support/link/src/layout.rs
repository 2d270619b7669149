//! The table of C libraries, and the `lib` and `include` folders that are made from it.
//!
//! Every link and every path in a pkg-config file is relative, so the result can be moved.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use offlane_arch::Target;

use crate::{Built, Workspace, audit, forward, link, link_program};

/// One C library.
#[derive(Debug)]
pub struct Library {
    /// What follows `-l`, and the name of its pkg-config file.
    pub name: &'static str,
    /// The number that ends its soname.
    pub major: u32,
    /// The package that is its staticlib.
    pub package: &'static str,
    /// Its version script, from the root of the workspace.
    pub exports: &'static str,
    /// For pkg-config.
    pub description: &'static str,
    /// What else a program must be linked with.
    pub link_flags: &'static str,
}

/// The C libraries that come with headers of ours.
pub const LIBRARIES: &[Library] = &[
    Library {
        name: "coi_host",
        major: 0,
        package: "offlane-coi-host",
        exports: "coi/capi/host/exports.map",
        description: "The host's side of COI, from Offlane",
        link_flags: "",
    },
    Library {
        name: "coi_device",
        major: 0,
        package: "offlane-coi-device",
        exports: "coi/capi/device/exports.map",
        description: "The sink's side of COI, from Offlane",
        link_flags: "-rdynamic",
    },
    Library {
        name: "myo-client",
        major: 0,
        package: "offlane-myo-client",
        exports: "myo-shim/capi/client/exports.map",
        description: "The host's side of MYO, from Offlane",
        link_flags: "",
    },
    Library {
        name: "myo-service",
        major: 0,
        package: "offlane-myo-service",
        exports: "myo-shim/capi/service/exports.map",
        description: "The sink's side of MYO, from Offlane",
        link_flags: "-lcoi_device",
    },
    Library {
        name: "atmi_runtime",
        major: 0,
        package: "offlane-atmi-runtime",
        exports: "atmi/capi/exports.map",
        description: "ATMI, from Offlane",
        link_flags: "",
    },
];

/// A C library that stands in for another project's, whose headers its programs are built with.
#[derive(Debug)]
struct Replacement {
    /// Its own, under `lib`, so that it shadows nothing by accident.
    folder: &'static str,
    name: &'static str,
    major: u32,
    package: &'static str,
    exports: &'static str,
}

const REPLACEMENTS: &[Replacement] = &[
    Replacement {
        folder: "gpu",
        name: "hsa-runtime64",
        major: 1,
        package: "offlane-gpu-capi",
        exports: "gpu-emu/capi/exports.map",
    },
    // Preloaded, it stands in for the C library's socket calls.
    Replacement {
        folder: "mpi",
        name: "offlane-mpi",
        major: 0,
        package: "offlane-mpi-preload",
        exports: "mpi-accel/preload/exports.map",
    },
    OPENMP,
];

const OPENMP: Replacement = Replacement {
    folder: "openmp",
    name: "offlane-openmp",
    major: 0,
    package: "offlane-openmp",
    exports: "offload-engine/openmp/exports.map",
};

/// `libomptarget` has a new soname in each release of LLVM. All of these lead to our one library.
const OPENMP_SONAMES: [&str; 4] = [
    "libomptarget.so.19.1",
    "libomptarget.so.20.1",
    "libomptarget.so.21.1",
    "libomptarget.so.22.1",
];

/// Folders of headers, each with its name under `include`. Programs reach what is in one both with
/// and without that name.
const HEADERS: &[(&str, &str)] = &[
    ("coi/capi/include", "intel-coi"),
    ("myo-shim/capi/include", "myo"),
    ("atmi/include", "atmi"),
    ("atmi/capi/include", "atmi"),
    ("gpu-emu/capi/include", "offlane"),
];

/// The package of each library, with its version script.
pub(crate) fn parts() -> impl Iterator<Item = (&'static str, &'static str)> {
    let replacements = REPLACEMENTS.iter().map(|it| (it.package, it.exports));
    LIBRARIES.iter().map(|it| (it.package, it.exports)).chain(replacements)
}

/// The files and folders that [`lay_out`]'s result depends on.
pub fn sources(workspace: &Workspace, built: &Built) -> io::Result<BTreeSet<PathBuf>> {
    let others = HEADERS.iter().map(|(folder, _)| *folder).chain(["Cargo.lock"]);
    let mut sources: BTreeSet<_> = others.map(|it| workspace.root.join(it)).collect();
    for (package, exports) in parts().chain([(audit::PACKAGE, audit::EXPORTS)]) {
        sources.insert(workspace.root.join(exports).with_file_name(""));
        // A rule for `make`, in which a space within a name is escaped.
        let rule = fs::read_to_string(built.archive(package)?.with_extension("d"))?;
        let rule = rule.replace("\\ ", "\0");
        sources.extend(rule.split_whitespace().skip(1).map(|it| it.replace('\0', " ").into()));
    }
    Ok(sources)
}

/// Links every library, and brings `lib` and `include` under `prefix` up to date.
///
/// What is up to date already is left alone, so programs may be running from it.
pub fn lay_out(workspace: &Workspace, built: &Built, prefix: &Path) -> io::Result<()> {
    let (lib, include) = (prefix.join("lib"), prefix.join("include"));
    fs::create_dir_all(lib.join("pkgconfig"))?;
    let install = |folder: &Path, name, major, package, exports| {
        let (archive, exports) = (built.archive(package)?, workspace.root.join(exports));
        let soname = format!("lib{name}.so.{major}");
        let output = folder.join(&soname);
        fs::create_dir_all(folder)?;
        if is_stale(&output, [&archive, &exports]) {
            link(&archive, &exports, &output)?;
        }
        alias(soname.as_ref(), &folder.join(format!("lib{name}.so")))
    };
    for library @ &Library { name, major, package, exports, .. } in LIBRARIES {
        install(&lib, name, major, package, exports)?;
        update(&lib.join(format!("pkgconfig/{name}.pc")), library.pkg_config().as_bytes())?;
    }
    for &Replacement { folder, name, major, package, exports } in REPLACEMENTS {
        install(&lib.join(folder), name, major, package, exports)?;
    }
    complete_openmp(workspace, built, &lib.join(OPENMP.folder))?;
    audit::lay_out(workspace, built, &lib.join("audit"))?;
    write_target_lists(&lib.join("gpu/targets"))?;
    for (source, name) in HEADERS {
        copy_tree(&workspace.root.join(source), &include.join(name))?;
        for entry in include.join(name).read_dir()? {
            let entry = entry?.file_name();
            alias(&Path::new(name).join(&entry), &include.join(entry))?;
        }
    }
    Ok(())
}

/// Gives each GPU model the list with which `rocm_agent_enumerator` reports that model alone.
fn write_target_lists(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    Target::models().try_for_each(|it| update(&folder.join(it.name), format!("{it}\n").as_bytes()))
}

/// Adds its other sonames, and the program that is its device, to the library's `folder`.
fn complete_openmp(workspace: &Workspace, built: &Built, folder: &Path) -> io::Result<()> {
    let library = folder.join(format!("lib{}.so.{}", OPENMP.name, OPENMP.major));
    let exports = workspace.root.join(OPENMP.exports);
    for output in OPENMP_SONAMES.map(|soname| folder.join(soname)) {
        if !output.exists() {
            forward(&library, &exports, &output)?;
        }
    }
    let (archive, exports) = (built.archive(OPENMP.package)?, exports.with_file_name("device.map"));
    let device = folder.join("offlane-openmp-device");
    if is_stale(&device, [&archive, &exports]) {
        link_program(&archive, &exports, "offlane_openmp_device", &device)?;
    }
    Ok(())
}

pub(crate) fn is_stale(output: &Path, inputs: [&Path; 2]) -> bool {
    let modified = |file: &Path| file.metadata().and_then(|metadata| metadata.modified()).ok();
    inputs.into_iter().any(|input| modified(output) <= modified(input))
}

pub(crate) fn alias(original: &Path, link: &Path) -> io::Result<()> {
    if link.is_symlink() { Ok(()) } else { symlink(original, link) }
}

fn update(file: &Path, contents: &[u8]) -> io::Result<()> {
    if fs::read(file).is_ok_and(|old| old == contents) { Ok(()) } else { fs::write(file, contents) }
}

impl Library {
    fn pkg_config(&self) -> String {
        let Self { name, description, link_flags, .. } = self;
        let version = env!("CARGO_PKG_VERSION");
        format!(
            "prefix=${{pcfiledir}}/../..\n\
             libdir=${{prefix}}/lib\n\
             includedir=${{prefix}}/include\n\n\
             Name: {name}\n\
             Description: {description}\n\
             Version: {version}\n\
             Cflags: -I${{includedir}}\n\
             Libs: -L${{libdir}} -l{name} {link_flags}\n"
        )
    }
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    if !from.is_dir() {
        return update(to, &fs::read(from)?);
    }
    fs::create_dir_all(to)?;
    from.read_dir()?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy_tree(&from.join(&name), &to.join(name))
    })
}
