//! The settings of a pool.

use std::num::NonZero;
use std::time::Duration;

use offlane_settings::{MAX_ENGINES, Start};

use super::Pool;
use crate::{DeviceBuilder, Devices, Error, Result};

/// The settings of a [`Pool`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolBuilder {
    size: Option<usize>,
    each: DeviceBuilder,
    init_timeout: Duration,
    policy: Policy,
}

/// The settings that are needed while the pool runs.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Policy {
    pub(super) timeout: Option<Duration>,
    pub(super) retries: u32,
    pub(super) replace_after: Option<u64>,
    pub(super) queue_limit: Option<usize>,
}

impl Default for PoolBuilder {
    fn default() -> Self {
        let (size, each, policy) = Default::default();
        Self { size, each, init_timeout: Duration::from_secs(60), policy }
    }
}

impl PoolBuilder {
    /// Has this many devices, from 1 to 128. By default there is one for each core.
    pub fn size(self, devices: usize) -> Self {
        Self { size: Some(devices), ..self }
    }

    /// The settings of each device, such as its initialiser or its sandbox.
    pub fn each(self, each: DeviceBuilder) -> Self {
        Self { each, ..self }
    }

    /// Fails a call with [`Error::TimedOut`] once it has run for this long, and replaces its device.
    ///
    /// Its time in the queue does not count. By default a call may run for ever.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.policy.timeout = Some(timeout);
        self
    }

    /// How long a device's initialiser may run. The default is a minute.
    pub fn init_timeout(self, init_timeout: Duration) -> Self {
        Self { init_timeout, ..self }
    }

    /// Runs a call again, up to this many times, if its device dies while it runs. The default is zero.
    ///
    /// Allow it only if the kernels can safely run twice. A panic or a time-out is never retried.
    pub fn retries(mut self, retries: u32) -> Self {
        self.policy.retries = retries;
        self
    }

    /// Replaces each device when it has run this many calls. With one, no call sees what another left.
    pub fn replace_after(mut self, calls: u64) -> Self {
        self.policy.replace_after = Some(calls);
        self
    }

    /// Fails a call with [`Error::QueueFull`] if this many are waiting already. By default all wait.
    pub fn queue_limit(mut self, calls: usize) -> Self {
        self.policy.queue_limit = Some(calls);
        self
    }

    /// Starts the devices, and waits until all are ready. It fails if one of them does.
    pub fn build(self) -> Result<Pool> {
        let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
        let size = self.size.unwrap_or_else(|| cores().min(MAX_ENGINES));
        let zeros = [
            ("size", size == 0),
            ("timeout", self.policy.timeout == Some(Duration::ZERO)),
            ("init_timeout", self.init_timeout.is_zero()),
            ("replace_after", self.policy.replace_after == Some(0)),
        ];
        if let Some((name, _)) = zeros.iter().find(|(_, is_zero)| *is_zero) {
            let reason = format!("a pool's `{name}` is zero; make it larger, or leave it unset");
            return Err(coi::Error::Invalid(reason).into());
        }
        let each = self.each.pooled(self.init_timeout);
        let devices = Devices::builder().count(size).start(Start::OnFirstUse).each(each).build()?;
        if devices.count() == 0 {
            return Err(Error::NoDevice);
        }
        Pool::start(devices, self.policy)
    }
}
