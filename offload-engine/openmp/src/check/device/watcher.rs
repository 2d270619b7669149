//! All that the device's side knows: its blocks, the launches that are running, and what to tell the host.
//!
//! A block is *engaged* by each launch that has a pointer into it, or else by the latest launch once a
//! thread faults on it. That launch's kernel pays for the steps there.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::ops::Range;

use super::block::Block;
use super::budget::{Budget, Expense};
use super::pages::{Alias, Protection, protect};
use super::x86_64::{Faulted, Thread, Touch};
use crate::check::wire::{
    Access, Event, KernelId, LAST_WORDS, Mistake, Order, Reply, overlap, page_of,
};

/// A launch reports no more mistakes than this, so that its last words fit.
const MAX_MISTAKES: usize = 1024;

pub(super) struct Watcher {
    heap: Range<u64>,
    alias: Alias,
    /// By their first page.
    blocks: BTreeMap<u64, Watched>,
    /// In the order of their start.
    launches: Vec<Launch>,
    budget: Budget,
    /// The instructions that have been reported since a launch last ended.
    reported: HashSet<(u64, Mistake, u32)>,
    reply: Reply,
}

struct Launch {
    number: u64,
    kernel: KernelId,
    engaged: Vec<u64>,
}

struct Watched {
    block: Block,
    follows_writes: bool,
    /// How many running launches have engaged it.
    users: u32,
    session: Session,
}

/// What has happened to a block since it last had no user.
#[derive(Default)]
struct Session {
    kernel: KernelId,
    has_stepped: bool,
    is_incomplete: bool,
    is_shared: bool,
}

impl Watcher {
    /// Closes the whole heap.
    pub(super) fn new(heap: Range<u64>) -> io::Result<Self> {
        let alias = Alias::new(&heap)?;
        protect(&heap, Protection::Closed)?;
        Ok(Self {
            heap,
            alias,
            blocks: BTreeMap::new(),
            launches: Vec::new(),
            budget: Budget::default(),
            reported: HashSet::new(),
            reply: Reply::default(),
        })
    }

    pub(super) fn obey(&mut self, order: Order) -> io::Result<()> {
        match order {
            Order::Start(_) => {}
            Order::Add { bytes, source, follow_writes } => {
                let mut block = Block::new(bytes, source, self.alias, true);
                block.ceiling = if follow_writes { Protection::ReadOnly } else { Protection::Open };
                self.insert(block, follow_writes);
            }
            Order::Adopt { pages, source } => {
                self.insert(Block::new(pages.clone(), source, Alias::new(&pages)?, false), false);
            }
            Order::Open(pages) => protect(&pages, Protection::Open)?,
            Order::Remove(block) => {
                if let Some(watched) = self.blocks.remove(&page_of(block)) {
                    watched.block.retire();
                }
            }
            Order::Unwritten(bytes) => {
                self.edit(bytes.start, |it| it.block.unwritten.insert(bytes))
            }
            Order::Transferred { bytes, is_in } => self.edit(bytes.start, |it| match is_in {
                true => it.block.overwrite(&bytes),
                false => it.block.stale.remove(bytes),
            }),
            Order::Changed { page, changed, stale } => self.edit(page, |it| {
                it.block.stale.edit(page, |bits| {
                    for ((bits, changed), stale) in bits.iter_mut().zip(changed).zip(stale) {
                        *bits = *bits & !changed | stale;
                    }
                });
            }),
            Order::StopFollowingWrites(block) => self.edit(block, |it| {
                (it.follows_writes, it.block.ceiling) = (false, Protection::Open);
            }),
            Order::Begin { launch, kernel } => {
                self.launches.push(Launch { number: launch, kernel, engaged: Vec::new() });
            }
            Order::Reach(block) => self.engage(page_of(block)),
            Order::End(launch) => self.end(launch),
        }
        Ok(())
    }

    pub(super) fn reply(&mut self) -> Reply {
        let reply = std::mem::take(&mut self.reply);
        if !reply.events.is_empty() {
            self.testify(None);
        }
        reply
    }

    /// Deals with a fault at `address`. Returns whether the thread can go on.
    pub(super) fn resolve(&mut self, thread: &mut Thread<'_>, address: u64) -> bool {
        let Some(key) = self.key(address) else { return false };
        let Some(faulted) = thread.instruction(address) else { return false };
        if self.blocks[&key].users == 0 {
            self.engage(key);
        }
        let writes = thread.was_writing() || faulted.writes_to(address);
        self.follow(key, writes, || describe(thread, Some(&faulted), address));
        if self.blocks[&key].block.allows(address, writes) {
            return true;
        }
        faulted.touches.iter().for_each(|touch| self.inspect(thread, &faulted, touch));
        let has_stepped = faulted.step(thread, |bytes| self.alias_of(bytes)).is_some();

        let Some(watched) = self.blocks.get_mut(&key) else { return false };
        let Watched { block, session, .. } = watched;
        let is_first = !std::mem::replace(&mut session.has_stepped, true);
        let expense = if is_first { Expense::FirstStep } else { Expense::Step };
        let mut purse = self.budget.purse(session.kernel, block.source);
        session.is_incomplete |= !block.pay(page_of(address), &mut purse, expense) || !has_stepped;
        block.release_if_clean(page_of(address));
        // What cannot be seen any more may be a read.
        session.is_shared |= !has_stepped;
        has_stepped || block.open()
    }

