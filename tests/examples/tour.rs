//! Draws a picture on a device process, survives a crashing kernel, and then finds the bug in a
//! GPU kernel. That kernel, `squares.cl`, is shipped compiled, so the tour needs only Rust.
//!
//! Run it with `cargo run --release --example tour [-- FILE.png]`.

use std::fs::File;
use std::io::BufWriter;
use std::process::Command;
use std::time::Instant;

use atmi::{Backend, BoxError, Launch, Place, Runtime};
use offlane_report::findings::{FAILED, Log, Policy};
use offload_engine::{Device, Error, kernel};
use rayon::prelude::*;

const WIDTH: usize = 1600;
const HEIGHT: usize = 1000;

/// The tour starts itself again with this argument, as the GPU program to check.
const GPU_FLAG: &str = "--gpu";

/// Draws the Mandelbrot set around `centre`, `span` wide, on all of the device's cores.
#[kernel]
fn mandelbrot(centre: [f64; 2], span: f64, pixels: &mut [[u8; 3]]) {
    let step = span / WIDTH as f64;
    pixels.par_chunks_mut(WIDTH).enumerate().for_each(|(row, line)| {
        let y = centre[1] - (row as f64 - HEIGHT as f64 / 2.0) * step;
        for (column, pixel) in line.iter_mut().enumerate() {
            let x = centre[0] + (column as f64 - WIDTH as f64 / 2.0) * step;
            *pixel = escape_time(x, y).map_or([0; 3], colour);
        }
    });
}

/// After how many steps, with a smoothing fraction, the orbit of a point leaves for good.
fn escape_time(x: f64, y: f64) -> Option<f64> {
    let (mut re, mut im) = (0.0_f64, 0.0_f64);
    (0..1000).find_map(|step| {
        (re, im) = (re * re - im * im + x, 2.0 * re * im + y);
        let norm = re * re + im * im;
        (norm > 1e6).then(|| f64::from(step) - norm.ln().log2())
    })
}

fn colour(time: f64) -> [u8; 3] {
    [0.0, 0.6, 1.1].map(|phase| (127.5 + 127.5 * (0.7 * time.max(0.0).sqrt() + phase).cos()) as u8)
}

/// Has the kind of bug that a C library might.
#[kernel]
#[allow(unsafe_code)]
fn follow_pointer(address: usize) -> u32 {
    // SAFETY: none at all, which is the point: the damage stays inside the device.
    unsafe { std::ptr::with_exposed_provenance::<u32>(address).read_volatile() }
}

#[kernel]
fn nothing() {}

fn main() -> Result<(), BoxError> {
    match std::env::args().nth(1).as_deref() {
        Some(GPU_FLAG) => run_gpu_kernel(),
        path => {
            use_device_process(path.unwrap_or("mandelbrot.png"))?;
            check_gpu_kernel()
        }
    }
}

fn use_device_process(path: &str) -> Result<(), BoxError> {
    let device = Device::spawn()?;

    let (mut pixels, start) = (vec![[0; 3]; WIDTH * HEIGHT], Instant::now());
    device.run(mandelbrot([-0.7453, 0.1127], 0.012, &mut pixels))?;
    let time = start.elapsed();
    save(path, pixels.as_flattened()).map_err(|error| format!("cannot write {path}: {error}"))?;
    println!("1. A Rust kernel on a device process has drawn {path} in {time:.0?}.");
    println!("An empty launch takes {:.2} µs, there and back.\n", launch_microseconds(&device)?);

    match device.run(follow_pointer(0xbad0)) {
        Err(Error::Crashed(crash)) => println!("2. A kernel follows a bad pointer:\n{crash}"),
        other => return Err(format!("expected a crash, got {other:?}").into()),
    }
    device.restart()?;
    println!("The host is unharmed, and process {} has taken over.\n", device.pid()?);
    Ok(())
}

/// Does what `offlane check --arch gfx942 -- tour --gpu` does: it creates a log of findings, and
/// names that log in the program's environment, which turns the checks on.
fn check_gpu_kernel() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let log = Log::create(&folder.path().join("findings"), Policy::default())?;
    let status = Command::new(std::env::current_exe()?)
        .arg(GPU_FLAG)
        .env(offlane_settings::GPU_ARCH, "gfx942")
        .env(offlane_settings::FINDINGS, log.path())
        // The kernel's debug information names its source file relative to the workspace.
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .status()?;
    if status.code() != Some(FAILED.into()) {
        return Err(format!("expected the check to find a bug, got {status}").into());
    }
    Ok(())
}

/// An ordinary GPU program, which knows nothing of the checker.
#[allow(unsafe_code)]
fn run_gpu_kernel() -> Result<(), BoxError> {
    const COUNT: i32 = 1000;
    let runtime = Runtime::builder().backend(Backend::Emulated).start()?;
    let squares = runtime.load(include_bytes!("squares.hsaco"))?.kernel("squares")?;
    let out = runtime.memory(Place::gpu(0))?.zeros::<i32>(COUNT as usize)?;
    println!("3. A compiled kernel runs on an emulated MI300 (gfx942), with the checker on:");
    // SAFETY: the kernel writes past the end of `out`, but the emulator checks every access.
    let call = unsafe { squares.call(Launch::linear(1024), &[&out, &COUNT]) }?;
    runtime.scope(|scope| scope.spawn(call).map(drop))?;

    let is_right = out.with(|out| out.iter().copied().eq((0..COUNT).map(|i| i * i)))?;
    if !is_right {
        return Err("the kernel's results are wrong".into());
    }
    println!("All {COUNT} results are right, so a test of the results would have missed this bug.");
    Ok(())
}

fn save(path: &str, rgb: &[u8]) -> Result<(), png::EncodingError> {
    let mut encoder =
        png::Encoder::new(BufWriter::new(File::create(path)?), WIDTH as u32, HEIGHT as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(rgb)?;
    writer.finish()
}

/// The median over batches of launches.
fn launch_microseconds(device: &Device) -> Result<f64, Error> {
    const LAUNCHES: u32 = 2000;
    let mut batches = Vec::new();
    for _ in 0..101 {
        let start = Instant::now();
        (0..LAUNCHES).try_for_each(|_| device.run(nothing()))?;
        batches.push(start.elapsed());
    }
    batches.sort();
    Ok(batches[batches.len() / 2].as_secs_f64() * 1e6 / f64::from(LAUNCHES))
}
