//! The host's part in a launch. It tells the device what the kernel can reach and what is stale, and handles the
//! events in the device's reply.
//!
//! A kernel *reaches* the blocks that its arguments point to, those that are attached to them, and the
//! variables. Only these are compared, so a launch costs no more for other data being on the device.
//!
//! The device is not told at once of the end of a launch in which nothing faulted. If the next is just
//! like it, the device takes them for one, so a loop in its steady state sends no message at all.

use std::thread::{self, ThreadId};

use coi::DeviceAddress;
use coi::raw::ProcessExt;
use foldhash::HashMap;
use offlane_report::Frame;
use offlane_report::findings::{self, Finding, Receipt};
use smallvec::SmallVec;

use super::bounds::Bound;
use super::checker::Checker;
use super::explain::{self, Access, Inventory, KernelInfo};
use super::protocol::{
    Command, Event, FAULT_FLAG, ItemId, KernelId, RawAccess, Reply, SERVICE, Violation,
};
use super::snapshot::Effort;
use super::stack;
use super::writes::Excerpts;
use crate::error::{Error, Result};
use crate::item::{Item, MapType};
use crate::observer::Kernel;
use crate::target::Target;

/// A kernel's launches compare all that they reach with its snapshots, until both their number and the bytes that
/// they have compared exceed these. Later launches compare a part.
const FULL_COMPARISONS: (u64, u64) = (4, 256 << 20);

/// What makes a finding a repeat: its kind (none for a lost write), its instruction, its data and its kernel.
type Key = (Option<Violation>, u64, ItemId, KernelId);

#[derive(Default)]
pub(super) struct Launches {
    ids: HashMap<String, KernelId>,
    /// Each with its name in reports, and the number of its launches.
    kernels: Vec<(KernelInfo, String, u64)>,
    count: u64,
    latest: Option<KernelId>,
    running: HashMap<ThreadId, Running>,
    /// The launch that has ended, but whose end the device has not been told of.
    unreported: Option<Announced>,
    /// Whether the device has replied while a launch ran, and so forgotten whether that had faulted.
    has_interrupted: bool,
    receipts: HashMap<Key, Option<Receipt>>,
    /// The stacks of writes that may yet prove lost. Their image may be gone by then.
    stacks: HashMap<(KernelId, Vec<u64>), Vec<Frame>>,
}

struct Running {
    number: u64,
    reached: Vec<(u64, Option<Excerpts>)>,
    announced: Announced,
    /// While this lasts, the kernel is reported as unchecked if the program ends.
    _unfinished: findings::Running,
}

/// A launch as the device knows it.
struct Announced {
    launch: u64,
    kernel: KernelId,
    blocks: Vec<u64>,
    times: u64,
}

impl Announced {
    fn end(&self) -> Command {
        Command::End { launch: self.launch, times: self.times }
    }
}

impl Launches {
    pub(super) fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Whether the device may have something to tell.
    pub(super) fn may_have_events(&self) -> bool {
        self.unreported.is_some() || self.is_running()
    }

    /// Forgets this thread's launch, which has ended in a finding.
    pub(super) fn discard_current(&mut self) {
        self.running.remove(&thread::current().id());
    }

    pub(super) fn name(&self, kernel: KernelId) -> Option<&str> {
        self.kernels.get(kernel as usize).map(|(_, name, _)| name.as_str())
    }

    pub(super) fn kernel_info(&self, kernel: KernelId) -> Option<&KernelInfo> {
        self.kernels.get(kernel as usize).map(|(kernel_info, ..)| kernel_info)
    }

    pub(super) fn latest(&self) -> Option<&KernelInfo> {
        self.kernel_info(self.latest?)
    }

