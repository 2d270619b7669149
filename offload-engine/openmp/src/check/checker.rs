//! The host's side of the checks on one device: what it does when blocks come and go, and are copied.
//!
//! Commands for the device are held back until the next launch, since they cannot matter before it. While a kernel is
//! running, they are sent at once.

use std::collections::BTreeMap;

use coi::DeviceAddress;
use coi::raw::ProcessExt;
use foldhash::HashMap;
use offlane_report::findings::{FAILED, Kind, Recorder};

use super::explain::{self, Access, NamedBlock, Removed};
use super::host::memory::View;
use super::host::objects;
use super::launch::Launches;
use super::placement::{Pack, Placement};
use super::protocol::{Command, ItemId, POISON};
use super::snapshot::{Pairing, Snapshot};
use super::tracked::{Blocks, CANARY, Tracked};
use super::writes::Writes;
use super::{stack, variables};
use crate::block::{Block, Purpose};
use crate::error::{Error, Result};
use crate::fatal;
use crate::item::{Item, MapType};
use crate::source::{Name, Site};
use crate::target::{Target, device_of};
use crate::transfer::{Direction, Transfer};

/// The contents of a larger block are not checked, since that would take as much memory again.
pub(super) const MAX_SHADOWED: usize = 1 << 30;

/// The steps in each of a device's [reserves](super::device), unless `OFFLANE_CHECK_BUDGET` says otherwise.
const RESERVE: u64 = 1_000_000;

/// The most commands that are held back.
const MAX_WAITING: usize = 4096;

/// How many freed snapshots are kept for reuse, and the least size of one. Touching new memory costs as much as
/// several copies.
const SPARES: (usize, usize) = (8, 64 << 10);

/// What identifies a clause item: its directive, its name, the logarithm of its size and its map type. Without `-g`,
/// only the last two differ.
type ItemKey = (Site, Name, u32, u64);

pub(super) struct Checker {
    pub(super) recorder: &'static Recorder,
    pub(super) blocks: Blocks,
    pub(super) launches: Launches,
    pub(super) commands: Vec<Command>,
    /// Whether the cost is bounded, as it is by default.
    pub(super) is_bounded: bool,
    /// Whether the device has been told to intercept system calls.
    pub(super) intercepts: bool,
    /// How many blocks have no pages of their own.
    pub(super) packed: usize,
    /// The blocks that the device has not been told of, and those of them that the current directive has created.
    pub(super) unannounced: Vec<u64>,
    pub(super) fresh: Vec<u64>,
    /// The blocks that the current directive has mapped and found present.
    pub(super) found: Vec<u64>,
    pub(super) variables: variables::Variables,
    view: View,
    placement: Placement,
    placed_bytes: usize,
    item_ids: HashMap<ItemKey, ItemId>,
    objects: objects::Objects,
    spares: Vec<Vec<u8>>,
}

impl Checker {
    /// Called for each device that starts. `None` unless this is `offlane check`.
    pub(super) fn start(target: &Target) -> Result<Option<Self>> {
        let Some(recorder) = Recorder::current().map_err(Error::Invalid)? else { return Ok(None) };
        let (heap, reserve) = (target.heap.addresses(), offlane_settings::check_budget(RESERVE)?);
        let view = View::new(heap.start, target.heap.memory().pointer(0, 1));
        Ok(Some(Self {
            recorder,
            blocks: Blocks::default(),
            launches: Launches::default(),
            commands: vec![Command::Start { heap: heap.clone(), reserve }],
            is_bounded: reserve.is_some(),
            intercepts: false,
            packed: 0,
            unannounced: Vec::new(),
            fresh: Vec::new(),
            found: Vec::new(),
            variables: variables::Variables::default(),
            view,
            placement: Placement::new(heap, view, reserve.is_some()),
            placed_bytes: 0,
            item_ids: HashMap::default(),
            objects: objects::Objects::default(),
            spares: Vec::new(),
        }))
    }

