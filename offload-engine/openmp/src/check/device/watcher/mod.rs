//! All that the device's side knows: its blocks, the launches that are running, and what to tell the host.
//!
//! Each launch *acquires* the blocks that it has pointers into. The latest launch acquires any other block on which a
//! thread faults. Steps in a block are charged to the kernel that has acquired it.
//!
//! Other runtimes give data that is mapped again its old address, and programs have come to rely on that.
//! So an access to a block's former place is reported, and then *forwarded* to the block.

mod system_calls;

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;

use super::block::ProtectedBlock;
use super::budget::Budgets;
use super::pages::{Alias, Protection, protect};
use super::sampling::Sampling;
use crate::check::protocol::{
    CRASH_LOG, Command, Event, FAULT_FLAG, ItemId, KernelId, RawAccess, Reply, Violation, length,
    overlap, page_of,
};
use crate::check::stack;
use crate::check::x86_64::{Faulted, LoadUse, Thread, Touch};

/// The most instructions that are reported between two ends of launches. The first number is the total, which must
/// fit in the crash log. The second is for one violation in one item, since an unrolled loop has many instructions on
/// one line.
const MAX_REPORTED: (usize, usize) = (1024, 32);

/// The most accesses that are forwarded to one block. The next one is a use after free.
const MAX_FORWARDED: u32 = 16_384;

pub(super) struct Watcher {
    heap: Range<u64>,
    alias: Alias,
    /// By their first page.
    blocks: BTreeMap<u64, Watched>,
    /// The keys of the blocks that have a former place, by its start.
    formers: BTreeMap<u64, u64>,
    /// In the order of their start.
    launches: Vec<Launch>,
    budgets: Budgets,
    /// Whether kernels may make system calls on their data.
    intercepts: bool,
    /// The instructions that have been reported since a launch last ended.
    reported: HashMap<(Violation, ItemId), Vec<u64>>,
    reply: Reply,
}

struct Launch {
    number: u64,
    kernel: KernelId,
    acquired: Vec<u64>,
    is_sampled: bool,
}

struct Watched {
    block: ProtectedBlock,
    follows_writes: bool,
    former: Option<u64>,
    forwarded: u32,
    /// How many running launches have acquired it.
    users: u32,
    activity: Activity,
}

/// What has happened to a block since it last had no user.
#[derive(Default)]
struct Activity {
    kernel: KernelId,
    is_incomplete: bool,
    is_shared: bool,
}

impl Watcher {
    /// Closes the whole heap.
    pub(super) fn new(heap: Range<u64>, reserve: Option<u64>) -> io::Result<Self> {
        let alias = Alias::new(&heap)?;
        protect(&heap, Protection::Closed)?;
        Ok(Self {
            heap,
            alias,
            blocks: BTreeMap::new(),
            formers: BTreeMap::new(),
            launches: Vec::new(),
            budgets: Budgets::new(reserve),
            intercepts: false,
            reported: HashMap::new(),
            reply: Reply::default(),
        })
    }

    pub(super) fn execute(&mut self, command: Command) -> io::Result<()> {
        match command {
            Command::Start { .. } => {}
            Command::Intercept => {
                self.intercepts = true;
                let blocks = self.blocks.values().map(|it| it.block.pages().clone());
                let variables = blocks.filter(|pages| !self.heap.contains(&pages.start));
                for pages in Vec::from_iter(variables.chain([self.heap.clone()])) {
                    self.intercept(&pages);
                }
            }
            Command::Add { bytes, item_id, follow_writes, former } => {
                let follow_writes = follow_writes && !self.budgets.is_cancelled();
                let mut block = ProtectedBlock::new(bytes, item_id, self.alias, true);
                block.base_protection =
                    if follow_writes { Protection::ReadOnly } else { Protection::Open };
                self.insert(block, follow_writes, former);
            }
            Command::Adopt { pages, item_id } => {
                let block = ProtectedBlock::new(pages.clone(), item_id, Alias::new(&pages)?, false);
                self.insert(block, false, None);
                if self.intercepts {
                    self.intercept(&pages);
                }
            }
            Command::Open(pages) => protect(&pages, Protection::Open)?,
            Command::Remove(block) => {
                if let Some(watched) = self.blocks.remove(&page_of(block)) {
                    self.formers.remove(&watched.former.unwrap_or_default());
                    watched.block.retire();
                }
            }
            Command::Unwritten(bytes) => {
                self.edit(bytes.start, |it| it.block.unwritten.insert(bytes))
            }
            Command::Transferred { bytes, is_in } => self.edit(bytes.start, |it| match is_in {
                true => it.block.overwrite(&bytes),
                false => it.block.stale.remove(bytes),
            }),
            Command::Changed { page, changed, stale } => self.edit(page, |it| {
                it.block.stale.edit(page, |bits| {
                    for ((bits, changed), stale) in bits.iter_mut().zip(changed).zip(stale) {
                        *bits = *bits & !changed | stale;
                    }
                });
            }),
            Command::StopFollowingWrites(block) => self.edit(block, |it| {
                (it.follows_writes, it.block.base_protection) = (false, Protection::Open);
            }),
            Command::Begin { launch, kernel } => {
                self.budgets.begin(kernel, launch);
                self.launches.push(Launch {
                    number: launch,
                    kernel,
                    acquired: Vec::new(),
                    is_sampled: false,
                });
            }
            Command::Reach(block) => self.acquire(page_of(block)),
            Command::Sample => self.start_sampling(),
            Command::End { launch, times } => self.end(launch, times),
        }
        Ok(())
    }

