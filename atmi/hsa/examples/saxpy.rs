//! Runs one kernel on the system's GPU or else on the emulated one, and then shows a fault.

#![allow(unsafe_code)]

use offlane_hsa::{Executable, Grid, Queue, Result, Runtime};

const ITEMS: usize = 1000;

/// The kernel's arguments: a `float`, and two pointers.
fn arguments(a: f32, x: u64, y: u64) -> Vec<u8> {
    [a.to_bits().into(), x, y].map(u64::to_le_bytes).concat()
}

fn main() -> Result<()> {
    // SAFETY: the table is that of an HSA runtime.
    let runtime =
        Runtime::system().or_else(|_| unsafe { Runtime::new(offlane_gpu_runtime::api()) })?;
    let gpu = runtime.gpu(0)?;
    let saxpy =
        Executable::load(&gpu, include_bytes!("../../kernels/saxpy.hsaco"))?.kernel("saxpy")?;
    let (memory, queue, grid) =
        (gpu.memory()?, Queue::new(&gpu, 64)?, Grid::linear(ITEMS as u32, 64));
    let (x, y) = (memory.upload(&[3.0_f32; ITEMS])?, memory.upload(&[1.0_f32; ITEMS])?);

    // SAFETY: the kernel touches one element of each buffer for each work-item.
    unsafe { queue.run(&saxpy, grid, &arguments(2.0, x.address(), y.address())) }?;
    println!("{}: the sum is {}", gpu.name(), y.to_vec()?.iter().sum::<f32>());

    // SAFETY: the GPU refuses to read the first page, before anything is written.
    if let Err(fault) = unsafe { queue.run(&saxpy, grid, &arguments(2.0, 0, y.address())) } {
        println!("with a null pointer: {fault}");
    }
    Ok(())
}
