//! Each operation of RDNA is one of gfx906's, has a case here, or has a stated reason to have none.

use std::collections::BTreeSet;

use offlane_arch::{GFX906, Instruction, Op, Properties, Target, decode};

use crate::instructions::Cases;

/// The beginnings of the mnemonics whose operations have no case.
const WITHOUT_A_CASE: &[&str] = &[
    // They are refused.
    "ds_gws_sema",
    "ds_ordered_count",
    "s_alloc_vgpr",
    "s_barrier_init",
    "s_barrier_join",
    "s_barrier_leave",
    "s_get_barrier_state",
    "s_code_end",
    "s_subvector_loop",
    "global_load_block",
    "global_store_block",
    "scratch_load_block",
    "scratch_store_block",
    // They affect only timing, or give the time.
    "s_prefetch",
    "s_buffer_prefetch",
    "s_sleep_var",
    "s_sendmsg_rtn",
    // `programs::wave32` and `programs::wmma` have them.
    "global_load_tr",
    "v_wmma",
    "v_swmmac",
    // The tests of images and of cooperative launches have them.
    "image_",
    "ds_gws",
    // CDNA has their operations.
    "v_cvt_pk_f32_",
    "v_cvt_pk_fp8",
    "v_cvt_pk_bf8",
    "v_cvt_sr_",
    "v_dot2_f32_bf16",
    "ds_pk_add",
    "global_atomic_pk_add",
    "flat_atomic_pk_add",
];

/// One instruction for each opcode number, whichever family it is meant for.
fn instructions(target: &'static Target) -> impl Iterator<Item = Instruction> {
    let scalar = [
        (0x8000_0000, 23, 128),
        (0xbe80_0000, 8, 256),
        (0xbf00_0000, 16, 256),
        (0xc000_0000, 18, 256),
        (0xf400_0000, 13, 2048),
    ];
    let vector = [
        (0x100, 25, 64),
        (0x7c00_0100, 17, 256),
        (0x7e00_0100, 9, 256),
        (0xcc00_4000, 16, 128),
        (0xd000_0000, 16, 2048),
    ];
    let memory = [(0xd800_0000, 17, 512), (0xdc00_0000, 14, 2048), (0xec00_007c, 14, 4096)];
    let firsts = [&scalar[..], &vector, &memory].concat().into_iter();
    let firsts = firsts.flat_map(|(fixed, shift, count): (u32, u32, u32)| {
        (0..count).map(move |it| fixed + (it << shift))
    });
    let words = firsts.flat_map(|first| {
        [0, 0x100, 0x2_0100, 0x402_0100, 0x1c02_0100, 0x7c_0000].map(|second| [first, second, 0])
    });
    words.filter_map(move |words| decode(bytemuck::bytes_of(&words), target).ok())
}

#[test]
fn no_operation_is_forgotten() {
    let mut tested: Vec<Op> = instructions(GFX906).map(|it| it.op()).collect();
    let mut all = Vec::new();
    for family in super::ADDED {
        let text =
            String::from_iter(Cases::new(family, 0).list.into_iter().map(|it| it.text + "\n"));
        let names =
            BTreeSet::from_iter(text.split_whitespace().map(|it| it.trim_end_matches("_e32")));
        for instruction in instructions(Target::named(family.0).unwrap()) {
            // The cases use gfx9's names for EXEC's operations.
            let name = instruction.mnemonic().replace("_not0", "n1").replace("_not1", "n2");
            tested.extend(names.contains(&*name).then_some(instruction.op()));
            all.push(instruction.opcode);
        }
    }
    tested.dedup();
    all.retain(|it| !it.is(Properties::HINT | Properties::WAITS) && !tested.contains(&it.op));
    let mut missing = BTreeSet::from_iter(all.iter().map(|it| format!("{it:?}")));
    for start in WITHOUT_A_CASE {
        let excused = missing.extract_if(.., |name| name.starts_with(start)).count();
        assert!(excused > 0, "{start} needs no excuse");
    }
    assert!(missing.is_empty(), "these have no case: {missing:?}");
}
