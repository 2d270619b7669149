//! The checker's part in the findings about order: it tells the [monitor](super::monitor) which of the host's
//! bytes to watch, and gives an [examined](super::tasks) directive its effects.

use std::cell::LazyCell;
use std::ops::Range;

use offlane_report::findings::Kind;

use super::bounds::Bound;
use super::checker::Checker;
use super::host::memory;
use super::monitor::{self, EndedLaunch, Reader, TaskCopy, ThreadId};
use super::protocol::{KernelId, PAGE, Sample, append, by_page, hull, length, overlap};
use super::stack;
use super::tasks::{self, Actor, Effect, Side};
use super::tracked::Tracked;
use crate::block::Purpose;
use crate::item::MapType;
use crate::observer::Kernel;
use crate::source::Site;
use crate::target::Target;
use crate::transfer::{Direction, Transfer};

/// A block of up to this size is compared with the host's after each launch, and watched only if it differs.
const COMPARED_BYTES: u64 = PAGE;

/// What a copy back of up to this size changes is known by the word, and otherwise by the page.
const PRECISE_BYTES: u64 = 64 << 10;

/// Who comes after the launch that this thread is making.
fn reader() -> Reader {
    tasks::deferred()
        .map_or_else(|| Reader::Thread(ThreadId::current(), tasks::level()), Reader::Awaiting)
}

impl Tracked {
    /// Whether the host has a copy of it that lasts beyond one launch.
    fn has_lasting_host_copy(&self) -> bool {
        matches!(self.named.block.purpose, Purpose::Mapped | Purpose::Variable)
            && !self.is_per_launch
    }

    /// Whether a few bytes from all over the device's copy have changed since the last call.
    fn seems_changed(&mut self) -> bool {
        let (bytes, before) = (self.bytes().clone(), self.excerpts);
        for (index, excerpt) in (0..).zip(&mut self.excerpts) {
            let start = bytes.start + length(&bytes) / 4 * index;
            let size = excerpt.len().min((bytes.end - start) as usize);
            self.pairing.view.read(start, &mut excerpt[..size]);
        }
        self.excerpts != before
    }

    fn effect(&self, side: Side, writes: bool, bytes: &[Range<u64>], actor: Actor) -> Effect {
        let mut bytes = Vec::from_iter(
            bytes.iter().map(|it| self.named.identity_of(&overlap(it, self.bytes()))),
        );
        bytes.retain(|it| !it.is_empty());
        bytes.sort_unstable_by_key(|it| it.start);
        Effect { side, writes, bytes, named: self.named.clone(), actor }
    }

    /// The device's `bytes` that differ from the host's, which start at `host`.
    fn differences(&self, bytes: &Range<u64>, host: u64) -> Vec<Range<u64>> {
        let unit = if length(bytes) <= PRECISE_BYTES { 4 } else { PAGE as usize };
        let (mut found, mut pages) = (Vec::new(), [[0; PAGE as usize]; 2]);
        for part in by_page(bytes.clone()) {
            let [ours, theirs] = pages.each_mut().map(|it| &mut it[..length(&part) as usize]);
            memory::read(host + (part.start - bytes.start), ours);
            self.pairing.view.read(part.start, theirs);
            let units = part.step_by(unit).zip(ours.chunks(unit).zip(theirs.chunks(unit)));
            for (start, (ours, theirs)) in units.filter(|(_, (ours, theirs))| ours != theirs) {
                let mut differing = (0..ours.len()).filter(|&at| ours[at] != theirs[at]);
                let first = differing.next().unwrap_or(0);
                append(
                    &mut found,
                    start + first as u64..start + differing.next_back().unwrap_or(first) as u64 + 1,
                );
            }
        }
        found
    }
}

