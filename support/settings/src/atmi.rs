//! The variables of the task runtime.

use crate::Setting;
use crate::variable::Variable;

/// What `ATMI_HELP` prints.
pub const ATMI_HELP: &str = "ATMI reads these variables:
  ATMI_DEPENDENCY_SYNC_TYPE  ATMI_SYNC_CALLBACK (the default) or ATMI_SYNC_BARRIER_PKT
  ATMI_DEVICE_CPU_WORKERS    CPU tasks that run at once (one for each hardware thread)
  ATMI_DEVICE_GPU_WORKERS    queues on each GPU (its compute units, up to 8)
  ATMI_MAX_HSA_QUEUE_SIZE    packets in each queue (4096)
  ATMI_MAX_HSA_SIGNALS       kernels in flight (1024)
  ATMI_MAX_KERNEL_TYPES      kernels that device code can launch (32)
  ATMI_DEBUG                 1 says which runtime, devices and modules are used
  ATMI_PROFILE               1 prints a table of the tasks' times at exit
  ATMI_HELP                  1 prints this
  OFFLANE_HSA                system, emulated, or auto (the default)";

/// A variable that holds a number from one up.
#[derive(Debug)]
pub struct Count {
    name: &'static str,
    /// The largest that is accepted.
    pub most: usize,
}

impl Count {
    /// Its value. `-1` asks for the default, as it does in ATMI 0.7.
    pub fn read(&self) -> Setting<Option<usize>> {
        let variable = Variable::read(self.name);
        if variable.trimmed().is_some_and(|value| value == "-1") {
            return Ok(None);
        }
        variable.number(1, self.most)
    }
}

/// How many CPU tasks run at once.
pub const ATMI_CPU_WORKERS: Count = Count { name: "ATMI_DEVICE_CPU_WORKERS", most: 1024 };

/// How many queues each GPU has.
pub const ATMI_GPU_WORKERS: Count = Count { name: "ATMI_DEVICE_GPU_WORKERS", most: 64 };

/// How many packets may be in each queue.
pub const ATMI_QUEUE_SIZE: Count = Count { name: "ATMI_MAX_HSA_QUEUE_SIZE", most: 1 << 17 };

/// How many completion signals there may be.
pub const ATMI_SIGNALS: Count = Count { name: "ATMI_MAX_HSA_SIGNALS", most: 1 << 20 };

/// `ATMI_MAX_KERNEL_TYPES`: how many kernels device code can launch.
pub fn atmi_kernel_types() -> Setting<Option<usize>> {
    Variable::read("ATMI_MAX_KERNEL_TYPES").number(0, i32::MAX as usize)
}

/// `ATMI_DEPENDENCY_SYNC_TYPE`: whether kernels wait for each other behind barrier packets.
pub fn atmi_uses_barrier_packets() -> Setting<bool> {
    let choices = [("atmi_sync_callback", false), ("atmi_sync_barrier_pkt", true)];
    Ok(Variable::read("ATMI_DEPENDENCY_SYNC_TYPE").choice(&choices)?.unwrap_or(false))
}

/// `ATMI_DEBUG`.
pub fn atmi_debug() -> Setting<bool> {
    Ok(Variable::read("ATMI_DEBUG").switch()?.unwrap_or(false))
}

/// `ATMI_HELP`.
pub fn atmi_help() -> Setting<bool> {
    Ok(Variable::read("ATMI_HELP").switch()?.unwrap_or(false))
}

pub(crate) fn atmi_profile() -> Setting<bool> {
    Ok(Variable::read("ATMI_PROFILE").switch()?.unwrap_or(false))
}

/// `OFFLANE_HSA`: whether tasks use the emulated HSA runtime or the system's, unless that is left open.
pub fn hsa_is_emulated() -> Setting<Option<bool>> {
    let choices = [("auto", None), ("system", Some(false)), ("emulated", Some(true))];
    Ok(Variable::read("OFFLANE_HSA").choice(&choices)?.flatten())
}
