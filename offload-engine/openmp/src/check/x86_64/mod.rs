//! What is particular to the CPU: what a faulting instruction touches, what for, and how to get past it.

#![allow(unsafe_code)]

pub(super) mod filter;
pub(super) mod host_step;
pub(super) mod keys;
mod load_use;
mod step;

use std::ops::Range;
use std::ptr::with_exposed_provenance;

use iced_x86::{
    Decoder, DecoderError, DecoderOptions, EncodingKind, Instruction, InstructionInfoFactory,
    InstructionInfoOptions, Mnemonic, OpAccess, OpKind, Register,
};
use libc::ucontext_t;

pub(super) use self::load_use::LoadUse;
use crate::check::protocol::PAGE;

const MAX_INSTRUCTION: usize = 15;

/// Bytes that an instruction reads or writes.
#[derive(Clone, Debug)]
pub(super) struct Touch {
    pub(super) bytes: Range<u64>,
    pub(super) reads: bool,
    pub(super) writes: bool,
    /// Whether all of the bytes are accessed. If not, a mask register that we do not read selects some of them.
    pub(super) is_exact: bool,
}

/// A thread that a fault has interrupted.
pub(super) struct Thread<'a>(pub(super) &'a mut ucontext_t);

impl Thread<'_> {
    pub(super) fn position(&self) -> u64 {
        self.0.uc_mcontext.gregs[libc::REG_RIP as usize].cast_unsigned()
    }

    pub(super) fn jump(&mut self, address: u64) {
        self.0.uc_mcontext.gregs[libc::REG_RIP as usize] = address.cast_signed();
    }

    /// Whether the access that faulted was a write, by the CPU's error code.
    pub(super) fn was_writing(&self) -> bool {
        self.0.uc_mcontext.gregs[libc::REG_ERR as usize] & 2 != 0
    }

    /// The number and the arguments of the system call that a filter has trapped.
    pub(super) fn system_call(&self) -> (i64, [u64; 6]) {
        use Register::{R8, R9, R10, RAX, RDI, RDX, RSI};
        let value = |register| self.get(register).unwrap_or(0);
        (value(RAX).cast_signed(), [RDI, RSI, RDX, R10, R8, R9].map(value))
    }

    pub(super) fn finish_system_call(&mut self, result: i64) {
        self.set(Register::RAX, result.cast_unsigned());
    }

    /// The instruction that faulted, unless the fault at `address` was in fetching it.
    pub(super) fn instruction(&self, address: u64) -> Option<Faulted> {
        let position = self.position();
        if address.wrapping_sub(position) < MAX_INSTRUCTION as u64 {
            return None;
        }
        // SAFETY: the CPU has just fetched it.
        let instruction = unsafe { decode(position) }?;
        Some(Faulted { touches: self.touches(&instruction), instruction })
    }

    fn get(&self, register: Register) -> Option<u64> {
        Some(self.0.uc_mcontext.gregs[slot(register)?].cast_unsigned())
    }

    fn set(&mut self, register: Register, value: u64) {
        if let Some(slot) = slot(register) {
            self.0.uc_mcontext.gregs[slot] = value.cast_signed();
        }
    }

    /// Lane `index` of one of the first sixteen vector registers, up to its 256th bit.
    fn lane(&self, register: Register, index: usize, size: usize) -> Option<u64> {
        // Where `xsave` puts things: Linux's mark, the parts in use, and the two halves.
        const MARK: (usize, u64) = (464, 0x4650_5853);
        const IN_USE: usize = 512;
        const HALVES: [usize; 2] = [160, 576];
        let saved = self.0.uc_mcontext.fpregs.cast::<u8>();
        let read = |offset: usize, size: usize| {
            let mut bytes = [0; 8];
            // SAFETY: the first 512 bytes are always saved, the mark vouches for the header, and that
            // for the upper halves.
            unsafe { saved.add(offset).copy_to(bytes.as_mut_ptr(), size.min(8)) };
            u64::from_le_bytes(bytes)
        };
        let (half, offset) = (index * size / 16, index * size % 16);
        if saved.is_null() || read(MARK.0, 4) != MARK.1 || register.number() >= 16 {
            return None;
        }
        let start = HALVES.get(half)? + 16 * register.number() + offset;
        Some(if read(IN_USE, 8) & 2 << half == 0 { 0 } else { read(start, size) })
    }

    /// The address of lane `lane` of the operand in memory, which for most instructions has only one.
    fn address(&self, instruction: &Instruction, lane: usize) -> Option<u64> {
        instruction.virtual_address(memory_operand(instruction)?, lane, |register, index, size| {
            match register {
                Register::ES | Register::CS | Register::SS | Register::DS => Some(0),
                _ if register.is_vector_register() => self.lane(register, index, size),
                _ => self.get(register),
            }
        })
    }

    /// The bytes that `instruction` accesses, or none if that cannot be told.
    fn touches(&self, instruction: &Instruction) -> Vec<Touch> {
        if instruction.is_string_instruction() {
            return step::Run::of(instruction, self).map_or_else(Vec::new, |run| run.touches());
        }
        let Some(operand) = memory_operand(instruction) else { return Vec::new() };
        let mut factory = InstructionInfoFactory::new();
        let options = InstructionInfoOptions::NO_REGISTER_USAGE;
        let (reads, writes) = match factory.info_options(instruction, options).op_access(operand) {
            OpAccess::Read | OpAccess::CondRead => (true, false),
            OpAccess::Write | OpAccess::CondWrite => (false, true),
            _ => (true, true),
        };
        let is_exact = instruction.op_mask() == Register::None;
        let touch = |start: u64, size: usize| {
            let bytes = start..start.checked_add(size as u64).filter(|_| size > 0)?;
            Some(Touch { bytes, reads, writes, is_exact })
        };
        let memory = instruction.memory_size();
        let Some((mask, lanes)) = vector_mask(instruction) else {
            let start = self.address(instruction, 0).filter(|_| !instruction.is_vsib());
            return start.and_then(|start| touch(start, memory.size())).into_iter().collect();
        };
        let size = memory.element_size();
        let is_enabled =
            |&lane: &usize| self.lane(mask, lane, size).is_none_or(|it| it >> (8 * size - 1) != 0);
        let element = |lane: usize| match instruction.is_vsib() {
            true => touch(self.address(instruction, lane)?, size),
            false => touch(self.address(instruction, 0)?.wrapping_add((lane * size) as u64), size),
        };
        (0..lanes).filter(is_enabled).map(element).collect::<Option<_>>().unwrap_or_default()
    }
}

