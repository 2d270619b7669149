//! The contestants that run a GPU kernel. Each runs in a partner process, since its settings apply
//! to a whole process.
//!
//! The partner times a kernel from its launch to its completion, and checks every result.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use offlane_report::findings::{Log, Policy};
use offlane_tests::build_folder;
use offlane_tests::code_objects::Build;
use offlane_tests::jobs::{Gpu, Job, OpenCl};
use rustix::time::{ClockId, clock_gettime};

use super::workloads::{EMPTY, UNOPTIMISED, Work, Workload, find};
use crate::partner::{Partner, serve_batches};

/// Names the `offlane` command of another build, which some tables then compare with.
pub(super) const BASELINE: &str = "OFFLANE_BENCH_BASELINE";

/// One measurement of an empty kernel launches it this many times.
const EMPTY_LAUNCHES: u32 = 2000;

#[derive(Clone, PartialEq)]
pub(super) enum Engine {
    /// The emulator that is linked into this program.
    Linked,
    /// The one that this `offlane` command puts in place.
    Command(PathBuf),
    Pocl,
    Oclgrind,
}

#[derive(Clone)]
pub(super) struct Contestant {
    pub(super) engine: Engine,
    pub(super) architecture: String,
    pub(super) threads: usize,
    pub(super) is_checked: bool,
    /// Whether it may not use AVX-512.
    pub(super) is_avx2: bool,
    pub(super) variables: Vec<(&'static str, OsString)>,
}

/// The nanoseconds of one run.
#[derive(Clone, Copy)]
pub(super) struct Times {
    pub(super) elapsed: f64,
    pub(super) cpu: f64,
}

pub(super) fn baseline() -> Option<Contestant> {
    Some(Contestant::of(Engine::Command(env::var_os(BASELINE)?.into())))
}

impl Contestant {
    pub(super) fn of(engine: Engine) -> Self {
        Self {
            engine,
            architecture: "gfx906".into(),
            threads: 1,
            is_checked: false,
            is_avx2: false,
            variables: Vec::new(),
        }
    }

    pub(super) fn ours() -> Self {
        Self::of(Engine::Linked)
    }

    pub(super) fn on(self, architecture: &str) -> Self {
        Self { architecture: architecture.into(), ..self }
    }

    pub(super) fn checked(self) -> Self {
        Self { is_checked: true, ..self }
    }

    pub(super) fn with_avx2(self) -> Self {
        Self { is_avx2: true, ..self }
    }

    pub(super) fn with(mut self, variable: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    pub(super) fn with_two_threads(self) -> Self {
        Self { threads: 2, ..self }
    }

    /// A command that runs `program` with these settings.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        match &self.engine {
            Engine::Command(offlane) => {
                command = Command::new(offlane);
                command.args([if self.is_checked { "check" } else { "run" }, "--gpu", "--"]);
                command.arg(program);
            }
            Engine::Linked if self.is_checked => _ = command.env(offlane_settings::FINDINGS, log()),
            Engine::Oclgrind if self.is_checked => _ = command.env("OCLGRIND_DATA_RACES", "1"),
            _ => {}
        }
        let variables = ["OFFLANE_GPU_THREADS", "POCL_MAX_PTHREAD_COUNT", "OCLGRIND_NUM_THREADS"];
        command.envs(variables.map(|variable| (variable, self.threads.to_string())));
        command.envs(self.is_avx2.then_some(("OFFLANE_GPU_SIMD", "avx2")));
        command.env(offlane_settings::GPU_ARCH, &self.architecture);
        command.envs(self.variables.clone());
        command.env("POCL_CACHE_DIR", build_folder("pocl"));
        command
    }

