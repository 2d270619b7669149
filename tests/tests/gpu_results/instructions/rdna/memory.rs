//! RDNA's accesses to memory. Each lane has 32 bytes, whose offset is in v40, from the address in s[42:43].

use std::rc::Rc;

use crate::instructions::wave::Wave;
use crate::instructions::{Cases, Space};

type Update = fn(u64, u64, u64) -> u64;

fn read(wave: &Wave, at: usize, size: usize) -> u64 {
    wave.memory[at..][..size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

fn word(wave: &Wave, at: usize) -> u32 {
    read(wave, at, 4) as u32
}

pub(super) fn cases(cases: &mut Cases) {
    updates(cases);
    buffers(cases);
    let load =
        if cases.generation() < 11 { "global_load_dword_addtid" } else { "global_load_addtid_b32" };
    cases.add_lanewise(format!("{load} v6, s[42:43] offset:12"), |wave, lane| {
        word(wave, 12 + 4 * lane)
    });
    if cases.generation() >= 12 {
        for (name, size, is_signed) in
            [("u8", 1, false), ("i8", 1, true), ("u16", 2, false), ("i16", 2, true)]
        {
            cases.add(format!("s_load_{name} s6, s[42:43], {}", 8 - size), move |wave| {
                let top = (read(wave, 8 - size, size) as u32) << (32 - 8 * size);
                wave.s[6] = if is_signed {
                    (top as i32 >> (32 - 8 * size)) as u32
                } else {
                    top >> (32 - 8 * size)
                };
            });
        }
        cases.add("s_load_b96 s[4:6], s[42:43], 20", |wave| {
            (0..3).for_each(|it| wave.s[4 + it] = word(wave, 20 + 4 * it))
        });
    }
}

/// Each is named as on gfx9 where it can be, which later assemblers still know.
fn updates(cases: &mut Cases) {
    let mut all: Vec<(&str, &str, Update)> = vec![
        ("swap", "wrxchg_rtn_b32", |_, data, _| data),
        ("add", "add_rtn_u32", |old, data, _| old + data),
        ("sub", "sub_rtn_u32", |old, data, _| old.wrapping_sub(data)),
        ("smin", "min_rtn_i32", |old, data, _| (old as i32).min(data as i32) as u64),
        ("umin", "min_rtn_u32", |old, data, _| old.min(data)),
        ("smax", "max_rtn_i32", |old, data, _| (old as i32).max(data as i32) as u64),
        ("umax", "max_rtn_u32", |old, data, _| old.max(data)),
        ("and", "and_rtn_b32", |old, data, _| old & data),
        ("or", "or_rtn_b32", |old, data, _| old | data),
        ("xor", "xor_rtn_b32", |old, data, _| old ^ data),
        ("inc", "inc_rtn_u32", |old, data, _| if old >= data { 0 } else { old + 1 }),
        ("dec", "dec_rtn_u32", |old, data, _| if old == 0 || old > data { data } else { old - 1 }),
        ("csub", "", |old, data, _| old.saturating_sub(data)),
    ];
    let mut returns = "glc";
    if cases.generation() >= 12 {
        returns = "th:TH_ATOMIC_RETURN";
        all[12] = ("sub_clamp_u32", "sub_clamp_rtn_u32", all[12].2);
        all.push((
            "cond_sub_u32",
            "cond_sub_rtn_u32",
            |old, data, _| if old >= data { old - data } else { old },
        ));
    }
    let mut list = Vec::new();
    for (global, lds, update) in all {
        list.push((
            format!("global_atomic_{global} v6, v40, v0, s[42:43] offset:4 {returns}"),
            Space::Global,
            update,
        ));
        list.extend(
            (!lds.is_empty())
                .then(|| (format!("ds_{lds} v6, v40, v0 offset:4"), Space::Lds, update)),
        );
    }
    let swap: Update = |old, data, expected| if old == expected { data } else { old };
    list.push((
        format!("global_atomic_cmpswap v6, v40, v[0:1], s[42:43] offset:4 {returns}"),
        Space::Global,
        swap,
    ));
    // gfx11 turned the two operands round.
    let text = if cases.generation() < 11 {
        "ds_cmpst_rtn_b32 v6, v40, v1, v0"
    } else {
        "ds_cmpstore_rtn_b32 v6, v40, v0, v1"
    };
    list.push((format!("{text} offset:4"), Space::Lds, swap));
    let waves: Rc<[Wave]> = Rc::from_iter((0..8).map(|_| {
        let mut wave = Wave::noise(&mut cases.random);
        (0..64).step_by(2).for_each(|lane| wave.v[1][lane] = word(&wave, 32 * lane + 4));
        wave
    }));
    for (text, space, update) in list {
        cases.add_with(text, space, waves.clone(), move |wave, _| {
            for lane in wave.lanes() {
                let (at, old) = (32 * lane + 4, word(wave, 32 * lane + 4));
                let new = update(old.into(), wave.v[0][lane].into(), wave.v[1][lane].into());
                wave.memory[at..][..4].copy_from_slice(&new.to_le_bytes()[..4]);
                wave.v[6][lane] = old;
            }
        });
    }
}

/// Each OOB_SELECT, with 40 records of 16 bytes. A lane's index is its number, and its offset is up to 28.
fn buffers(cases: &mut Cases) {
    for (select, records) in [(0, 40), (1, 40), (2, 40), (2, 0), (3, 24)] {
        let resource = format!(
            "s_mov_b32 s48, s42\ns_mov_b32 s49, s43\ns_bitset1_b32 s49, 20\ns_mov_b32 s50, {records}\ns_mov_b32 s51, {:#x}",
            select << 28 | 0x100_4000
        );
        let load = "v_lshrrev_b32 v20, 2, v31\nv_and_b32 v21, 28, v0\ns_mov_b32 s52, 4\nbuffer_load_dword v6, v[20:21], s[48:51], s52 idxen offen";
        cases.add_lanewise(format!("{resource}\n{load}"), move |wave, lane| {
            let offset = wave.v[0][lane] as usize & 28;
            let is_in_range =
                [lane < records && offset < 16, lane < records, records != 0, offset + 4 < records]
                    [select];
            if is_in_range { word(wave, 16 * lane + offset + 4) } else { 0 }
        });
    }
}