    /// Finds a place for `block`. A section that the host does not have ends the program, since a copy
    /// back would overwrite whatever follows.
    pub(super) fn add_block(&mut self, target: &Target, block: &Block) -> Result<DeviceAddress> {
        if let Some(object) = self.objects.shortfall(block)
            && !explain::report(explain::oversized(block, &object, &stack::callers()))
                .is_some_and(|it| it.is_suppressed)
        {
            fatal::end(FAILED.into());
        }
        let no_room = |cause: coi::Error| Error::NoRoom { name: block.name, cause: cause.into() };
        target.heap.admit(block.size, self.placed_bytes).map_err(no_room)?;
        let place = self.placement.place(block).ok_or_else(|| {
            Error::Invalid(format!("the device's heap has no room for {} more bytes", block.size))
        })?;
        self.placed_bytes += block.size;
        place.canaries().iter().for_each(|canary| self.view.fill(canary, CANARY));

        let (start, address) = (place.bytes.start, DeviceAddress::new(place.bytes.start));
        let mut named = NamedBlock::new(Block { address, ..*block });
        if block.purpose == Purpose::Allocated {
            named.calls = stack::callers();
        }
        let caller = named.calls.iter().fold(0_u64, |hash, call| hash.rotate_left(7) ^ call);
        let item_id = self.item_id((
            block.site,
            block.name,
            block.size.max(1).ilog2(),
            block.kind.bits() ^ caller,
        ));
        let pairing =
            Pairing { host: block.host as u64, device: place.bytes.clone(), view: self.view };
        let mut tracked = Tracked::new(named, item_id, pairing);
        match &place.pack {
            Some(Pack { new_pages }) => {
                self.commands.extend(new_pages.clone().map(Command::Open));
                self.packed += 1;
            }
            None => {
                tracked.filled = Some(BTreeMap::new());
                self.unannounced.push(start);
                self.fresh.extend((block.purpose != Purpose::Allocated).then_some(start));
            }
        }
        tracked.place = Some(place);
        self.blocks.insert(tracked);
        Ok(address)
    }

    /// Records that `item` is a part of `block`, which the current directive has created.
    pub(super) fn name_part(&mut self, block: &Block, item: &Item) {
        let Some(tracked) = self.blocks.get(block.address.get()) else { return };
        let start = block.translate(item.begin).get();
        tracked.named.also_call(start..start.saturating_add(item.size as u64), item.name);
        tracked.named.block.kind |= item.kind & (MapType::TO | MapType::FROM);
    }

    /// Takes a snapshot of each block that a data directive has just created and copied in.
    pub(super) fn snapshot_new_blocks(&mut self) {
        for start in std::mem::take(&mut self.fresh) {
            if self.blocks.get(start).is_some_and(|it| it.named.block.kind.contains(MapType::TO)) {
                self.take_snapshot(start);
            }
        }
    }

    /// Frees `block`, for the directive at `site`.
    pub(super) fn remove_block(&mut self, target: &Target, block: &Block, site: Site) -> Result {
        let Some(tracked) = self.blocks.remove(block.address.get()) else { return Ok(()) };
        self.check_at_end(&tracked, Some(site));
        self.commands.extend(tracked.watched_as.map(Command::Remove));
        self.placed_bytes -= block.size;
        let Tracked { named, place, snapshot, .. } = tracked;
        self.packed -= usize::from(place.as_ref().is_some_and(|it| it.pack.is_some()));
        place.into_iter().for_each(|place| self.placement.release(place));
        self.spares.extend(snapshot.map(|it| it.bytes).filter(|it| it.len() >= SPARES.1));
        self.spares.drain(..self.spares.len().saturating_sub(SPARES.0));
        let calls = if block.purpose == Purpose::Allocated { stack::callers() } else { Vec::new() };
        self.blocks.remember(Removed { named, site, calls });
        self.send_if_due(target)
    }

    /// Refuses a copy whose end on the device is not within one block.
    pub(super) fn check_copy(&mut self, target: &Target, transfer: &Transfer) -> Result {
        let bytes = transfer.bytes();
        let is_in_heap = target.heap.addresses().contains(&bytes.start);
        let outside = match self.blocks.holding(bytes.start) {
            Some(tracked) if bytes.end <= tracked.bytes().end => return Ok(()),
            Some(tracked) => tracked.bytes().end,
            None if target.process.owns(transfer.address) && !is_in_heap => return Ok(()),
            None => bytes.start,
        };
        let access = Access {
            address: outside,
            size: Some(transfer.length as u64),
            writes: Some(transfer.direction == Direction::ToDevice),
            stack: stack::in_host(&stack::callers()),
            kernel_info: None,
        };
        let finding = match is_in_heap || outside != bytes.start {
            true => self.inventory(target, &[]).beside_block(&access, Some(bytes.start)),
            false => {
                Some(explain::misdirected(&access, target.number, device_of(transfer.address)))
            }
        };
        finding.map(explain::report);
        Err(Error::Invalid(format!(
            "the {} bytes at {} are not one block of device {}",
            transfer.length, transfer.address, target.number
        )))
    }

