//! What tracing costs. It is on or off for a whole process, so each contestant is a partner.

use std::hint::black_box;

use anyhow::Result;
use offlane_trace::Transfer;
use offload_engine::Device;

use crate::launch::nothing;
use crate::measure::{interleave, mean, warm_up};
use crate::partner::{Partner, obey};
use crate::table::Table;
use crate::table::Target::TimeAtMost;

const LAUNCHES: usize = 10_000;

pub(crate) fn cost(table: &mut Table) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut command = Partner::command(&["launch"])?;
    let mut on = Partner::spawn(command.env("OFFLANE_TRACE", folder.path().join("trace.json")))?;
    let mut off = Partner::start(&["launch"])?;
    let idle_point = || offlane_trace::transfer(Transfer::ToDevice, black_box(1), || Ok(()));
    let [on, off, point] =
        interleave([&mut || launches(&mut on), &mut || launches(&mut off), &mut || {
            mean(100_000, idle_point)
        }])?;
    table.compare("empty `run`, traced", &on, "untraced", &off, TimeAtMost(1.5));
    table.compare("a trace point that is off", &point, "empty `run`", &off, TimeAtMost(0.01));
    Ok(())
}

fn launches(partner: &mut Partner) -> Result<f64> {
    // A number is echoed once the work for the one before it is done.
    partner.tell(warm_up(LAUNCHES))?;
    partner.tell(LAUNCHES)?;
    Ok(mean(1, || partner.tell(0))? / LAUNCHES as f64)
}

/// The partner's side.
pub(crate) fn launch() -> Result<()> {
    let device = Device::spawn()?;
    obey(|count| Ok((0..count).try_for_each(|_| device.run(nothing()))?))
}
