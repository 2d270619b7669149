//! Registers a kernel without the `#[kernel]` macro, and calls it through `coi`.

use coi::{Convention, Engine, Launch, Program};
use target_main::{KERNELS, Kernel, linkme};

#[linkme::distributed_slice(KERNELS)]
#[linkme(crate = linkme)]
static REVERSE: Kernel = Kernel::new(
    || "reverse",
    || "fn(bytes) -> bytes".into(),
    |call| {
        let bytes: Vec<u8> = call.data().iter().rev().copied().collect();
        call.reply(&bytes);
        Ok(())
    },
);

fn main() -> coi::Result<()> {
    // In the new process the start-up hook takes over, and this function never runs.
    let process = Program::current().role(target_main::ROLE).spawn(Engine::get(0)?)?;
    let reverse = process.function("reverse", Convention::Typed("fn(bytes) -> bytes".into()))?;
    assert_eq!(process.pipeline()?.run(&reverse, Launch::new().data(b"stressed"))?, b"desserts");
    Ok(())
}
