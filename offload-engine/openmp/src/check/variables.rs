//! `declare target` variables, which nothing copies at first: each side has its own initialiser.
//!
//! So the first snapshot is of the host's initial value, taken before the program's constructors. Variables
//! share their pages, and the device watches each stretch of those as one block.

use std::collections::BTreeMap;
use std::ops::Range;

use offlane_report::findings::{Kind, Recorder};
use parking_lot::Mutex;

use super::checker::{Checker, MAX_SHADOWED};
use super::explain::NamedBlock;
use super::host::memory::{self, View};
use super::host::symbols;
use super::monitor;
use super::protocol::{Command, pages_of};
use super::snapshot::{Pairing, Snapshot};
use super::tracked::Tracked;
use crate::block::Block;
use crate::error::Result;
use crate::identity::DeviceIdentity;
use crate::image::Variable;
use crate::target::Target;

/// By host address.
static INITIAL: Mutex<BTreeMap<usize, Vec<u8>>> = Mutex::new(BTreeMap::new());

/// The variables on one device, as their addresses there.
#[derive(Default)]
pub(super) struct Variables {
    pub(super) watched: Vec<u64>,
    new: Vec<u64>,
}

/// A program or a library has been loaded, and none of its own constructors has run.
pub(crate) fn registered(variables: &[Variable]) {
    if DeviceIdentity::current().is_some() || !matches!(Recorder::current(), Ok(Some(_))) {
        return;
    }
    symbols::prepare();
    if matches!(Recorder::current(), Ok(Some(it)) if it.wants(Kind::Race) || it.wants(Kind::Stale))
    {
        monitor::start();
    }
    let is_unlimited = offlane_settings::check_budget(0) == Ok(None);
    for variable in variables.iter().filter(|it| is_unlimited || it.size <= MAX_SHADOWED) {
        let mut value = vec![0; variable.size];
        memory::read(variable.host as u64, &mut value);
        INITIAL.lock().entry(variable.host).or_insert(value);
    }
}

pub(crate) fn unregistered(variables: &[Variable]) {
    variables.iter().for_each(|variable| _ = INITIAL.lock().remove(&variable.host));
}

impl Checker {
    /// A constant has no view, and needs no checks.
    pub(super) fn add_variable(&mut self, target: &Target, block: &Block) {
        let Some(pointer) = target.view(block.address, block.size) else { return };
        let (named, start) = (NamedBlock::new(*block), block.address.get());
        let pairing = Pairing {
            host: block.host as u64,
            device: named.bytes(),
            view: View::new(start, pointer),
        };
        let item_id = self.item_id((block.site, block.name, 0, 0));
        let mut tracked = Tracked::new(named, item_id, pairing);
        let initial = INITIAL.lock().get(&block.host).filter(|it| it.len() == block.size).cloned();
        (tracked.snapshot, tracked.is_as_initialised) = (initial.map(Snapshot::new), true);
        self.blocks.insert(tracked);
        self.variables.new.push(start);
    }

    /// Its image is about to be unloaded.
    pub(super) fn remove_variable(&mut self, target: &Target, block: &Block) -> Result {
        let start = block.address.get();
        monitor::watches(|watches| watches.unmapping((target.number, start), false));
        self.variables.watched.retain(|it| *it != start);
        self.variables.new.retain(|it| *it != start);
        let Some(pages) = self.blocks.remove(start).and_then(|it| it.watched_as) else {
            return Ok(());
        };
        self.commands.push(Command::Remove(pages));
        self.send(target, None)
    }

    pub(super) fn adopt_variables(&mut self) {
        let mut new = std::mem::take(&mut self.variables.new);
        new.sort_unstable();
        let mut stretches = Vec::<(Range<u64>, _)>::new();
        for &start in &new {
            let Some(tracked) = self.blocks.get(start) else { continue };
            let pages = pages_of(tracked.bytes());
            match stretches.last_mut().filter(|(last, _)| pages.start < last.end) {
                Some((last, _)) => last.end = last.end.max(pages.end),
                None => stretches.push((pages, tracked.item_id)),
            }
            tracked.watched_as = stretches.last().map(|(pages, _)| pages.start);
        }
        self.commands.extend(
            stretches.into_iter().map(|(pages, item_id)| Command::Adopt { pages, item_id }),
        );
        self.variables.watched.append(&mut new);
    }
}
