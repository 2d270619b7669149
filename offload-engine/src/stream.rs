//! Streams: calls that run in order, without the caller waiting.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::device::Identity;
use crate::instance::Instance;
use crate::port::Port;
use crate::{Call, Pending, Result};

/// A queue of calls with a device thread of its own, from [`Device::stream`](crate::Device::stream).
///
/// Calls on different streams run at the same time, unless one writes a buffer or a handle that the
/// other uses: then they run in the order in which they were submitted. Dropping a stream neither
/// waits for its calls nor cancels them.
pub struct Stream {
    device: Arc<Identity>,
    binding: Mutex<Binding>,
}

struct Binding {
    instance: Arc<Instance>,
    /// `None` on a single-threaded device.
    port: Option<Port>,
}

impl Binding {
    #[cold]
    fn to(device: &Identity) -> Result<Self> {
        let instance = device.instance()?;
        instance.process.check()?;
        Ok(Self {
            port: (!instance.single_threaded).then(|| Port::open(&instance)).transpose()?,
            instance,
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
}

impl Stream {
    pub(crate) fn open(device: Arc<Identity>) -> Result<Self> {
        Ok(Self { binding: Mutex::new(Binding::to(&device)?), device })
    }

    /// Copies the call's host slices in, and queues it.
    #[inline]
    pub fn submit<'a, R: 'static>(&self, mut call: Call<'a, R>) -> Result<Pending<'a, R>> {
        let mut binding = self.device.lock(&self.binding)?;
        if binding.instance.id != self.device.instance_id() {
            *binding = Binding::to(&self.device)?;
        }
        binding.with_port(|port, instance| port.submit(instance, &mut call))
    }

    /// Waits for every call submitted so far.
    ///
    /// It fails with the first failure among those whose [`Pending`] was dropped, so that none goes
    /// unnoticed.
    pub fn synchronize(&self) -> Result<()> {
        let fence =
            self.device.lock(&self.binding)?.with_port(|port, _| Ok(port.pipeline.fence()))?;
        fence.wait()?;
        let mut binding = self.device.lock(&self.binding)?;
        // If the device was idle when it was replaced, nothing was lost.
        if binding.instance.is_replaced() {
            return Ok(());
        }
        binding.with_port(|port, _| Ok(port.pipeline.unheard_failure()?))
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
