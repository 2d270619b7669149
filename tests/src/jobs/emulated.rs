//! Jobs on the emulated GPU, through HSA. Each has its own queue, so a fault ends only that one.

#![allow(unsafe_code)]

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use offlane_code_object::{CodeObject, Explicit, Hidden};
use offlane_hsa::sys::*;
use offlane_hsa::{Agent, Buffer, Condition, Executable, Grain, Packet, Queue, Runtime, Signal};

use super::{Argument, Image, Job, Prepared, Program};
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
    /// Those that are read back. No descriptor is ever destroyed.
    images: Vec<(hsa_ext_image_t, &'a Image)>,
    agent: hsa_agent_t,
    _others: Vec<Buffer<u8>>,
}

fn check(status: hsa_status_t) -> Result<()> {
    ensure!(status == HSA_STATUS_SUCCESS, "a function for images has failed with {status:#x}");
    Ok(())
}

fn whole(image: &Image) -> hsa_ext_image_region_t {
    let [x, y, z] = image.size.map(|it| it as u32);
    hsa_ext_image_region_t { range: hsa_dim3_t { x, y, z }, ..Default::default() }
}

/// The image lasts as long as the buffer.
fn upload(agent: &Agent, image: &Image) -> Result<(hsa_ext_image_t, Buffer<u8>)> {
    let (&Image { geometry, format, .. }, [width, height, depth, array_size]) =
        (image, image.extents());
    let descriptor =
        &hsa_ext_image_descriptor_t { geometry, width, height, depth, array_size, format };
    let (api, gpu, access) = (offlane_gpu_runtime::api(), agent.raw(), HSA_ACCESS_PERMISSION_RW);
    let (mut info, mut handle) = Default::default();
    // SAFETY: the buffer has the size that the runtime asks for, and the bytes fill the image.
    unsafe {
        check((api.hsa_ext_image_data_get_info)(gpu, descriptor, access, &raw mut info))?;
        let buffer = agent.memory()?.allocate(info.size)?;
        check((api.hsa_ext_image_create)(
            gpu,
            descriptor,
            buffer.address() as _,
            access,
            &raw mut handle,
        ))?;
        check((api.hsa_ext_image_import)(
            gpu,
            image.bytes.as_ptr().cast(),
            0,
            0,
            handle,
            &whole(image),
        ))?;
        Ok((handle, buffer))
    }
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
        let (agent, mut images) = (self.agent.raw(), Vec::new());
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
                Argument::Image(image) => {
                    let (handle, buffer) = upload(&self.agent, image)?;
                    others.push(buffer);
                    images.extend(image.is_output.then_some((handle, image)));
                    values.push(handle.handle.to_le_bytes().into());
                    continue;
                }
                Argument::Sampler(descriptor) => {
                    let (create, mut sampler) =
                        (offlane_gpu_runtime::api().hsa_ext_sampler_create, Default::default());
                    // SAFETY: both pointers come from references.
                    check(unsafe { create(agent, descriptor, &raw mut sampler) })?;
                    values.push(sampler.handle.to_le_bytes().into());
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
        Ok(Box::new(Launch { queue, packet, done, outputs, images, agent, _others: others }))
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
        let images = self.images.iter().map(|&(handle, image)| {
            let (export, mut bytes) =
                (offlane_gpu_runtime::api().hsa_ext_image_export, image.bytes.clone());
            // SAFETY: the image's buffer lives, and there is room for all its texels.
            check(unsafe {
                export(self.agent, handle, bytes.as_mut_ptr().cast(), 0, 0, &whole(image))
            })?;
            Ok(bytes)
        });
        images.chain(self.outputs.iter().map(|(buffer, _)| Ok(buffer.to_vec()?))).collect()
    }
}
