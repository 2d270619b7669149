//! What moves data between lanes, or between registers chosen at run time.

use fastrand::Rng;

use super::Cases;
use super::integer::sad;
use super::wave::{M0, RESULT, Wave};

/// A DPP control, which says where each lane gets its first source from.
#[derive(Clone)]
pub(super) struct Dpp {
    name: String,
    origins: [Option<usize>; 64],
    rows: u8,
    banks: u8,
    /// A lane with no origin reads zero, instead of sitting out.
    reads_zero: bool,
}

impl Dpp {
    /// Every pattern, with masks and counts at random.
    pub(super) fn all(random: &mut Rng) -> Vec<Self> {
        let (n, quad) = (random.usize(1..16), [(); 4].map(|()| random.usize(..4)));
        let mut new = |name: &str, rows: u8, origin: &dyn Fn(usize) -> Option<usize>| {
            let mut mask = || if random.bool() { 15 } else { random.u8(..16) };
            let (rows, banks, origins) = (rows & mask(), mask(), std::array::from_fn(origin));
            Self { name: name.into(), origins, rows, banks, reads_zero: random.bool() }
        };
        vec![
            new(&format!("quad_perm:{quad:?}"), 15, &|lane| Some(lane & !3 | quad[lane & 3])),
            new(&format!("row_shl:{n}"), 15, &|lane| (lane % 16 + n < 16).then_some(lane + n)),
            new(&format!("row_shr:{n}"), 15, &|lane| (lane % 16 >= n).then(|| lane - n)),
            new(&format!("row_ror:{n}"), 15, &|lane| Some((lane & !15) + (lane + 16 - n) % 16)),
            new("wave_shl:1", 15, &|lane| (lane < 63).then_some(lane + 1)),
            new("wave_shr:1", 15, &|lane| lane.checked_sub(1)),
            new("wave_rol:1", 15, &|lane| Some((lane + 1) % 64)),
            new("wave_ror:1", 15, &|lane| Some((lane + 63) % 64)),
            new("row_mirror", 15, &|lane| Some(lane ^ 15)),
            new("row_half_mirror", 15, &|lane| Some(lane ^ 7)),
            // The manual is silent about the rows that come before a broadcast.
            new("row_bcast:15", 14, &|lane| (lane & !15).checked_sub(1)),
            new("row_bcast:31", 12, &|_| Some(31)),
        ]
    }

    pub(super) fn text(&self) -> String {
        let bound = if self.reads_zero { "bound_ctrl:1" } else { "" };
        format!("{} row_mask:{} bank_mask:{} {bound}", self.name, self.rows, self.banks)
    }

    /// What `lane` reads for v0, unless it sits out.
    pub(super) fn fetch(&self, wave: &Wave, lane: usize) -> Option<u32> {
        let is_enabled = self.rows >> (lane / 16) & self.banks >> (lane / 4 % 4) & 1 == 1;
        let value = self.origins[lane].filter(|&from| wave.is_on(from)).map(|from| wave.v[0][from]);
        value.or(self.reads_zero.then_some(0)).filter(|_| is_enabled)
    }
}

/// Sets v6 in the lanes that are on, from the wave as it was.
fn gather(wave: &mut Wave, value: impl Fn(&Wave, usize) -> u32) {
    let before = *wave;
    before.lanes().into_iter().for_each(|lane| wave.v[RESULT][lane] = value(&before, lane));
}

/// A lane of v2, or zero if it is off.
fn offered(wave: &Wave, lane: usize) -> u32 {
    if wave.is_on(lane) { wave.v[2][lane] } else { 0 }
}

