//! Taking a host thread past an access or a system call that the monitor has trapped.
//!
//! The thread resumes with access to the [keys](super::keys), in a stub that holds a copy of its
//! instruction. The stub ends in [`leave`], which turns both kinds of trap on again and jumps back to the
//! program. Only one thread is monitored at a time, so there is one stub for the process.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use iced_x86::{
    Code, Encoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};

use super::keys::Keys;
use super::step::{Run, code_page, unused_register};
use super::{Faulted, Thread, Touch, decode};
use crate::check::protocol::{PAGE, page_of};

/// The most instructions that a stub holds after the one that has faulted.
const MAX_FOLLOWING: usize = 128;

const SYSCALL: [u8; 2] = [0x0f, 0x05];

static STUB: OnceLock<Option<u64>> = OnceLock::new();

/// What [`leave`] works with: three registers that it saves, and then the three values below.
static WORDS: [AtomicU64; 6] = [const { AtomicU64::new(0) }; _];
const SELECTOR: usize = 3;
const DENYING_PKRU: usize = 4;
const NEXT: usize = 5;

/// The address of the instruction that the stub starts with, then the scratch register that it uses as
/// its place in the signal's context plus one, and that register's own value.
static ORIGINAL: [AtomicU64; 3] = [const { AtomicU64::new(0) }; _];

/// Maps the stub's page. Returns whether the system allows that.
pub(in crate::check) fn prepare() -> bool {
    STUB.get_or_init(code_page).is_some()
}

/// Says which byte turns on the trapping of the monitored thread's system calls.
pub(in crate::check) fn set_selector(selector: &AtomicU8) {
    WORDS[SELECTOR].store(selector.as_ptr().expose_provenance() as u64, Relaxed);
}

/// Stops the trapping of the monitored thread's system calls, from any thread. The caller has the monitor's
/// lock, and has seen that a thread is monitored.
pub(in crate::check) fn clear_selector() {
    let selector = with_exposed_provenance::<AtomicU8>(WORDS[SELECTOR].load(Relaxed) as usize);
    // SAFETY: a monitored thread takes that lock before it frees its selector.
    unsafe { selector.as_ref() }.inspect(|selector| selector.store(0, Relaxed));
}

/// It changes no register, no flag and nothing on the stack.
#[unsafe(naked)]
unsafe extern "C" fn leave() {
    std::arch::naked_asm!(
        "mov [rip + {words}], rax",
        "mov [rip + {words} + 8], rcx",
        "mov [rip + {words} + 16], rdx",
        "mov rax, [rip + {words} + 8 * {selector}]",
        "mov byte ptr [rax], 1",
        "mov eax, [rip + {words} + 8 * {pkru}]",
        "mov ecx, 0",
        "mov edx, 0",
        "wrpkru",
        "mov rax, [rip + {words}]",
        "mov rcx, [rip + {words} + 8]",
        "mov rdx, [rip + {words} + 16]",
        "jmp [rip + {words} + 8 * {next}]",
        words = sym WORDS,
        selector = const SELECTOR,
        pkru = const DENYING_PKRU,
        next = const NEXT,
    )
}

