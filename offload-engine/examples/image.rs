//! Loads a device image into the generic executable at run time, and calls its kernels.
//!
//! Run it with `cargo run --example image -- $(cargo xtask build-target)`.

use offload_engine::{Device, kernel};

// This program has none of the image's code: only what to call, and how.
#[kernel(name = "filters::median")]
fn median(window: usize, samples: &mut [i32]);

#[kernel(name = "filters::range")]
fn range(samples: &[i32]) -> Option<(i32, i32)>;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [executable, image] = &std::env::args_os().skip(1).collect::<Vec<_>>()[..] else {
        return Err("give the two paths that `cargo xtask build-target` prints".into());
    };
    let device = Device::builder().executable(executable).spawn()?;
    device.load_image(image)?;

    let mut samples = [3, 4, 5, 900, 6, 7, -900, 8];
    println!("before: {samples:?}, range {:?}", device.run(range(&samples))?);
    device.run(median(3, &mut samples))?;
    println!("after:  {samples:?}, range {:?}", device.run(range(&samples))?);
    Ok(())
}