    pub(super) fn reply(&mut self) -> Reply {
        self.alias.write(self.heap.start + FAULT_FLAG, &[0]);
        let reply = std::mem::take(&mut self.reply);
        if !reply.events.is_empty() {
            self.write_crash_log(None);
        }
        reply
    }

    /// Deals with a fault at `address`. Returns whether the thread can go on.
    pub(super) fn resolve(&mut self, thread: &mut Thread<'_>, address: u64) -> bool {
        let Some(key) = self.key(address) else { return self.forward(thread, address).is_some() };
        let Some(faulted) = thread.instruction(address) else { return false };
        self.note_fault(key);
        let writes = thread.was_writing() || faulted.writes_to(address);
        self.follow(key, writes, || describe(thread, Some(&faulted), address));
        if self.blocks[&key].block.allows(address, writes) {
            return true;
        }
        faulted.touches.iter().for_each(|touch| self.inspect(thread, &faulted, touch));
        let block = self.blocks.get_mut(&key).map(|it| &mut it.block);
        let is_sampled = block.is_some_and(|it| {
            it.sampling.record(page_of(address), thread.position(), &faulted, &it.bytes)
        });
        let has_stepped = faulted.step(thread, |bytes| self.alias_of(bytes)).is_some();

        let Some(watched) = self.blocks.get_mut(&key) else { return false };
        let Watched { block, activity, .. } = watched;
        let mut budget = self.budgets.of(activity.kernel, block.item_id, length(&block.bytes));
        activity.is_incomplete |=
            !(is_sampled || block.charge(page_of(address), &mut budget)) || !has_stepped;
        block.release_if_clean(page_of(address));
        // Once the pages are open, any access that goes unseen may be a read.
        activity.is_shared |= !has_stepped;
        has_stepped || block.open()
    }

    /// Carries out an access to a block's former place in the block.
    fn forward(&mut self, thread: &mut Thread<'_>, address: u64) -> Option<()> {
        let (&former, &key) = self.formers.range(..=address).next_back()?;
        let Watched { block, forwarded, .. } = self.blocks.get(&key)?;
        let (place, to) =
            (former..former + length(&block.bytes), block.alias.of(block.bytes.start));
        (place.contains(&address) && *forwarded < MAX_FORWARDED).then_some(())?;
        let faulted = thread.instruction(address)?;
        let access = self
            .is_new(Violation::Dangling, block.item_id, thread)
            .then(|| describe(thread, Some(&faulted), address));
        let position = thread.position();
        faulted.step(thread, |bytes| match overlap(bytes, &place) == *bytes {
            true => Some(to + (bytes.start - former)),
            false => self.alias_of(bytes).filter(|_| !bytes.contains(&address)),
        })?;

        self.note_fault(key);
        let Watched { block, forwarded, activity, .. } = self.blocks.get_mut(&key)?;
        *forwarded += 1;
        // The marks have missed this access, so they cannot be trusted for the next one.
        (activity.is_shared, activity.is_incomplete) = (true, true);
        block.open();
        access
            .into_iter()
            .for_each(|access| self.report(Violation::Dangling, key, position, access));
        Some(())
    }

    /// Describes the access that the device dies of.
    pub(super) fn log_fatal_access(&mut self, thread: &Thread<'_>, address: u64) {
        let faulted = thread.instruction(address);
        // A jump may yet be sent on to an `indirect` function.
        if faulted.is_some() {
            self.write_crash_log(Some(&Event::Fatal(describe(thread, faulted.as_ref(), address))));
        }
    }

