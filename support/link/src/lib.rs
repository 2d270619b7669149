//! Turns Offlane's staticlibs into shared libraries, and lays them out with their headers.
//!
//! A `cdylib` cannot have symbol versions: its version script is ignored or refused. So each C
//! library is a staticlib, which the C compiler links with the script and the soname.

mod audit;
mod cargo;
mod layout;

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;

pub use cargo::{Built, CARRY, Workspace};
pub use layout::{LIBRARIES, Library, lay_out, sources};

/// Links the staticlib `archive` into `output`, whose file name becomes its soname.
///
/// Only what the version script `exports` names is visible.
pub fn link(archive: &Path, exports: &Path, output: &Path) -> io::Result<()> {
    run(shared_library(exports, output)?.args(all_of(archive)))
}

/// Takes the debug information out of every program and library under `path`. Symbols stay, for reports.
pub fn strip(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    if metadata.is_dir() {
        return path.read_dir()?.try_for_each(|entry| strip(&entry?.path()));
    }
    let mut magic = [0; 4];
    if metadata.is_file()
        && File::open(path)?.read_exact(&mut magic).is_ok()
        && magic == *b"\x7fELF"
    {
        run(Command::new("strip").arg("--strip-debug").arg(path))?;
    }
    Ok(())
}

/// Links `archive` into a program that starts at its function `main`, and lends `exports` to the
/// libraries that it loads.
fn link_program(archive: &Path, exports: &Path, main: &str, output: &Path) -> io::Result<()> {
    let start = format!("-Wl,--export-dynamic,--defsym=main={main}");
    run(linker(exports, output).args(["-pie", &start]).args(all_of(archive)))
}

/// Makes `output`, which has the versions of `exports` and no code, and loads `library` from beside it.
///
/// A symbolic link would do on the library path, but a preload needs the right soname.
fn forward(library: &Path, exports: &Path, output: &Path) -> io::Result<()> {
    run(shared_library(exports, output)?
        .args(["-nostdlib", "-Wl,--undefined-version,--no-as-needed"])
        .arg("-Wl,--enable-new-dtags,-rpath,$ORIGIN")
        .arg(library))
}

fn all_of(archive: &Path) -> impl Iterator<Item = &OsStr> {
    let rest = "-Wl,--no-whole-archive,--gc-sections,--no-undefined-version,--as-needed \
        -lgcc_s -lpthread -ldl -lrt -lm";
    ["-Wl,--whole-archive".as_ref(), archive.as_os_str()]
        .into_iter()
        .chain(rest.split(' ').map(OsStr::new))
}

fn shared_library(exports: &Path, output: &Path) -> io::Result<Command> {
    let soname = output.file_name().ok_or(io::ErrorKind::InvalidInput)?;
    let mut command = linker(exports, output);
    // Its threads would outlive a `dlclose`.
    command.args(["-shared", "-Wl,-z,defs,-z,nodelete", "-Xlinker", "-soname", "-Xlinker"]);
    command.arg(soname);
    Ok(command)
}

fn linker(exports: &Path, output: &Path) -> Command {
    let mut command = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
    command.arg("-Wl,-z,relro,-z,now,-z,noexecstack").arg("-o").arg(output);
    command.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(exports);
    command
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
