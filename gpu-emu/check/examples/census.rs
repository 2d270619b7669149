//! A custom analysis that runs together with the checker. It counts the instructions that waves
//! run, by their format.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use offlane_arch::{Format, GFX906, Instruction, KernelAbi};
use offlane_check::{Checker, Contents, DispatchChecker, Problem};
use offlane_isa::{BufferMachine, Code, Context, Dispatch, Launch, Worker};
use offlane_isa::{Hooks, Instrument, Observer, Position, Selector};

#[derive(Clone, Default)]
struct Census(Arc<Mutex<BTreeMap<Format, u64>>>);

impl Instrument for Census {
    fn selector(&self) -> Selector {
        |_| Hooks::INSTRUCTION
    }

    fn observe(&self, _: &Position) -> Box<dyn Observer> {
        Box::new(self.clone())
    }
}

impl Observer for Census {
    fn instruction(&mut self, _: &mut Context<'_>, instruction: &Instruction) {
        *self.0.lock().unwrap().entry(instruction.opcode.format).or_default() += 1;
    }
}

/// `words[work-item] = work-group`, so two work-groups race.
const KERNEL: [u32; 5] = [0x2400_0082, 0x7e02_0202, 0xdc70_8000, 0x0000_0100, 0xbf81_0000];

fn main() -> Result<(), Box<dyn Error>> {
    let words = [const { AtomicU32::new(0) }; 128];
    let code = Code::new(0, KERNEL.map(u32::to_le_bytes).concat(), GFX906);
    let machine = BufferMachine::new(code, &words);
    let mut abi = KernelAbi::default();
    (abi.kernarg_segment_ptr, abi.workgroup_id[0]) = (Some(0), Some(2));
    let launch = Launch { kernarg: machine.address(), ..Launch::linear(GFX906, abi, 2, 128) };

    let (census, checker) = (Census::default(), Arc::new(Checker::new(Duration::from_secs(5))));
    checker.allocated(machine.address(), size_of_val(&words) as u64, Contents::Device);
    let print = |problem: Problem| println!("{:x?}", problem.kind);
    let mut dispatch = Dispatch::new(&launch)?;
    dispatch.add_instrument(Arc::new(DispatchChecker::new(checker, &launch, "claim", print)))?;
    dispatch.add_instrument(Arc::new(census.clone()))?;
    Worker::new(machine).run_all(&dispatch)?;
    println!("{:?}", census.0.lock().unwrap());
    Ok(())
}
