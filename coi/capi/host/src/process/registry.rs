//! Finding what an image links: among the registered libraries first, and then on the search path.
//!
//! A registered library is copied into an anonymous file, which stays open until the host exits.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use offlane_coi_common::argument::{Text, filled};
use offlane_coi_common::loading::{self, Linkage, SearchPath};
use offlane_coi_common::{Result, Status, guard};
use parking_lot::Mutex;

/// The latest library with each soname is used. Earlier ones keep their descriptors open, because
/// the dynamic linker identifies libraries by path, and would mistake a new file with a reused
/// descriptor for the old one.
static REGISTERED: Mutex<BTreeMap<String, Vec<File>>> = Mutex::new(BTreeMap::new());

/// A library that an image needs, and that the sink might not find by itself.
pub(super) struct Needed {
    pub(super) name: String,
    /// A path that is valid in the sink too.
    pub(super) path: PathBuf,
    registered: bool,
}

/// What `linkage` needs, directly or not, each after what it needs in turn.
pub(super) fn needed(linkage: Linkage, search: &SearchPath) -> Result<Vec<Needed>> {
    fn visit(
        linkage: Linkage,
        search: &SearchPath,
        seen: &mut HashSet<String>,
        found: &mut Vec<Needed>,
    ) -> Result {
        for name in linkage.needed {
            let descriptor =
                REGISTERED.lock().get(&name).and_then(|files| files.last()).map(File::as_raw_fd);
            let path =
                descriptor.map(|number| format!("/proc/{}/fd/{number}", std::process::id()).into());
            if let Some(path) = path.or_else(|| search.find(&name))
                && seen.insert(name.clone())
            {
                visit(Linkage::of(&loading::read(&path)?)?, search, seen, found)?;
                found.push(Needed { name, path, registered: descriptor.is_some() });
            }
        }
        Ok(())
    }
    let mut found = Vec::new();
    visit(linkage, search, &mut HashSet::new(), &mut found).map(|()| found)
}

/// What a new sink must preload: `SINK_LD_PRELOAD`, and the registered libraries that it links.
pub(super) fn preloads(linkage: Linkage, search: &SearchPath) -> Result<Vec<OsString>> {
    let needed = needed(linkage, search)?.into_iter().rev().filter(|library| library.registered);
    Ok(offlane_settings::sink_preloads()
        .into_iter()
        .chain(needed.map(|library| library.path.into()))
        .collect())
}

fn keep(image: &[u8]) -> Result<(String, File)> {
    let soname =
        Linkage::of(image).ok().and_then(|linkage| linkage.soname).ok_or(Status::OutOfRange)?;
    let file = offlane_channel::check_file_size(image.len() as u64)
        .and_then(|()| offlane_channel::memory_file("offlane-library"))
        .and_then(|mut file| file.write_all(image).map(|()| file))
        .map_err(|error| {
            Status::ResourceExhausted.because(format_args!("cannot keep {soname}: {error}"))
        })?;
    Ok((soname, file))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn COIProcessRegisterLibraries(
    count: u32,
    images: *const *const u8,
    sizes: *const u64,
    origins: *const Text,
    origin_offsets: *const u64,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes `count` images and their sizes.
        let images = unsafe {
            let pairs = filled(images, count)?.iter().zip(filled(sizes, count)?);
            pairs.map(|(&image, &size)| filled(image, size)).collect::<Result<Vec<_>>>()?
        };
        Status::ArgumentMismatch.when(origins.is_null() != origin_offsets.is_null())?;
        for (soname, file) in images.into_iter().map(keep).collect::<Result<Vec<_>>>()? {
            REGISTERED.lock().entry(soname).or_default().push(file);
        }
        Ok(())
    })
}
