//! Renders a picture on a device, survives a crashing kernel, and measures a launch.
//!
//! Run it with `cargo run --release --example tour [-- FILE.png]`.

use std::fs::File;
use std::io::BufWriter;
use std::time::Instant;

use offload_engine::{Device, Error, kernel};
use rayon::prelude::*;

const WIDTH: usize = 1600;
const HEIGHT: usize = 1000;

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

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "mandelbrot.png".into());
    let device = Device::spawn()?;

    let (mut pixels, start) = (vec![[0; 3]; WIDTH * HEIGHT], Instant::now());
    device.run(mandelbrot([-0.7453, 0.1127], 0.012, &mut pixels))?;
    println!(
        "Process {} rendered {WIDTH}x{HEIGHT} pixels in {:.0?}.",
        device.pid()?,
        start.elapsed()
    );
    save(&path, pixels.as_flattened()).map_err(|error| format!("cannot write {path}: {error}"))?;
    println!("The picture is in {path}.\n");

    match device.run(follow_pointer(0xbad0)) {
        Err(Error::Crashed(crash)) => println!("A kernel follows a bad pointer:\n{crash}\n"),
        other => return Err(format!("expected a crash, got {other:?}").into()),
    }
    device.restart()?;
    println!("The host is unharmed, and process {} has taken over.", device.pid()?);
    println!("An empty launch takes {:.2} µs, there and back.", launch_microseconds(&device)?);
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