/// An instruction that has faulted.
pub(super) struct Faulted {
    instruction: Instruction,
    pub(super) touches: Vec<Touch>,
}

impl Faulted {
    /// Whether it writes there, even if it has faulted in reading first.
    pub(super) fn writes_to(&self, address: u64) -> bool {
        self.touches.iter().any(|touch| touch.writes && touch.bytes.contains(&address))
    }

    /// Whether it is an atomic update, which may rightly be concurrent with another.
    pub(super) fn is_atomic(&self) -> bool {
        self.instruction.has_lock_prefix() || self.instruction.mnemonic() == Mnemonic::Xchg
    }

    /// What its base register holds.
    pub(super) fn pointer(&self, thread: &Thread<'_>) -> Option<u64> {
        thread.get(self.instruction.memory_base())
    }
}

/// Builds the decoder's tables now, so that a signal handler does not have to.
pub(super) fn prepare() {
    let _ = Decoder::new(64, &[0x90], DecoderOptions::NONE).decode();
}

/// # Safety
/// An instruction must start at `address`.
unsafe fn decode(address: u64) -> Option<Instruction> {
    // The next page need not be mapped, unless the instruction goes on there.
    let on_this_page = MAX_INSTRUCTION.min((PAGE - address % PAGE) as usize);
    for size in [on_this_page, MAX_INSTRUCTION] {
        // SAFETY: these bytes are on pages that the instruction is on, and code does not change.
        let code =
            unsafe { std::slice::from_raw_parts(with_exposed_provenance(address as usize), size) };
        let mut decoder = Decoder::with_ip(64, code, address, DecoderOptions::NONE);
        let instruction = decoder.decode();
        match decoder.last_error() {
            DecoderError::None => return Some(instruction),
            DecoderError::NoMoreBytes => {}
            _ => break,
        }
    }
    None
}

fn memory_operand(instruction: &Instruction) -> Option<u32> {
    (0..instruction.op_count()).find(|&it| instruction.op_kind(it) == OpKind::Memory)
}

/// For AVX's masked moves and gathers: the register whose signs enable the lanes, and how many there are.
fn vector_mask(instruction: &Instruction) -> Option<(Register, usize)> {
    use Mnemonic::{Vmaskmovpd, Vmaskmovps, Vpmaskmovd, Vpmaskmovq};
    let memory = instruction.memory_size();
    if matches!(instruction.mnemonic(), Vmaskmovps | Vmaskmovpd | Vpmaskmovd | Vpmaskmovq) {
        return Some((instruction.op1_register(), memory.element_count()));
    }
    let is_wide = instruction.vsib().filter(|_| instruction.encoding() == EncodingKind::VEX)?;
    let indices = instruction.memory_index().size() / if is_wide { 8 } else { 4 };
    let mask = instruction.op2_register();
    Some((mask, indices.min(mask.size() / memory.element_size())))
}

/// Where the signal's context keeps a general register.
fn slot(register: Register) -> Option<usize> {
    use libc::{REG_R8, REG_RAX, REG_RBP, REG_RBX, REG_RCX, REG_RDI, REG_RDX, REG_RSI, REG_RSP};
    const FIRST: [i32; 8] =
        [REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI];
    let number = register.is_gpr().then(|| register.full_register().number())?;
    Some(FIRST.get(number).map_or_else(|| REG_R8 as usize + number - 8, |&slot| slot as usize))
}
