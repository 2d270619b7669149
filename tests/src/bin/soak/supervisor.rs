//! The supervisor: it starts the layers, orders rounds, and is the watchdog.
//!
//! It adopts every orphan below it, so nothing that the soak has started can leave its sight.

use std::io::{self, BufRead, BufReader, IsTerminal, PipeReader, Write, stderr};
use std::path::Path;
use std::process::{self, Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};
use std::{array, env, thread};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use rustix::process::{Pid, Resource, Rlimit, Signal, WaitOptions};

use crate::Options;
use crate::counts::{self, Count, Counts};
use crate::layers::Name;
use crate::limits::CYCLE;
use crate::round::REPLY;
use crate::watch::{self, GAUGES, Watch};

/// One cycle to warm up, and one to compare with it.
const FEWEST_ROUNDS: u32 = 2 * CYCLE as u32;
const LONGEST_ROUND: Duration = Duration::from_secs(2);

/// For a process that has had its SIGKILL, and only needs a turn on a CPU.
const TIME_TO_DIE: Duration = Duration::from_secs(2);

/// How the emulated GPU's reports start, of the faults and the lack of memory that the soak causes.
const EXPECTED: [&str; 2] =
    ["offlane: GPU memory fault in kernel combine", "offlane: cannot reserve"];

/// A layer's process, as the supervisor sees it.
struct Runner {
    name: String,
    child: Child,
    replies: Receiver<String>,
    counts: Counts,
    watch: Watch,
}

impl Runner {
    fn start(layer: Name, seed: u64, prefix: &Path, options: &Options) -> Result<Self> {
        let (name, mut command) = (word(&layer), Command::new(env::current_exe()?));
        command.args(["--layer", &name, "--seed", &seed.to_string(), "--prefix"]).arg(prefix);
        command.args(options.sabotage.map(|it| format!("--sabotage={}", word(&it))));
        // An engine for the veteran and one for the victim.
        command.env("OFFLOAD_EMUL_NUM", "2").stdin(Stdio::piped());
        let ((output, writer), (sender, replies)) = (io::pipe()?, mpsc::channel());
        let child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        thread::spawn(move || relay(output, &sender));
        Ok(Self { name, child, replies, counts: Counts::default(), watch: Watch::default() })
    }

    fn order(&mut self, length: Duration) {
        // If it has died, the wait for its reply says so.
        let _ = self.child.stdin.as_ref().map(|mut it| writeln!(it, "{}", length.as_millis()));
    }

    /// Its next line, or `None` if it has ended well.
    fn reply(&mut self, deadline: Instant) -> Result<Option<String>> {
        loop {
            match self.replies.recv_timeout(Duration::from_millis(50)) {
                Ok(line) => return Ok(Some(line)),
                Err(RecvTimeoutError::Disconnected) => thread::sleep(Duration::from_millis(1)),
                Err(RecvTimeoutError::Timeout) => {}
            }
            if let Some(status) = self.child.try_wait()? {
                ensure!(status.success(), "its process ended with {status}");
                return Ok(None);
            }
            if Instant::now() > deadline {
                let pids = [self.child.id()].into_iter().chain(watch::descendants(self.child.id()));
                bail!("a hang, with these threads:{}", watch::describe(pids));
            }
        }
    }

    fn end_round(&mut self, deadline: Instant) -> Result<()> {
        let line = self.reply(deadline)?.context("its process ended early")?;
        let numbers: Vec<_> = line.split(' ').map_while(|word| word.parse().ok()).collect();
        self.counts = numbers.try_into().ok().with_context(|| format!("it said {line:?}"))?;
        self.watch.sample(self.child.id())
    }
}

/// Passes on a layer's replies, and shows all else that is not expected.
fn relay(output: PipeReader, replies: &Sender<String>) {
    let mut is_expected = false;
    for line in BufReader::new(output).lines().map_while(Result::ok) {
        is_expected = EXPECTED.iter().any(|start| line.starts_with(start))
            || is_expected && line.starts_with(' ');
        match line.strip_prefix(REPLY) {
            Some(reply) => _ = replies.send(reply.into()),
            None if is_expected => {}
            None => eprintln!("{line}"),
        }
    }
}