impl Thread<'_> {
    /// Has the thread make the system call that was trapped, and then go on being monitored.
    pub(in crate::check) fn step_system_call(&mut self, keys: &Keys) -> Option<()> {
        let next = self.position();
        ORIGINAL[0].store(next - SYSCALL.len() as u64, Relaxed);
        ORIGINAL[1].store(0, Relaxed);
        self.run_stub(keys, SYSCALL.to_vec(), next)
    }

    /// Puts the thread back before the system call that was trapped.
    pub(in crate::check) fn repeat_system_call(&mut self) {
        self.jump(self.position() - SYSCALL.len() as u64);
    }

    /// If the stub's first instruction has faulted, puts the thread back at the program's own.
    pub(in crate::check) fn leave_host_stub(&mut self) {
        if STUB.get() == Some(&Some(self.position())) {
            let [position, slot, value] = ORIGINAL.each_ref().map(|it| it.load(Relaxed));
            if let Some(slot) = slot.checked_sub(1) {
                self.0.uc_mcontext.gregs[slot as usize] = value.cast_signed();
            }
            self.jump(position);
        }
    }

    fn run_stub(&mut self, keys: &Keys, mut code: Vec<u8>, next: u64) -> Option<()> {
        let stub = (*STUB.get()?)?;
        // `jmp [rip]`, and its target.
        code.extend([0xff, 0x25, 0, 0, 0, 0]);
        code.extend((leave as *const () as u64).to_le_bytes());
        let page = with_exposed_provenance_mut::<u8>(stub as usize);
        // SAFETY: only the monitored thread runs in the page, and it is here. The code is at most
        // `MAX_FOLLOWING` and a few instructions of 15 bytes, which is less than a page.
        unsafe { page.copy_from(code.as_ptr(), code.len()) };
        WORDS[DENYING_PKRU].store(keys.allow_in(self).into(), Relaxed);
        WORDS[NEXT].store(next, Relaxed);
        self.jump(stub);
        Some(())
    }
}

impl Faulted {
    /// What the instruction touches when it runs to its end, with all its repetitions.
    pub(in crate::check) fn all_touches(&self, thread: &Thread<'_>) -> Vec<Touch> {
        match Run::of(&self.instruction, thread)
            .filter(|_| self.instruction.is_string_instruction())
        {
            Some(run) => run.whole().touches(),
            None => self.touches.clone(),
        }
    }

    /// Has `thread` carry out the instruction, which has faulted at `address`. Returns `None` if it cannot
    /// be moved. `is_watched` says whether an access to some bytes has to be seen.
    pub(in crate::check) fn step_with_keys(
        &self,
        thread: &mut Thread<'_>,
        keys: &Keys,
        address: u64,
        is_watched: impl Fn(&Range<u64>) -> bool,
    ) -> Option<()> {
        let mut moved = self.instruction;
        ORIGINAL[0].store(moved.ip(), Relaxed);
        ORIGINAL[1].store(0, Relaxed);
        if moved.flow_control() != FlowControl::Next {
            let target = branch(thread, &moved)?;
            return thread.run_stub(keys, Vec::new(), target);
        }
        let (mut encoder, mut scratch) = (Encoder::new(64), None);
        if moved.is_ip_rel_memory_operand() {
            let register = unused_register(&moved)?;
            scratch = Some((register, thread.get(register)?, moved.ip_rel_memory_address()));
            moved.set_memory_base(register);
            moved.set_memory_displacement64(0);
            moved.set_memory_displ_size(0);
        }
        encoder.encode(&moved, 0).ok()?;
        if let Some((register, value, _)) = scratch {
            encoder
                .encode(&Instruction::with2(Code::Mov_r64_imm64, register, value).ok()?, 0)
                .ok()?;
        }
        let next = encode_following(&mut encoder, thread, &self.instruction, address, is_watched);
        if let Some((register, value, operand)) = scratch {
            ORIGINAL[1].store(super::slot(register)? as u64 + 1, Relaxed);
            ORIGINAL[2].store(value, Relaxed);
            thread.set(register, operand);
        }
        thread.run_stub(keys, encoder.take_buffer(), next)
    }
}

