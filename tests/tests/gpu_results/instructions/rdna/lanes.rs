//! RDNA's moves between lanes, and between registers that M0 chooses.

use crate::instructions::Cases;
use crate::instructions::wave::{EXEC, M0, Wave};

pub(super) fn cases(cases: &mut Cases) {
    dpp(cases);
    permutations(cases);
    relative(cases);
}

/// What a lane gets from the lane `from` of v0, unless it sits out.
fn fetch(wave: &Wave, from: usize, fi: u8, bound_ctrl: u8) -> Option<u32> {
    (fi == 1 || wave.is_on(from)).then_some(wave.v[0][from]).or((bound_ctrl == 1).then_some(0))
}

fn dpp(cases: &mut Cases) {
    for (fi, bound) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let (n, eight) = (cases.random.usize(..16), [(); 8].map(|()| cases.random.usize(..8)));
        let sources: [(String, u8, [usize; 64]); 3] = [
            (format!("row_share:{n}"), bound, std::array::from_fn(|lane| lane / 16 * 16 + n)),
            (format!("row_xmask:{n}"), bound, std::array::from_fn(|lane| lane ^ n)),
            (
                format!("dpp8:{eight:?}"),
                1,
                std::array::from_fn(|lane| lane / 8 * 8 + eight[lane % 8]),
            ),
        ];
        for (control, bound, from) in sources {
            let bound_ctrl =
                if bound == 1 && control.starts_with("row") { "bound_ctrl:1" } else { "" };
            let control = format!("{control} {bound_ctrl} fi:{fi}");
            let first = move |wave: &Wave, lane: usize| fetch(wave, from[lane], fi, bound);
            cases.add_lanewise(format!("v_xor_b32_dpp v6, v0, v2 {control}"), move |wave, lane| {
                first(wave, lane).map_or(wave.v[6][lane], |it| it ^ wave.v[2][lane])
            });
            if cases.generation() >= 11 {
                cases.add_lanewise(
                    format!("v_xor3_b32_e64_dpp v6, v0, v2, s4 {control}"),
                    move |wave, lane| {
                        first(wave, lane)
                            .map_or(wave.v[6][lane], |it| it ^ wave.v[2][lane] ^ wave.s[4])
                    },
                );
                cases.add(format!("v_cmpx_lt_u32_dpp v0, v2 {control}"), move |wave| {
                    let holds =
                        |&lane: &usize| first(wave, lane).is_some_and(|it| it < wave.v[2][lane]);
                    wave.set_scalar(
                        EXEC,
                        64,
                        wave.lanes().into_iter().filter(holds).map(|lane| 1 << lane).sum(),
                    );
                });
            }
        }
    }
}

fn permutations(cases: &mut Cases) {
    for (name, other) in [("permlane16", 0), ("permlanex16", 16)] {
        for (fi, bound) in [(0, 0), (0, 1), (1, 0)] {
            let get = move |wave: &Wave, lane: usize, column: u32| {
                fetch(wave, ((lane / 16 * 16) ^ other) + column as usize % 16, fi, bound)
                    .unwrap_or(wave.v[6][lane])
            };
            cases.add_lanewise(
                format!("v_{name}_b32 v6, v0, s2, s4 op_sel:[{fi},{bound}]"),
                move |wave, lane| get(wave, lane, wave.s[2 + lane % 16 / 8 * 2] >> (lane % 8 * 4)),
            );
            if cases.generation() >= 12 {
                let text = format!("v_{name}_var_b32 v6, v0, v2 op_sel:[{fi},{bound}]");
                cases.add_lanewise(text, move |wave, lane| get(wave, lane, wave.v[2][lane]));
            }
        }
    }
    let span = if cases.generation() >= 12 { 64 } else { 32 };
    let from = move |wave: &Wave, lane: usize| {
        lane / span * span + (wave.v[2][lane] as usize + 8) / 4 % span
    };
    cases.add_lanewise("ds_bpermute_b32 v6, v2, v0 offset:8", move |wave, lane| {
        fetch(wave, from(wave, lane), 0, 1).unwrap()
    });
    if cases.generation() >= 11 {
        cases.add_lanewise("v_permlane64_b32 v6, v0", |wave, lane| wave.v[0][(lane + 32) % 64]);
    }
    if cases.generation() >= 12 {
        cases.add_lanewise("ds_bpermute_fi_b32 v6, v2, v0 offset:8", move |wave, lane| {
            wave.v[0][from(wave, lane)]
        });
    }
}

fn relative(cases: &mut Cases) {
    for (name, m0, from, to) in [
        ("v_movrels_b32", 2, 3, 5),
        ("v_movreld_b32", 2, 1, 7),
        ("v_movrelsd_b32", 2, 3, 7),
        ("v_movrelsd_2_b32", 0x4_0001, 2, 9),
        ("v_swaprel_b32", 0x4_0001, 2, 9),
    ] {
        cases.add(format!("s_mov_b32 m0, {m0}\n{name} v5, v1"), move |wave| {
            wave.s[M0] = m0;
            for lane in wave.lanes() {
                let old = wave.v[to][lane];
                wave.v[to][lane] = wave.v[from][lane];
                if name == "v_swaprel_b32" {
                    wave.v[from][lane] = old;
                }
            }
        });
    }
    cases.add("s_mov_b32 m0, 0x40001\ns_movrelsd_2_b32 s5, s1", |wave| {
        (wave.s[M0], wave.s[9]) = (0x4_0001, wave.s[2])
    });
}
