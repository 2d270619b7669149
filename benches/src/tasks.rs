//! Empty tasks against oneTBB, Taskflow, StarPU and a bare dispatch, and ten million tasks against
//! few.
//!
//! Each CPU contestant is a partner, and the rivals are in `c/tasks`. A time runs from the first
//! task's description to the last one's end. A `Graph` is compared with the runtimes that also
//! build their graph first. A scope is compared with StarPU, which also launches tasks as they
//! come.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use atmi::hsa::{Grain, Grid, Packet, Queue, Signal};
use atmi::raw::KernelExt;
use atmi::{Backend, Graph, Launch, Place, Runtime, Task};
use offlane_tests::{build_folder, made_once, output_of};

use crate::measure::{interleave, interleave_for, mean};
use crate::partner::{Partner, serve_batches};
use crate::table::Table;
use crate::table::Target::{self, SpeedAtLeast, TimeAtMost};

const TASKS: usize = 100_000;
const MANY_TASKS: usize = 10_000_000;
const SHAPES: [&str; 3] = ["independent", "chain", "wavefront"];

/// The tasks in a row of the wavefront.
const WIDTH: usize = 316;

pub(crate) fn against_tbb(table: &mut Table) -> Result<()> {
    contest(table, "graph", "oneTBB", &build("tbb", "-ltbb"), 10, SpeedAtLeast(1.0))
}

pub(crate) fn against_taskflow(table: &mut Table) -> Result<()> {
    ensure!(
        Command::new("micromamba").arg("--version").output().is_ok(),
        "Taskflow comes from conda-forge; install micromamba, or name other groups"
    );
    let prefix = made_once("taskflow", |folder| {
        let mut install = Command::new("micromamba");
        install.args(["create", "--yes", "--channel", "conda-forge", "taskflow=4.0", "--prefix"]);
        output_of(install.arg(folder.join("env")));
    });
    let program = build("taskflow", &format!("-isystem{}/env/include", prefix.display()));
    contest(table, "graph", "Taskflow", &program, 10, SpeedAtLeast(1.0))
}

pub(crate) fn against_starpu(table: &mut Table) -> Result<()> {
    let flags = output_of(Command::new("pkg-config").args(["--cflags", "--libs", "starpu-1.3"]));
    contest(table, "scope", "StarPU", &build("starpu", flags.trim()), 3, SpeedAtLeast(5.0))
}

fn build(name: &str, flags: &str) -> PathBuf {
    let program = build_folder("task-rivals").join(name);
    let mut compiler = Command::new("c++");
    compiler.arg(format!("{}/c/tasks/{name}.cpp", env!("CARGO_MANIFEST_DIR")));
    compiler.args(["-std=c++20", "-O3", "-DNDEBUG", "-pthread"]).args(flags.split_whitespace());
    output_of(compiler.arg("-o").arg(&program));
    program
}

fn contest(
    table: &mut Table,
    style: &str,
    rival: &str,
    program: &Path,
    rounds: usize,
    target: Target,
) -> Result<()> {
    for (workers, shape) in ["1", "2"].into_iter().flat_map(|it| SHAPES.map(|shape| (it, shape))) {
        let mut ours = Partner::start(&["tasks", style, shape, workers])?;
        let mut command = Command::new(program);
        command.env("STARPU_HOME", build_folder("task-rivals")).env("STARPU_SILENT", "1");
        let mut theirs = Partner::spawn(command.args([shape, workers]))?;
        let [ours, theirs] = interleave_for(
            rounds,
            [&mut || per_task(&mut ours, TASKS), &mut || per_task(&mut theirs, TASKS)],
        )?;
        let work = format!("a task of 100,000 in a {style}: {shape}, workers: {workers}");
        table.compare(&work, &ours, rival, &theirs, target);
    }
    Ok(())
}

pub(crate) fn ten_million(table: &mut Table) -> Result<()> {
    for shape in SHAPES {
        let start = || Partner::start(&["tasks", "scope", shape, "2"]);
        let (mut many, mut few) = (start()?, start()?);
        // Both sides run the same number of tasks in all, so that the machine's noise affects them
        // alike.
        let mut in_batches = || {
            let batches = MANY_TASKS / TASKS;
            (0..batches).map(|_| Ok(per_task(&mut few, TASKS)? / batches as f64)).sum()
        };
        let [long, short] =
            interleave_for(6, [&mut || per_task(&mut many, MANY_TASKS), &mut in_batches])?;
        let work = format!("a task of ten million in a scope: {shape}");
        table.compare(&work, &long, "of 100,000", &short, TimeAtMost(1.1));
        let (many, few) = (many.peak_mebibytes()?, few.peak_mebibytes()?);
        table.absolute(
            &format!("peak memory with 100,000 tasks, and with ten million: {shape}"),
            &format!("{few:.1} MiB, {many:.1} MiB"),
            "grows < 1 byte a task",
            (many - few) * f64::from(1 << 20) < MANY_TASKS as f64,
        );
    }
    Ok(())
}