    pub(super) fn record_copy(&mut self, target: &Target, transfer: &Transfer) -> Result {
        let bytes = transfer.bytes();
        let Some(tracked) = self.blocks.holding(bytes.start) else { return Ok(()) };
        let (start, is_in) = (tracked.bytes().start, transfer.direction == Direction::ToDevice);
        let is_paired =
            transfer.host.map(|it| it as u64) == Some(tracked.pairing.host_of(bytes.start));
        if let Some(writes) = tracked.writes.as_mut().filter(|_| !is_in) {
            writes.used();
        }
        if !is_in && !is_paired {
            return Ok(());
        }
        tracked.is_as_initialised &= bytes != *tracked.bytes();
        match &mut tracked.filled {
            Some(filled) if is_in => {
                _ = filled
                    .entry(bytes.start)
                    .and_modify(|end| *end = bytes.end.max(*end))
                    .or_insert(bytes.end)
            }
            None if tracked.is_marked => {
                self.commands.push(Command::Transferred { bytes: bytes.clone(), is_in })
            }
            _ => {}
        }
        if let Some(snapshot) = &mut tracked.snapshot {
            snapshot.refresh(&tracked.pairing, &bytes);
        } else if is_paired && !tracked.is_per_launch && self.fresh.is_empty() {
            self.take_snapshot(start);
        }
        self.send_if_due(target)
    }

    /// Tells the device of the new blocks, and poisons what nothing has been copied into.
    pub(super) fn announce(&mut self) {
        let most = self.most_shadowed();
        for start in std::mem::take(&mut self.unannounced) {
            let found = self.blocks.with_former(start);
            let Some((tracked, former)) = found.filter(|(it, _)| it.filled.is_some()) else {
                continue;
            };
            let (Block { kind, purpose, size, .. }, unfilled) =
                (tracked.named.block, tracked.take_unfilled());
            let copies = kind & (MapType::TO | MapType::FROM | MapType::IMPLICIT);
            let follow_writes = purpose == Purpose::Mapped
                && copies == MapType::TO
                && self.recorder.wants(Kind::LostWrite);
            (tracked.watched_as, tracked.writes) =
                (Some(start), follow_writes.then(Writes::default));
            self.commands.push(Command::Add {
                bytes: tracked.bytes().clone(),
                item_id: tracked.item_id,
                follow_writes,
                former,
            });
            let wants_marks = self.recorder.wants(Kind::Uninitialised);
            if size > most || !(wants_marks || self.recorder.wants(Kind::Stale)) {
                continue;
            }
            for bytes in unfilled {
                tracked.is_marked |= wants_marks;
                self.view.fill(&bytes, POISON);
                self.commands.extend(wants_marks.then_some(Command::Unwritten(bytes)));
            }
        }
        self.adopt_variables();
    }

    /// Reports what shows only at the end of a block: an overrun canary or a lost write. `removal` is the directive
    /// that frees it, or `None` at the program's exit.
    pub(super) fn check_at_end(&mut self, tracked: &Tracked, removal: Option<Site>) {
        if let Some(address) = tracked.damaged_canary() {
            explain::report(explain::overrun(
                &Access::unseen_write(self.launches.latest(), address),
                &tracked.named,
            ));
        }
        if let Some((kernel, access)) = tracked.writes.as_ref().and_then(Writes::lost)
            && tracked.pairing.differs()
        {
            let unseen =
                || Access::unseen_write(self.launches.kernel_info(kernel), tracked.bytes().start);
            let access = access.cloned().unwrap_or_else(unseen);
            let key =
                (None, access.stack.first().map_or(0, |it| it.address), tracked.item_id, kernel);
            self.report_once(key, |_| Some(explain::lost_write(&access, &tracked.named, removal)));
        }
    }

    /// The size of the largest block whose contents are checked.
    pub(super) fn most_shadowed(&self) -> usize {
        if self.is_bounded { MAX_SHADOWED } else { usize::MAX }
    }

    pub(super) fn item_id(&mut self, key: ItemKey) -> ItemId {
        let next = self.item_ids.len() as ItemId;
        *self.item_ids.entry(key).or_insert(next)
    }

    fn take_snapshot(&mut self, start: u64) {
        if !self.recorder.wants(Kind::Stale) {
            return;
        }
        let most = self.most_shadowed();
        let is_due = |it: &&mut Tracked| {
            let Block { purpose, size, .. } = it.named.block;
            purpose == Purpose::Mapped
                && size <= most
                && it.place.as_ref().is_some_and(|it| it.pack.is_none())
        };
        let Some(tracked) = self.blocks.get(start).filter(is_due) else { return };
        let size = tracked.named.block.size;
        let spare = self.spares.iter().position(|it| it.len() == size);
        let bytes = spare.map_or_else(|| vec![0; size], |index| self.spares.remove(index));
        tracked
            .snapshot
            .insert(Snapshot::new(bytes))
            .refresh(&tracked.pairing, &tracked.pairing.device);
    }

    fn send_if_due(&mut self, target: &Target) -> Result {
        let is_due = self.launches.is_running() && !self.commands.is_empty()
            || self.commands.len() > MAX_WAITING;
        if is_due { self.send(target, None) } else { Ok(()) }
    }
}
