//! Arguments that do not fit the kernel.

use offload_engine::kernel;

#[kernel]
fn copy(_from: &[f32], _to: &mut [f32]) {}

#[kernel]
fn length(_list: &Vec<f32>) {}

fn main() {
    let (doubles, floats) = (vec![1.0_f64], vec![1.0_f32]);
    let _ = copy(&doubles, &mut [0.0_f32]);
    let _ = copy(&floats, &floats);
    let _ = length(&floats);
}