    /// Writes the violations that the host has not been told of to the crash log, which outlasts the device.
    fn write_crash_log(&self, last: Option<&Event>) {
        let violations =
            self.reply.events.iter().filter(|it| matches!(it, Event::Violation { .. }));
        let bytes =
            postcard::to_stdvec(&Vec::from_iter(violations.chain(last))).unwrap_or_default();
        let size = bytes.len().min(length(&CRASH_LOG) as usize);
        self.alias.write(self.heap.start + CRASH_LOG.start, &bytes[..size]);
    }

    fn insert(&mut self, block: ProtectedBlock, follows_writes: bool, former: Option<u64>) {
        let (key, activity) = (block.pages().start, Activity::default());
        self.formers.extend(former.map(|former| (former, key)));
        self.blocks.insert(
            key,
            Watched { block, follows_writes, former, forwarded: 0, users: 0, activity },
        );
    }

    /// The key of the block whose pages hold `address`.
    fn key(&self, address: u64) -> Option<u64> {
        let (&key, watched) = self.blocks.range(..=address).next_back()?;
        watched.block.pages().contains(&address).then_some(key)
    }

    fn edit(&mut self, address: u64, change: impl FnOnce(&mut Watched)) {
        if let Some(watched) = self.key(address).and_then(|key| self.blocks.get_mut(&key)) {
            change(watched);
            watched.block.outdate();
        }
    }

    /// Sets the flag that tells the host of a fault, and acquires the block if no launch has.
    fn note_fault(&mut self, key: u64) {
        self.alias.write(self.heap.start + FAULT_FLAG, &[1]);
        if self.blocks[&key].users == 0 {
            self.acquire(key);
        }
    }

    /// Acquires the block for the latest launch. An image's constructors and destructors run outside any launch.
    fn acquire(&mut self, key: u64) {
        let Some(Watched { block, users, activity, .. }) = self.blocks.get_mut(&key) else {
            return;
        };
        if *users == 0 {
            *activity = Activity::default();
        }
        let is_alone = *users == 0;
        if let Some(launch) = self.launches.last_mut() {
            launch.acquired.push(key);
            (activity.kernel, *users) = (launch.kernel, *users + 1);
        }
        activity.is_shared |= !is_alone;
        let mut budget = self.budgets.of(activity.kernel, block.item_id, length(&block.bytes));
        activity.is_incomplete |= !block.acquire(&mut budget, is_alone);
    }

    /// Has the latest launch sample the blocks that no other launch is using.
    fn start_sampling(&mut self) {
        let launch = self.launches.last_mut().filter(|_| !self.budgets.is_cancelled());
        let Some(Launch { acquired, is_sampled, .. }) = launch else { return };
        *is_sampled = true;
        for key in acquired {
            if let Some(Watched { block, users: 1, activity, .. }) = self.blocks.get_mut(key) {
                block.sampling = Sampling::new(block.pages(), self.budgets.is_bounded());
                block.outdate();
                activity.is_incomplete |= !block.protect();
            }
        }
    }

    fn end(&mut self, number: u64, times: u64) {
        let Some(index) = self.launches.iter().position(|it| it.number == number) else { return };
        self.reported.clear();
        let Launch { kernel, acquired, is_sampled, .. } = self.launches.remove(index);
        if acquired
            .iter()
            .filter_map(|key| self.blocks.get(key))
            .any(|it| it.activity.is_incomplete)
        {
            self.reply.incomplete.push((kernel, times));
        }
        for key in acquired {
            let Some(watched) = self.blocks.get_mut(&key) else { continue };
            let Watched { block, users, activity, follows_writes, .. } = watched;
            *users = users.saturating_sub(1);
            if is_sampled {
                // The accesses of launches that overlap cannot be told apart.
                let samples = std::mem::take(&mut block.sampling)
                    .into_samples()
                    .filter(|_| !activity.is_shared);
                self.reply.events.extend(samples.map(|sample| Event::Sampled(kernel, sample)));
                block.outdate();
                block.protect();
            }
            if *users > 0 || !*follows_writes || block.base_protection != Protection::Open {
                continue;
            }
            // Of launches that overlap, any may have read what another wrote.
            block.base_protection =
                if activity.is_shared { Protection::ReadOnly } else { Protection::Closed };
            block.outdate();
            if !block.protect() || activity.is_shared {
                self.reply.events.push(Event::Read(block.bytes.start));
            }
        }
    }

