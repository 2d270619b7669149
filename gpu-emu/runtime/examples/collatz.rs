//! Runs real gfx906 machine code with no GPU, and then shows what an overrun looks like.

#![allow(unsafe_code)]

use offlane_hsa::{Executable, Grid, Queue, Result, Runtime};

const NUMBERS: u32 = 1 << 16;

fn main() -> Result<()> {
    // SAFETY: the table is that of an HSA runtime.
    let gpu = unsafe { Runtime::new(offlane_gpu_runtime::api()) }?.gpu(0)?;
    let code = Executable::load(&gpu, include_bytes!("../kernels/collatz.hsaco"))?;
    let (collatz, queue) = (code.kernel("collatz")?, Queue::new(&gpu, 64)?);
    let steps = gpu.memory()?.zeros::<u32>(NUMBERS as usize)?;
    // SAFETY: the kernel takes one pointer, and this GPU checks every access through it.
    let run = |items| unsafe {
        queue.run(&collatz, Grid::linear(items, 256), &steps.address().to_le_bytes())
    };

    run(NUMBERS)?;
    let (most, number) = steps.to_vec()?.into_iter().zip(1..).max().unwrap_or_default();
    println!("{}: up to {NUMBERS}, {number} takes the most steps: {most}", gpu.name());

    // The report goes to standard error, and is in the error too.
    let overrun = run(NUMBERS + 1);
    println!("with one work-item too many, the launch {}", overrun.map_or("fails", |()| "works"));
    Ok(())
}
