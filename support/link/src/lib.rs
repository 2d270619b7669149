//! Turns Offlane's staticlibs into shared libraries, and lays them out with their headers.
//!
//! A `cdylib` cannot have symbol versions: its version script is ignored or refused. So each C
//! library is a staticlib, which the C compiler links with the script and the soname.

mod cargo;
mod layout;

use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

pub use cargo::{Built, Workspace};
pub use layout::{LIBRARIES, Library, lay_out};

/// Links the staticlib `archive` into `output`, whose file name becomes its soname.
///
/// Only what the version script `exports` names is visible.
pub fn link(archive: &Path, exports: &Path, output: &Path) -> io::Result<()> {
    run(linker(exports, output)?
        .arg("-Wl,--whole-archive")
        .arg(archive)
        .args(["-Wl,--no-whole-archive,--gc-sections,--no-undefined-version,--as-needed"])
        .args(["-lgcc_s", "-lpthread", "-ldl", "-lrt", "-lm"]))
}

/// Makes `output`, which has the versions of `exports` and no code, and loads `library` from beside it.
///
/// A symbolic link would do on the library path, but a preload needs the right soname.
fn forward(library: &Path, exports: &Path, output: &Path) -> io::Result<()> {
    run(linker(exports, output)?
        .args(["-nostdlib", "-Wl,--undefined-version,--no-as-needed"])
        .arg("-Wl,--enable-new-dtags,-rpath,$ORIGIN")
        .arg(library))
}

fn linker(exports: &Path, output: &Path) -> io::Result<Command> {
    let soname = output.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = Command::new(std::env::var_os("CC").unwrap_or(OsString::from("cc")));
    command
        // Its threads would outlive a `dlclose`.
        .args(["-shared", "-Wl,-z,defs,-z,nodelete,-z,relro,-z,now,-z,noexecstack"])
        .args(["-Xlinker", "--version-script", "-Xlinker"])
        .arg(exports)
        .args(["-Xlinker", "-soname", "-Xlinker"])
        .arg(soname)
        .arg("-o")
        .arg(output);
    Ok(command)
}

fn run(command: &mut Command) -> io::Result<()> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(io::Error::other(format!("{command:?} failed with {status}"))),
        Err(error) => {
            Err(io::Error::new(error.kind(), format!("cannot start {command:?}: {error}")))
        }
    }
}
