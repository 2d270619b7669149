//! A cache of parsed files, so that a thousand findings do not read the same file a thousand times.
//!
//! It is enabled only in `offlane check` and the processes under it. Other processes write few
//! reports, and should not keep files open.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The most files that the cache keeps. When it is full, the least recently used file is dropped.
const CAPACITY: usize = 32;

pub(crate) static IS_ENABLED: AtomicBool = AtomicBool::new(false);

/// A file's device, inode, size and time of change.
type Version = (u64, u64, u64, i64, i64);

/// The latest to be used is last.
pub(crate) struct FileCache<T>(Mutex<Vec<(Version, T)>>);

impl<T> FileCache<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    /// Lends `work` what `open` makes of the file at `path`, now or at an earlier call.
    pub(crate) fn with<R>(
        &self,
        path: &Path,
        open: impl FnOnce() -> T,
        work: impl FnOnce(&T) -> R,
    ) -> R {
        let file = IS_ENABLED.load(Relaxed).then(|| path.metadata().ok()).flatten();
        // This does not wait for the lock, since in a forked child its holder may no longer exist.
        let (Some(file), Ok(mut kept)) = (file, self.0.try_lock()) else { return work(&open()) };
        let version = (file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec());
        let known = kept.iter().position(|(other, _)| *other == version);
        let entry = known.map_or_else(|| (version, open()), |index| kept.remove(index));
        if kept.len() == CAPACITY {
            kept.remove(0);
        }
        work(&kept.push_mut(entry).1)
    }
}

#[test]
fn a_file_is_read_again_only_when_it_has_changed() {
    IS_ENABLED.store(true, Relaxed);
    let (cache, file, mut reads) = (FileCache::new(), tempfile::NamedTempFile::new().unwrap(), 0);
    for text in ["first", "changed"] {
        std::fs::write(&file, text).unwrap();
        for _ in 0..3 {
            let open = || std::fs::read_to_string(&file).inspect(|_| reads += 1).unwrap();
            assert_eq!(cache.with(file.path(), open, String::clone), text);
        }
    }
    assert_eq!(reads, 2);
}
