//! `coi` by itself: processes from start to end, pipelines, buffers, user events and callbacks.

use std::path::Path;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result, bail};
use coi::device::Server;
use coi::{Access, Convention, Engine, Error, Exit, Launch, Process, Program, UserEvent};
use fastrand::Rng;
use offlane_tests::PATIENCE;

use super::{Layer, expect, expect_all, mix, some_size};
use crate::chaos::{self, Fate, Target};
use crate::counts::Count;
use crate::sabotage::skewed;

fn mix_bytes(bytes: &mut [u8], salt: u8) {
    bytes.iter_mut().for_each(|byte| *byte = mix((*byte).into(), salt.into()) as u8);
}

/// The device's side.
pub(crate) fn serve(server: Server) -> Result<()> {
    let server = server.function("crash", |call| chaos::die(call.data()[0]));
    let server = server.function("mix", |call| {
        mix_bytes(call.buffer_mut()?, call.data()[0]);
        Ok(())
    });
    Ok(server.serve()?)
}

pub(super) struct Coi {
    veteran: (Process, Arc<Target>),
}

impl Layer for Coi {
    const KINDS: usize = 4;

    fn start(_: &Path) -> Result<Self> {
        Ok(Self { veteran: spawn(Fate::Veteran)? })
    }

    fn step(&self, kind: usize, rng: &mut Rng) -> Result<()> {
        if kind == 0 {
            return chain(&self.veteran.0, rng);
        }
        let (process, target) = spawn(Fate::Victim)?;
        let outcome = (0..rng.u8(1..8)).try_for_each(|_| chain(&process, rng));
        let outcome = outcome.and_then(|()| match kind {
            1 => crash(&process, rng.u8(..)),
            _ => match process.shutdown(PATIENCE)? {
                _ if target.was_killed() => Ok(()),
                exit => expect("the end of a process", exit, Exit::Code(0)),
            },
        });
        match outcome.as_ref().err().and_then(|error| death(error.downcast_ref()?)) {
            Some(crash) => target.explain(crash),
            None => outcome,
        }
    }
}

fn spawn(fate: Fate) -> Result<(Process, Arc<Target>)> {
    let process = Program::current().spawn(Engine::get(0)?)?;
    let target = Target::new(process.id(), fate, || process.check().is_ok());
    Ok((process, target))
}

fn death(error: &Error) -> Option<&coi::Crash> {
    match error {
        Error::Crashed(crash) => Some(crash),
        Error::Dependency(cause) => death(cause),
        _ => None,
    }
}

/// Calls in two pipelines on one buffer. The first waits for a user event, and the last has a callback.
fn chain(process: &Process, rng: &mut Rng) -> Result<()> {
    let (function, go) = (process.function("mix", Convention::Run)?, UserEvent::new());
    let mut expected = vec![0; some_size(16, rng)];
    rng.fill(&mut expected);
    let buffer = process.buffer_from(&expected)?;
    let mut pipelines = [process.pipeline()?, process.pipeline()?];
    let (count, mut last) = (rng.u64(1..64), go.event());
    for call in 0..count {
        let (salt, mut launch) = (rng.u8(..), Launch::new());
        launch.data(&[skewed(salt.into()) as u8]).buffer(&buffer, Access::Write);
        if call == 0 || rng.bool() {
            launch.after(&last);
        }
        last = pipelines[rng.usize(..2)].submit(&function, &mut launch)?.event();
        mix_bytes(&mut expected, salt);
    }
    let (sender, heard) = mpsc::channel();
    last.on_done(move |outcome| drop(sender.send(outcome.clone())));
    go.signal();
    heard.recv().context("a callback was dropped")??;
    let mut bytes = vec![0; expected.len()];
    buffer.read(0, &mut bytes)?;
    expect_all("a buffer", &bytes, &expected)?;
    Count::Launches.add(count);
    Ok(())
}

fn crash(process: &Process, way: u8) -> Result<()> {
    let function = process.function("crash", Convention::Run)?;
    let Err(error) = process.pipeline()?.run(&function, Launch::new().data(&[way])) else {
        bail!("wrong result: a call that crashes has returned");
    };
    death(&error).map_or(Ok(()), |crash| chaos::check_report(crash, way))?;
    Err(error.into())
}