    pub(super) fn start(&self, workload: &Workload) -> Result<Partner> {
        let device = match self.engine {
            Engine::Linked => "linked",
            Engine::Command(_) => "system",
            Engine::Pocl => "PoCL",
            Engine::Oclgrind => "Oclgrind",
        };
        if matches!(self.engine, Engine::Linked | Engine::Command(_)) {
            // It is compiled here, so that no two partners compile it at once, and no compiler runs
            // under `offlane`.
            code_object(workload, &self.architecture)?;
        }
        let role = ["gpu", device, &self.architecture, workload.name, &workload.size.to_string()];
        Partner::spawn(self.command(&env::current_exe()?).arg(crate::partner::FLAG).args(role))
    }
}

/// Has a partner run its kernel once.
pub(super) fn time(partner: &mut Partner) -> Result<Times> {
    let mut times = [0.0; 2];
    partner.tell(1).context("a contestant has not started")?;
    let answer = bytemuck::bytes_of_mut(&mut times);
    partner.pipes()?.0.read_exact(answer).context("a contestant has given up")?;
    Ok(Times { elapsed: times[0], cpu: times[1] })
}

fn log_folder() -> PathBuf {
    build_folder(&format!("check/{}", std::process::id()))
}

fn log() -> PathBuf {
    log_folder().join("findings")
}

/// Lets `work` start checked contestants. The kernels are correct, so a finding fails the benchmark.
pub(super) fn without_findings(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let findings = Log::create(&log(), Policy::default())?;
    work()?;
    ensure!(findings.merge()?.is_empty(), "a correct kernel has a finding");
    Ok(fs::remove_dir_all(log_folder())?)
}

fn source(workload: &Workload) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("kernels/{}.cl", workload.kernel))
}

/// The path of its code object, which is compiled unless it is newer than the source.
pub(super) fn code_object(workload: &Workload, architecture: &str) -> Result<PathBuf> {
    let folder = build_folder(&format!("kernels/{architecture}"));
    let object = folder.join(workload.kernel).with_extension("hsaco");
    let age = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    if age(&object) < age(&source(workload)) {
        let build = Build::new(source(workload)).clang("clang-19").architecture(architecture);
        let build = build.optimisation(if workload.kind == UNOPTIMISED { 0 } else { 2 });
        build.compile_to(&object)?;
    }
    Ok(object)
}

/// The partner's side.
pub(crate) fn run_partner(device: &str, architecture: &str, name: &str, size: usize) -> Result<()> {
    let workload = find(name)?;
    let Work { grid, arguments, expected } = (workload.work)(size, &mut Rng::with_seed(1));
    let options = if workload.kind == UNOPTIMISED { "-cl-opt-disable" } else { "" };
    let build = |opencl: OpenCl| opencl.build(&fs::read_to_string(source(&workload))?, options);
    let load = |gpu: Gpu| gpu.load(&fs::read(code_object(&workload, architecture)?)?);
    let program = match device {
        "PoCL" => build(OpenCl::pocl()?),
        "Oclgrind" => build(OpenCl::oclgrind()?),
        "system" => load(Gpu::of_the_system(architecture)?),
        _ => load(Gpu::open(architecture)?),
    }?;
    let job = Job::new(workload.kernel, grid, arguments);
    let mut prepared = program.prepare(&job)?;
    // This resets the peak of resident memory, to leave out what was needed to make the arguments.
    fs::write("/proc/self/clear_refs", "5")?;
    let launches = if name == EMPTY.name { EMPTY_LAUNCHES } else { 1 };
    serve_batches(|_| {
        prepared.reset()?;
        let start = (Instant::now(), cpu_time());
        (0..launches).try_for_each(|_| prepared.launch())?;
        let times = [start.0.elapsed().as_nanos() as f64, cpu_time() - start.1];
        ensure!(expected.matches(&prepared.outputs()?[0]), "{device} gets {name} wrong");
        let times = times.map(|time| time / f64::from(launches));
        Ok(rustix::io::write(std::io::stdout(), bytemuck::bytes_of(&times)).map(drop)?)
    })
}

fn cpu_time() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}
