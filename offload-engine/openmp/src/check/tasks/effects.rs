//! What a directive has done to data, and whether that conflicts with what another has done.
//!
//! Mapped data is identified by its host address, on a device too. So two directives are compared alike
//! whether they happened to share one mapping or to make one each.

use std::ops::Range;

use crate::check::explain::{self, Access, KernelInfo, NamedBlock};
use crate::check::protocol::overlap;
use crate::check::stack;
use crate::source::Site;
use crate::target;

/// Which copy of the data an effect is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::check) enum Side {
    Host,
    Device(usize),
}

/// The code that has made an access.
#[derive(Clone)]
pub(in crate::check) enum Actor {
    /// A kernel on this device, with the stack of one instruction.
    Kernel(KernelInfo, usize, Vec<u64>),
    /// A directive's copy, or else that of a routine with this stack.
    Copy(Site, Vec<u64>),
}

#[derive(Clone)]
pub(in crate::check) struct Effect {
    pub(in crate::check) side: Side,
    pub(in crate::check) writes: bool,
    /// They are in the order of their starts.
    pub(in crate::check) bytes: Vec<Range<u64>>,
    pub(in crate::check) named: NamedBlock,
    pub(in crate::check) actor: Actor,
}

impl Effect {
    /// The first byte on which the two conflict.
    fn conflict(&self, other: &Self) -> Option<u64> {
        // Two copies to one place mostly bring the same values.
        let are_copies = matches!((&self.actor, &other.actor), (Actor::Copy(..), Actor::Copy(..)));
        let may_conflict =
            if are_copies { self.writes != other.writes } else { self.writes || other.writes };
        (self.side == other.side && may_conflict).then_some(())?;
        let (mut ours, mut theirs) = (self.bytes.iter().peekable(), other.bytes.iter().peekable());
        loop {
            let (one, other) = (*ours.peek()?, *theirs.peek()?);
            match overlap(one, other) {
                common if !common.is_empty() => return Some(common.start),
                _ if one.end <= other.end => ours.next(),
                _ => theirs.next(),
            };
        }
    }

    fn access(&self, byte: u64) -> Access {
        let access = match &self.actor {
            Actor::Copy(site, calls) => Access::of_host(*site, calls),
            Actor::Kernel(kernel, device, calls) => {
                let stack = target::numbered(*device).map(|it| stack::in_device(it, calls));
                Access::in_kernel(Some(kernel), &Default::default(), stack.unwrap_or_default())
            }
        };
        Access { address: self.named.device_address(byte), writes: Some(self.writes), ..access }
    }
}

/// Reports one conflict for each block, between the effects of a directive and those of an earlier one with
/// `nowait` that nothing orders it with.
pub(super) fn report_conflicts(later: &[Effect], earlier: &[Effect]) {
    let mut reported = Vec::new();
    for effect in later {
        let block = effect.named.bytes().start;
        let conflict = || earlier.iter().find_map(|other| Some((other, effect.conflict(other)?)));
        if let Some((other, byte)) = (!reported.contains(&block)).then(conflict).flatten() {
            reported.push(block);
            explain::report(explain::race_of_directives(
                &effect.access(byte),
                &other.access(byte),
                &effect.named,
            ));
        }
    }
}
