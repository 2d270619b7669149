//! The table of devices, numbered as a program's set of them would be.

use std::fmt::Write;

use anyhow::Result;
use coi::Engine;
use offlane_report::{Size, tell};

pub(crate) fn table() -> Result<String> {
    let engines = offlane_settings::engines_in_use()?;
    if engines.is_empty() {
        tell("there are no devices, since OFFLOAD_EMUL_NUM is 0");
    }
    let mut table =
        String::from("device  engine  kind     cores  threads      memory        free\n");
    for (device, engine) in engines.into_iter().enumerate() {
        let info = Engine::get(engine)?.info()?;
        let (cores, threads) = (info.cores.len(), info.cpus.iter().count());
        let [memory, free] = [info.memory, info.free_memory].map(|bytes| Size(bytes).to_string());
        writeln!(
            table,
            "{device:>6}  {engine:>6}  process  {cores:>5}  {threads:>7}  {memory:>10}  {free:>10}"
        )?;
    }
    Ok(table)
}
