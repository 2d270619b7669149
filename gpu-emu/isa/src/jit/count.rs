//! Compiling an instrument's counter, which adds to its worker's [`Sums`](crate::sums::Sums).

use std::mem::offset_of;

use iced_x86::Code::*;
use iced_x86::Register::{EAX, RAX, RCX};
use offlane_arch::WaveSize;

use super::abi::{self, CONTEXT};
use super::assembler::{Assembler, Label, at, x86};
use crate::state::EXEC;
use crate::step::Step;
use crate::sums::{Sum, entry_index};

/// Emits the code that counts a wave. It jumps to `otherwise` if the counter of `step` is not in
/// the cache of sums.
pub(super) fn count(asm: &mut Assembler, step: &Step, wave_size: WaveSize, otherwise: Label) {
    let serial = step.scalars[0].constant as u32;
    let field = |offset: usize| at(RCX, (size_of::<Sum>() * entry_index(serial) + offset) as i32);
    x86!(asm, Mov_r64_rm64, RCX, at(CONTEXT, abi::SUMS));
    x86!(asm, Cmp_rm32_imm32, field(offset_of!(Sum, serial)), serial);
    asm.jump(Jne_rel32_64, otherwise);
    match wave_size {
        WaveSize::Wave32 => x86!(asm, Popcnt_r32_rm32, EAX, abi::scalar(EXEC)),
        WaveSize::Wave64 => x86!(asm, Popcnt_r64_rm64, RAX, abi::scalar(EXEC)),
    }
    x86!(asm, Add_rm64_imm8, field(offset_of!(Sum, waves)), 1);
    x86!(asm, Add_rm64_r64, field(offset_of!(Sum, lanes)), RAX);
}
