//! Working out why a process died, and which call is to blame.
//!
//! There are four sources: the exit status, the fault file, the function that each pipeline was
//! running, and the host's own reason for killing the process, if it did. The process wrote the
//! second and the third, so they may be wrong.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, OnceLock};

use offlane_report::{AddressSpace, Signal};

use super::Link;
use crate::crash::{Cause, Death};
use crate::machine::memory::{field, read_text};
use crate::pipeline::PipelineState;
use crate::wire::fault::{self, Fault};
use crate::{DeviceAddress, Exit, signals};

/// A fault this near the stack pointer hit the guard page: the rest of a stack is always mapped.
const STACK_REACH: u64 = 64 << 10;

/// Room for the 65,530 mappings that Linux allows by default.
const MAPS_BYTES: usize = 16 << 20;

/// `wrapped` says that `status` is that of a wrapper, which need not pass the device's on.
pub(super) fn examine(
    link: &Link,
    pipelines: &[Arc<PipelineState>],
    file: &File,
    status: Exit,
    wrapped: bool,
) -> Death {
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    let read = |at: u64, length: usize| {
        let mut bytes = vec![0; length.min(size.saturating_sub(at) as usize)];
        let _ = file.read_exact_at(&mut bytes, at);
        bytes
    };
    let fault: Fault =
        bytemuck::try_pod_read_unaligned(&read(0, size_of::<Fault>())).unwrap_or_default();
    let exit = match (fault.kind, status) {
        // The signal that was caught counts, even if recording it raised another.
        (Fault::ACCESS | Fault::RAISED | Fault::SENT, _) => Exit::Signal(Signal::new(fault.status)),
        (Fault::EXIT, Exit::Unknown) => Exit::Code(fault.status),
        (Fault::EXIT, Exit::Code(0)) if wrapped => Exit::Code(fault.status),
        _ => status,
    };
    let cause = cause_of(&fault, exit, *link.kill_cause.lock());

    let running: Vec<_> = pipelines
        .iter()
        .filter_map(|pipeline| Some((pipeline.address(), pipeline.running()?)))
        .collect();
    let faulting = running.iter().find(|(pipeline, _)| pipeline.get() == fault.pipeline);
    let suspect = faulting.or(running
        .first()
        .filter(|_| running.len() == 1 && (fault.pipeline == 0 || cause == Cause::Outside)));
    let culprit = match cause {
        Cause::Fault | Cause::StackOverflow => {
            suspect.map(|&(pipeline, (call, _))| (pipeline, call))
        }
        Cause::Corruption if fault.kind == Fault::CORRUPTION && fault.status == 0 => None,
        Cause::Corruption => sole_busy(pipelines),
        Cause::Outside | Cause::Killed | Cause::ShutDown => None,
    };
    let may_be_own_doing = || {
        exit == Exit::Unknown
            || (exit == Exit::Signal(Signal::new(libc::SIGKILL)) && has_oom_killer_run())
    };
    let suspects = match cause {
        _ if culprit.is_some() => Vec::new(),
        // The device's memory is corrupt, so its record of the running calls cannot be trusted.
        Cause::Corruption => pipelines.iter().map(|it| (it.address(), it.unconfirmed())).collect(),
        Cause::Killed | Cause::ShutDown => Vec::new(),
        Cause::Outside if !may_be_own_doing() => Vec::new(),
        Cause::Fault | Cause::StackOverflow | Cause::Outside => {
            running.iter().map(|&(pipeline, (call, _))| (pipeline, call..=call)).collect()
        }
    };

    let stack =
        bytemuck::pod_collect_to_vec::<u8, u64>(&read(fault::STACK_AT, 8 * fault::STACK_FRAMES));
    let images = link.images.lock().drain(..).map(|(_, file)| file).collect();
    let maps = read(fault::MAPS_AT, MAPS_BYTES);
    let maps = link.sandbox.get().map(|code| code.select(&maps)).unwrap_or(maps);
    Death {
        exit,
        cause,
        address: (fault.kind == Fault::ACCESS).then_some(DeviceAddress::new(fault.address)),
        kernel: suspect
            .and_then(|(_, (_, function))| link.function_names.lock().get(function).cloned()),
        culprit,
        suspects,
        memory_limit: link.arena.limit,
        stack: stack.into_iter().take_while(|&entry| entry != 0).map(|entry| entry - 1).collect(),
        space: AddressSpace::parse(&maps, images),
        frames: Default::default(),
        printed: Default::default(),
    }
}

fn cause_of(fault: &Fault, exit: Exit, kill_cause: Option<Cause>) -> Cause {
    match (fault.kind, kill_cause, exit) {
        (Fault::CORRUPTION, ..) => Cause::Corruption,
        (Fault::ACCESS, ..) if fault.address.abs_diff(fault.stack_pointer) < STACK_REACH => {
            Cause::StackOverflow
        }
        (Fault::ACCESS | Fault::RAISED, ..) => Cause::Fault,
        (Fault::SENT, ..) => Cause::Outside,
        // Only a thread that serves a pipeline can exit in the middle of a shutdown.
        (Fault::EXIT, ..) if ![0, Fault::MAIN_THREAD].contains(&fault.pipeline) => Cause::Fault,
        (_, Some(kill_cause), _) => kill_cause,
        (_, _, Exit::Signal(signal)) if !signals::FAULTS.contains(&signal.number()) => {
            Cause::Outside
        }
        (_, _, Exit::Unknown) => Cause::Outside,
        _ => Cause::Fault,
    }
}

/// How many processes Linux had killed for lack of memory when the first device started.
static OOM_KILLS: OnceLock<Option<u64>> = OnceLock::new();

fn oom_kills() -> Option<u64> {
    field(&read_text("/proc/vmstat").ok()?, "oom_kill")
}

pub(super) fn note_oom_kills() {
    OOM_KILLS.get_or_init(oom_kills);
}

/// Whether the OOM killer has run. Its SIGKILL looks like any other, but a call may have caused it.
fn has_oom_killer_run() -> bool {
    OOM_KILLS.get().is_some_and(|&before| oom_kills() > before)
}

/// The only unfinished call in the process, by the host's own count.
fn sole_busy(pipelines: &[Arc<PipelineState>]) -> Option<(DeviceAddress, u64)> {
    let mut calls = pipelines
        .iter()
        .flat_map(|pipeline| pipeline.unconfirmed().map(|call| (pipeline.address(), call)));
    calls.next().filter(|_| calls.next().is_none())
}
