//! The operations in which a lane reads another's register.

use crate::lanes::{LANES, Vector, each_lane};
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

/// The lane whose word lies at an address, once the step's offset is added.
#[inline(always)]
fn lane_at(wave: &Wave, step: &Step) -> impl Fn(u32) -> usize + use<> {
    let (offset, last) = (step.scalars[0].constant as u32, wave.size().lanes() - 1);
    move |address| ((address.wrapping_add(offset) / 4) & last) as usize % LANES
}

/// A lane that nobody writes gets zero, and the highest writer wins.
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

/// An idle lane reads as zero.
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

/// It takes no notice of which lanes are active until it writes them.
pub(crate) const TRANSPOSE: Handler = handler!(|cpu, wave, step, _| {
    let (exec, bits) = (wave.exec(), step.scalars[0].constant as usize);
    let (table, results) = wave.vectors.split::<2>();
    // A lane has this many elements, so that is also how many rows there are.
    let count = 64 / bits;
    for (word, result) in results.into_iter().enumerate() {
        *result = Vector::from_fn(|lane| {
            let elements = (0..count / 2).map(|index| {
                let position = (16 * (word * count / 2 + index) + lane % 16) * bits;
                let source =
                    table[step.src[0].word(position / 32 % 2)][(lane & !15) + position / 64];
                (source >> (position % 32) & ((1 << bits) - 1)) << (index * bits)
            });
            elements.sum()
        });
    }
    wave.vectors.commit(cpu, step.dst, 2, exec);
    Ok(())
});

pub(crate) const TRANSPOSE_HALVES: Handler = handler!(|cpu, wave, step, _| {
    let exec = wave.exec();
    let (table, results) = wave.vectors.split::<4>();
    for (word, result) in results.into_iter().enumerate() {
        *result = Vector::from_fn(|lane| {
            let (source, first) = (&table[step.src[0].word(lane % 8 / 2)], lane & !7 | (2 * word));
            let half = |from: usize| source[from] >> (lane % 2 * 16) & 0xffff;
            half(first) | half(first + 1) << 16
        });
    }
    wave.vectors.commit(cpu, step.dst, 4, exec);
    Ok(())
});
