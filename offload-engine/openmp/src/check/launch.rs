//! The host's part in a launch: it says what the kernel can reach and what is stale, and hears what happened.
//!
//! A kernel *reaches* the blocks that its arguments point to, those that are attached to them, and the
//! variables. Only these are compared, so a launch costs no more for other data being on the device.

use std::thread::{self, ThreadId};

use coi::DeviceAddress;
use foldhash::HashMap;
use offlane_report::Frame;
use offlane_report::findings::{Finding, Receipt};

use super::explain::{self, Deed, Region, Scene};
use super::wire::{Access, Event, KernelId, Mistake, Order, Reply, SERVICE, SourceId};
use super::writes::Samples;
use super::{Checker, Unchecked, stack};
use crate::device::Kernel;
use crate::error::{Error, Result};
use crate::item::{Item, MapType};
use crate::target::Target;

/// After so many launches of a kernel that reaches more than so many bytes, a launch compares only a part.
const THOROUGH: (u64, usize) = (32, 128 << 10);

/// What makes a finding a repeat: its kind (none for a lost write), its instruction, its data and its kernel.
type Key = (Option<Mistake>, u64, SourceId, KernelId);

#[derive(Default)]
pub(super) struct Launches {
    ids: HashMap<String, KernelId>,
    /// Each with the number of its launches.
    kernels: Vec<(Region, u64)>,
    count: u64,
    latest: Option<KernelId>,
    running: HashMap<ThreadId, Running>,
    receipts: HashMap<Key, Option<Receipt>>,
    /// The stacks of writes that may yet prove lost. Their image may be gone by then.
    stacks: HashMap<(KernelId, Vec<u64>), Vec<Frame>>,
}

struct Running {
    number: u64,
    kernel: KernelId,
    reached: Vec<(u64, Option<Samples>)>,
}

impl Launches {
    pub(super) fn is_running(&self) -> bool {
        !self.running.is_empty()
    }

    pub(super) fn region(&self, kernel: KernelId) -> Option<&Region> {
        self.kernels.get(kernel as usize).map(|(region, _)| region)
    }

    pub(super) fn latest(&self) -> Option<&Region> {
        self.region(self.latest?)
    }

    /// Returns the kernel, and how often it has been launched.
    fn begin(&mut self, kernel: &Kernel<'_>) -> (KernelId, u64) {
        let id = self.ids.get(kernel.symbol).copied().unwrap_or_else(|| {
            let id = self.kernels.len() as KernelId;
            self.ids.insert(kernel.symbol.into(), id);
            self.kernels.push((Region::of(kernel), 0));
            id
        });
        let (region, launches) = &mut self.kernels[id as usize];
        // Its library may have been loaded anew.
        (region.site, *launches) = (kernel.site, *launches + 1);
        (self.count, self.latest) = (self.count + 1, Some(id));
        (id, *launches)
    }
}

impl Checker {
    pub(crate) fn before_launch(&mut self, target: &Target, kernel: &Kernel<'_>) -> Result {
        for start in std::mem::take(&mut self.fresh) {
            self.blocks.get(start).into_iter().for_each(|it| it.is_brief = true);
        }
        self.announce();
        let (id, launches) = self.launches.begin(kernel);
        let (number, starts) = (self.launches.count, self.reach(kernel));
        let sizes = starts
            .iter()
            .filter_map(|&start| Some(self.blocks.get(start)?.snapshot.as_ref()?.bytes.len()));
        let is_hasty = launches > THOROUGH.0 && sizes.sum::<usize>() > THOROUGH.1;

        let (mut reached, mut watched, mut unchecked) = (Vec::new(), Vec::new(), 0);
        for start in starts {
            let Some(tracked) = self.blocks.get(start) else { continue };
            // A kernel that is running has every right to the values that it started with.
            if let Some(snapshot) = tracked.snapshot.as_mut().filter(|_| tracked.users == 0) {
                // A variable's own constructor gives it addresses that are rightly not the host's.
                let is_own =
                    |word| tracked.is_pristine && target.process.owns(DeviceAddress::new(word));
                let before = self.orders.len();
                if snapshot.is_spent() {
                    unchecked += 1;
                } else {
                    snapshot.compare(&tracked.pairing, is_hasty, is_own, &mut self.orders);
                }
                tracked.is_marked |= self.orders.len() > before;
            }
            tracked.users += 1;
            watched.extend(tracked.watched_as);
            let samples = tracked
                .writes
                .as_ref()
                .and_then(|it| it.sample(tracked.bytes(), tracked.pairing.view));
            reached.push((start, samples));
        }
        self.skip(Unchecked::Changes, unchecked);
        watched.sort_unstable();
        watched.dedup();
        self.orders.push(Order::Begin { launch: number, kernel: id });
        self.orders.extend(watched.into_iter().map(Order::Reach));
        self.launches
            .running
            .insert(thread::current().id(), Running { number, kernel: id, reached });
        self.send(target, None)
    }