    /// Returns the kernel, and how often it has been launched.
    fn begin(&mut self, kernel: &Kernel<'_>) -> (KernelId, u64) {
        let id = self.ids.get(kernel.symbol).copied().unwrap_or_else(|| {
            let id = self.kernels.len() as KernelId;
            self.ids.insert(kernel.symbol.into(), id);
            let kernel_info = KernelInfo::of(kernel);
            self.kernels.push((kernel_info.clone(), kernel_info.name(), 0));
            id
        });
        let (kernel_info, _, launches) = &mut self.kernels[id as usize];
        // Its library may have been loaded anew.
        (kernel_info.site, *launches) = (kernel.site, *launches + 1);
        (self.count, self.latest) = (self.count + 1, Some(id));
        (id, *launches)
    }
}

impl Checker {
    pub(super) fn begin_launch(&mut self, target: &Target, kernel: &Kernel<'_>) -> Result {
        for start in std::mem::take(&mut self.fresh) {
            self.blocks.get(start).into_iter().for_each(|it| it.is_per_launch = true);
        }
        if target.uses_files() && !std::mem::replace(&mut self.intercepts, true) {
            self.commands.push(Command::Intercept);
        }
        self.announce();
        let (id, launches) = self.launches.begin(kernel);
        // The pages of all kernels are watched alike, so the recorder only leaves their findings out.
        self.recorder.selects(|| self.launches.name(id).unwrap_or_default().into());
        let (number, starts) = (self.launches.count, self.reach(kernel));
        let is_sampled = self.prepare_ordering(target, kernel, id, &starts);
        let sizes = starts
            .iter()
            .filter_map(|&start| Some(self.blocks.get(start)?.snapshot.as_ref()?.bytes.len()));
        let is_partial = launches > FULL_COMPARISONS.0
            && launches.saturating_mul(sizes.sum::<usize>() as u64) > FULL_COMPARISONS.1;
        let effort = match (self.is_bounded, is_partial) {
            (false, _) => Effort::Unlimited,
            (true, false) => Effort::Full,
            (true, true) => Effort::Partial,
        };

        let (mut reached, mut watched, most) = (Vec::new(), Vec::new(), self.most_shadowed());
        let mut bounds = Vec::from_iter((self.packed > 0).then_some(Bound::Guards));
        for start in starts {
            let Some(tracked) = self.blocks.get(start) else { continue };
            // A block is not compared while another kernel uses it, since that may read the values that it started
            // with.
            if let Some(snapshot) = tracked.snapshot.as_mut().filter(|_| tracked.users == 0) {
                // A variable's own constructor gives it addresses that are rightly not the host's.
                let is_own = |word| {
                    tracked.is_as_initialised && target.process.owns(DeviceAddress::new(word))
                };
                let before = self.commands.len();
                bounds.extend(snapshot.compare(
                    &tracked.pairing,
                    effort,
                    is_own,
                    &mut self.commands,
                ));
                tracked.is_marked |= self.commands.len() > before;
                self.commands[before..].iter().for_each(|command| tracked.note_change(command));
            }
            bounds.extend((tracked.named.block.size > most).then_some(Bound::Size));
            tracked.users += 1;
            watched.extend(tracked.watched_as);
            let excerpts = tracked
                .writes
                .as_ref()
                .and_then(|it| it.excerpt(tracked.bytes(), tracked.pairing.view));
            reached.push((start, excerpts));
        }
        bounds.sort_unstable();
        bounds.dedup();
        bounds.into_iter().for_each(|it| it.report(self.recorder, self.launches.name(id), 1));
        watched.sort_unstable();
        watched.dedup();
        let is_alike = |it: &mut Announced| !is_sampled && it.kernel == id && it.blocks == watched;
        let announced =
            match self.launches.unreported.take_if(|it| self.commands.is_empty() && is_alike(it)) {
                Some(same) => Announced { times: same.times + 1, ..same },
                None => {
                    self.commands.push(Command::Begin { launch: number, kernel: id });
                    self.commands.extend(watched.iter().copied().map(Command::Reach));
                    self.commands.extend(is_sampled.then_some(Command::Sample));
                    self.send(target, None)?;
                    Announced { launch: number, kernel: id, blocks: watched, times: 1 }
                }
            };
        let _unfinished = self.recorder.begin(self.launches.name(id).unwrap_or_default());
        let running = Running { number, reached, announced, _unfinished };
        self.launches.running.insert(thread::current().id(), running);
        Ok(())
    }

