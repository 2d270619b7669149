//! The emulator through its own interface, on kernels that LLVM assembles.

mod cdna;
mod compiled;
mod counts;
mod deletions;
mod images;
mod instruments;
mod ir;
mod matrices;
mod narrow;
mod registers;
mod waits;
mod waves;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use offlane_arch::{KernelAbi, Target};
use offlane_check::{Checker, Contents, DispatchChecker, Problem};
use offlane_code_object::CodeObject;
use offlane_isa::{BufferMachine, Code, Dispatch, Launch, Worker};
use offlane_tests::code_objects::assembly;

/// The code of `text`, at address 0.
fn assembled(text: &str, target: &'static Target) -> Code {
    Code::new(0, machine_code(text, target), target)
}

fn machine_code(text: &str, target: &Target) -> Vec<u8> {
    let source = format!(".text\n.globl f\n.type f, @function\nf:\n{text}\n.size f, . - f\n");
    let bytes = assembly(&source, |build| build.clang("clang-22").architecture(target.name));
    CodeObject::parse(&bytes).unwrap().functions()[0].code.into()
}

/// One group of `items` work-items, which find the machine's buffer in s[0:1].
fn launch(machine: &BufferMachine<'_>, target: &'static Target, items: u16) -> Launch {
    let abi = KernelAbi { kernarg_segment_ptr: Some(0), ..KernelAbi::default() };
    Launch { kernarg: machine.address(), ..Launch::linear(target, abi, 1, items) }
}

/// What the checker finds in `launch`, whose memory is all initialised.
fn problems(machine: BufferMachine<'_>, size: usize, launch: &Launch) -> Vec<Problem> {
    let (checker, (report, problems)) = (Arc::new(Checker::new(Duration::MAX)), mpsc::channel());
    checker.allocated(machine.address(), size as u64, Contents::Image);
    let checks = DispatchChecker::new(checker, launch, "kernel", move |it| _ = report.send(it));
    let mut dispatch = Dispatch::new(launch).unwrap();
    dispatch.add_instrument(Arc::new(checks)).unwrap();
    Worker::new(machine).run_all(&dispatch).unwrap();
    problems.try_iter().collect()
}

fn values(words: &[AtomicU32]) -> Vec<u32> {
    words.iter().map(|word| word.load(Ordering::Relaxed)).collect()
}
