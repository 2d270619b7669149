//! The tarball and the Debian package. Both are `target/dist` without its debug information.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};

use crate::shell::{command, run};
use crate::tools;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Where the Debian package installs the command and the files that it finds relative to its own
/// path.
const HOME: &str = "/usr/lib/offlane";

/// Makes both in `folder`. `level` is gzip's.
pub(crate) fn make(dist: &Path, folder: &Path, level: u8) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir(folder)?;
    let name = format!("offlane-{VERSION}-x86_64-linux");
    let home = folder.join(&name);
    run(command("cp", ["-a"]).arg(dist).arg(&home))?;
    offlane_link::strip(&home)?;
    make_readable(&home)?;
    let (file, gzip) = (format!("{name}.tar.gz"), format!("gzip -n{level}"));
    let words = ["--owner=0", "--group=0", "--sort=name", "-I", &gzip, "-cf", &file, &name];
    run(command("tar", words).current_dir(folder))?;

    if !tools::works(command("dpkg-deb", ["--version"])) {
        eprintln!("There is no dpkg-deb here, so no Debian package is made.");
        return Ok(fs::remove_dir_all(home)?);
    }
    let root = folder.join("root");
    lay_out_debian(&home, &root)?;
    make_readable(&root)?;
    let words = ["--root-owner-group", "-Zgzip", &format!("-z{level}"), "--build", "root", "."];
    run(command("dpkg-deb", words).current_dir(folder).stdout(std::io::stderr()))?;
    Ok(fs::remove_dir_all(root)?)
}

/// Makes everything in `folder` readable by all, whatever the builder's umask is.
fn make_readable(folder: &Path) -> Result<()> {
    run(command("chmod", ["-R", "u=rwX,go=rX,g-s"]).arg(folder))
}

/// Moves `home` into `root`.
fn lay_out_debian(home: &Path, root: &Path) -> Result<()> {
    let place = |path: &str| -> Result<_> {
        let path = root.join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        Ok(path)
    };
    for page in home.join("share/man/man1").read_dir()? {
        run(command("gzip", ["-9n"]).arg(page?.path()))?;
    }
    for file in home.join("lib/pkgconfig").read_dir()? {
        let file = file?;
        let text = fs::read_to_string(file.path())?.replace("/../..", "/../offlane");
        fs::write(place(&format!("/usr/lib/pkgconfig/{}", file.file_name().display()))?, text)?;
    }
    fs::rename(home.join("share"), place("/usr/share")?)?;
    fs::rename(home, place(HOME)?)?;
    symlink("../lib/offlane/bin/offlane", place("/usr/bin/offlane")?)?;
    fs::write(place("/etc/ld.so.conf.d/offlane.conf")?, format!("{HOME}/lib\n"))?;
    fs::write(place("DEBIAN/triggers")?, "activate-noawait ldconfig\n")?;
    Ok(fs::write(place("DEBIAN/control")?, control()?)?)
}

fn control() -> Result<String> {
    // What is linked here needs symbols as new as this machine's.
    let glibc = String::from_utf8(command("getconf", ["GNU_LIBC_VERSION"]).output()?.stdout)?;
    let glibc = glibc.trim().strip_prefix("glibc ").context("getconf does not know glibc")?;
    Ok(format!(
        "Package: offlane\n\
         Version: {VERSION}\n\
         Architecture: amd64\n\
         Maintainer: The Offlane project\n\
         Section: devel\n\
         Priority: optional\n\
         Depends: libc6 (>= {glibc}), libgcc-s1\n\
         Description: runs accelerator code without the accelerator\n \
         OpenMP, HIP and OpenACC programs run on device processes or an emulated\n \
         AMD GPU, and their faults are reported by line. It also has the COI, MYO\n \
         and ATMI libraries, and carries MPI between containers in shared memory.\n"
    ))
}