    pub(super) fn end_launch(&mut self, target: &Target) -> Result {
        let Some(Running { number, reached, announced, _unfinished }) =
            self.launches.running.remove(&thread::current().id())
        else {
            return Ok(());
        };
        let (kernel, mut has_faulted) = (announced.kernel, [0]);
        target.heap.memory().read(FAULT_FLAG as usize, &mut has_faulted);
        let has_interrupted = std::mem::take(&mut self.launches.has_interrupted);
        if has_faulted == [0] && !has_interrupted && !self.launches.is_running() {
            self.launches.unreported = Some(announced);
        } else {
            self.commands.push(announced.end());
            self.send(target, Some(number))?;
        }
        let starts: SmallVec<[u64; 8]> = reached.iter().map(|(start, _)| *start).collect();
        for (start, before) in reached {
            let Some(tracked) = self.blocks.get(start) else { continue };
            let is_alone = tracked.users == 1 && tracked.reached_by == number;
            tracked.users = tracked.users.saturating_sub(1);
            if let (Some(writes), Some(before)) = (&mut tracked.writes, before) {
                let after = writes.excerpt(&tracked.pairing.device, tracked.pairing.view);
                writes.compared(kernel, is_alone && after != Some(before));
            }
            // Another kernel's overrun may have been seen, and not be reported yet.
            if let Some(address) = tracked.damaged_canary().filter(|_| tracked.users == 0) {
                tracked.is_overrun = true;
                let (named, item_id) = (tracked.named.clone(), tracked.item_id);
                self.report_once((Some(Violation::Overrun), 0, item_id, kernel), |checker| {
                    let access =
                        Access::unseen_write(checker.launches.kernel_info(kernel), address);
                    Some(explain::overrun(&access, &named))
                });
            }
        }
        self.watch_host_copies(target, kernel, &starts);
        Ok(())
    }

    /// The first bytes of the blocks that `kernel` reaches.
    fn reach(&mut self, kernel: &Kernel<'_>) -> Vec<u64> {
        let mut pending = self.variables.watched.clone();
        let parameters = kernel.items.iter().filter(|it| it.kind.contains(MapType::PARAMETER));
        for (item, &word) in parameters.zip(kernel.words) {
            let Some(tracked) = self.blocks.meant_by(word).and_then(|it| self.blocks.get(it))
            else {
                continue;
            };
            tracked.named.also_call(word..word, item.name);
            pending.push(tracked.bytes().start);
        }
        let mut reached = Vec::new();
        while let Some(start) = pending.pop() {
            let Some(tracked) =
                self.blocks.get(start).filter(|it| it.reached_by != self.launches.count)
            else {
                continue;
            };
            tracked.reached_by = self.launches.count;
            let bytes = tracked.bytes().clone();
            reached.push(start);
            let pointers = self.blocks.attached.range(bytes);
            pending.extend(pointers.filter_map(|(_, &pointer)| self.blocks.meant_by(pointer)));
        }
        reached
    }

    /// Sends the commands that were held back, and handles the reply. `ending` is the launch that they end.
    pub(super) fn send(&mut self, target: &Target, ending: Option<u64>) -> Result {
        let failed = |why: String| {
            Error::Invalid(format!("device {} cannot be checked: {why}", target.number))
        };
        let end = self.launches.unreported.take().map(|it| it.end());
        let commands =
            postcard::to_stdvec(&Vec::from_iter(end.into_iter().chain(self.commands.drain(..))));
        let reply = target.call(SERVICE, &commands.map_err(|it| failed(it.to_string()))?)?;
        let reply: Reply = postcard::from_bytes(&reply).map_err(|it| failed(it.to_string()))?;
        self.launches.has_interrupted |= self.launches.is_running();
        for (kernel, launches) in reply.incomplete {
            Bound::Steps.report(self.recorder, self.launches.name(kernel), launches);
        }
        if let Some(why) = reply.refusal {
            let reason = format!(
                "its kernels may make system calls, which need a seccomp filter, so only overruns past a page are found: {why}"
            );
            self.recorder.unchecked(None, &reason);
        }
        reply.events.into_iter().for_each(|event| self.handle_event(target, event, ending));
        reply.failure.map_or(Ok(()), |why| Err(failed(why)))
    }

