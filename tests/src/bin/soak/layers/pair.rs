//! A veteran and a victim among the engine's devices. All threads share both, and race to restart.

use std::sync::Arc;

use anyhow::{Result, bail};
use fastrand::Rng;
use offload_engine::{Device, Devices, Error, kernel};
use parking_lot::Mutex;

use crate::chaos::{self, Fate, Target};

/// Their numbers in the set.
pub(super) const VETERAN: usize = 0;
pub(super) const VICTIM: usize = 1;

#[kernel]
fn crash(way: u8) {
    chaos::die(way)
}

pub(super) struct Pair {
    _veteran: Arc<Target>,
    /// Empty from when a death has been counted until there is a new process.
    victim: Mutex<Option<Arc<Target>>>,
}

impl Pair {
    pub(super) fn new(devices: &Devices) -> Result<Self> {
        let target = |number, fate| expose(devices.get(number)?, fate);
        Ok(Self {
            _veteran: target(VETERAN, Fate::Veteran)?,
            victim: Some(target(VICTIM, Fate::Victim)?).into(),
        })
    }

    /// Gives `work` the victim, and forgives the errors that its death causes.
    pub(super) fn risk(
        &self,
        devices: &Devices,
        work: impl FnOnce(&Device) -> Result<()>,
    ) -> Result<()> {
        let device = devices.get(VICTIM)?;
        match self.revive(device).and_then(|()| work(device)) {
            Err(error) if error.downcast_ref().is_some_and(is_loss) => Ok(()),
            outcome => outcome,
        }
    }

    /// Has the victim end itself.
    pub(super) fn crash(&self, devices: &Devices, rng: &mut Rng) -> Result<()> {
        let way = rng.u8(..);
        self.risk(devices, |device| match device.run(crash(way)) {
            Ok(()) => bail!("wrong result: a call that crashes has returned"),
            Err(Error::Crashed(crash)) => chaos::check_report(&crash, way),
            Err(error) => Err(error.into()),
        })
    }

    /// Replaces the victim, which may have inherited a low limit.
    pub(super) fn rest(&self, devices: &Devices) -> Result<()> {
        let device = devices.get(VICTIM)?;
        self.count_death(device)?;
        *self.victim.lock() = None;
        device.kill()?;
        self.revive(device)
    }

    fn count_death(&self, device: &Device) -> Result<()> {
        let mut victim = self.victim.lock();
        match device.pid() {
            Err(Error::Crashed(crash)) => victim.take().map_or(Ok(()), |it| it.explain(&crash)),
            _ => Ok(()),
        }
    }

    fn revive(&self, device: &Device) -> Result<()> {
        self.count_death(device)?;
        device.restart()?;
        let (mut victim, pid) = (self.victim.lock(), device.pid()?);
        if victim.as_ref().is_none_or(|victim| victim.pid != pid) {
            *victim = Some(expose(device, Fate::Victim)?);
        }
        Ok(())
    }
}

fn expose(device: &Device, fate: Fate) -> Result<Arc<Target>> {
    let pid = device.pid()?;
    Ok(Target::new(pid, fate, || device.pid().is_ok_and(|now| now == pid)))
}

/// Whether `error` is what a death, or the restart after it, does to work under way.
pub(super) fn is_loss(error: &Error) -> bool {
    matches!(error, Error::Crashed(_) | Error::Foreign)
}