    /// Notes a launch's first write to a block, or the first read of what an earlier one wrote.
    fn follow(&mut self, key: u64, writes: bool, access: impl FnOnce() -> RawAccess) {
        let Some(Watched { block, activity, .. }) = self.blocks.get_mut(&key) else { return };
        let (start, kernel) = (block.bytes.start, activity.kernel);
        let (event, base_protection) = match (block.base_protection, writes) {
            (Protection::Open, _) | (Protection::ReadOnly, false) => return,
            (Protection::Closed, false) => (Event::Read(start), Protection::ReadOnly),
            (_, true) => {
                (Event::Written { block: start, kernel, access: access() }, Protection::Open)
            }
        };
        self.reply.events.push(event);
        block.base_protection = base_protection;
        block.outdate();
        activity.is_incomplete |= !block.protect();
    }

    fn inspect(&mut self, thread: &Thread<'_>, faulted: &Faulted, touch: &Touch) {
        let key = self.key(touch.bytes.start).or_else(|| self.key(touch.bytes.end - 1));
        let Some(key) = key else { return };
        let load_use = LazyCell::new(|| faulted.load_use());
        self.check_access(
            key,
            thread,
            touch,
            || *load_use,
            |at| describe(thread, Some(faulted), at),
        );
    }

    /// Checks `touch` against the marks of the block with `key`, and updates them. `access` describes it, given the
    /// first byte concerned.
    fn check_access(
        &mut self,
        key: u64,
        thread: &Thread<'_>,
        touch: &Touch,
        load_use: impl Fn() -> LoadUse,
        access: impl Fn(u64) -> RawAccess,
    ) {
        // The other operand of a copy has not faulted, and will not now.
        self.follow(key, touch.writes, || access(touch.bytes.start));
        let Some(Watched { block, .. }) = self.blocks.get(&key) else { return };
        let violation =
            block.check_access(touch, |kind| self.is_new(kind, block.item_id, thread), load_use);
        if let Some(watched) = self.blocks.get_mut(&key).filter(|_| touch.writes) {
            watched.block.overwrite(&touch.bytes);
        }
        if let Some((kind, address)) = violation {
            self.report(kind, key, thread.position(), access(address));
        }
    }

    /// Whether the instruction of `thread` is still worth a report.
    fn is_new(&self, kind: Violation, item_id: ItemId, thread: &Thread<'_>) -> bool {
        let reported = self.reported.get(&(kind, item_id)).map_or(&[][..], Vec::as_slice);
        self.reply.events.len() < MAX_REPORTED.0
            && reported.len() < MAX_REPORTED.1
            && !reported.contains(&thread.position())
    }

    /// Tells the host what the instruction at `position` has done.
    fn report(&mut self, kind: Violation, key: u64, position: u64, access: RawAccess) {
        let Some(Watched { block, activity, .. }) = self.blocks.get(&key) else { return };
        self.reported.entry((kind, block.item_id)).or_default().push(position);
        let (block, kernel) = (block.bytes.start, activity.kernel);
        self.reply.events.push(Event::Violation { kind, block, kernel, access });
        self.write_crash_log(None);
    }

    /// Where a stub reaches `bytes`. Those that run off a block's pages are left to fault.
    fn alias_of(&self, bytes: &Range<u64>) -> Option<u64> {
        match self.key(bytes.start).or_else(|| self.key(bytes.end - 1)) {
            Some(key) => {
                let block = &self.blocks[&key].block;
                (overlap(bytes, block.pages()) == *bytes).then(|| block.alias.of(bytes.start))
            }
            None => Some(bytes.start),
        }
    }
}

fn describe(thread: &Thread<'_>, faulted: Option<&Faulted>, address: u64) -> RawAccess {
    let mut touches = faulted.into_iter().flat_map(|it| &it.touches);
    // The CPU names no address for one that is not canonical, or not aligned.
    let touch = touches.clone().find(|it| it.bytes.contains(&address)).or_else(|| touches.next());
    RawAccess {
        address: touch.filter(|_| address == 0).map_or(address, |it| it.bytes.start),
        bytes: touch.map(|it| it.bytes.clone()),
        writes: touch.is_some_and(|it| it.writes),
        pointer: faulted.and_then(|it| it.pointer(thread)),
        stack: faulted.map(|_| stack::of_kernel(thread.position())).unwrap_or_default(),
    }
}
