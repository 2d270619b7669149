//! The C libraries that are embedded in the command, and unpacked on first use.
//!
//! Invariants:
//! - Programs will run what is unpacked, so it goes only where nobody else can write.
//! - A folder is named after its contents, and appears whole or not at all.

use std::fs::{self, DirBuilder, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Result, bail, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use tar::Archive;

/// A tar archive of the libraries. It is empty if the command was built without them.
static ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libraries.tar"));

const NAME: &str = concat!(env!("CARGO_PKG_VERSION"), "-", env!("LIBRARIES_DIGEST"));

const WRITABLE_BY_OTHERS: u32 = 0o022;

/// The folder that has the unpacked `lib` and `include`, or `None` if no libraries are embedded.
pub(super) fn unpacked() -> Option<Result<PathBuf>> {
    (!ARCHIVE.is_empty()).then(|| unpack_in_first(ARCHIVE, &stores()))
}

/// The folders in which the libraries may be unpacked, the best first. A cache folder will not do,
/// since programs are linked against them.
fn stores() -> Vec<PathBuf> {
    let folder = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let data = folder("XDG_DATA_HOME").or_else(|| Some(folder("HOME")?.join(".local/share")));
    let temporary = folder("TMPDIR").unwrap_or("/tmp".into());
    let temporary = temporary.join(format!("offlane-{}", geteuid().as_raw()));
    data.map(|it| it.join("offlane")).into_iter().chain([temporary]).collect()
}

fn unpack_in_first(archive: &[u8], stores: &[PathBuf]) -> Result<PathBuf> {
    let mut failures = Vec::new();
    for store in stores {
        match unpack(archive, store) {
            Ok(home) => return Ok(home),
            Err(error) => failures.push(format!("{store:?} ({error:#})")),
        }
    }
    bail!(
        "the C libraries cannot be unpacked in {}; set XDG_DATA_HOME to a folder of your own",
        failures.join(" or ")
    )
}

fn unpack(archive: &[u8], store: &Path) -> Result<PathBuf> {
    create_private(store)?;
    let home = store.join(NAME);
    if is_whole(archive, &home)? {
        return Ok(home);
    }
    // The ranks of an MPI job all get here at once.
    let turn = File::create(store.join("lock"))?;
    turn.lock()?;
    if !is_whole(archive, &home)? {
        let staged = store.join("staged");
        remove(&staged)?;
        Archive::new(archive).unpack(&staged)?;
        remove(&home)?;
        fs::rename(staged, &home)?;
    }
    Ok(home)
}

/// Makes `store`, and refuses one that is unsafe or that libraries cannot be loaded from.
fn create_private(store: &Path) -> Result<()> {
    let is_separator = |byte| b" :;".contains(byte);
    let is_split = store.as_os_str().as_bytes().iter().any(is_separator);
    ensure!(!is_split, "the dynamic linker would split that path");
    DirBuilder::new().recursive(true).mode(0o700).create(store)?;
    // In a common folder, somebody else may have put a link there.
    let (link, folder) = (store.symlink_metadata()?, store.metadata()?);
    let is_private = [link.uid(), folder.uid()] == [geteuid().as_raw(); 2]
        && folder.mode() & WRITABLE_BY_OTHERS == 0;
    ensure!(is_private, "another user can write there");
    ensure!(!statvfs(store)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
    Ok(())
}

/// Whether every file is there with its right size. A cleaner of old files may have removed some,
/// or a power cut may have truncated them.
fn is_whole(archive: &[u8], home: &Path) -> io::Result<bool> {
    for entry in Archive::new(io::Cursor::new(archive)).entries_with_seek()? {
        let entry = entry?;
        let found = home.join(entry.path()?).symlink_metadata();
        if !found.is_ok_and(|it| !it.is_file() || it.len() == entry.size()) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn remove(folder: &Path) -> io::Result<()> {
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn archive() -> Vec<u8> {
        let (mut archive, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
        header.set_size(4);
        header.set_mode(0o644);
        archive.append_data(&mut header, "lib/one", &b"code"[..]).unwrap();
        archive.into_inner().unwrap()
    }

    #[test]
    fn racing_commands_all_find_it_whole_and_damage_is_mended() {
        let folder = tempfile::tempdir().unwrap();
        let read = || fs::read(unpack(&archive(), folder.path()).unwrap().join("lib/one")).unwrap();
        std::thread::scope(|scope| {
            (0..8).for_each(|_| _ = scope.spawn(|| assert_eq!(read(), b"code")));
        });
        File::create(folder.path().join(NAME).join("lib/one")).unwrap();
        assert_eq!(read(), b"code");
    }

    #[test]
    fn a_store_that_is_unsafe_or_useless_is_passed_over_and_named() {
        let folder = tempfile::tempdir().unwrap();
        let stores = ["common", "a:b", "own"].map(|name| folder.path().join(name));
        fs::create_dir(&stores[0]).unwrap();
        fs::set_permissions(&stores[0], fs::Permissions::from_mode(0o777)).unwrap();
        assert_eq!(unpack_in_first(&archive(), &stores).unwrap(), stores[2].join(NAME));
        let error = unpack_in_first(&archive(), &stores[..2]).unwrap_err();
        offlane_tests::assert_contains(error, &["another user", "would split", "XDG_DATA_HOME"]);
        assert_eq!(stores[0].read_dir().unwrap().count(), 0);
    }
}