pub(super) fn cases(cases: &mut Cases) {
    for dpp in (0..8).flat_map(|_| Dpp::all(&mut cases.random)).collect::<Vec<_>>() {
        cases.add(format!("v_mov_b32_dpp v0, v0 {}", dpp.text()), move |wave| {
            let before = *wave;
            for lane in before.lanes() {
                wave.v[0][lane] = dpp.fetch(&before, lane).unwrap_or(before.v[0][lane]);
            }
        });
    }
    cases.add("v_readfirstlane_b32 s6, v0", |wave| {
        wave.s[RESULT] = wave.v[0][wave.lanes().first().copied().unwrap_or(0)];
    });
    for (lane, register) in [("s2", 2), ("m0", M0)] {
        cases.add(format!("v_readlane_b32 s6, v0, {lane}"), move |wave| {
            wave.s[RESULT] = wave.v[0][wave.s[register] as usize % 64];
        });
        cases.add(format!("v_writelane_b32 v6, -5, {lane}"), move |wave| {
            wave.v[RESULT][wave.s[register] as usize % 64] = !4;
        });
    }
    cases.add("v_swap_b32 v6, v0", |wave| {
        for lane in wave.lanes() {
            (wave.v[0][lane], wave.v[RESULT][lane]) = (wave.v[RESULT][lane], wave.v[0][lane]);
        }
    });
    cases.add("v_mqsad_u32_u8 v[6:9], v[0:1], v2, v[2:5]", |wave| {
        for (lane, at) in wave.lanes().into_iter().flat_map(|lane| (0..4).map(move |at| (lane, at)))
        {
            let sum =
                sad((wave.vector(0, lane) >> (8 * at)).into(), wave.v[2][lane].into(), 8, true);
            wave.v[RESULT + at][lane] = wave.v[2 + at][lane].wrapping_add(sum as u32);
        }
    });
    through_lds(cases);
    indexed(cases);
}

/// These use the crossbar of LDS, and none of its memory.
fn through_lds(cases: &mut Cases) {
    let named = |wave: &Wave, lane: usize| wave.v[0][lane].wrapping_add(20) as usize / 4 % 64;
    cases.add("ds_bpermute_b32 v6, v0, v2 offset:20", move |wave| {
        gather(wave, |wave, lane| offered(wave, named(wave, lane)));
    });
    // Of several senders, the highest wins.
    cases.add("ds_permute_b32 v6, v0, v2 offset:20", move |wave| {
        gather(wave, |wave, lane| {
            let sender = wave.lanes().into_iter().rfind(|&from| named(wave, from) == lane);
            sender.map_or(0, |from| wave.v[2][from])
        });
    });
    for _ in 0..8 {
        let [and, or, xor] = [(); 3].map(|()| cases.random.usize(..32));
        cases.add(
            format!("ds_swizzle_b32 v6, v2 offset:{}", xor << 10 | or << 5 | and),
            move |wave| {
                gather(wave, |wave, lane| offered(wave, (lane & (and | 32) | or) ^ xor));
            },
        );
        let quad = cases.random.usize(..256);
        cases.add(format!("ds_swizzle_b32 v6, v2 offset:{}", 0x8000 | quad), move |wave| {
            gather(wave, |wave, lane| offered(wave, lane & !3 | quad >> (2 * (lane & 3)) & 3));
        });
    }
}

/// `s_set_gpr_idx_on` adds to the numbers of the vector registers in the chosen positions.
fn indexed(cases: &mut Cases) {
    // What is both added to and written moves as the result does.
    for (position, step) in [("SRC2", 0), ("DST", 1)] {
        let text = format!(
            "s_mov_b32 m0, 0\ns_set_gpr_idx_on 1, gpr_idx({position})\n\
            v_cvt_pkaccum_u8_f32 v6, 2.0, 1\ns_set_gpr_idx_off"
        );
        cases.add(text, move |wave| {
            wave.s[M0] = 0x4000 << step | 1;
            for lane in wave.lanes() {
                wave.v[RESULT + step][lane] = wave.v[RESULT + step][lane] & !0xff00 | 0x200;
            }
        });
    }
    for positions in 1..16_usize {
        let switch_on = match positions % 2 {
            0 => format!("s_set_gpr_idx_on 1, {positions}"),
            _ => format!(
                "s_set_gpr_idx_on 0, 0\ns_set_gpr_idx_idx 1\ns_set_gpr_idx_mode {positions}"
            ),
        };
        let text =
            format!("{switch_on}\nv_xad_u32 v6, v0, v2, v4\ns_set_gpr_idx_off\nv_mov_b32 v8, v0");
        cases.add(format!("s_mov_b32 m0, 0\n{text}"), move |wave| {
            let [a, b, c, result] = [0, 1, 2, 3].map(|at| 2 * at + (positions >> at & 1));
            wave.s[M0] = (positions << 12 | 1) as u32;
            for lane in wave.lanes() {
                wave.v[result][lane] =
                    (wave.v[a][lane] ^ wave.v[b][lane]).wrapping_add(wave.v[c][lane]);
                wave.v[8][lane] = wave.v[0][lane];
            }
        });
    }
}