impl Checker {
    /// `kernel` is about to run, and reaches the blocks at `starts`. Returns whether its accesses are to be sampled.
    pub(super) fn prepare_ordering(
        &mut self,
        target: &Target,
        kernel: &Kernel<'_>,
        id: KernelId,
        starts: &[u64],
    ) -> bool {
        if monitor::is_active() {
            let reader = reader();
            monitor::watches(|watches| {
                starts.iter().for_each(|&it| watches.launching((target.number, it), reader))
            });
        }
        let is_examined = tasks::examined(|examination| {
            for tracked in starts.iter().filter_map(|&start| self.blocks.at(start)) {
                let ranges = [tracked.bytes().clone(), tracked.named.identity_of(tracked.bytes())];
                examination.footprint.ranges.extend(ranges.map(|it| (it, false)));
                examination.footprint.has_variables |=
                    tracked.named.block.purpose == Purpose::Variable;
            }
            let Some(task) = examination.task else { return };
            let per_launch = starts
                .iter()
                .filter_map(|&start| self.blocks.at(start))
                .filter(|it| it.is_per_launch);
            let per_launch = Vec::from_iter(per_launch.map(|it| it.named.identity_of(it.bytes())));
            for item in
                kernel.items.iter().filter(|it| it.is_mapped() && it.kind.contains(MapType::FROM))
            {
                let bytes = item.begin as u64..item.range().end as u64;
                if item.kind.contains(MapType::ALWAYS)
                    || per_launch.iter().any(|it| it.contains(&bytes.start))
                {
                    let copy = TaskCopy { task, site: kernel.site, name: item.name, bytes };
                    monitor::watches(|watches| watches.will_copy_back(copy));
                }
            }
            examination.start_kernel();
        });
        if is_examined.is_none() && tasks::deferred().is_some() && self.recorder.wants(Kind::Race) {
            Bound::Tasks.report(self.recorder, self.launches.name(id), 1);
        }
        is_examined.is_some()
    }

    /// The kernel that this thread has launched has made the accesses in `sample`.
    pub(super) fn record_sample(&mut self, target: &Target, kernel: KernelId, sample: Sample) {
        let Some(kernel) = self.launches.kernel_info(kernel) else { return };
        let actor = Actor::Kernel(kernel.clone(), target.number, sample.stack);
        // The variables of an image are one block to the device.
        let mut starts = Vec::from_iter(
            sample.bytes.iter().filter_map(|it| Some(self.blocks.holding(it.start)?.bytes().start)),
        );
        starts.sort_unstable();
        starts.dedup();
        for tracked in starts.into_iter().filter_map(|start| self.blocks.at(start)) {
            let block = &tracked.named.block;
            let is_copied =
                block.kind.contains(if sample.writes { MapType::FROM } else { MapType::TO });
            let sides = [Side::Device(target.number)]
                .into_iter()
                .chain((tracked.is_per_launch && is_copied).then_some(Side::Host));
            let effects =
                sides.map(|side| tracked.effect(side, sample.writes, &sample.bytes, actor.clone()));
            if block.purpose != Purpose::Private {
                tasks::examined(|examination| examination.effects.extend(effects));
            }
        }
    }

    /// `kernel` has ended. The host's copies of the blocks at `starts` may be stale now.
    pub(super) fn watch_host_copies(&mut self, target: &Target, kernel: KernelId, starts: &[u64]) {
        let most = self.most_shadowed();
        let may_be_stale = |it: &&mut Tracked| {
            // Only such a block is poisoned, and so shows what nothing has written.
            let is_shadowed = it.watched_as.is_some() && it.named.block.size <= most;
            let may_be_written = it.writes.as_ref().is_none_or(|it| it.has_any());
            it.has_lasting_host_copy() && is_shadowed && may_be_written && it.users == 0
        };
        let is_wanted = self.recorder.wants(Kind::Stale);
        let Some(kernel) = self.launches.kernel_info(kernel).filter(|_| is_wanted) else { return };
        let reader = LazyCell::new(reader);
        for &start in starts {
            let Some(tracked) = self.blocks.get(start).filter(may_be_stale) else { continue };
            let launch =
                EndedLaunch { kernel, reader: *reader, seems_to_write: tracked.seems_changed() };
            let may_differ =
                || length(tracked.bytes()) > COMPARED_BYTES || tracked.pairing.differs();
            let block = (&tracked.named, tracked.versions());
            monitor::watches(|watches| {
                watches.launched((target.number, start), block, launch, may_differ)
            });
        }
    }