    /// Describes the access that the device dies of.
    pub(super) fn leave_last_words(&mut self, thread: &Thread<'_>, address: u64) {
        let faulted = thread.instruction(address);
        // A jump may yet be sent on to an `indirect` function.
        if faulted.is_some() {
            self.testify(Some(&Event::Fatal(describe(thread, faulted.as_ref(), address))));
        }
    }

    /// Leaves the mistakes that the host has not heard of where they outlast the device.
    fn testify(&self, last: Option<&Event>) {
        let mistakes = self.reply.events.iter().filter(|it| matches!(it, Event::Mistake { .. }));
        let bytes = postcard::to_stdvec(&Vec::from_iter(mistakes.chain(last))).unwrap_or_default();
        self.alias.write(self.heap.start, &bytes[..bytes.len().min(LAST_WORDS as usize)]);
    }

    fn insert(&mut self, block: Block, follows_writes: bool) {
        let key = block.pages().start;
        self.blocks
            .insert(key, Watched { block, follows_writes, users: 0, session: Session::default() });
    }

    /// Of the block whose pages hold `address`.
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

    /// For the latest launch. A constructor or destructor of an image runs in none.
    fn engage(&mut self, key: u64) {
        let Some(Watched { block, users, session, .. }) = self.blocks.get_mut(&key) else { return };
        if *users == 0 {
            *session = Session::default();
        }
        let is_alone = *users == 0;
        if let Some(launch) = self.launches.last_mut() {
            launch.engaged.push(key);
            (session.kernel, *users) = (launch.kernel, *users + 1);
        }
        session.is_shared |= !is_alone;
        let mut purse = self.budget.purse(session.kernel, block.source);
        session.is_incomplete |= !block.engage(&mut purse, is_alone);
    }

    fn end(&mut self, number: u64) {
        let Some(index) = self.launches.iter().position(|it| it.number == number) else { return };
        self.reported.clear();
        for key in self.launches.remove(index).engaged {
            let Some(watched) = self.blocks.get_mut(&key) else { continue };
            let Watched { block, users, session, follows_writes } = watched;
            *users = users.saturating_sub(1);
            self.reply.unchecked += u64::from(session.is_incomplete);
            if *users > 0 || !*follows_writes || block.ceiling != Protection::Open {
                continue;
            }
            // Of launches that overlap, any may have read what another wrote.
            block.ceiling =
                if session.is_shared { Protection::ReadOnly } else { Protection::Closed };
            block.outdate();
            if !block.protect() || session.is_shared {
                self.reply.events.push(Event::Read(block.bytes.start));
            }
        }
    }

    /// Notes a launch's first write to a block, or the first read of what an earlier one wrote.
    fn follow(&mut self, key: u64, writes: bool, access: impl FnOnce() -> Access) {
        let Some(Watched { block, session, .. }) = self.blocks.get_mut(&key) else { return };
        let (start, kernel) = (block.bytes.start, session.kernel);
        let (event, ceiling) = match (block.ceiling, writes) {
            (Protection::Open, _) | (Protection::ReadOnly, false) => return,
            (Protection::Closed, false) => (Event::Read(start), Protection::ReadOnly),
            (_, true) => {
                (Event::Written { block: start, kernel, access: access() }, Protection::Open)
            }
        };
        self.reply.events.push(event);
        block.ceiling = ceiling;
        block.outdate();
        session.is_incomplete |= !block.protect();
    }

    fn inspect(&mut self, thread: &Thread<'_>, faulted: &Faulted, touch: &Touch) {
        let key = self.key(touch.bytes.start).or_else(|| self.key(touch.bytes.end - 1));
        let Some(key) = key else { return };
        // The other operand of a copy has not faulted, and will not now.
        self.follow(key, touch.writes, || describe(thread, Some(faulted), touch.bytes.start));
        let Some(Watched { block, session, .. }) = self.blocks.get_mut(&key) else { return };
        let purpose = LazyCell::new(|| faulted.purpose());
        let is_new = |kind| !self.reported.contains(&(thread.position(), kind, block.source));
        let mistake = block.judge(touch, is_new, || *purpose);
        if touch.writes {
            block.overwrite(&touch.bytes);
        }
        if let Some((kind, address)) = mistake.filter(|_| self.reported.len() < MAX_MISTAKES) {
            self.reported.insert((thread.position(), kind, block.source));
            let access = describe(thread, Some(faulted), address);
            let (block, kernel) = (block.bytes.start, session.kernel);
            self.reply.events.push(Event::Mistake { kind, block, kernel, access });
            self.testify(None);
        }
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

fn describe(thread: &Thread<'_>, faulted: Option<&Faulted>, address: u64) -> Access {
    let mut touches = faulted.into_iter().flat_map(|it| &it.touches);
    // The CPU names no address for one that is not canonical, or not aligned.
    let touch = touches.clone().find(|it| it.bytes.contains(&address)).or_else(|| touches.next());
    Access {
        address: touch.filter(|_| address == 0).map_or(address, |it| it.bytes.start),
        bytes: touch.map(|it| it.bytes.clone()),
        writes: touch.is_some_and(|it| it.writes),
        pointer: faulted.and_then(|it| it.pointer(thread)),
        stack: faulted.map(|_| crate::check::stack::below(thread.position())).unwrap_or_default(),
    }
}
