//! Virtual memory management: reserved addresses, physical memory, and mappings of the one to the other.
//!
//! A reservation is pages that are not in the memory table, and physical memory is a file that can be
//! mapped over them. A mapping enters the table once any agent has access to it. Adjacent mappings
//! with the same rights share one entry there. This module's lock is taken before the table's.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use hsa_sys::*;
use offlane_report::Size;
use parking_lot::Mutex;

use super::{
    Allocation, AllocationSummary, GRANULE, Memory, Pages, Role, SharedFile, charge, overlapping,
    refund,
};
use crate::handles;
use crate::status::{Result, ensure, refuse, require};
use crate::topology::Pool;

#[derive(Default)]
pub(crate) struct VirtualMemory(Mutex<State>);

#[derive(Default)]
struct State {
    /// By their start, with the size that was asked for.
    reservations: BTreeMap<u64, (Arc<Pages>, u64)>,
    mappings: BTreeMap<u64, Mapping>,
    /// With the number of times that each has yet to be released.
    handles: HashMap<u64, (Arc<Physical>, u64)>,
}

pub(crate) struct Physical {
    handle: u64,
    file: SharedFile,
    pub(crate) pool: Arc<Pool>,
    pub(crate) kind: hsa_amd_memory_type_t,
    /// The bytes that it takes of its pool, which are none if it was imported.
    charged: u64,
}

#[derive(Clone)]
pub(crate) struct Mapping {
    pub(crate) range: Range<u64>,
    pub(crate) physical: Arc<Physical>,
    pub(crate) access: HashMap<hsa_agent_t, hsa_access_permission_t>,
}

impl Drop for Physical {
    fn drop(&mut self) {
        refund(&self.pool, self.charged);
    }
}

impl Physical {
    /// A descriptor of its own, for another process.
    pub(crate) fn export(&self) -> Result<File> {
        self.file.as_file().try_clone().map_err(|error| {
            refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, format!("cannot export GPU memory: {error}"))
        })
    }
}

/// These bytes, which must be whole pages.
fn whole_pages(start: u64, size: u64) -> Result<Range<u64>> {
    require(size > 0 && (start | size).is_multiple_of(GRANULE))?;
    Ok(start..start.checked_add(size).ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?)
}

impl State {
    /// The reservation that holds all of `range`.
    fn reservation(&self, range: &Range<u64>) -> Result<Arc<Pages>> {
        let below =
            self.reservations.range(..=range.start).next_back().map(|(_, (pages, _))| pages);
        below
            .filter(|it| range.end <= it.range().end)
            .cloned()
            .ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)
    }

    /// A mapping that has a byte in `range`.
    fn mapping(&self, range: Range<u64>) -> Option<&Mapping> {
        let last = self.mappings.range(..range.end).next_back().map(|(_, it)| it);
        last.filter(|it| range.start < it.range.end)
    }

    /// The mappings that make up exactly `range`, which may lie in adjacent reservations.
    fn tiling(&self, range: Range<u64>) -> Result<Vec<Range<u64>>> {
        let parts =
            Vec::from_iter(self.mappings.range(range.clone()).map(|(_, it)| it.range.clone()));
        let end = parts.iter().try_fold(range.start, |at, it| (it.start == at).then_some(it.end));
        ensure(end == Some(range.end), HSA_STATUS_ERROR_INVALID_ALLOCATION).map(|()| parts)
    }

    fn hold(&mut self, physical: Arc<Physical>) -> u64 {
        let handle = physical.handle;
        self.handles.entry(handle).or_insert((physical, 0)).1 += 1;
        handle
    }
}

impl VirtualMemory {
    pub(crate) fn reserve(
        &self,
        memory: &Memory,
        size: u64,
        alignment: u64,
        hint: u64,
    ) -> Result<u64> {
        let pages = memory.aligned_pages(size, alignment, hint)?;
        let start = pages.range().start;
        self.0.lock().reservations.insert(start, (Arc::new(pages), size));
        Ok(start)
    }

    /// The reservation that holds `address`.
    pub(crate) fn reservation_at(&self, address: u64) -> Option<Range<u64>> {
        self.0.lock().reservation(&(address..address.saturating_add(1))).ok().map(|it| it.range())
    }

    pub(crate) fn free(&self, start: u64, size: u64) -> Result {
        let mut state = self.0.lock();
        let (pages, reserved) =
            state.reservations.get(&start).ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        require(size == *reserved)?;
        ensure(state.mapping(pages.range()).is_none(), HSA_STATUS_ERROR_RESOURCE_FREE)?;
        state.reservations.remove(&start);
        Ok(())
    }

    pub(crate) fn create(
        &self,
        pool: &Arc<Pool>,
        size: u64,
        kind: hsa_amd_memory_type_t,
    ) -> Result<u64> {
        whole_pages(0, size)?;
        let charged = charge(pool, size)?;
        let file = SharedFile::create(size).inspect_err(|_| refund(pool, charged))?;
        let physical =
            Physical { handle: handles::fresh(), file, pool: pool.clone(), kind, charged };
        Ok(self.0.lock().hold(Arc::new(physical)))
    }

