//! Getting past an access to a closed page without opening it, so that no other thread slips through.
//!
//! The thread resumes in a stub of its own. That holds the instruction with its operand moved to the
//! page's second view, then puts the borrowed registers back, and jumps to where the program goes on.
//! It takes one signal and no trap, so it works under a debugger too.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance, with_exposed_provenance_mut};

use iced_x86::{Code, Encoder, Instruction, InstructionInfoFactory, Mnemonic, Register};

use super::{Faulted, Thread, Touch};
use crate::check::protocol::PAGE;

/// No instruction uses all of these, and the first four need no prefix, which `ah` forbids.
const SCRATCH: [Register; 6] =
    [Register::RSI, Register::RDI, Register::RBX, Register::RBP, Register::R8, Register::R9];

/// The flag that makes string instructions run backwards.
const DIRECTION: i64 = 1 << 10;

thread_local! {
    static STUB: RefCell<Option<Stub>> = const { RefCell::new(None) };
}

struct Stub {
    page: u64,
    /// The instruction that it stands in for, and what the borrowed registers held there.
    position: u64,
    saved: Vec<(Register, u64)>,
}

/// A register that the stub borrows, with its value during the instruction and afterwards.
struct Scratch {
    register: Register,
    during: u64,
    after: u64,
}

impl Faulted {
    /// Makes `thread` carry out the instruction, or a part of it, when it resumes. `alias` gives
    /// the address at which to reach some bytes. `None` means that the instruction cannot be moved.
    pub(in crate::check) fn step(
        &self,
        thread: &mut Thread<'_>,
        alias: impl Fn(&Range<u64>) -> Option<u64>,
    ) -> Option<()> {
        let mut moved = self.instruction;
        if moved.is_string_instruction() {
            let scratches = Run::of(&moved, thread)?.scratches(alias)?;
            let repeats = moved.has_rep_prefix();
            return resume(
                thread,
                &moved,
                &scratches,
                if repeats { moved.ip() } else { moved.next_ip() },
            );
        }
        let mut distances =
            self.touches.iter().map(|it| Some(alias(&it.bytes)?.wrapping_sub(it.bytes.start)));
        let distance = distances.next()??;
        distances.all(|it| it == Some(distance)).then_some(())?;
        let address = self.touches[0].bytes.start.wrapping_add(distance);
        if matches!(moved.code(), Code::Call_rm64 | Code::Jmp_rm64) {
            branch(thread, &moved, address);
            return Some(());
        }
        let during = if moved.is_vsib() {
            let base = thread.get(moved.memory_base()).unwrap_or(0);
            base.wrapping_add(moved.memory_displacement64()).wrapping_add(distance)
        } else {
            let address = thread.address(&moved, 0)?.wrapping_add(distance);
            moved.set_memory_index(Register::None);
            moved.set_memory_index_scale(1);
            address
        };
        let register = unused_register(&self.instruction)?;
        moved.set_memory_base(register);
        moved.set_memory_displacement64(0);
        moved.set_memory_displ_size(0);
        let scratch = Scratch { register, during, after: thread.get(register)? };
        resume(thread, &moved, &[scratch], moved.next_ip())
    }
}

impl Thread<'_> {
    /// If it has faulted in its stub, puts it back at the program's own instruction, and says so.
    pub(in crate::check) fn leave_stub(&mut self) -> bool {
        let leave = |stub: &RefCell<Option<Stub>>| {
            let stub = stub.try_borrow().ok()?;
            let stub = stub.as_ref().filter(|stub| stub.page == self.position())?;
            stub.saved.iter().for_each(|&(register, value)| self.set(register, value));
            self.jump(stub.position);
            Some(())
        };
        STUB.try_with(leave).is_ok_and(|left| left.is_some())
    }
}

/// A call or a jump through the pointer at `address` is simpler done than moved.
fn branch(thread: &mut Thread<'_>, instruction: &Instruction, address: u64) {
    // SAFETY: the second view is always readable.
    let target = unsafe { with_exposed_provenance::<u64>(address as usize).read_unaligned() };
    if let (Code::Call_rm64, Some(top)) = (instruction.code(), thread.get(Register::RSP)) {
        let top = top - 8;
        let slot = with_exposed_provenance_mut::<u64>(top as usize);
        // SAFETY: the call would write just there, and a signal's frame stays clear of it.
        unsafe { slot.write_unaligned(instruction.next_ip()) };
        thread.set(Register::RSP, top);
    }
    thread.jump(target);
}

