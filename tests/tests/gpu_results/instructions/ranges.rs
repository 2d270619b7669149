//! Accesses that leave a buffer's range or a group's LDS. Such a load gives zero, and such a store does nothing.

use super::memory::{read, registers, write};
use super::wave::{RESULT, Wave};
use super::{Cases, Space};

/// The bytes of LDS that the harness has.
const LDS_SIZE: u64 = 2048;
/// The last word of a descriptor whose data has 32 bits.
const BOUND: u32 = 0x27000;

pub(super) fn cases(cases: &mut Cases) {
    for (suffix, words) in [("", 1), ("x2", 2), ("x3", 3), ("x4", 4)] {
        // Ranges that end within a lane's words and within one word, and one of an unbound descriptor.
        for (records, last) in [(1000, BOUND), (1030, BOUND), (0, BOUND), (2048, 0)] {
            for (soffset, offset) in [(0, 0), (0, 4), (64, 8), (1024, 0), (1 << 31, 0)] {
                let descriptor = format!(
                    "s_mov_b64 s[48:49], s[42:43]\ns_movk_i32 s50, {records}\n\
                     s_mov_b32 s51, {last}\ns_mov_b32 s52, {soffset}\n"
                );
                let text = |verb, data| {
                    let data = registers(data, words);
                    format!(
                        "{descriptor}buffer_{verb}_dword{suffix} {data}, v0, s[48:51], s52 offen offset:{offset}"
                    )
                };
                let start = move |lane: u32| u64::from(lane.wrapping_add(offset)) + soffset;
                let end = if last == BOUND { records } else { 0 };
                let masks = if offset == 0 { [u32::MAX, 1 << 31] } else { [1 << 30, 1 << 31] };
                let range = Range { space: Space::Global, words, end, masks };
                cases.within(range, text("load", RESULT), text("store", 2), start);
            }
        }
    }
    for (bits, offset) in [(32, 0), (32, 1024), (64, 0), (64, 1040), (128, 1024)] {
        let words = bits / 32;
        let load = format!("ds_read_b{bits} {}, v0 offset:{offset}", registers(RESULT, words));
        let store = format!("ds_write_b{bits} v0, {} offset:{offset}", registers(2, words));
        let range = Range { space: Space::Lds, words, end: LDS_SIZE, masks: [0xf0_0000, 1 << 16] };
        cases.within(range, load, store, move |lane| u64::from(lane) + offset);
    }
}

#[derive(Clone, Copy)]
struct Range {
    space: Space,
    /// The words that each lane moves.
    words: u32,
    end: u64,
    /// The far addresses with which libraries turn a lane off.
    masks: [u32; 2],
}

impl Cases {
    /// Adds a load and a store whose words begin at `start` of v0. Each is checked by itself.
    fn within(
        &mut self,
        range: Range,
        load: String,
        store: String,
        start: impl Fn(u32) -> u64 + Copy + 'static,
    ) {
        for (text, is_load) in [(load, true), (store, false)] {
            let waves = (0..4).map(|index| {
                let mut wave = Wave::noise(&mut self.random);
                for (lane, address) in wave.v[0].iter_mut().enumerate() {
                    let is_masked = index >= 2 && self.random.bool();
                    *address = if is_masked { range.masks[index % 2] } else { 32 * lane as u32 };
                }
                wave
            });
            let waves = waves.collect();
            self.add_with(text, range.space, waves, move |wave, _| {
                for lane in wave.lanes() {
                    for word in 0..range.words as usize {
                        let at = start(wave.v[0][lane]) + 4 * word as u64;
                        match (is_load, at + 4 <= range.end) {
                            (true, true) => {
                                wave.v[RESULT + word][lane] = read(wave, at as usize, 32) as u32
                            }
                            (true, false) => wave.v[RESULT + word][lane] = 0,
                            (false, true) => {
                                write(wave, at as usize, 32, wave.v[2 + word][lane].into())
                            }
                            (false, false) => {}
                        }
                    }
                }
            });
        }
    }
}
