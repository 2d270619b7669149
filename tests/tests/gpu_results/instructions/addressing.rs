//! Memory instructions with addresses of their own kind: pairs in LDS, the scalar unit's, and
//! buffers that end.

use super::memory::{ATOMICS, FLOAT_ADD, read, registers, write};
use super::wave::{M0, RESULT, Wave};
use super::{Cases, Space};
use crate::number::{Kind, Rounding, ones};

/// A descriptor in s[48:51] for the first 1,024 bytes of the wave's memory.
const BUFFER: &str = "s_mov_b64 s[48:49], s[42:43]\ns_movk_i32 s50, 1024\ns_mov_b32 s51, 0x27000\n";

impl Cases {
    /// Adds a case in which v0 is `stride` times the lane, and s0 a multiple of 8 below 512.
    fn strided(
        &mut self,
        text: String,
        space: Space,
        stride: u32,
        meaning: impl Fn(&mut Wave) + 'static,
    ) {
        let waves = (0..8).map(|index| {
            let mut wave = Wave::noise(&mut self.random);
            wave.v[0] = std::array::from_fn(|lane| stride * lane as u32);
            wave.s[0] = 8 * self.random.u32(..64);
            // So that some comparisons with memory succeed.
            if index % 2 == 0 {
                wave.memory.fill(7);
                wave.s[4..8].fill(0x0707_0707);
                wave.s[4] += index / 2 % 2;
            }
            wave
        });
        let waves = waves.collect();
        self.add_with(text, space, waves, move |wave, _| meaning(wave));
    }
}

pub(super) fn cases(cases: &mut Cases) {
    pairs(cases);
    from_lds_to_lds(cases);
    counters(cases);
    scalars(cases);
    // Beyond a buffer's end, a load gives zero and a store does nothing.
    cases.strided(
        format!("{BUFFER}buffer_load_dword v6, v0, s[48:51], 0 offen offset:8"),
        Space::Global,
        24,
        |wave| {
            for (lane, at) in wave.lanes().into_iter().map(|lane| (lane, 24 * lane + 8)) {
                wave.v[RESULT][lane] = if at < 1024 { read(wave, at, 32) as u32 } else { 0 };
            }
        },
    );
    cases.strided(
        format!("{BUFFER}buffer_store_dword v2, v0, s[48:51], 0 offen"),
        Space::Global,
        32,
        |wave| {
            for lane in wave.lanes().into_iter().filter(|&lane| lane < 32) {
                write(wave, 32 * lane, 32, wave.v[2][lane].into());
            }
        },
    );
    cases.strided(
        "s_mov_b32 s48, 4\nscratch_load_dword v6, off, s48 offset:8".into(),
        Space::Scratch,
        0,
        |wave| {
            for lane in wave.lanes() {
                wave.v[RESULT][lane] = read(wave, 32 * lane + 12, 32) as u32;
            }
        },
    );
    let by_lane = "s_mov_b32 m0, s0\ns_nop 0\n\
        ds_write_addtid_b32 v2 offset:4\nds_read_addtid_b32 v6 offset:8";
    cases.strided(by_lane.into(), Space::Lds, 0, |wave| {
        wave.s[M0] = wave.s[0];
        let (base, lanes) = (wave.s[0] as usize, wave.lanes());
        lanes.iter().for_each(|&lane| write(wave, base + 4 * lane + 4, 32, wave.v[2][lane].into()));
        lanes
            .iter()
            .for_each(|&lane| wave.v[RESULT][lane] = read(wave, base + 4 * lane + 8, 32) as u32);
    });
}

fn pairs(cases: &mut Cases) {
    for (bits, st64) in [(32, ""), (32, "st64"), (64, ""), (64, "st64")] {
        let (size, words) = (bits as usize / 8, bits / 32);
        let (offsets, unit) = if st64.is_empty() { ([130, 3], size) } else { ([3, 1], 64 * size) };
        let (target, data) =
            (registers(0, 2 * words), format!("{}, {}", registers(2, words), registers(4, words)));
        for (name, operands) in [
            (format!("read2{st64}"), format!("{target}, v0")),
            (format!("write2{st64}"), format!("v0, {data}")),
            (format!("wrxchg2{st64}_rtn"), format!("{target}, v0, {data}")),
        ] {
            let text = format!(
                "ds_{name}_b{bits} {operands} offset0:{} offset1:{}",
                offsets[0], offsets[1]
            );
            cases.strided(text, Space::Lds, bits / 8, move |wave| {
                let before = *wave;
                for (lane, which) in
                    before.lanes().into_iter().flat_map(|lane| [(lane, 0), (lane, 1)])
                {
                    let at = size * lane + unit * offsets[which];
                    if !name.starts_with("write") {
                        wave.set_vector(
                            which * size / 4,
                            lane,
                            bits,
                            read(&before, at, bits) as u64,
                        );
                    }
                    if !name.starts_with("read") {
                        write(wave, at, bits, before.vector(2 + 2 * which, lane).into());
                    }
                }
            });
        }
    }
}