/// Carries out a call, a jump or a return, apart from going to its target, which it returns.
fn branch(thread: &mut Thread<'_>, instruction: &Instruction) -> Option<u64> {
    // SAFETY: the instruction reads the same word. Had it faulted there for another reason than a key, this
    // would not be reached.
    let read =
        |address: u64| unsafe { with_exposed_provenance::<u64>(address as usize).read_unaligned() };
    let top = thread.get(Register::RSP)?;
    let target = match instruction.code() {
        Code::Retnq => {
            thread.set(Register::RSP, top + 8);
            return Some(read(top));
        }
        Code::Call_rel32_64 => instruction.near_branch_target(),
        Code::Call_rm64 | Code::Jmp_rm64 => match thread.get(instruction.op0_register()) {
            Some(target) => target,
            None => read(thread.address(instruction, 0)?),
        },
        _ => return None,
    };
    if instruction.mnemonic() == Mnemonic::Call {
        // SAFETY: the call would write just there, and the handler is on another stack.
        unsafe {
            with_exposed_provenance_mut::<u64>(top as usize - 8)
                .write_unaligned(instruction.next_ip())
        };
        thread.set(Register::RSP, top - 8);
    }
    Some(target)
}

/// Appends the instructions after `first`, as long as they reach only unwatched bytes of the stack frame.
/// Returns the address of the first one that is left out.
///
/// A function whose frame shares a page with watched data would otherwise take a signal for each of the
/// dozens of stores that set up a launch.
fn encode_following(
    encoder: &mut Encoder,
    thread: &Thread<'_>,
    first: &Instruction,
    address: u64,
    is_watched: impl Fn(&Range<u64>) -> bool,
) -> u64 {
    let mut factory = InstructionInfoFactory::new();
    // The values that these two registers will have, while that is known.
    let mut frame = [Register::RSP, Register::RBP].map(|it| (it, thread.get(it)));
    // These pages are certain to be there, so no instruction faults in the middle of the stub.
    let pages = [address, frame[0].1.unwrap_or(address)].map(page_of);
    let mut last = *first;
    for index in 0..=MAX_FOLLOWING {
        let info = factory.info(&last);
        if index > 0 {
            let is_harmless = info.used_memory().iter().all(|used| {
                let base = frame.iter().find(|(register, _)| *register == used.base());
                let start =
                    base.and_then(|(_, value)| Some((*value)?.wrapping_add(used.displacement())));
                let size = used.memory_size().size() as u64;
                start.is_some_and(|start| {
                    (used.index(), used.segment()) == (Register::None, Register::SS)
                        && size > 0
                        && pages.contains(&page_of(start))
                        && start % PAGE + size <= PAGE
                        && !is_watched(&(start..start + size))
                })
            });
            let movable = without_position(&last).filter(|_| is_harmless);
            if movable.is_none_or(|it| encoder.encode(&it, 0).is_err()) {
                return last.ip();
            }
        }
        let is_push_or_pop = matches!(last.mnemonic(), Mnemonic::Push | Mnemonic::Pop);
        for (register, value) in &mut frame {
            let mut used = info.used_registers().iter();
            if *register == Register::RSP && is_push_or_pop && last.op0_register() != *register {
                *value =
                    value.map(|it| it.wrapping_add_signed(last.stack_pointer_increment().into()));
            } else if used.any(|it| {
                it.register().full_register() == *register && it.access() != OpAccess::Read
            }) {
                *value = None;
            }
        }
        // SAFETY: the program goes on there.
        let Some(next) = (unsafe { decode(last.next_ip()) }) else { return last.next_ip() };
        last = next;
    }
    last.ip()
}

/// An instruction that does the same at any address, if `instruction` is a simple one that cannot trap.
fn without_position(instruction: &Instruction) -> Option<Instruction> {
    use Mnemonic::{Add, Lea, Mov, Movaps, Movsxd, Movups, Movzx, Pop, Push, Shl, Sub, Xor, Xorps};
    match instruction.mnemonic() {
        Lea if instruction.is_ip_rel_memory_operand() => {
            let (register, address) =
                (instruction.op0_register(), instruction.ip_rel_memory_address());
            Instruction::with2(Code::Mov_r64_imm64, register, address)
                .ok()
                .filter(|_| register.is_gpr64())
        }
        Add | Lea | Mov | Movaps | Movsxd | Movups | Movzx | Pop | Push | Shl | Sub | Xor
        | Xorps => Some(*instruction),
        _ => None,
    }
}
