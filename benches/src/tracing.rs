//! What tracing costs. It is on or off for a whole process, so each contestant is a partner.

use std::hint::black_box;
use std::io::Read;

use anyhow::Result;
use offlane_trace::Transfer;
use offload_engine::Device;

use crate::launch::nothing;
use crate::measure::{interleave, mean};
use crate::partner::{Partner, serve_batches};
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
    let mut time = [0; 8];
    partner.tell(LAUNCHES)?;
    partner.pipes()?.0.read_exact(&mut time)?;
    Ok(f64::from_ne_bytes(time))
}

/// The partner's side. It times itself, since a third process would have no core to do that on.
pub(crate) fn launch() -> Result<()> {
    let device = Device::spawn()?;
    serve_batches(|count| {
        let time = mean(count, || Ok(device.run(nothing())?))?;
        Ok(rustix::io::write(std::io::stdout(), &time.to_ne_bytes()).map(drop)?)
    })
}
