//! Streams: calls that run in order, without the caller waiting.

use std::fmt;
use std::sync::Arc;

use coi::raw::PipelineExt;
use parking_lot::{Mutex, MutexGuard};

use crate::cpus::Reservation;
use crate::device::DeviceState;
use crate::instance::Instance;
use crate::port::Port;
use crate::{Call, Error, Pending, Result};

/// A queue of calls with a device thread of its own, from [`Device::stream`](crate::Device::stream).
///
/// Calls on different streams run at the same time, unless one writes a buffer or a handle that the
/// other uses: then they run in the order in which they were submitted. Dropping a stream neither
/// waits for its calls nor cancels them.
pub struct Stream {
    device: Arc<DeviceState>,
    binding: Mutex<Binding>,
    reservation: Option<Reservation>,
}

struct Binding {
    instance: Arc<Instance>,
    /// `None` on a single-threaded device.
    port: Option<Port>,
    /// The failure of a dropped call from before a restart.
    unreported: Option<Error>,
}

impl Binding {
    #[cold]
    fn to(device: &DeviceState, cpus: &[usize]) -> Result<Self> {
        let instance = device.instance()?;
        instance.process.check()?;
        Ok(Self {
            port: (!instance.single_threaded).then(|| Port::open(&instance, cpus)).transpose()?,
            instance,
            unreported: None,
        })
    }

    #[inline]
    fn with_port<T>(
        &mut self,
        work: impl FnOnce(&mut Port, &Arc<Instance>) -> Result<T>,
    ) -> Result<T> {
        match &mut self.port {
            Some(port) => work(port, &self.instance),
            None => self.instance.with_common_port(|port| work(port, &self.instance)),
        }
    }

    fn take_unreported(&mut self) -> Option<Error> {
        let recent = self.with_port(|port, _| Ok(port.pipeline.unheard_failure().err()));
        self.unreported.take().or(recent.ok().flatten().map(Error::from))
    }
}

impl Stream {
    pub(crate) fn open(device: Arc<DeviceState>, reservation: Option<Reservation>) -> Result<Self> {
        let binding = Binding::to(&device, reservation.as_ref().map_or(&[], |it| &it.cpus))?;
        Ok(Self { binding: Mutex::new(binding), device, reservation })
    }

    /// The CPUs that are reserved for it, in the order in which its threads get them.
    pub fn cpus(&self) -> &[usize] {
        self.reservation.as_ref().map_or(&[], |reservation| &reservation.cpus)
    }

    /// The binding to the device's current process.
    #[inline]
    fn binding(&self) -> Result<MutexGuard<'_, Binding>> {
        let mut binding = self.device.lock(&self.binding)?;
        if binding.instance.id != self.device.instance_id() {
            self.rebind(&mut binding)?;
        }
        Ok(binding)
    }

    #[cold]
    fn rebind(&self, binding: &mut Binding) -> Result<()> {
        let fresh = Binding::to(&self.device, self.cpus())?;
        *binding = Binding { unreported: binding.take_unreported(), ..fresh };
        Ok(())
    }

    /// Copies the call's host slices in, and queues it.
    #[inline]
    pub fn submit<'a, R: 'static>(&self, mut call: Call<'a, R>) -> Result<Pending<'a, R>> {
        self.binding()?.with_port(|port, instance| port.submit(instance, &mut call))
    }

    /// Like [`submit`](Self::submit), and leaves `call` whole, so that it can be made again.
    #[inline]
    pub(crate) fn start<'a, R: 'static>(&self, call: &Call<'a, R>) -> Result<Pending<'a, R>> {
        self.binding()?.with_port(|port, instance| port.start(instance, call))
    }

    /// Does the set-up that would otherwise delay the first awaited call.
    pub(crate) fn warm_up(&self) -> Result<()> {
        self.binding()?.with_port(|port, instance| {
            instance.process.reserve(1)?;
            instance.begin_call()?;
            Ok(port.pipeline.start_notifier()?)
        })
    }

    /// Waits for every call submitted so far.
    ///
    /// It fails with the first failure among those whose [`Pending`] was dropped, even from before a
    /// restart, so that none goes unnoticed. The streams of a single-threaded device are one queue,
    /// and share these failures.
    pub fn synchronize(&self) -> Result<()> {
        let fence = self.binding()?.with_port(|port, _| Ok(port.pipeline.fence()))?;
        let finished = fence.wait();
        self.device.instance()?.flush_output();
        let mut binding = self.binding()?;
        binding
            .take_unreported()
            .map_or_else(|| Ok(finished.and(binding.instance.process.check())?), Err)
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