fn word(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|it| it.get_name().into()).unwrap_or_default()
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let prefix = options.prefix.as_deref().unwrap_or_else(|| offlane_tests::prefix());
    let prefix = prefix.canonicalize().with_context(|| format!("cannot use {prefix:?}"))?;
    let seed = options.seed.unwrap_or_else(|| fastrand::u32(..).into());
    println!("soak: seed {seed}, for {:?}", options.time);
    // Thousands of crashes are to come.
    rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let layers = if options.only.is_empty() { Name::value_variants() } else { &options.only };
    let start = |&layer| Runner::start(layer, seed.wrapping_add(layer as u64), &prefix, options);
    let mut runners = layers.iter().map(start).collect::<Result<Vec<_>>>()?;
    let began = Instant::now();
    let outcome = drive(&mut runners, options).and_then(|()| nothing_is_left());
    for pid in watch::descendants(process::id()) {
        let _ = as_pid(pid).map(|pid| rustix::process::kill_process(pid, Signal::KILL));
    }
    summarise(&runners);
    outcome.with_context(|| format!("failed after {:.0?} with seed {seed}", began.elapsed()))?;
    println!(
        "soak: passed in {:.0?} with seed {seed}: {}; no process is left",
        began.elapsed(),
        headline(&runners)
    );
    Ok(())
}

fn drive(runners: &mut [Runner], options: &Options) -> Result<()> {
    let (began, length) = (Instant::now(), LONGEST_ROUND.min(options.time / FEWEST_ROUNDS));
    let (mut round, mut minutes) = (0, 0);
    while round < FEWEST_ROUNDS || began.elapsed() < options.time {
        runners.iter_mut().for_each(|runner| runner.order(length));
        let deadline = Instant::now() + length + options.patience;
        for runner in &mut *runners {
            runner
                .end_round(deadline)
                .with_context(|| format!("{}, round {round}", runner.name))?;
        }
        reap_orphans(runners);
        round += 1;
        let seconds = began.elapsed().as_secs();
        let progress = format!("{}:{:02}  {}", seconds / 60, seconds % 60, headline(runners));
        if stderr().is_terminal() {
            // The cursor goes back, so that whatever comes next replaces this line.
            eprint!("{progress}\x1b[K\r");
        } else if seconds / 60 > minutes {
            minutes = seconds / 60;
            eprintln!("{progress}");
        }
    }
    let deadline = Instant::now() + options.patience;
    runners.iter_mut().try_for_each(|runner| {
        runner.child.stdin = None;
        runner.reply(deadline).map(drop).with_context(|| format!("{}, at its end", runner.name))
    })
}

fn as_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.cast_signed())
}

/// Reaps the dead whose parents were killed, and returns all processes that remain but the runners.
fn reap_orphans(runners: &[Runner]) -> Vec<u32> {
    let is_reaped =
        |pid| matches!(rustix::process::waitpid(as_pid(pid), WaitOptions::NOHANG), Ok(Some(_)));
    let mut pids = watch::descendants(process::id());
    pids.retain(|&pid| runners.iter().all(|it| it.child.id() != pid) && !is_reaped(pid));
    pids
}

fn nothing_is_left() -> Result<()> {
    let deadline = Instant::now() + TIME_TO_DIE;
    while let left @ [_, ..] = &reap_orphans(&[])[..] {
        ensure!(Instant::now() < deadline, "processes are left:{}", watch::describe(left.to_vec()));
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

fn total(runners: &[Runner]) -> Counts {
    array::from_fn(|count| runners.iter().map(|runner| runner.counts[count]).sum())
}

fn headline(runners: &[Runner]) -> String {
    let [launches, kills, crashes] =
        [Count::Launches, Count::Kills, Count::Crashes].map(|it| total(runners)[it as usize]);
    format!("{launches} launches, {kills} kills, {crashes} crashes")
}

fn summarise(runners: &[Runner]) {
    fn row(name: &str, width: usize, cells: impl IntoIterator<Item: ToString>) {
        let cells = cells.into_iter().map(|cell| format!("{:>width$}", cell.to_string()));
        println!("{name:8}{}", cells.collect::<String>());
    }
    row("", 12, counts::NAMES);
    runners.iter().for_each(|runner| row(&runner.name, 12, runner.counts));
    row("in all", 12, total(runners));
    println!("\nAt the quiet point after the warm-up, and at the last:");
    row("", 18, GAUGES.map(|(name, _)| name));
    for Runner { name, watch: Watch { first, last, .. }, .. } in runners {
        row(name, 18, first.iter().zip(last).map(|(first, last)| format!("{first} to {last}")));
    }
}
