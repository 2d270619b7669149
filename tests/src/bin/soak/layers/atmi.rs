//! `atmi` on the emulated GPU: random graphs of closures and kernels, some of which fail.
//!
//! Exactly the failed tasks and those after them must leave their cells alone.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Result;
use atmi::{Backend, BoxError, Buffer, Cause, DependencyMode, Kernel, Launch, Runtime, Task};
use fastrand::Rng;

use super::{Layer, expect, expect_all, mix, some_size};
use crate::counts::Count;
use crate::sabotage::skewed;

const PROBES: &[u8] = include_bytes!("../../../../tests/atmi/probes.hsaco");
const MODES: [DependencyMode; 2] = [DependencyMode::Callback, DependencyMode::BarrierPacket];

/// A runtime remembers each task that has failed or was skipped. After this many, it gets no more
/// failures, so that the memory which it needs for them does not look like a leak.
const MOST_FAILED_TASKS: usize = 1 << 16;

/// A task, which sets its own cell from those of earlier tasks.
struct Node {
    inputs: Vec<u32>,
    fails: bool,
}

impl Node {
    /// What the kernel `combine` computes.
    fn value(&self, own: usize, cell: impl Fn(usize) -> u64) -> u64 {
        let start = cell(own).wrapping_add(own as u64 + 1);
        self.inputs.iter().fold(start, |value, &input| mix(value, cell(input as usize)))
    }

    fn on_cpu(&self, own: usize, cells: &Buffer<u64>) -> Result<(), BoxError> {
        if self.fails {
            return Err("on purpose".into());
        }
        let cell = |index| {
            let mut value = [0];
            cells.read(index, &mut value).map_or(0, |()| value[0])
        };
        Ok(cells.write(own, &[self.value(own, cell)])?)
    }
}

struct Machine {
    combine: Kernel,
    runtime: Runtime,
    failed_tasks: AtomicUsize,
}

pub(super) struct Atmi([Machine; 2]);

impl Layer for Atmi {
    const KINDS: usize = 33;

    fn start(_: &Path) -> Result<Self> {
        Ok(Self([Machine::start(MODES[0])?, Machine::start(MODES[1])?]))
    }

    fn step(&self, kind: usize, rng: &mut Rng) -> Result<()> {
        match kind {
            0 => Machine::start(MODES[rng.usize(..2)])?.run(rng),
            _ => self.0[kind % 2].run(rng),
        }
    }
}

impl Machine {
    fn start(mode: DependencyMode) -> Result<Self> {
        let runtime =
            Runtime::builder().backend(Backend::Emulated).dependency_mode(mode).start()?;
        let combine = runtime.load(PROBES)?.kernel("combine")?;
        Ok(Self { combine, runtime, failed_tasks: AtomicUsize::new(0) })
    }

    fn run(&self, rng: &mut Rng) -> Result<()> {
        let may_fail = self.failed_tasks.load(Relaxed) < MOST_FAILED_TASKS;
        let nodes = Vec::from_iter((0..some_size(8, rng) as u32).map(|own| Node {
            inputs: (0..own.min(some_size(3, rng) as u32)).map(|_| rng.u32(..own)).collect(),
            fails: rng.u8(..) == 0 && may_fail,
        }));
        let mut expected = Vec::from_iter(nodes.iter().map(|_| rng.u64(..)));
        let cells = self.runtime.upload(&Vec::from_iter(expected.iter().map(|&it| skewed(it))))?;
        let outcomes = self.launch(&nodes, &cells, rng)?;

        let mut failed = Vec::new();
        for (own, (node, outcome)) in nodes.iter().zip(outcomes).enumerate() {
            let is_skipped = node.inputs.iter().any(|&input| failed[input as usize]);
            failed.push(node.fails || is_skipped);
            if let Err(error) = &outcome {
                let cause = error.failure().map(|failure| &failure.cause);
                if !matches!(cause, Some(Cause::Fault { .. } | Cause::Returned(_))) {
                    return Ok(outcome?);
                }
            }
            expect("whether a task failed", outcome.is_err(), failed[own])?;
            if !failed[own] {
                expected[own] = node.value(own, |cell| expected[cell]);
            } else if !is_skipped {
                Count::Faults.add(1);
            }
        }
        expect_all("the cells", &cells.to_vec()?, &expected)?;
        let failures = failed.iter().filter(|failed| **failed).count();
        self.failed_tasks.fetch_add(failures, Relaxed);
        Count::Launches.add((nodes.len() - failures) as u64);
        Ok(())
    }

    /// Returns how each task has ended.
    #[allow(unsafe_code)]
    fn launch(
        &self,
        nodes: &[Node],
        cells: &Buffer<u64>,
        rng: &mut Rng,
    ) -> Result<Vec<atmi::Result<()>>> {
        let inputs = Vec::from_iter(nodes.iter().flat_map(|node| &node.inputs).copied());
        let (inputs, mut first, mut outcomes) = (self.runtime.upload(&inputs)?, 0, Vec::new());
        let ended = self.runtime.scope(|scope| {
            let mut tasks = Vec::<Task>::new();
            for (own, node) in nodes.iter().enumerate() {
                let task = scope.task().after(node.inputs.iter().map(|&it| tasks[it as usize]));
                let [count, cell, fails] =
                    [node.inputs.len() as u32, own as u32, node.fails.into()];
                tasks.push(if rng.bool() {
                    task.spawn(move || node.on_cpu(own, cells))?
                } else {
                    let arguments: [&dyn atmi::Argument; _] =
                        [cells, &inputs, &first, &count, &cell, &fails];
                    // SAFETY: it writes its own cell, and reads those of the tasks that it comes
                    // after. The emulator refuses its one wild write.
                    task.spawn(unsafe { self.combine.call(Launch::linear(1), &arguments) }?)?
                });
                first += count;
            }
            outcomes.extend(tasks.into_iter().map(|task| self.runtime.wait(task)));
            Ok(())
        });
        match ended {
            Err(error) if outcomes.is_empty() => return Err(error.into()),
            _ => expect(
                "whether a scope failed",
                ended.is_err(),
                outcomes.iter().any(Result::is_err),
            )?,
        }
        Ok(outcomes)
    }
}