    /// Takes what [`Physical::export`] gave, as memory of `pool`.
    pub(crate) fn import(&self, file: &File, pool: &Arc<Pool>) -> Result<u64> {
        let file = file.try_clone().and_then(SharedFile::adopt).map_err(|error| {
            let reason = format!("cannot import GPU memory from that descriptor: {error}");
            refuse(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS, reason)
        })?;
        let physical = Physical {
            handle: handles::fresh(),
            file,
            pool: pool.clone(),
            kind: MEMORY_TYPE_PINNED,
            charged: 0,
        };
        Ok(self.0.lock().hold(Arc::new(physical)))
    }

    pub(crate) fn physical(&self, handle: u64) -> Result<Arc<Physical>> {
        let found = self.0.lock().handles.get(&handle).map(|(it, _)| it.clone());
        found.ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)
    }

    /// The handle of what is mapped at `address`, which must then be released once more.
    pub(crate) fn retain(&self, address: u64) -> Result<u64> {
        let physical = self.mapping_at(address)?.physical;
        Ok(self.0.lock().hold(physical))
    }

    /// The memory itself lasts for as long as it is mapped.
    pub(crate) fn release(&self, handle: u64) -> Result {
        let mut state = self.0.lock();
        let (_, holds) =
            state.handles.get_mut(&handle).ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)?;
        *holds -= 1;
        if *holds == 0 {
            state.handles.remove(&handle);
        }
        Ok(())
    }

    pub(crate) fn map(&self, start: u64, size: u64, offset: u64, handle: u64) -> Result {
        let physical = self.physical(handle).or(Err(HSA_STATUS_ERROR_INVALID_ARGUMENT))?;
        require(whole_pages(offset, size)?.end <= physical.file.size())?;
        let (mut state, range) = (self.0.lock(), whole_pages(start, size)?);
        require(state.mapping(range.clone()).is_none())?;
        state.reservation(&range)?.map_file(range.clone(), &physical.file, offset).map_err(
            |error| {
                let reason = format!(
                    "cannot map {} at {start:#x}: {error}; check vm.max_map_count",
                    Size(size)
                );
                refuse(HSA_STATUS_ERROR_OUT_OF_RESOURCES, reason)
            },
        )?;
        state.mappings.insert(start, Mapping { range, physical, access: HashMap::default() });
        Ok(())
    }

    pub(crate) fn mapping_at(&self, address: u64) -> Result<Mapping> {
        let found = self.0.lock().mapping(address..address.saturating_add(1)).cloned();
        found.ok_or(HSA_STATUS_ERROR_INVALID_ALLOCATION)
    }

    pub(crate) fn unmap(&self, memory: &Memory, start: u64, size: u64) -> Result {
        let mut state = self.0.lock();
        for range in state.tiling(whole_pages(start, size)?)? {
            let pages = state.reservation(&range)?;
            memory.set_rights(&pages, range.clone(), None);
            pages.map_zeros(range.clone()).or(Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES))?;
            state.mappings.remove(&range.start);
        }
        Ok(())
    }

    /// As with any allocation, what one agent may do, all may.
    pub(crate) fn set_access(
        &self,
        memory: &Memory,
        start: u64,
        size: u64,
        changes: &[hsa_amd_memory_access_desc_t],
    ) -> Result {
        let mut state = self.0.lock();
        for range in state.tiling(whole_pages(start, size)?)? {
            let pages = state.reservation(&range)?;
            let Some(Mapping { access, .. }) = state.mappings.get_mut(&range.start) else {
                continue;
            };
            access.extend(changes.iter().map(|it| (it.agent_handle, it.permissions)));
            access.retain(|_, permission| *permission != HSA_ACCESS_PERMISSION_NONE);
            let is_writable = access.values().map(|&it| it != HSA_ACCESS_PERMISSION_RO).max();
            memory.set_rights(&pages, range, is_writable);
        }
        Ok(())
    }
}

impl Memory {
    /// Makes `range` of a reservation writable, read-only, or for `None` unreachable. A running kernel
    /// never finds the rest missing, since the table changes in one step.
    fn set_rights(&self, pages: &Arc<Pages>, range: Range<u64>, rights: Option<bool>) {
        let (mut table, all) = (self.table.write(), pages.range());
        let near = (range.start - 1).max(all.start)..(range.end + 1).min(all.end);
        let old: Vec<Arc<Allocation>> = overlapping(&table.owned, near).cloned().collect();
        let mut runs = rangemap::RangeMap::new();
        for run in &old {
            table.owned.remove(&run.start);
            run.end_checks();
            runs.insert(run.start..run.end, run.is_writable(false));
        }
        let lost =
            old.iter().find(|it| rights.is_none() && (it.start..it.end).contains(&range.start));
        match lost.map(|it| AllocationSummary {
            start: range.start,
            size: range.end - range.start,
            ..it.freed_summary()
        }) {
            Some(summary) => self.remember(&mut table, summary),
            None => self.move_generation_on(),
        }
        runs.remove(range.clone());
        runs.extend(rights.map(|is_writable| (range, is_writable)));
        for (run, is_writable) in runs {
            let run =
                self.part_of(pages, run.clone(), run.end - run.start, Role::Mapped { is_writable });
            table.owned.insert(run.start, run);
        }
    }
}
