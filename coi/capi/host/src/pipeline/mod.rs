//! `COIPipeline*`: a pipeline that any thread may use, and its CPU mask.

pub(crate) mod replies;
mod run;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use coi::raw::{Calls, CrashExt, PipelineExt};
use coi::{CpuMask, Error};
use offlane_coi_common::argument::{Out, required};
use offlane_coi_common::{EventId, Result, Status, guard};
use parking_lot::Mutex;

use crate::event::{self, callback};
use crate::handles::{HANDLES, Handle, Table};
use crate::process::{PROCESSES, Process};

/// `COI_CPU_MASK`.
type Mask = [u64; 16];

const MIN_STACK: u32 = 16 << 10;

pub(crate) static PIPELINES: Table<Arc<Pipeline>> = Table::new();

pub(crate) struct Pipeline {
    pub(crate) handle: Handle,
    pub(crate) calls: Calls,
    /// The last call whose event may be in the table of tracked events.
    pub(crate) last_tracked: AtomicU64,
    process: Arc<Process>,
    /// Locked to submit a call, and never to wait for one. `None` once it is being destroyed.
    sender: Mutex<Option<coi::Pipeline>>,
}

impl Pipeline {
    fn destroy(&self) -> Result {
        let sender = self.sender.lock().take().ok_or(Status::InvalidHandle)?;
        let count = self.calls.count();
        let end =
            if callback::is_inside() { self.calls.event(count) } else { Some(sender.fence()) };
        if let Some(Err(error)) = end.map(|end| end.wait()) {
            let finished = (0..=count).rfind(|&call| self.calls.has_finished(call)).unwrap_or(0);
            event::lose_from(EventId { owner: self.handle, serial: finished + 1 });
            if let Error::Crashed(crash) = error {
                crash.print_once();
            }
        }
        replies::deliver();
        PIPELINES.remove(self.handle).map(drop)
    }
}

pub(crate) fn destroy_all(process: &Process) {
    for pipeline in
        PIPELINES.all().iter().filter(|pipeline| pipeline.process.handle == process.handle)
    {
        // It fails only if another thread is destroying it.
        let _ = pipeline.destroy();
    }
}

#[unsafe(no_mangle)]
extern "C" fn COIPipelineCreate(
    process: Handle,
    mask: Option<&Mask>,
    stack: u32,
    out: Out<'_, Handle>,
) -> Status {
    guard(|| {
        let (process, out) = (PROCESSES.get(process)?, required(out)?);
        let mut builder = coi::Pipeline::builder();
        if stack != 0 {
            Status::OutOfRange
                .when(stack < MIN_STACK || !stack.is_multiple_of(offlane_channel::PAGE as u32))?;
            builder = builder.stack_size(stack as usize);
        }
        if let Some(mask) = mask {
            Status::OutOfRange.when(*mask == [0; 16])?;
            let cpus = (0..coi::limits::CPUS).filter(|cpu| mask[cpu / 64] >> (cpu % 64) & 1 == 1);
            builder = builder.cpus(CpuMask::new(cpus)?);
        }
        let sender = builder.open(&process.sink).map_err(|error| match error {
            Error::Refused(_) if mask.is_some() => Status::OutOfRange.because(error),
            Error::Refused(_) => Status::ResourceExhausted.because(error),
            other => other.into(),
        })?;
        let (handle, calls, last_tracked) = (HANDLES.issue(), sender.calls(), AtomicU64::new(0));
        let pipeline =
            Pipeline { handle, calls, last_tracked, process, sender: Mutex::new(Some(sender)) };
        PIPELINES.insert(handle, Arc::new(pipeline));
        out.write(handle);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIPipelineDestroy(pipeline: Handle) -> Status {
    guard(|| PIPELINES.get(pipeline)?.destroy())
}

#[unsafe(no_mangle)]
extern "C" fn COIPipelineGetEngine(pipeline: Handle, engine: Out<'_, Handle>) -> Status {
    guard(|| {
        let (pipeline, engine) = (PIPELINES.get(pipeline)?, required(engine)?);
        pipeline.process.sink.check()?;
        engine.write(crate::engine::handle_of(pipeline.process.engine));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIPipelineSetCPUMask(
    process: Handle,
    core: u32,
    thread: u8,
    mask: Option<&mut Mask>,
) -> Status {
    guard(|| {
        let (cores, mask) = (PROCESSES.get(process)?.engine.info()?.cores, required(mask)?);
        let cpu = cores.get(core as usize).and_then(|core| core.iter().nth(thread.into()));
        cpu.map(|cpu| mask[cpu / 64] |= 1 << (cpu % 64)).ok_or(Status::OutOfRange)
    })
}

#[unsafe(no_mangle)]
extern "C" fn COIPipelineClearCPUMask(mask: Out<'_, Mask>) -> Status {
    guard(|| required(mask).map(|mask| _ = mask.write([0; 16])))
}