fn resume(
    thread: &mut Thread<'_>,
    moved: &Instruction,
    scratches: &[Scratch],
    next: u64,
) -> Option<()> {
    let mut encoder = Encoder::new(64);
    encoder.encode(moved, 0).ok()?;
    for scratch in scratches {
        let restore =
            Instruction::with2(Code::Mov_r64_imm64, scratch.register, scratch.after).ok()?;
        encoder.encode(&restore, 0).ok()?;
    }
    let mut code = encoder.take_buffer();
    // `jmp [rip]`, and its target.
    code.extend([0xff, 0x25, 0, 0, 0, 0].into_iter().chain(next.to_le_bytes()));
    let enter = |stub: &RefCell<Option<Stub>>| {
        let mut stub = stub.try_borrow_mut().ok()?;
        let stub = match &mut *stub {
            Some(stub) => stub,
            none => none.insert(Stub { page: code_page()?, position: 0, saved: Vec::new() }),
        };
        let page = with_exposed_provenance_mut::<u8>(stub.page as usize);
        // SAFETY: the page is this thread's, which is not running in it, and the code is far shorter.
        unsafe { page.copy_from(code.as_ptr(), code.len()) };
        stub.position = thread.position();
        stub.saved.clear();
        for scratch in scratches {
            stub.saved.push((scratch.register, thread.get(scratch.register)?));
            thread.set(scratch.register, scratch.during);
        }
        thread.jump(stub.page);
        Some(())
    };
    STUB.try_with(enter).ok()?
}

/// A general register that `instruction` neither reads nor writes.
pub(super) fn unused_register(instruction: &Instruction) -> Option<Register> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers();
    SCRATCH.into_iter().find(|it| used.iter().all(|used| used.register().full_register() != *it))
}

/// Maps a page that can be both written and executed.
pub(super) fn code_page() -> Option<u64> {
    let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping, which replaces nothing.
    let page = unsafe { libc::mmap(null_mut(), PAGE as usize, access, flags, -1, 0) };
    (page != libc::MAP_FAILED).then(|| page.expose_provenance() as u64)
}

impl Drop for Stub {
    fn drop(&mut self) {
        // SAFETY: our own mapping, and the only thread that ran in it is ending.
        unsafe { libc::munmap(with_exposed_provenance_mut(self.page as usize), PAGE as usize) };
    }
}

/// As much of a `movs` or `stos` as stays on the pages where it now is.
pub(super) struct Run {
    from: Option<u64>,
    to: u64,
    bytes: u64,
    /// The elements in this run and after it, if the instruction repeats.
    counts: Option<(u64, u64)>,
}

impl Run {
    pub(super) fn of(instruction: &Instruction, thread: &Thread<'_>) -> Option<Self> {
        use Mnemonic::{Movsb, Movsd, Movsq, Movsw, Stosb, Stosd, Stosq, Stosw};
        let from = match instruction.mnemonic() {
            _ if thread.0.uc_mcontext.gregs[libc::REG_EFL as usize] & DIRECTION != 0 => {
                return None;
            }
            Movsb | Movsw | Movsd | Movsq => thread.get(Register::RSI),
            Stosb | Stosw | Stosd | Stosq => None,
            _ => return None,
        };
        let (to, size) = (thread.get(Register::RDI)?, instruction.memory_size().size() as u64);
        let all = thread.get(Register::RCX).filter(|_| instruction.has_rep_prefix());
        let room = from.into_iter().chain([to]).map(|at| (PAGE - at % PAGE) / size).min()?;
        let count = all.unwrap_or(1).min(room.max(1));
        Some(Self { from, to, bytes: count * size, counts: all.map(|all| (count, all - count)) })
    }

    /// The same instruction with all the repetitions that it has left.
    pub(super) fn whole(self) -> Self {
        let Some((count @ 1.., rest)) = self.counts else { return self };
        let bytes = (self.bytes / count).saturating_mul(count + rest);
        Self { bytes, counts: Some((count + rest, 0)), ..self }
    }

    pub(super) fn touches(&self) -> Vec<Touch> {
        let touch = |start: u64, writes: bool| {
            let bytes = start..start.saturating_add(self.bytes);
            Touch { bytes, reads: !writes, writes, is_exact: true }
        };
        self.from.map(|from| touch(from, false)).into_iter().chain([touch(self.to, true)]).collect()
    }

    fn scratches(&self, alias: impl Fn(&Range<u64>) -> Option<u64>) -> Option<Vec<Scratch>> {
        let pointer = |touch: Touch| {
            let register = if touch.writes { Register::RDI } else { Register::RSI };
            Some(Scratch { register, during: alias(&touch.bytes)?, after: touch.bytes.end })
        };
        let count = |(during, after)| Some(Scratch { register: Register::RCX, during, after });
        self.touches().into_iter().map(pointer).chain(self.counts.map(count)).collect()
    }
}
