//! The emulator through its own interface, on kernels that LLVM assembles.

mod cdna;
mod compiled;
mod counts;
mod images;
mod instruments;
mod ir;
mod matrices;
mod narrow;
mod registers;
mod waves;

use std::sync::atomic::{AtomicU32, Ordering};

use offlane_arch::{KernelAbi, Target};
use offlane_code_object::CodeObject;
use offlane_isa::{BufferMachine, Code, Launch};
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

fn values(words: &[AtomicU32]) -> Vec<u32> {
    words.iter().map(|word| word.load(Ordering::Relaxed)).collect()
}
