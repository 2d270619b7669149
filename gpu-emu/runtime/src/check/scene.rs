//! Putting a dispatch's addresses and numbers in the terms of its source.

use std::sync::Arc;

use offlane_check::Place;
use offlane_report::Frame;
use offlane_report::findings::{DebugInfo, Finding, Kind};

use super::Inquiry;
use crate::loader::Object;
use crate::memory::{Memory, Role};
use crate::topology::WAVE_SIZE;

/// A dispatch, with the debug information of all loaded code at hand.
pub(super) struct Scene<'a> {
    pub(super) inquiry: &'a Inquiry,
    pub(super) memory: &'a Memory,
}

/// An instruction, and who ran it.
#[derive(Clone, Copy)]
pub(super) struct Actor<'a> {
    pub(super) pc: u64,
    /// Outermost first.
    pub(super) callers: &'a [u64],
    pub(super) group: [u32; 3],
    pub(super) wave: u32,
    pub(super) lane: Option<u32>,
}

impl<'a> From<&'a Place> for Actor<'a> {
    fn from(place: &'a Place) -> Self {
        let &Place { pc, ref callers, group, wave, lane, .. } = place;
        Self { pc, callers, group, wave, lane }
    }
}

impl<'a> Scene<'a> {
    pub(super) fn of(inquiry: &'a Inquiry) -> Self {
        Self { inquiry, memory: &inquiry.checks.memory }
    }

    /// A finding at what `actor` did.
    pub(super) fn finding(
        &self,
        kind: Kind,
        message: &str,
        actor: Actor<'_>,
        deed: &str,
    ) -> Finding {
        let mut finding = Finding::new(kind, message);
        finding.kernel = Some(self.inquiry.kernel.readable_name());
        (finding.stack, finding.label) = (self.stack(actor.pc, actor.callers), deed.into());
        finding.note(format!("by {}", self.who(actor)));
        finding
    }

    pub(super) fn stack(&self, pc: u64, callers: &[u64]) -> Vec<Frame> {
        let frames = |&pc: &u64| {
            self.ask(pc, |debug, address| debug.frames(address)).unwrap_or_else(|| {
                let mut unknown = Frame::default();
                unknown.address = pc;
                vec![unknown]
            })
        };
        std::iter::once(&pc).chain(callers.iter().rev()).flat_map(frames).collect()
    }

    /// Asks the code object that is loaded at `address`, which `question` gets in that file's terms.
    pub(super) fn ask<T>(
        &self,
        address: u64,
        question: impl FnOnce(&DebugInfo<'_>, u64) -> T,
    ) -> Option<T> {
        let (object, sources) = (self.object_at(address)?, &self.inquiry.checks.sources);
        Some(sources.ask(&object, |debug| question(debug, address - object.image.start)))
    }

    pub(super) fn object_at(&self, address: u64) -> Option<Arc<Object>> {
        match &self.memory.find(address)?.role {
            Role::Segment(segment) => Some(segment.object.clone()),
            _ => None,
        }
    }

    pub(super) fn who(&self, Actor { group, wave, lane, .. }: Actor<'_>) -> String {
        let (launch, [x, y, z]) = (&self.inquiry.launch, group);
        let Some(lane) = lane else { return format!("wave {wave} of work-group ({x}, {y}, {z})") };
        // The last group of a grid may be narrower.
        let [width, height] = [0, 1].map(|axis| {
            let full = u32::from(launch.group[axis]);
            launch.grid[axis].saturating_sub(group[axis].saturating_mul(full)).clamp(1, full)
        });
        let item = wave * WAVE_SIZE + lane;
        let [i, j, k] = [item % width, item / width % height, item / width / height];
        format!(
            "work-item ({i}, {j}, {k}) of work-group ({x}, {y}, {z}), which is lane {lane} of wave {wave}"
        )
    }
}

/// Such as "writes 4 bytes".
pub(super) fn deed(writes: bool, size: u32) -> String {
    let verb = if writes { "writes" } else { "reads" };
    format!("{verb} {size} byte{}", if size == 1 { "" } else { "s" })
}
