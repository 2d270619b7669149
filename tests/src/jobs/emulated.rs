//! Jobs on the emulated GPU, through HSA. Each has its own queue, so a fault ends only that one.

#![allow(unsafe_code)]

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use offlane_code_object::{CodeObject, Explicit, Hidden};
use offlane_hsa::{Agent, Buffer, Condition, Executable, Grain, Packet, Queue, Runtime, Signal};

use super::{Argument, Job, Prepared, Program};
use crate::{MOMENT, PATIENCE};

/// An emulated GPU.
pub struct Gpu(Agent);

struct Loaded {
    agent: Agent,
    executable: Executable,
    kernels: Vec<offlane_code_object::Kernel>,
}

struct Launch<'a> {
    // First, so that it stops before the rest is freed.
    queue: Queue,
    packet: Packet,
    done: Signal,
    /// Each with what it starts as.
    outputs: Vec<(Buffer<u8>, &'a [u8])>,
    _others: Vec<Buffer<u8>>,
}

impl Gpu {
    /// The first with this architecture, of those that `OFFLANE_GPUS` asks for.
    pub fn open(architecture: &str) -> Result<Self> {
        // SAFETY: the table is that of a whole runtime.
        Self::of(&unsafe { Runtime::new(offlane_gpu_runtime::api()) }?, architecture)
    }

    /// The same from the runtime that the dynamic linker finds, such as another build's.
    pub fn of_the_system(architecture: &str) -> Result<Self> {
        Self::of(&Runtime::system()?, architecture)
    }

    fn of(runtime: &Runtime, architecture: &str) -> Result<Self> {
        let agent = runtime.agents()?.into_iter().find(|agent| agent.name() == architecture);
        Ok(Self(agent.with_context(|| format!("there is no {architecture}"))?))
    }

    /// Loads a code object.
    pub fn load(&self, object: &[u8]) -> Result<Box<dyn Program>> {
        let kernels = CodeObject::parse(object)?.kernels().to_vec();
        let executable = Executable::load(&self.0, object)?;
        Ok(Box::new(Loaded { agent: self.0.clone(), executable, kernels }))
    }
}

impl Program for Loaded {
    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Box<dyn Prepared + 'a>> {
        let (runtime, memory) = (self.agent.runtime(), self.agent.memory()?);
        let (mut values, mut outputs, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for argument in &job.arguments {
            let buffer = match argument {
                Argument::Input(bytes) => &*others.push_mut(memory.upload(bytes)?),
                Argument::Output(bytes) => {
                    &outputs.push_mut((memory.allocate(bytes.len())?, &bytes[..])).0
                }
                Argument::Value(bytes) => {
                    values.push(bytes.clone());
                    continue;
                }
            };
            values.push(buffer.address().to_le_bytes().into());
        }
        let layout = self.kernels.iter().find(|kernel| kernel.name == job.kernel);
        let layout = layout.with_context(|| format!("there is no kernel `{}`", job.kernel))?;
        let (hidden, mut block) =
            (Hidden::new(job.grid.items, job.grid.group), vec![0; layout.block_size()]);
        layout.pack(values.iter().map(|bytes| Explicit::Bytes(bytes)), &hidden, &mut block)?;
        let kernarg = others.push_mut(runtime.cpu()?.pool(Grain::Kernarg)?.upload(&block)?);
        let (kernel, done) = (self.executable.kernel(&job.kernel)?, Signal::new(runtime, 1)?);
        let packet = Packet::dispatch(&kernel, job.grid, kernarg.address(), 0).completing(&done);
        let queue = Queue::new(&self.agent, 64)?;
        Ok(Box::new(Launch { queue, packet, done, outputs, _others: others }))
    }
}

impl Prepared for Launch<'_> {
    fn reset(&mut self) -> Result<()> {
        Ok(self.outputs.iter_mut().try_for_each(|(buffer, bytes)| buffer.write(0, bytes))?)
    }

    fn launch(&mut self) -> Result<()> {
        self.done.store(1);
        let start = Instant::now();
        // SAFETY: what the packet names outlives the queue, and the emulator checks every access.
        unsafe { self.queue.submit(self.packet) }?;
        // In steps, since a fault leaves the signal as it is.
        while self.done.wait(Condition::DONE, Some(MOMENT)).is_none()
            && self.queue.fault().is_none()
        {
            ensure!(start.elapsed() < PATIENCE, "the kernel has not ended after {PATIENCE:?}");
        }
        Ok(self.queue.wait(&self.done)?)
    }

    fn outputs(&self) -> Result<Vec<Vec<u8>>> {
        self.outputs.iter().map(|(buffer, _)| Ok(buffer.to_vec()?)).collect()
    }
}
