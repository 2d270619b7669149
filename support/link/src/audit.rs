//! Linking the library of `LD_AUDIT`, which needs no other, and laying it out for every platform.
//!
//! Its path has `$PLATFORM` in it, so that a 32-bit process finds a library of its own kind.

use std::path::Path;
use std::{fs, io};

use crate::layout::{alias, is_stale};
use crate::{Built, Workspace, run, shared_library};

pub(crate) const PACKAGE: &str = "offlane-audit";
pub(crate) const PROFILE: &str = "freestanding";
pub(crate) const EXPORTS: &str = "cli/audit/exports.map";

const FILE: &str = "libofflane-audit.so";
const STUB: &str = "cli/audit/i386.s";

/// What `$PLATFORM` can be, each with the folder that has its library.
const PLATFORMS: [(&str, &str); 6] = [
    ("x86_64", "."),
    ("haswell", "."),
    ("xeon_phi", "."),
    ("i486", "i386"),
    ("i586", "i386"),
    ("i686", "i386"),
];

pub(crate) fn lay_out(workspace: &Workspace, built: &Built, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join("i386"))?;
    let (archive, exports) = (built.archive(PACKAGE)?, workspace.root.join(EXPORTS));
    let (library, stub) = (folder.join(FILE), folder.join("i386").join(FILE));
    if is_stale(&library, [&archive, &exports]) {
        let mut linker = shared_library(&exports, &library)?;
        // Without symbols, so that a debugger's breakpoint on `memcpy` or `execv` is not set here too.
        linker.args(["-nostdlib", "-s", "-Wl,--gc-sections,--undefined=la_version"]);
        run(linker.arg(archive))?;
    }
    let source = workspace.root.join(STUB);
    if is_stale(&stub, [&source, &exports]) {
        run(shared_library(&exports, &stub)?.args(["-m32", "-nostdlib"]).arg(source))?;
    }
    PLATFORMS.iter().try_for_each(|(name, real)| alias(real.as_ref(), &folder.join(name)))
}
