//! Lists a kernel, runs it, and then runs it with more work-items than its buffer has words.

use std::error::Error;
use std::sync::atomic::AtomicU32;

use offlane_arch::{GFX906, KernelAbi};
use offlane_isa::{BufferMachine, Code, Dispatch, Launch, Worker};

/// Each work-item stores the square of its id in the array that s[0:1] points to.
const SQUARES: [u32; 6] =
    [0xd285_0001, 0x0002_0100, 0x2400_0082, 0xdc70_8000, 0x0000_0100, 0xbf81_0000];

fn main() -> Result<(), Box<dyn Error>> {
    let code = Code::new(0, SQUARES.map(u32::to_le_bytes).concat(), GFX906);
    let abi = KernelAbi { kernarg_segment_ptr: Some(0), ..KernelAbi::default() };
    print!("{}", code.function(0, abi.mode, abi.wave_size));

    let squares = [const { AtomicU32::new(0) }; 256];
    let machine = BufferMachine::new(code, &squares);
    let launch =
        |items| Launch { kernarg: machine.address(), ..Launch::linear(GFX906, abi, 1, items) };
    let mut worker = Worker::new(machine.clone());
    worker.run_all(&Dispatch::new(&launch(256))?)?;
    println!("{:?}", &squares[..8]);
    let fault = worker.run_all(&Dispatch::new(&launch(300))?).err();
    println!("{}", fault.ok_or("the overrun went unnoticed")?);
    Ok(())
}
