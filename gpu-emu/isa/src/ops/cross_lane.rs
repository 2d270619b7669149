//! Instructions in which a lane reads another's register.

use super::{modifiers, translated};
use crate::cpu::{Handler, handler};
use crate::instruction::Instruction;
use crate::opcode::Opcode;
use crate::registers::{LANES, Vector, each_lane};
use crate::step::{Rare, Scalar};
use crate::translate::Builder;

pub(super) const ROWS: &[Opcode] = translated! {
    Vop1 2 v_readfirstlane_b32(u32) -> u32 [SCALAR_RESULT ONE_FORM NAMES_REGISTER] = |builder, it| read(builder, it, modifiers::READ_FIRST);
    Vop3 649 v_readlane_b32(u32, u32) -> u32 [SCALAR_RESULT NAMES_REGISTER] = |builder, it| read(builder, it, READ);
    Vop3 650 v_writelane_b32(u32, u32) -> u32 = write;
    Vop1 81 v_swap_b32(u32) -> u32 [ONE_FORM NAMES_REGISTER] = swap;
    Ds 61 ds_swizzle_b32(u32) -> u32 = swizzle;
    Ds 62 ds_permute_b32(u32, u32) -> u32 = |builder, it| permute(builder, it, SEND);
    Ds 63 ds_bpermute_b32(u32, u32) -> u32 = |builder, it| permute(builder, it, FETCH);
};

const READ: Handler = Handler::plain(|wave, step, _| {
    let lane = wave.read(step.scalars[1], 1) as usize % LANES;
    wave.set_word(step.scalar_result, wave.vectors[step.sources[0]][lane]);
    Ok(())
});

fn read(builder: &mut Builder, instruction: &Instruction, handler: Handler) {
    let (source, lane) =
        (builder.vector(instruction.sources[0]), builder.uniform(instruction.sources[1]));
    let step = builder.push(handler);
    (step.sources[0], step.scalars[1]) = (source, lane);
    step.scalar_result = instruction.result.scalar_register();
}

fn write(builder: &mut Builder, instruction: &Instruction) {
    let scalars = [0, 1].map(|index| builder.uniform(instruction.sources[index]));
    let result = builder.vector(instruction.result);
    let step = builder.push_plain(|wave, step, _| {
        let [value, lane] = step.scalars.map(|scalar| wave.read(scalar, 1));
        wave.vectors.get_mut(step.result)[lane as usize % LANES] = value as u32;
        Ok(())
    });
    (step.scalars, step.result, step.words) = (scalars, result, 1);
}

fn swap(builder: &mut Builder, instruction: &Instruction) {
    let (first, second) = (instruction.result, instruction.sources[0]);
    let (a, b) = (builder.vector(first), builder.vector(second));
    let saved = builder.compute(modifiers::COPY, 1, &[a]);
    builder.deliver(b, first);
    builder.deliver(saved, second);
}

fn swizzle(builder: &mut Builder, instruction: &Instruction) {
    let pattern = instruction.offset();
    let [mask, second, third] = [0, 5, 10].map(|shift| pattern >> shift & 31);
    let lanes = std::array::from_fn(|lane| {
        let (half, lane) = (lane as u32 & 32, lane as u32 & 31);
        let source = match pattern {
            0xe000.. => lane.reverse_bits() >> 27 >> mask.count_ones() | lane & mask,
            0xc000.. => {
                lane & mask | (lane + if third & 1 == 0 { second } else { 32 - second }) & !mask
            }
            0x8000.. => lane & !3 | pattern >> (2 * (lane & 3)) & 3,
            _ => (lane & mask | second) ^ third,
        };
        (half | source & 31) as u8
    });
    let source = builder.vector(instruction.sources[0]);
    let shuffled = builder.compute(modifiers::SHUFFLE, 1, &[source]);
    builder.last().rare = Some(Box::new(Rare::Shuffle(lanes)));
    builder.deliver(shuffled, instruction.result);
}

fn permute(builder: &mut Builder, instruction: &Instruction, handler: Handler) {
    let sources = [0, 1].map(|index| builder.vector(instruction.sources[index]));
    let permuted =
        builder.compute_with(handler, 1, &sources, Scalar::constant(instruction.offset().into()));
    builder.deliver(permuted, instruction.result);
}

#[inline(always)]
fn lane_at(address: u32, offset: Scalar) -> usize {
    address.wrapping_add(offset.constant as u32) as usize / 4 % LANES
}

/// A lane that nobody writes gets zero, and the highest writer wins.
const SEND: Handler = handler!(|cpu, wave, step, _| {
    let exec = wave.exec();
    let (table, [result, ..]) = wave.vectors.split();
    *result = Vector::ZERO;
    for lane in each_lane(exec) {
        result[lane_at(table[step.sources[0]][lane], step.scalars[0])] =
            table[step.sources[1]][lane];
    }
    wave.vectors.commit(cpu, step.result, 1, exec);
    Ok(())
});

/// An idle lane reads as zero.
const FETCH: Handler = handler!(|cpu, wave, step, _| {
    let exec = wave.exec();
    let (table, [result, ..]) = wave.vectors.split();
    let (addresses, mut data) = (&table[step.sources[0]], Vector::ZERO);
    data.blend(&table[step.sources[1]], exec);
    for lane in 0..LANES {
        result[lane] = data[lane_at(addresses[lane], step.scalars[0])];
    }
    wave.vectors.commit(cpu, step.result, 1, exec);
    Ok(())
});
