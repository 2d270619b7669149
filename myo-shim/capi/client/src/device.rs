//! Keeping track of the devices that `libcoi_host` reports, and sharing the heap with each of them.
//!
//! No device is missed, because a new device is listed before it checks for the heap, and the heap
//! is created before the list is read. Devices are numbered by engine, and within an engine by age.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Once};

use myo_shim::raw::{self, Queues, Step};
use myo_shim::{Error, Heap};
use offlane_myo_common::protocol::{HANDSHAKE_REPLY, Operation, Request, SERVE};
use offlane_myo_common::thunks::Thunks;
use offlane_myo_common::{Result, guard};
use parking_lot::{Mutex, RwLock};

use crate::coi::{COI, Coi, Handle};

pub(crate) static DEVICES: RwLock<Vec<Arc<Device>>> = RwLock::new(Vec::new());

pub(crate) struct Device {
    pub(crate) coi: &'static Coi,
    process: Handle,
    pub(crate) engine: u32,
    /// The service's run function, which changes as libraries come and go.
    serve: AtomicU64,
    pipelines: Queues<Handle>,
    joined: Mutex<bool>,
    pub(crate) reservations: AtomicUsize,
    /// Zero until the device has joined the heap, and then one more than the post-init functions
    /// that it has run.
    pub(crate) progress: AtomicUsize,
    pub(crate) catching_up: Mutex<()>,
}

/// One of a device's pipelines, which other calls avoid while this is held.
pub(crate) struct PipelineLease {
    pipeline: Arc<Handle>,
    serve: Handle,
}

impl PipelineLease {
    pub(crate) fn handles(&self) -> [Handle; 2] {
        [*self.pipeline, self.serve]
    }
}

impl Device {
    #[inline]
    pub(crate) fn lease(&self) -> Result<PipelineLease> {
        let pipeline = self.pipelines.take(|| self.coi.pipeline(self.process))?;
        Ok(PipelineLease { pipeline, serve: self.serve.load(Acquire) })
    }

    /// Sends `message`, and waits for the reply.
    #[inline]
    pub(crate) fn ask<const ROOM: usize>(&self, message: &[u8]) -> Result<[u8; ROOM]> {
        let (lease, mut reply) = (self.lease()?, [0; ROOM]);
        // SAFETY: with no event, the call is over when this returns.
        unsafe { self.coi.run(lease.handles(), message, &raw mut reply, None) }.map(|()| reply)
    }

    /// Sends one step of the handshake, and returns the device's answer. It fails if the device
    /// could not be asked.
    fn take_step(&self, step: Step) -> Result<myo_shim::Result<()>> {
        let message = Request::from(Operation::Handshake).with(&step.encode());
        self.ask::<HANDSHAKE_REPLY>(&message).map(|reply| Step::outcome(&reply))
    }

    pub(crate) fn join(&self, heap: Heap) -> Result {
        let mut joined = self.joined.lock();
        if !*joined {
            let (plan, file) = raw::join_parameters(heap);
            self.take_step(Step::Join(plan, self.coi.send(self.process, file)?))??;
            *joined = true;
        }
        Ok(())
    }

    /// Waits for its calls, and ends their threads.
    pub(crate) fn close(&self) {
        for pipeline in self.pipelines.drain() {
            // It fails only if the process has been destroyed, with its pipelines.
            (self.coi.destroy_pipeline)(*pipeline);
        }
    }

    pub(crate) fn release(&self) {
        let _ = self.reservations.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }
}

pub(crate) fn all() -> Vec<Arc<Device>> {
    DEVICES.read().clone()
}

extern "C" fn on_change(process: Handle, engine: u32, exists: bool) {
    guard(|| {
        let Some(coi) = COI.as_ref() else { return Ok(()) };
        if !exists {
            DEVICES.write().retain(|device| device.process != process);
            return Ok(());
        }
        let Some(serve) = coi.function(process, SERVE) else { return Ok(()) };
        let mut devices = DEVICES.write();
        let place = devices.binary_search_by_key(&(engine, process), |it| (it.engine, it.process));
        let index = place.unwrap_or_else(|index| {
            let (serve, pipelines, joined, reservations, progress, catching_up) =
                Default::default();
            let device = Device {
                coi,
                process,
                engine,
                serve,
                pipelines,
                joined,
                reservations,
                progress,
                catching_up,
            };
            devices.insert(index, Arc::new(device));
            index
        });
        let device = devices[index].clone();
        device.serve.store(serve, Release);
        drop(devices);
        Heap::get().map_or(Ok(()), |heap| device.join(heap))
    });
}

#[unsafe(no_mangle)]
fn offlane_obtain_heap() -> Result<Heap> {
    static WATCH: Once = Once::new();
    static CREATING: Mutex<()> = Mutex::new(());
    WATCH.call_once(|| _ = COI.as_ref().map(|coi| (coi.watch)(on_change)));
    let _one_at_a_time = CREATING.lock();
    if let Ok(heap) = Heap::get() {
        return Ok(heap);
    }
    let objects = |device: &Device, plan| {
        matches!(device.take_step(Step::Probe(plan)), Ok(Err(Error::Mapping(_))))
    };
    // SAFETY: C has no rules for a device to break, and there is no heap yet.
    let heap = unsafe { raw::create(|&plan| !all().iter().any(|device| objects(device, plan))) }?;
    raw::acquire(heap, heap.default_arena())?;
    // Any failure has been reported, and is returned again when that thunk or device is used.
    let _ = Thunks::get();
    all().iter().for_each(|device| _ = device.join(heap));
    Ok(heap)
}
