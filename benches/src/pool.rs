//! What a pool, a sandbox and a large result cost, and whether a pool holds under a flood.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use offload_engine::{Device, Error, Pool, Sandbox, kernel};
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;

use crate::launch::nothing;
use crate::measure::{interleave, interleave_for, mean, warm_up};
use crate::table::Table;
use crate::table::Target::{SpeedAtLeast, TimeAtMost};

/// The mean time of `count` operations, awaited one after another in a task of `runtime`.
fn mean_in_task<F: Future<Output = Result<()>> + Send>(
    runtime: &Runtime,
    count: usize,
    operation: impl Fn() -> F + Send + 'static,
) -> Result<f64> {
    runtime.block_on(runtime.spawn(async move {
        let mut start = Instant::now();
        for done in 0..warm_up(count) + count {
            if done == warm_up(count) {
                start = Instant::now();
            }
            operation().await?;
        }
        Ok(start.elapsed().as_nanos() as f64 / count as f64)
    }))?
}

pub(crate) fn empty_calls(table: &mut Table) -> Result<()> {
    let settings = Pool::builder().timeout(Duration::from_secs(2));
    let open = Arc::new(settings.clone().build()?);
    let sandboxed = Arc::new(settings.each(Device::builder().sandbox(Sandbox::new())).build()?);
    let (device, rival, runtime) = (Device::spawn()?, procspawn::Pool::new(1)?, Runtime::new()?);
    let awaited = |pool: &Arc<Pool>| {
        let pool = pool.clone();
        mean_in_task(&runtime, 5_000, move || {
            let pool = pool.clone();
            async move { Ok(pool.run_async(nothing()).await?) }
        })
    };
    let [run, run_sandboxed, on_device, run_async, async_sandboxed, blocking, procspawn] =
        interleave([
            &mut || mean(10_000, || Ok(open.run(nothing())?)),
            &mut || mean(10_000, || Ok(sandboxed.run(nothing())?)),
            &mut || mean(10_000, || Ok(device.run(nothing())?)),
            &mut || awaited(&open),
            &mut || awaited(&sandboxed),
            &mut || {
                mean_in_task(&runtime, 500, || async {
                    Ok(tokio::task::spawn_blocking(|| ()).await?)
                })
            },
            &mut || mean(100, || Ok(rival.spawn((), |()| ()).join()?)),
        ])?;
    rival.shutdown();
    table.compare("empty `pool.run`", &run, "`device.run`", &on_device, TimeAtMost(2.0));
    let work = "empty `run_async` on tokio";
    table.compare(work, &run_async, "`spawn_blocking`", &blocking, TimeAtMost(1.0));
    table.compare(work, &run_async, "procspawn pool", &procspawn, SpeedAtLeast(3.0));
    table.compare(
        "empty `pool.run` in a sandbox",
        &run_sandboxed,
        "with none",
        &run,
        TimeAtMost(1.0),
    );
    table.compare(
        "empty `run_async` in a sandbox",
        &async_sandboxed,
        "with none",
        &run_async,
        TimeAtMost(1.0),
    );
    Ok(())
}

/// A picture of 12 megapixels.
const RESULT_BYTES: usize = 36_000_000;

#[derive(Serialize, Deserialize)]
struct Picture {
    width: u32,
    pixels: Vec<u8>,
}

#[kernel]
fn fill(pixels: &mut [u8]) {
    pixels.fill(7);
}

#[kernel]
fn pixels() -> Vec<u8> {
    vec![7; RESULT_BYTES]
}

#[kernel]
fn picture() -> Result<Picture, String> {
    Ok(Picture { width: 4000, pixels: pixels_body() })
}

pub(crate) fn large_result(table: &mut Table) -> Result<()> {
    let device = Device::spawn()?;
    let check = |pixels: Vec<u8>| {
        ensure!(
            black_box(&pixels).len() == RESULT_BYTES && pixels.last() == Some(&7),
            "a wrong result"
        );
        Ok(())
    };
    let into_fresh_slice = || {
        let mut pixels = vec![0; RESULT_BYTES];
        device.run(fill(&mut pixels))?;
        check(pixels)
    };
    let [alone, in_struct, slice] = interleave_for(
        15,
        [
            &mut || mean(1, || check(device.run(pixels())?)),
            &mut || mean(1, || check(device.run(picture())?.map_err(anyhow::Error::msg)?.pixels)),
            &mut || mean(1, into_fresh_slice),
        ],
    )?;
    let rival = "a new vector as a `&mut [u8]`";
    table.compare("a 36 MB `Vec<u8>` result", &alone, rival, &slice, TimeAtMost(1.5));
    table.compare(
        "the same, in a struct in a `Result`",
        &in_struct,
        rival,
        &slice,
        TimeAtMost(1.5),
    );
    Ok(())
}

const REQUESTS: u32 = 10_000;

/// One request in a hundred crashes, and one in a thousand hangs.
#[kernel]
fn serve(request: u32, body: &[u8]) -> u32 {
    match request {
        _ if request % 100 == 50 => std::process::abort(),
        _ if request % 1000 == 999 => std::thread::sleep(Duration::MAX),
        _ => {}
    }
    request + body.len() as u32
}

pub(crate) fn many_requests(table: &mut Table) -> Result<()> {
    let each = Device::builder().sandbox(Sandbox::new());
    let pool = Arc::new(Pool::builder().timeout(Duration::from_millis(200)).each(each).build()?);
    let (runtime, start) = (Runtime::new()?, Instant::now());
    let tasks = Vec::from_iter((0..REQUESTS).map(|request| {
        let pool = pool.clone();
        runtime.spawn(async move { pool.run_async(serve(request, &[0; 1000])).await })
    }));
    let mut innocent_failures = 0;
    for (task, request) in tasks.into_iter().zip(0..) {
        match (runtime.block_on(task)?, request % 100 == 50, request % 1000 == 999) {
            (Err(Error::Crashed(_)), true, _) | (Err(Error::TimedOut { .. }), _, true) => {}
            (Ok(answer), false, false) => ensure!(answer == request + 1000, "a wrong result"),
            (Err(_), false, false) => innocent_failures += 1,
            (outcome, ..) => {
                anyhow::bail!("request {request} should have failed otherwise: {outcome:?}")
            }
        }
    }
    table.absolute(
        "10,000 requests at once, 1% crashing and 0.1% hanging",
        &format!("{innocent_failures} innocent calls failed, in {:.1?}", start.elapsed()),
        "none fails",
        innocent_failures == 0,
    );
    Ok(())
}
