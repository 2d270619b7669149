//! Calls that would race.

use offload_engine::{Device, Result, kernel};

#[kernel]
fn copy(_from: &[f32], _to: &mut [f32]) {}

fn read_early(device: &Device) -> Result<()> {
    let mut values = [0.0];
    let pending = device.stream()?.submit(copy(&[1.0], &mut values))?;
    println!("{}", values[0]);
    pending.wait()
}

fn alias(device: &Device) -> Result<()> {
    let mut buffer = device.zeros::<f32>(1)?;
    device.run(copy(&buffer, &mut buffer))
}

fn main() {
    let _ = (read_early, alias);
}
