//! What a device costs to start and stop, and to keep.

use std::fs;
use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use offload_engine::Device;

use crate::launch::nothing;
use crate::measure::{interleave, mean};
use crate::partner::Partner;
use crate::table::Table;
use crate::table::Target::TimeAtMost;

pub(crate) fn spawn(table: &mut Table) -> Result<()> {
    let mut command = Partner::command(&["exit"])?;
    let mut spawn_and_reap = || {
        ensure!(command.status()?.success(), "the bare process failed");
        Ok(())
    };
    let [ours, floor] =
        interleave([&mut || mean(10, || Ok(Device::spawn()?.run(nothing())?)), &mut || {
            mean(10, &mut spawn_and_reap)
        }])?;
    table.compare("spawn, one kernel, drop", &ours, "spawn and reap", &floor, TimeAtMost(2.5));
    Ok(())
}

/// The sum of the numbers on the lines of `file` whose name contains `part`.
fn total(file: &Path, part: &str) -> Result<u64> {
    let text = fs::read_to_string(file)?;
    let values = text
        .lines()
        .filter_map(|line| line.split_once(':'))
        .filter(|(name, _)| name.contains(part));
    values.map(|(_, value)| Ok(value.trim().trim_end_matches(" kB").parse::<u64>()?)).sum()
}

/// How often the device's threads, and the threads that serve it in the host, have been switched out.
fn switches(device: u32) -> Result<u64> {
    let mut sum = 0;
    for task in fs::read_dir(format!("/proc/{device}/task"))? {
        sum += total(&task?.path().join("status"), "ctxt_switches")?;
    }
    for task in fs::read_dir("/proc/self/task")? {
        let task = task?.path();
        if fs::read_to_string(task.join("comm"))?.starts_with("offlane-watch") {
            sum += total(&task.join("status"), "ctxt_switches")?;
        }
    }
    Ok(sum)
}

pub(crate) fn idle(table: &mut Table) -> Result<()> {
    let device = Device::spawn()?;
    device.run(nothing())?;
    device.stream()?.submit(nothing())?.wait()?;
    let pid = device.pid()?;
    sleep(Duration::from_millis(200));
    let before = switches(pid)?;
    sleep(Duration::from_secs(3));
    let wake_ups = switches(pid)? - before;
    let private =
        total(Path::new(&format!("/proc/{pid}/smaps_rollup")), "Private_")? as f64 / 1024.0;
    table.absolute("idle device, wake-ups in 3 s", &wake_ups.to_string(), "none", wake_ups == 0);
    table.absolute(
        "idle device, private memory",
        &format!("{private:.2} MiB"),
        "< 8 MiB",
        private < 8.0,
    );
    Ok(())
}
