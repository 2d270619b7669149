//! Translates a dispatch's addresses and wave numbers into source lines and work-item ids.

use std::sync::Arc;

use offlane_check::Location;
use offlane_report::Frame;
use offlane_report::findings::{DebugInfo, Finding, Kind};

use super::DispatchChecks;
use crate::loader::Object;
use crate::memory::{Memory, Role};

/// A dispatch, with the debug information of all loaded code at hand.
pub(super) struct SourceContext<'a> {
    pub(super) dispatch: &'a DispatchChecks,
    pub(super) memory: &'a Memory,
}

/// An instruction, with the wave and the lane that ran it.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) pc: u64,
    /// Outermost first.
    pub(super) callers: &'a [u64],
    pub(super) group: [u32; 3],
    pub(super) wave: u32,
    pub(super) lane: Option<u32>,
}

impl<'a> From<&'a Location> for Site<'a> {
    fn from(place: &'a Location) -> Self {
        let &Location { pc, ref callers, group, wave, lane, .. } = place;
        Self { pc, callers, group, wave, lane }
    }
}

impl<'a> SourceContext<'a> {
    pub(super) fn of(dispatch: &'a DispatchChecks) -> Self {
        Self { dispatch, memory: &dispatch.checks.memory }
    }

    /// Creates a finding whose main location is `site`.
    pub(super) fn finding(
        &self,
        kind: Kind,
        message: &str,
        site: Site<'_>,
        label: &str,
    ) -> Finding {
        let mut finding = Finding::new(kind, message);
        finding.kernel = Some(self.dispatch.kernel.readable_name());
        (finding.stack, finding.label) = (self.stack(site.pc, site.callers), label.into());
        finding.note(format!("by {}", self.who(site)));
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

    /// Queries the debug information of the code object that is loaded at `address`. `question`
    /// gets the address relative to that object.
    pub(super) fn ask<T>(
        &self,
        address: u64,
        question: impl FnOnce(&DebugInfo<'_>, u64) -> T,
    ) -> Option<T> {
        let (object, sources) = (self.object_at(address)?, &self.dispatch.checks.sources);
        Some(sources.ask(&object, |debug| question(debug, address - object.image.start)))
    }

    pub(super) fn object_at(&self, address: u64) -> Option<Arc<Object>> {
        match &self.memory.find(address)?.role {
            Role::Segment(segment) => Some(segment.object.clone()),
            _ => None,
        }
    }

    pub(super) fn who(&self, Site { group, wave, lane, .. }: Site<'_>) -> String {
        let (launch, [x, y, z]) = (&self.dispatch.launch, group);
        let Some(lane) = lane else { return format!("wave {wave} of work-group ({x}, {y}, {z})") };
        let [width, height, _] = launch.group_shape(group).map(|items| items.max(1));
        let item = wave * launch.abi.wave_size.lanes() + lane;
        let [i, j, k] = [item % width, item / width % height, item / width / height];
        format!(
            "work-item ({i}, {j}, {k}) of work-group ({x}, {y}, {z}), which is lane {lane} of wave {wave}"
        )
    }
}

/// Such as "writes 4 bytes".
pub(super) fn access_label(writes: bool, size: u32) -> String {
    let verb = if writes { "writes" } else { "reads" };
    format!("{verb} {size} byte{}", if size == 1 { "" } else { "s" })
}