#[allow(unsafe_code)]
pub(crate) fn on_the_gpu(table: &mut Table) -> Result<()> {
    const COUNT: usize = 2000;
    let runtime = Runtime::builder().backend(Backend::Emulated).start()?;
    let module = runtime.load(include_bytes!("../../atmi/kernels/saxpy.hsaco"))?;
    let (nothing, group) = (module.kernel("nothing")?, runtime.group());
    let task = || {
        // SAFETY: the kernel does nothing.
        let call = unsafe { nothing.call(Launch::linear(1), &[]) }?;
        Ok(runtime.wait(group.spawn(call)?)?)
    };
    let gpu = runtime.device(Place::gpu(0))?;
    let (queue, done) = (Queue::new(gpu.agent(), 64)?, Signal::new(gpu.agent().runtime(), 1)?);
    let kernarg = gpu.memory(Grain::Kernarg)?.zeros::<u8>(4096)?;
    let code = &nothing.gpu_code(None, gpu.place())?.loaded;
    let packet = Packet::dispatch(code, Grid::linear(1, 64), kernarg.address(), 0);
    let dispatch = || {
        done.store(1);
        // SAFETY: the kernel does nothing, and is waited for.
        unsafe { queue.submit(packet.completing(&done)) }?;
        Ok(queue.wait(&done)?)
    };
    let [ours, bare] = interleave([&mut || mean(COUNT, task), &mut || mean(COUNT, dispatch)])?;
    let work = "an empty GPU task, launch to completion";
    table.compare(work, &ours, "bare AQL dispatch", &bare, TimeAtMost(1.5));
    Ok(())
}

fn per_task(partner: &mut Partner, tasks: usize) -> Result<f64> {
    let mut time = [0; 8];
    partner.tell(tasks)?;
    partner.pipes()?.0.read_exact(&mut time).context("a contestant has lost tasks")?;
    Ok(f64::from_ne_bytes(time) / tasks as f64)
}

/// As in `c/tasks/rival.h`.
#[derive(Clone, Copy)]
struct Shape {
    above: Option<usize>,
    follows_left: bool,
}

impl Shape {
    fn before(self, task: usize) -> impl Iterator<Item = usize> {
        let left = (self.follows_left && !task.is_multiple_of(WIDTH)).then(|| task - 1);
        self.above.and_then(|above| task.checked_sub(above)).into_iter().chain(left)
    }
}

static IS_COUNTING: AtomicBool = AtomicBool::new(true);
static COUNTED: AtomicUsize = AtomicUsize::new(0);

fn empty_task() {
    if IS_COUNTING.load(Relaxed) {
        COUNTED.fetch_add(1, Relaxed);
    }
}

/// Our partner's side. The first batch also counts its tasks.
pub(crate) fn run_partner(style: &str, shape: &str, workers: usize) -> Result<()> {
    let runtime = Runtime::builder().without_gpus().cpu_workers(workers).start()?;
    let shape = match shape {
        "wavefront" => Shape { above: Some(WIDTH), follows_left: true },
        name => Shape { above: (name == "chain").then_some(1), follows_left: false },
    };
    let run = if style == "graph" { as_a_graph } else { in_a_scope };
    serve_batches(|tasks| {
        let time = run(&runtime, shape, tasks)?.as_nanos() as f64;
        ensure!(!IS_COUNTING.swap(false, Relaxed) || COUNTED.load(Relaxed) == tasks, "lost tasks");
        Ok(rustix::io::write(std::io::stdout(), &time.to_ne_bytes()).map(drop)?)
    })
}

fn as_a_graph(runtime: &Runtime, shape: Shape, tasks: usize) -> atmi::Result<Duration> {
    let start = Instant::now();
    let (mut graph, mut nodes) = (Graph::new(), Vec::with_capacity(tasks));
    for task in 0..tasks {
        nodes.push(graph.add("empty", empty_task));
        shape.before(task).for_each(|it| graph.precede(nodes[it], nodes[task]));
    }
    runtime.run(&mut graph).map(|()| start.elapsed())
}

fn in_a_scope(runtime: &Runtime, shape: Shape, tasks: usize) -> atmi::Result<Duration> {
    const KEPT: usize = WIDTH.next_power_of_two();
    let (start, mut recent) = (Instant::now(), [Task::from_raw(0); KEPT]);
    runtime.scope(|scope| {
        for task in 0..tasks {
            let before = shape.before(task).map(|it| recent[it % KEPT]);
            recent[task % KEPT] = scope.task().after(before).spawn(empty_task)?;
        }
        Ok(())
    })?;
    Ok(start.elapsed())
}