    /// `transfer`, of these `bytes` of the device's, is about to be made.
    pub(super) fn before_transfer(
        &mut self,
        target: &Target,
        transfer: &Transfer,
        bytes: &Range<u64>,
    ) {
        let is_in = transfer.direction == Direction::ToDevice;
        if let Some(host) =
            transfer.host.filter(|_| !is_in && monitor::is_active()).map(|it| it as u64)
        {
            let own = self
                .blocks
                .holding(bytes.start)
                .filter(|it| it.pairing.host_of(bytes.start) == host);
            let own = own.map(|it| (target.number, it.bytes().start));
            monitor::watches(|watches| {
                watches.overwritten(&(host..host.saturating_add(length(bytes))), own)
            });
        }
        tasks::examined(|examination| {
            let tracked = &*self
                .blocks
                .holding(bytes.start)
                .filter(|it| it.named.block.purpose != Purpose::Private)?;
            let is_routine = transfer.site == Site::default();
            // A directive that writes a pointer has no other end.
            let host = transfer.host.map(|it| it as u64);
            (host.is_some() || is_routine).then_some(())?;
            let in_host = |it: &Range<u64>| {
                host.map(|host| host + (it.start - bytes.start)..host + (it.end - bytes.start))
            };
            // What was never copied in overwrites the host's values, even where the two happen to be equal.
            let was_copied_in =
                tracked.named.block.kind.contains(MapType::TO) || tracked.snapshot.is_some();
            let affected = match host {
                Some(host) if !is_in && was_copied_in => tracked.differences(bytes, host),
                _ => vec![bytes.clone()],
            };
            let affected = Vec::from_iter(affected.iter().filter_map(in_host));
            if let Some((task, bytes)) = examination.task.zip(in_host(bytes)) {
                let copy = TaskCopy { task, site: transfer.site, name: transfer.name, bytes };
                monitor::watches(|it| {
                    if is_in { it.copied_in(copy) } else { it.copying_back(copy, &affected) }
                });
            }
            // A kernel's own accesses say more than the copies of its maps, which cover all of the data.
            (!examination.is_kernel).then_some(())?;
            let actor =
                Actor::Copy(transfer.site, if is_routine { stack::callers() } else { Vec::new() });
            let on_device = tracked.effect(
                Side::Device(target.number),
                is_in,
                std::slice::from_ref(bytes),
                actor,
            );
            examination.effects.push(Effect {
                side: Side::Host,
                writes: !is_in,
                bytes: affected,
                ..on_device.clone()
            });
            // Directives that share a mapping leave it to its count of references which of them copies.
            let is_by_count =
                self.fresh.contains(&tracked.bytes().start) || tracked.is_shared && !is_in;
            examination.effects.extend((!is_by_count).then_some(on_device));
            Some(())
        });
    }

    /// `transfer`, of these `bytes` of the device's, has been made.
    pub(super) fn after_transfer(
        &mut self,
        target: &Target,
        transfer: &Transfer,
        bytes: &Range<u64>,
    ) {
        let Some(tracked) =
            self.blocks.holding(bytes.start).filter(|it| it.has_lasting_host_copy())
        else {
            return;
        };
        let (is_in, host) =
            (transfer.direction == Direction::ToDevice, tracked.named.identity_of(bytes));
        let is_paired = transfer.host == Some(host.start as usize);
        if is_paired && hull(&host, &tracked.not_by_kernels) == host {
            tracked.not_by_kernels = 0..0;
        } else if is_in && !is_paired && transfer.site == Site::default() {
            tracked.not_by_kernels = hull(&tracked.not_by_kernels, &host);
        }
        tracked.partly_copied_by =
            (is_paired && !is_in && bytes != tracked.bytes()).then_some(transfer.site);
        if tracked.reached_by > 0 {
            let (key, host) =
                ((target.number, tracked.bytes().start), if is_paired { host } else { 0..0 });
            monitor::watches(|watches| watches.transferred(key, tracked.versions(), host));
        }
    }

    /// The directive at `site` is about to free the block at `start`.
    pub(super) fn before_removal(&mut self, target: &Target, start: u64, site: Site) {
        if let Some(tracked) =
            self.blocks.at(start).filter(|it| it.has_lasting_host_copy() && it.reached_by > 0)
        {
            let is_partly_copied = tracked.partly_copied_by == Some(site);
            monitor::watches(|watches| watches.unmapping((target.number, start), is_partly_copied));
        }
    }
}
