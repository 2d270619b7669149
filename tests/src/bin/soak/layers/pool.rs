//! `Pool`: blocking and awaited calls, dropped futures, crashes, time-outs and replacement, in a sandbox.
//!
//! The veteran is a pool whose one device is only ever stopped. A call on the victims may fail only
//! for its own crash or hang, or because the soak has killed or stopped its device.

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use offload_engine::{Call, Device, Error, Pool, Sandbox, kernel};
use parking_lot::{Mutex, RwLock};

use super::{Layer, expect, expect_all, mix, some_size};
use crate::chaos::{self, Fate, Target};
use crate::counts::Count;
use crate::limits;
use crate::sabotage::skewed;

/// The longest stops outlast it.
const TIMEOUT: Duration = Duration::from_millis(200);

#[kernel]
fn mix_all(values: &mut [u64], salt: u64) -> Vec<u64> {
    let before = values.to_vec();
    values.iter_mut().for_each(|value| *value = mix(*value, salt));
    before
}

#[kernel]
fn crash(way: u8) {
    chaos::die(way)
}

#[kernel]
fn nap(microseconds: u64) {
    std::thread::sleep(Duration::from_micros(microseconds));
}

pub(super) struct Pools {
    veteran: (Pool, Arc<Target>),
    /// `None` only while it is replaced.
    victims: RwLock<Option<Pool>>,
    targets: Mutex<Vec<Arc<Target>>>,
}

fn victims() -> Result<Pool> {
    let each = Device::builder().sandbox(Sandbox::new());
    Ok(Pool::builder().size(2).timeout(TIMEOUT).replace_after(500).each(each).build()?)
}

impl Layer for Pools {
    const KINDS: usize = 6;

    fn start(_: &Path) -> Result<Self> {
        let veteran = Pool::builder().size(1).build()?;
        let target = Target::new(veteran.pids()[0], Fate::Veteran, || true);
        Ok(Self {
            veteran: (veteran, target),
            victims: Some(victims()?).into(),
            targets: Mutex::default(),
        })
    }

    fn step(&self, kind: usize, rng: &mut Rng) -> Result<()> {
        let victims = self.victims.read();
        let Some(victims) = &*victims else { bail!("there is no pool") };
        self.expose(victims);
        let start = Instant::now();
        let outcome = match kind {
            0 => return (0..some_size(6, rng)).try_for_each(|_| slices(&self.veteran.0, rng)),
            1 => return dropped(&self.veteran.0, rng),
            2 => (0..some_size(6, rng)).try_for_each(|_| slices(victims, rng)),
            3 => crashes(victims, rng),
            4 if rng.u8(..16) == 0 => hangs(victims, rng),
            _ => dropped(victims, rng),
        };
        let Err(error) = outcome else { return Ok(()) };
        match error.downcast_ref() {
            Some(Error::Crashed(crash))
                if crash.signal().is_some_and(|it| it.number() == libc::SIGKILL) =>
            {
                ensure!(!crash.is_culprit(), "wrong result: a kill was blamed on a call: {crash}");
                Count::Kills.add(1);
            }
            // That is what Rust does when its heap cannot grow.
            Some(Error::Crashed(crash))
                if limits::memory_is_low()
                    && crash.signal().is_some_and(|it| it.number() == libc::SIGABRT) =>
            {
                Count::Refusals.add(1);
            }
            Some(Error::TimedOut { .. }) if start.elapsed() >= TIMEOUT => Count::Kills.add(1),
            _ => return Err(error),
        }
        Ok(())
    }

    /// Replaces the victims, which may have inherited a low limit or failed to start under it.
    fn rest(&self) -> Result<()> {
        self.targets.lock().clear();
        let mut pool = self.victims.write();
        *pool = None;
        *pool = Some(victims()?);
        Ok(())
    }
}

impl Pools {
    /// Makes targets of the pool's present processes.
    fn expose(&self, pool: &Pool) {
        let (pids, mut targets) = (pool.pids(), self.targets.lock());
        targets.retain(|target| pids.contains(&target.pid));
        for pid in pids {
            if targets.iter().all(|target| target.pid != pid) {
                targets.push(Target::new(pid, Fate::Victim, || pool.pids().contains(&pid)));
            }
        }
    }
}

fn run<R: 'static>(pool: &Pool, call: Call<'_, R>, rng: &mut Rng) -> Result<R, Error> {
    if rng.bool() { pool.run(call) } else { pollster::block_on(pool.run_async(call)) }
}

fn slices(pool: &Pool, rng: &mut Rng) -> Result<()> {
    let (mut values, salt) =
        (Vec::from_iter((0..some_size(12, rng)).map(|_| rng.u64(..))), rng.u64(..));
    let mut expected = values.clone();
    let outcome = run(pool, mix_all(&mut values, skewed(salt)), rng);
    if let Ok(before) = &outcome {
        expect_all("a result", before, &mix_all_body(&mut expected, salt))?;
        Count::Launches.add(1);
    }
    expect_all("a slice", &values, &expected)?;
    Ok(outcome.map(drop)?)
}

/// Drops futures wherever they have got to: in the queue, with an offer, or running.
fn dropped(pool: &Pool, rng: &mut Rng) -> Result<()> {
    let context = &mut Context::from_waker(Waker::noop());
    let (mut first, mut second) =
        (pin!(pool.run_async(nap(rng.u64(..500)))), pin!(pool.run_async(nap(0))));
    let _ = (first.as_mut().poll(context), second.as_mut().poll(context));
    std::thread::sleep(Duration::from_micros(rng.u64(..500)));
    Ok(())
}

fn crashes(pool: &Pool, rng: &mut Rng) -> Result<()> {
    let way = rng.u8(..);
    match run(pool, crash(way), rng) {
        Ok(()) => bail!("wrong result: a call that crashes has returned"),
        Err(Error::Crashed(crash)) => {
            chaos::check_report(&crash, way).map(|()| Count::Crashes.add(1))
        }
        Err(error) => Err(error.into()),
    }
}

fn hangs(pool: &Pool, rng: &mut Rng) -> Result<()> {
    let outcome = run(pool, nap(u64::MAX), rng);
    expect("whether a call that hangs has returned", outcome.is_ok(), false)?;
    Ok(outcome?)
}