    pub(crate) fn after_launch(&mut self, target: &Target) -> Result {
        let Some(Running { number, kernel, reached }) =
            self.launches.running.remove(&thread::current().id())
        else {
            return Ok(());
        };
        self.orders.push(Order::End(number));
        self.send(target, Some(number))?;
        for (start, before) in reached {
            let Some(tracked) = self.blocks.get(start) else { continue };
            let is_alone = tracked.users == 1 && tracked.reached_by == number;
            tracked.users = tracked.users.saturating_sub(1);
            if let (Some(writes), Some(before)) = (&mut tracked.writes, before) {
                let after = writes.sample(&tracked.pairing.device, tracked.pairing.view);
                writes.sampled(kernel, is_alone && after != Some(before));
            }
            // Another kernel's overrun may have been seen, and not be reported yet.
            if let Some(address) = tracked.damaged_canary().filter(|_| tracked.users == 0) {
                tracked.is_overrun = true;
                let (known, source) = (tracked.known.clone(), tracked.source);
                self.report_once((Some(Mistake::Overrun), 0, source, kernel), |checker| {
                    let deed = Deed::unseen_write(checker.launches.region(kernel), address);
                    Some(explain::overrun(&deed, &known))
                });
            }
        }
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
            tracked.known.also_call(word..word, item.name);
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

    /// Sends the orders that wait, and deals with the reply. `ending` is the launch that they end.
    pub(super) fn send(&mut self, target: &Target, ending: Option<u64>) -> Result {
        let failed = |why: String| {
            Error::Invalid(format!("device {} cannot be checked: {why}", target.number))
        };
        let orders = postcard::to_stdvec(&std::mem::take(&mut self.orders));
        let reply = target.call(SERVICE, &orders.map_err(|it| failed(it.to_string()))?)?;
        let reply: Reply = postcard::from_bytes(&reply).map_err(|it| failed(it.to_string()))?;
        self.skip(Unchecked::Steps, reply.unchecked);
        reply.events.into_iter().for_each(|event| self.hear(target, event, ending));
        reply.failure.map_or(Ok(()), |why| Err(failed(why)))
    }

    pub(super) fn hear(&mut self, target: &Target, event: Event, ending: Option<u64>) {
        match event {
            Event::Mistake { kind, block, kernel, access } => {
                self.mistake(target, kind, block, kernel, &access)
            }
            Event::Written { block, kernel, access } => {
                let stack = self.launches.stacks.entry((kernel, access.stack.clone()));
                let stack =
                    stack.or_insert_with(|| stack::in_device(target, &access.stack)).clone();
                let deed = Deed::in_kernel(self.launches.region(kernel), &access, stack);
                let Some(tracked) = self.blocks.get(block) else { return };
                if tracked.writes.as_mut().is_some_and(|writes| writes.written(kernel, deed)) {
                    self.orders.push(Order::StopFollowingWrites(block));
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
            Event::Fatal(_) => {}
        }
    }

    fn mistake(
        &mut self,
        target: &Target,
        kind: Mistake,
        block: u64,
        kernel: KernelId,
        access: &Access,
    ) {
        let tracked = match kind {
            Mistake::Overrun => self.blocks.get(block),
            Mistake::Unwritten | Mistake::Stale => self.blocks.holding(access.address),
        };
        let Some(tracked) = tracked else { return };
        tracked.is_overrun |= kind == Mistake::Overrun && access.writes;
        let (start, source) = (tracked.bytes().start, tracked.source);
        self.report_once(
            (Some(kind), access.stack.first().map_or(0, |it| *it), source, kernel),
            |checker| {
                let stack = stack::in_device(target, &access.stack);
                let deed = Deed::in_kernel(checker.launches.region(kernel), access, stack);
                let known = &checker.blocks.get(start)?.known;
                Some(match kind {
                    Mistake::Overrun => explain::overrun(&deed, known),
                    Mistake::Unwritten => explain::unwritten(&deed, known),
                    Mistake::Stale => explain::stale(&deed, known),
                })
            },
        );
    }

    /// A repeat is only counted, since words take a long time.
    pub(super) fn report_once(
        &mut self,
        key: Key,
        describe: impl FnOnce(&mut Self) -> Option<Finding>,
    ) {
        match self.launches.receipts.get(&key) {
            Some(receipt) => receipt.iter().for_each(|&receipt| self.recorder.repeat(receipt, 1)),
            None => {
                let receipt = describe(self).and_then(explain::report);
                self.launches.receipts.insert(key, receipt);
            }
        }
    }

    pub(super) fn scene<'a>(&self, target: &'a Target, items: &'a [Item]) -> Scene<'a> {
        let live = self.blocks.iter().map(|it| it.known.clone()).collect();
        Scene { target, items, live, removed: self.blocks.removed.iter().cloned().collect() }
    }
}
