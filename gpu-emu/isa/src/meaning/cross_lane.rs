//! The operations in which a lane reads another's register.

use crate::lanes::{HALF, LANES, Vector, each_lane};
use crate::state::Wave;
use crate::step::{Handler, Step, detail, handler};

pub(crate) const READ_FIRST: Handler = Handler::plain(|wave, step, _| {
    let lane = wave.exec().trailing_zeros() as usize % LANES;
    wave.set_word(step.sdst, wave.vectors[step.src[0]][lane]);
    Ok(())
});

pub(crate) const READ: Handler = Handler::plain(|wave, step, _| {
    wave.set_word(step.sdst, wave.vectors[step.src[0]][named_lane(wave, step)]);
    Ok(())
});

pub(crate) const WRITE: Handler = Handler::plain(|wave, step, _| {
    let (value, lane) = (wave.read(step.scalars[0], 1), named_lane(wave, step));
    wave.vectors.get_mut(step.dst)[lane] = value as u32;
    Ok(())
});

fn named_lane(wave: &Wave, step: &Step) -> usize {
    (wave.read(step.scalars[1], 1) as u32 & (wave.size().lanes() - 1)) as usize % LANES
}

pub(crate) const SHUFFLE: Handler = handler!(|cpu, wave, step, _| {
    let (exec, sources) = (wave.exec(), detail!(step, Shuffle(sources) => sources));
    let (table, [result]) = wave.vectors.split();
    let valid = cpu.lanes_where(
        #[inline(always)]
        |lane| exec.unbounded_shr(sources[lane].into()) & 1 != 0,
    );
    let source = &table[step.src[0]];
    let gathered = Vector::from_fn(|lane| source[usize::from(sources[lane]) % LANES]);
    *result = Vector::ZERO;
    result.blend(&gathered, valid);
    wave.set_pair(step.sdst, valid);
    wave.vectors.commit(cpu, step.dst, 1, exec);
    Ok(())
});

/// Returns a function from a permute's byte address to a lane's number. It adds the step's offset
/// first.
#[inline(always)]
fn lane_at(wave: &Wave, step: &Step) -> impl Fn(u32) -> usize + use<> {
    let (offset, last) = (step.scalars[0].constant as u32, wave.size().lanes() - 1);
    move |address| ((address.wrapping_add(offset) / 4) & last) as usize % LANES
}

/// A lane that no lane writes gets zero. If several lanes write the same lane, the highest one's
/// value stays.
pub(crate) const PERMUTE: Handler = handler!(|cpu, wave, step, _| {
    let (exec, lane_at) = (wave.exec(), lane_at(wave, step));
    let (table, [result]) = wave.vectors.split();
    *result = Vector::ZERO;
    for lane in each_lane(exec) {
        result[lane_at(table[step.src[0]][lane])] = table[step.src[1]][lane];
    }
    wave.vectors.commit(cpu, step.dst, 1, exec);
    Ok(())
});

/// An inactive lane reads as zero.
pub(crate) const BACK_PERMUTE: Handler = handler!(|cpu, wave, step, _| {
    let (exec, lane_at) = (wave.exec(), lane_at(wave, step));
    let (table, [result]) = wave.vectors.split();
    let (addresses, mut data) = (&table[step.src[0]], Vector::ZERO);
    data.blend(&table[step.src[1]], exec);
    for lane in 0..LANES {
        result[lane] = data[lane_at(addresses[lane])];
    }
    wave.vectors.commit(cpu, step.dst, 1, exec);
    Ok(())
});

/// The result is written only to active lanes, and an inactive source lane reads as zero.
pub(crate) const TRANSPOSE: Handler = handler!(|cpu, wave, step, _| {
    let [bits, columns, words, kept, ..] = step.scalars[0].constant.to_le_bytes().map(usize::from);
    // The elements that each lane has before and after. Both are powers of two.
    let (exec, before, after) = (wave.exec(), 32 * words / bits, 32 * kept / bits);
    let (table, mut results) = wave.vectors.split::<4>();
    let sources: [u128; LANES] = std::array::from_fn(|lane| {
        // An inactive lane has loaded nothing, and its temporary holds whatever was there.
        let words = if exec >> lane & 1 != 0 { words } else { 0 };
        (0..words).map(|word| u128::from(table[step.src[0].word(word)][lane]) << (32 * word)).sum()
    });
    for lane in each_lane(exec) {
        let (own, first_row) =
            if kept < words { (lane % HALF, lane / HALF * after) } else { (lane, 0) };
        let elements = (0..after).map(|index| {
            let position = (first_row + index) * columns + (own & (columns - 1));
            let source = sources[((own & !(columns - 1)) + (position >> before.ilog2())) % LANES];
            (source >> ((position & (before - 1)) * bits) & ((1 << bits) - 1)) << (index * bits)
        });
        let column: u128 = elements.sum();
        (0..)
            .zip(&mut results)
            .for_each(|(word, result)| result[lane] = (column >> (32 * word)) as u32);
    }
    wave.vectors.commit(cpu, step.dst, kept, exec);
    Ok(())
});
