//! Finds the variable or the `malloc` block that a host pointer points into.
//!
//! An object is returned only if the answer is certain.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use offlane_os::malloc;
use offlane_report::demangle;
use offlane_report::findings::{FrameBase, LoadedFile};

use super::super::sites::{self, Slot};

/// The stack reaches no further above the stack pointer than this.
const STACK_REACH: u64 = 1 << 30;

/// An object with a description of it, such as "the variable `cells`".
pub(in super::super) type Object = (Range<u64>, String);

/// The object that contains the first of `bytes`, if the range goes beyond that object's end.
/// `call` is the slot of the return address of the program's call that passed the range.
pub(in super::super) fn overrun_by(bytes: &Range<u64>, call: Slot) -> Option<Object> {
    let object = match LoadedFile::holding(bytes.start) {
        Some(file) => variable(&file, bytes.start),
        None if (call.0..call.0 + STACK_REACH).contains(&bytes.start) => {
            local(bytes.start, call.1).or_else(|| allocation(bytes))
        }
        None => allocation(bytes),
    };
    object.filter(|(object, _)| bytes.end > object.end)
}

fn variable(file: &LoadedFile, address: u64) -> Option<Object> {
    let (bytes, name) = file.read(|it| it.sized_variable(address - file.bias))?;
    let name = demangle(&name).unwrap_or(name);
    Some((bytes.start + file.bias..bytes.end + file.bias, format!("the variable `{name}`")))
}

fn local(address: u64, position: u64) -> Option<Object> {
    let slots = sites::slots_from(position);
    // A frame lies between the return address of the call that it made and its own return address.
    let index = slots.windows(2).position(|it| (it[0].0..it[1].0).contains(&address))?;
    let [(inner, position), (outer, _)] = [slots[index], slots[index + 1]];
    let file = LoadedFile::holding(position)?;
    let (base, locals) = file.read(|it| it.locals(position - 1 - file.bias))?;
    let origin = match base {
        FrameBase::CallFrame => outer + 8,
        FrameBase::FramePointer => outer - 8,
        FrameBase::StackPointer => inner + 8,
    };
    let objects = locals.into_iter().map(|it| {
        let start = origin.wrapping_add_signed(it.offset);
        (start..start.saturating_add(it.size), format!("the variable `{}`", it.name))
    });
    // An outer frame may have pushed arguments for its call, which offsets from the stack pointer
    // do not account for.
    let is_exact = base != FrameBase::StackPointer || index == 0;
    let holders =
        objects.filter(|(it, _)| it.start == address || is_exact && it.contains(&address));
    holders.max_by_key(|(it, _)| it.end)
}

fn allocation(bytes: &Range<u64>) -> Option<Object> {
    let memory = File::open("/proc/self/mem").ok()?;
    let word = |address| {
        let mut word = [0; 8];
        memory.read_exact_at(&mut word, address).ok().map(|()| u64::from_le_bytes(word))
    };
    let block = malloc::claimed(bytes.start, word).filter(|it| bytes.end > it.end)?;
    malloc::is_block(bytes.start, word).then(|| (block, "its block of the heap".into()))
}