/// The `src2` forms, whose data lies in LDS too, a distance in words from what it changes.
fn from_lds_to_lds(cases: &mut Cases) {
    let skipped = ["", "mskor", "cmpst"];
    let updates = ATOMICS.into_iter().filter(|it| !skipped.contains(&it.0));
    let updates = updates.flat_map(|it| [(it, 32), (it, 64)]).chain([(FLOAT_ADD, 32)]);
    for ((name, _, letter, update), bits) in updates {
        let kind = Kind::named(&format!("{letter}{bits}")).unwrap();
        let name = name.replace("wrxchg", "write");
        let waves = (0..4).map(|_| {
            let mut wave = Wave::noise(&mut cases.random);
            wave.v[0] = std::array::from_fn(|lane| 1024 + 8 * lane as u32);
            for at in (0..2048).step_by(8).filter(|_| kind.is_float()) {
                let value = kind.encode(cases.random.f64() - 0.5, Rounding::Nearest);
                write(&mut wave, at, bits, value.into());
            }
            wave
        });
        let (waves, words) = (waves.collect(), if cases.random.bool() { 128 } else { -200 });
        let text = format!("ds_{name}_src2_{letter}{bits} v0 offset:{}", words & 0x7fff);
        cases.add_with(text, Space::Lds, waves, move |wave, _| {
            for at in wave.lanes().into_iter().map(|lane| 1024 + 8 * lane) {
                let [old, data] =
                    [at, at.wrapping_add_signed(4 * words)].map(|at| read(wave, at, bits));
                write(wave, at, bits, update(kind, old as u64, data as u64, 0).into());
            }
        });
    }
}

/// A counter at M0 moves by the number of lanes that are on, and each gets its old value.
fn counters(cases: &mut Cases) {
    for (name, sign) in [("append", 1), ("consume", -1)] {
        let text = format!("s_mov_b32 m0, s0\ns_nop 0\nds_{name} v6 offset:12");
        cases.strided(text, Space::Lds, 0, move |wave| {
            let (at, lanes) = (wave.s[0] as usize + 12, wave.lanes());
            let old = read(wave, at, 32) as u32;
            write(wave, at, 32, old.wrapping_add_signed(sign * lanes.len() as i32).into());
            lanes.into_iter().for_each(|lane| wave.v[RESULT][lane] = old);
            wave.s[M0] = wave.s[0];
        });
    }
}

fn scalars(cases: &mut Cases) {
    // A register's offset counts in units of 64 bytes.
    for (name, words) in [("dword", 1), ("dwordx2", 2), ("dwordx4", 4)] {
        let text = |verb| {
            format!("s_mov_b32 s48, 3\ns_scratch_{verb}_{name} s[4:{}], s[42:43], s48", 3 + words)
        };
        cases.strided(text("load"), Space::Global, 0, move |wave| {
            (0..words).for_each(|at| wave.s[4 + at] = read(wave, 192 + 4 * at, 32) as u32);
        });
        cases.strided(text("store") + "\ns_dcache_wb", Space::Global, 0, move |wave| {
            (0..words).for_each(|at| write(wave, 192 + 4 * at, 32, wave.s[4 + at].into()));
        });
    }
    for (prefix, setup, base) in [("s", "", "s[42:43]"), ("s_buffer", BUFFER, "s[48:51]")] {
        for (offset, fixed, by_register) in [("40", 40, 0), ("s0", 0, 1), ("s0 offset:16", 16, 1)] {
            let address = move |wave: &Wave| fixed + by_register * wave.s[0] as usize;
            for words in [1, 2, 4, 8, 16] {
                let name = if words == 1 { "dword".into() } else { format!("dwordx{words}") };
                let operands = format!("s[0:{}], {base}, {offset}", words - 1);
                cases.strided(
                    format!("{setup}{prefix}_load_{name} {operands}"),
                    Space::Global,
                    0,
                    move |wave| {
                        let start = address(wave);
                        (0..words)
                            .for_each(|at| wave.s[at] = read(wave, start + 4 * at, 32) as u32);
                    },
                );
                if words <= 4 {
                    let text = format!("{setup}{prefix}_store_{name} {operands}\ns_dcache_wb");
                    cases.strided(text, Space::Global, 0, move |wave| {
                        (0..words).for_each(|at| {
                            write(wave, address(wave) + 4 * at, 32, wave.s[at].into())
                        });
                    });
                }
            }
        }
        for (_, name, letter, update) in ATOMICS.into_iter().filter(|it| !it.1.is_empty()) {
            for (bits, wide, glc) in [(32, "", ""), (32, "", "glc"), (64, "_x2", "glc")] {
                let kind = Kind::named(&format!("{letter}{bits}")).unwrap();
                let last = 3 + bits / 32 * if name == "cmpswap" { 2 } else { 1 };
                let text =
                    format!("{setup}{prefix}_atomic_{name}{wide} s[4:{last}], {base}, s0 {glc}");
                cases.strided(text, Space::Global, 0, move |wave| {
                    let (at, second) = (wave.s[0] as usize, wave.scalar(4 + bits as usize / 32));
                    let old = read(wave, at, bits) as u64;
                    let new = update(kind, old, wave.scalar(4) & ones(bits), second & ones(bits));
                    write(wave, at, bits, new.into());
                    if !glc.is_empty() {
                        wave.set_scalar(4, bits, old);
                    }
                });
            }
        }
    }
}
