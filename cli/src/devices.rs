//! The tables of devices, numbered as a program would find them.

use std::fmt::Write;

use anyhow::Result;
use atmi::Runtime;
use coi::Engine;
use offlane_report::{Size, tell};

pub(crate) fn table() -> Result<String> {
    let models = Vec::from_iter(offlane_settings::gpu_architectures()).join(", ");
    Ok(format!("{}\n{}\nGPUs that can be emulated: {models}\n", processes()?, agents()?))
}

fn processes() -> Result<String> {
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

/// The places for tasks, each with the memories that it owns.
fn agents() -> Result<String> {
    let runtime = Runtime::builder().cpu_workers(1).start()?;
    let backend = runtime.backend().map_or(String::new(), |backend| format!(", from {backend}"));
    let mut table =
        format!("Places for tasks{backend}:\nplace   kind            units  name and memories\n");
    for device in runtime.devices() {
        let (place, kind, agent) = (device.place(), device.kind(), device.agent());
        let name = agent.isa().and_then(|isa| isa.split_once("--")).map_or(agent.name(), |it| it.1);
        writeln!(table, "{place:<6}  {kind:<14}  {:>5}  {name}", agent.compute_units())?;
        for pool in
            device.memories().iter().map(atmi::Memory::pool).filter(|it| it.owner() == agent)
        {
            writeln!(table, "{:33}{:<14}  {}", "", pool.grain(), Size(pool.size() as u64))?;
        }
    }
    Ok(table)
}
