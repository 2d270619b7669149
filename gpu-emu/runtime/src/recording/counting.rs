//! Counting for `--coverage`, `--profile` and `--report`.
//!
//! The counts are kept in rows of a shared file, with one row for each kernel and each counter that
//! it has reached. A worker adds its counts to the rows when it leaves a dispatch, and ten times a
//! second, so a process that dies loses very few.

use std::collections::hash_map::Entry as MapEntry;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use foldhash::HashMap;
use hsa_sys::hsa_agent_t;
use offlane_isa::{Instrument, Launch};
use offlane_profile::{Counts, Reading, RunCounter, TrafficCounter};
use offlane_report::AddressSpace;
use offlane_report::records::{Entry, Records, Row};
use offlane_settings::Counted;
use parking_lot::Mutex;

use super::Store;
use crate::analysis::{Analyser, Analysis};
use crate::loader::{Kernel, Object};
use crate::memory::Memory;
use crate::status::tell_once;
use crate::topology::Topology;

/// Rows come this many pages at a time, which keeps the mappings few.
const PAGES: usize = 16;

/// The first half of a row: the ids of a kernel's name and of a code object, an address in that, and a
/// reading's kind. The second half has its sums.
type Key = [u64; 4];

pub(crate) struct Counting {
    store: Store,
    wanted: Counted,
    rows: Mutex<Rows>,
}

#[derive(Default)]
struct Rows {
    used: HashMap<Key, Row<8>>,
    free: Vec<Row<8>>,
}

struct DispatchCounts {
    counting: Arc<Counting>,
    kernel: Arc<Kernel>,
    /// Kept, since the client may unload it as soon as its last wave has ended.
    object: Option<Arc<Object>>,
}

impl Counting {
    /// `None` unless the command wants counts.
    pub(crate) fn from_environment(
        topology: &Topology,
        memory: &Arc<Memory>,
    ) -> Result<Option<Arc<Self>>, String> {
        let Some((folder, wanted)) = offlane_settings::counts() else { return Ok(None) };
        let store = Store::new(Records::at(folder), memory);
        let counting = Self { store, wanted, rows: Mutex::default() };
        counting.describe_process(topology).map_err(|error| counting.failure(&error))?;
        Ok(Some(Arc::new(counting)))
    }

    /// HIP loads a source file's kernels only when one of them is launched. So that the others show as
    /// not covered, the command looks for the code of these GPUs in the files of this process.
    fn describe_process(&self, topology: &Topology) -> io::Result<()> {
        for target in topology.agents.iter().filter_map(|it| it.target_id.as_ref()) {
            self.store.records.add(Entry::Target, target.to_string().as_bytes())?;
        }
        let space = AddressSpace::of_this_process();
        space.files().into_keys().try_for_each(|path| self.add_file(path))
    }

    fn add_file(&self, path: &Path) -> io::Result<()> {
        if self.wanted.coverage {
            self.store.records.add(Entry::File, path.as_os_str().as_bytes())?;
        }
        Ok(())
    }

    /// Records a loaded code object, so that its kernels appear in the coverage even if none of
    /// them runs.
    pub(crate) fn loaded(&self, object: &Object) {
        if self.wanted.coverage {
            self.abandon_on_error(self.store.code(object).map(drop));
            object.source.file.iter().for_each(|path| self.abandon_on_error(self.add_file(path)));
        }
    }

    fn add(&self, rows: &mut Rows, key: Key, sums: [u64; 4]) -> io::Result<()> {
        let row = match rows.used.entry(key) {
            MapEntry::Occupied(entry) => entry.into_mut(),
            MapEntry::Vacant(entry) => {
                if rows.free.is_empty() {
                    rows.free = self.store.records.add_rows(PAGES)?;
                }
                let row = rows.free.pop().ok_or(io::ErrorKind::StorageFull)?;
                // The first word says that the row is in use, so it is stored last.
                row.iter().zip(key).rev().for_each(|(word, part)| word.store(part, Release));
                entry.insert(row)
            }
        };
        for (word, sum) in row[key.len()..].iter().zip(sums) {
            word.store(word.load(Relaxed).wrapping_add(sum), Relaxed);
        }
        Ok(())
    }

    fn failure(&self, error: &io::Error) -> String {
        let folder = self.store.records.path();
        format!(
            "cannot add counts to {folder:?}: {error}; `offlane` must outlive this process, share \
             its user and its files, and have room in TMPDIR"
        )
    }

    /// On an error, renames the folder of records, so that the command fails instead of writing
    /// incomplete counts.
    fn abandon_on_error(&self, result: io::Result<()>) {
        if let Err(error) = result {
            tell_once("counts", self.failure(&error));
            let folder = self.store.records.path();
            let _ = std::fs::rename(folder, folder.with_extension("incomplete"));
        }
    }
}

impl Analyser for Counting {
    fn begin(
        self: Arc<Self>,
        kernel: &Arc<Kernel>,
        _: &Launch,
        _: hsa_agent_t,
    ) -> Arc<dyn Analysis> {
        let object = self.store.object_at(kernel.entry);
        Arc::new(DispatchCounts { counting: self, kernel: kernel.clone(), object })
    }
}

impl Analysis for DispatchCounts {
    fn instruments(self: Arc<Self>) -> Vec<Arc<dyn Instrument>> {
        match (self.kernel.is_blit(), self.counting.wanted.profile) {
            (true, _) => Vec::new(),
            (false, false) => vec![Arc::new(RunCounter)],
            (false, true) => vec![Arc::new(RunCounter), Arc::new(TrafficCounter)],
        }
    }

    fn take_counts(&self, counts: &mut Counts) {
        self.counting.abandon_on_error(self.record(counts));
    }
}

impl DispatchCounts {
    fn record(&self, counts: &mut Counts) -> io::Result<()> {
        let Counting { store, wanted, rows } = &*self.counting;
        let needs_lines = wanted.coverage || wanted.profile;
        let image = |object: &Object| {
            let code = if needs_lines { store.code(object)? } else { 0 };
            io::Result::Ok((code, object.image.clone()))
        };
        let mut readings = Vec::new();
        counts.drain(|address, reading| readings.push((address, reading)));
        let (kernel, mut rows) = (store.records.add_name(&self.kernel.name)?, rows.lock());
        let (mut code, mut range) = self.object.as_deref().map_or(Ok((0, 0..0)), image)?;
        for (address, Reading { kind, sums }) in readings {
            if !range.contains(&address) {
                (code, range) = store.object_at(address).as_deref().map_or(Ok((0, 0..0)), image)?;
            }
            self.counting.add(&mut rows, [kernel, code, address - range.start, kind], sums)?;
        }
        Ok(())
    }
}