    pub(super) fn handle_event(&mut self, target: &Target, event: Event, ending: Option<u64>) {
        match event {
            Event::Violation { kind, block, kernel, access } => {
                self.violation(target, kind, block, kernel, &access)
            }
            Event::Written { block, kernel, access } => {
                let stack = self.launches.stacks.entry((kernel, access.stack.clone()));
                let stack =
                    stack.or_insert_with(|| stack::in_device(target, &access.stack)).clone();
                let access = Access::in_kernel(self.launches.kernel_info(kernel), &access, stack);
                let Some(tracked) = self.blocks.get(block) else { return };
                if tracked.writes.as_mut().is_some_and(|writes| writes.written(kernel, access)) {
                    self.commands.push(Command::StopFollowingWrites(block));
                }
            }
            Event::Read(block) => {
                let Some(tracked) = self.blocks.get(block) else { return };
                let is_unforeseen = tracked.users == 0 && ending != Some(tracked.reached_by);
                if let Some(writes) = &mut tracked.writes {
                    writes.used();
                    writes.has_escaped |= is_unforeseen;
                }
            }
            Event::Sampled(kernel, sample) => self.record_sample(target, kernel, sample),
            Event::Fatal(_) => {}
        }
    }

    fn violation(
        &mut self,
        target: &Target,
        kind: Violation,
        block: u64,
        kernel: KernelId,
        access: &RawAccess,
    ) {
        let tracked = match kind {
            Violation::Overrun | Violation::Dangling => self.blocks.get(block),
            Violation::Unwritten | Violation::Stale => self.blocks.holding(access.address),
        };
        let Some(tracked) = tracked else { return };
        tracked.is_overrun |= kind == Violation::Overrun && access.writes;
        let (start, item_id) = (tracked.bytes().start, tracked.item_id);
        self.report_once(
            (Some(kind), access.stack.first().map_or(0, |it| *it), item_id, kernel),
            |checker| {
                let stack = stack::in_device(target, &access.stack);
                let access = Access::in_kernel(checker.launches.kernel_info(kernel), access, stack);
                let named = &checker.blocks.get(start)?.named;
                Some(match kind {
                    Violation::Overrun => explain::overrun(&access, named),
                    Violation::Unwritten => explain::unwritten(&access, named),
                    Violation::Stale => explain::stale(&access, named),
                    Violation::Dangling => explain::dangling(&access, named),
                })
            },
        );
    }

    /// Reports a finding. A repeat is only counted, since wording a finding is slow.
    pub(super) fn report_once(
        &mut self,
        key: Key,
        describe: impl FnOnce(&mut Self) -> Option<Finding>,
    ) {
        match self.launches.receipts.get(&key) {
            Some(None) => {}
            Some(&Some(receipt)) => {
                self.recorder.repeat(receipt, 1);
                self.recorder.blame(receipt, findings::current_test().as_deref());
            }
            None => {
                let receipt = describe(self).and_then(explain::report);
                self.launches.receipts.insert(key, receipt);
            }
        }
    }

    pub(super) fn inventory<'a>(&self, target: &'a Target, items: &'a [Item]) -> Inventory<'a> {
        let live = self.blocks.iter().map(|it| it.named.clone()).collect();
        Inventory { target, items, live, removed: self.blocks.removed.iter().cloned().collect() }
    }
}
