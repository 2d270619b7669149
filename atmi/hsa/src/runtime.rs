//! An open runtime. Each holds one count of `hsa_init`, which its clones and its objects share.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::result::{call, describe, list, output};
use crate::sys::{self, Api};
use crate::{Agent, AgentKind, Error, Result, fault};

struct Open {
    api: &'static Api,
    ticks_per_second: u64,
}

/// An HSA runtime, which stays open while it or anything made from it lives.
#[derive(Clone)]
pub struct Runtime(Arc<Open>);

impl Runtime {
    /// Opens the system's runtime, [`sys::LIBRARY`].
    pub fn system() -> Result<Self> {
        static API: OnceLock<Result<Api, sys::LoadError>> = OnceLock::new();
        // SAFETY: the library of that name is trusted as if it had been linked.
        let api = API.get_or_init(|| unsafe { Api::load(sys::LIBRARY) });
        // SAFETY: as above.
        unsafe { Self::new(api.as_ref().map_err(|error| Error::Load(error.clone()))?) }
    }

    /// Opens the runtime behind a table.
    ///
    /// # Safety
    /// The table's functions must do what HSA specifies.
    pub unsafe fn new(api: &'static Api) -> Result<Self> {
        // SAFETY: the caller vouches for the table, and the attribute is a `u64`.
        unsafe {
            let code = (api.hsa_init)();
            if code != sys::HSA_STATUS_SUCCESS {
                return Err(Error::Start { status: describe(api, code), advice: advice(code) });
            }
            let mut open = Open { api, ticks_per_second: 1 };
            open.ticks_per_second = open.info(sys::HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY)?.max(1);
            fault::listen(api)?;
            Ok(Self(Arc::new(open)))
        }
    }

    /// The table of functions, for what this layer does not wrap.
    #[inline]
    pub fn api(&self) -> &'static Api {
        self.0.api
    }

    /// Every agent, in the runtime's order.
    pub fn agents(&self) -> Result<Vec<Agent>> {
        // SAFETY: the callback and its data belong together.
        let agents =
            list(|each, data| unsafe { call!(self.api(), hsa_iterate_agents(each, data)) });
        agents?.into_iter().map(|raw| Agent::describe(self, raw)).collect()
    }

    /// The first CPU agent.
    pub fn cpu(&self) -> Result<Agent> {
        self.nth(AgentKind::Cpu, 0)
    }

    /// The GPU agent with that number, counting GPUs alone.
    pub fn gpu(&self, index: usize) -> Result<Agent> {
        self.nth(AgentKind::Gpu, index)
    }

    fn nth(&self, kind: AgentKind, index: usize) -> Result<Agent> {
        let mut agents = self.agents()?;
        agents.retain(|agent| agent.kind() == kind);
        let count = agents.len();
        agents.into_iter().nth(index).ok_or_else(|| {
            Error::NotFound(format!("there is no {kind} {index}: the HSA runtime has {count}"))
        })
    }

    /// The time on the runtime's clock, which is that of a [`Signal`](crate::Signal)'s times.
    pub fn now(&self) -> Result<Duration> {
        // SAFETY: the attribute is a `u64`.
        Ok(self.duration(unsafe { self.0.info(sys::HSA_SYSTEM_INFO_TIMESTAMP) }?))
    }

    pub(crate) fn duration(&self, ticks: u64) -> Duration {
        let nanoseconds = u128::from(ticks) * 1_000_000_000 / u128::from(self.0.ticks_per_second);
        Duration::from_nanos(nanoseconds.try_into().unwrap_or(u64::MAX))
    }

    /// The timeout of a wait.
    #[inline]
    pub(crate) fn ticks(&self, limit: Option<Duration>) -> u64 {
        let rate = self.0.ticks_per_second as f64;
        limit.map_or(u64::MAX, |limit| (limit.as_secs_f64() * rate) as u64)
    }
}

/// AMD's runtime says only that it is out of resources when it finds no driver.
fn advice(code: sys::hsa_status_t) -> &'static str {
    match code {
        sys::HSA_STATUS_ERROR_OUT_OF_RESOURCES if !Path::new("/dev/kfd").exists() => {
            "this machine has no AMD GPU, or no driver for it, since there is no /dev/kfd; \
             use the emulated runtime"
        }
        sys::HSA_STATUS_ERROR_OUT_OF_RESOURCES => {
            "it found no GPU to use; check that this user may open /dev/kfd and /dev/dri"
        }
        _ => "check its settings",
    }
}

impl Open {
    /// # Safety
    /// The attribute must be a `u64`.
    unsafe fn info(&self, attribute: sys::hsa_system_info_t) -> Result<u64> {
        // SAFETY: the caller vouches for the size.
        output(|to: *mut u64| unsafe { call!(self.api, hsa_system_get_info(attribute, to.cast())) })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // SAFETY: this gives back the count that `new` took, and no object of ours is left.
        unsafe { (self.api.hsa_shut_down)() };
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").finish_non_exhaustive()
    }
}
