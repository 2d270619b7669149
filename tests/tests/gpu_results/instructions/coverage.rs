//! Every opcode that LLVM knows has a case, or a stated reason to have none.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::{Cases, FAMILIES, llvm_mc};

/// The beginnings of the mnemonics that have no case.
const WITHOUT_A_CASE: &[&str] = &[
    // The tests of images have them.
    "buffer_load_format",
    "buffer_store_format",
    // They are for graphics.
    "s_endpgm_ordered_ps_done",
    "s_setkill",
    "v_interp",
    "v_screen_partition",
    // They need the global data share.
    "ds_gws_sema",
    "ds_ordered_count",
    // They belong to trap handlers and debuggers.
    "s_endpgm_saved",
    "s_rfe",
    "s_sendmsghalt",
    "s_sethalt",
    // The manual does not say what it does.
    "ds_condxchg32",
    // The runtime's tests see their effects.
    "ds_gws_barrier",
    "ds_gws_init",
    "s_sendmsg",
    "s_trap",
    // The compiled programs check whole divisions and range reductions.
    "v_div_scale",
    "v_trig_preop",
];

/// For each encoding: its fixed bits, the first bit and the width of its opcode, and second words
/// of which one makes valid operands.
const ENCODINGS: [(u32, u32, u32, &[u32]); 16] = [
    (0x8000_0000, 23, 7, &[NOP]),
    (0xbe80_0000, 8, 8, &[NOP]),
    (0xbf00_0000, 16, 7, &[NOP]),
    (0xbf80_0000, 16, 7, &[NOP]),
    (0x0000_0100, 25, 6, &[NOP]),
    (0x7c00_0100, 17, 8, &[NOP]),
    (0x7e00_0000, 9, 8, &[NOP]),
    (0x7e00_0100, 9, 8, &[NOP]),
    (0xd000_0000, 16, 10, &[0, 0x100, 0x2_0100, 0x402_0100]),
    (0xc000_0000, 18, 8, &[0]),
    (0xd800_0000, 17, 8, &[0]),
    (0xd801_0000, 17, 8, &[0]),
    (0xdc00_0000, 18, 7, &[0]),
    (0xdc00_4000, 18, 7, &[0]),
    (0xdc00_8000, 18, 7, &[0]),
    (0xe000_0000, 18, 7, &[0]),
];

const NOP: u32 = 0xbf80_0000;

fn mnemonics(assembly: &str) -> impl Iterator<Item = String> {
    let words = assembly.lines().filter_map(|line| line.split_whitespace().next());
    words.filter(|word| !word.starts_with('.')).map(|word| {
        let suffixes = ["_e32", "_e64", "_sdwa", "_dpp"];
        suffixes.iter().find_map(|it| word.strip_suffix(it)).unwrap_or(word).to_owned()
    })
}

fn known_to_llvm(architecture: &str) -> BTreeSet<String> {
    let mut input = String::new();
    for (fixed, first, width, seconds) in ENCODINGS {
        for (opcode, &second) in (0..1 << width).flat_map(|n| seconds.iter().map(move |it| (n, it)))
        {
            let bytes = [fixed | opcode << first, second].map(u32::to_le_bytes).concat();
            writeln!(input, "{bytes:?}").unwrap();
        }
    }
    let listing = llvm_mc(architecture, "--disassemble", &input).stdout;
    mnemonics(&String::from_utf8(listing).unwrap()).collect()
}

#[test]
fn no_opcode_is_forgotten() {
    let mut missing = &known_to_llvm("gfx906") | &known_to_llvm("gfx900");
    assert!(missing.len() > 1000, "LLVM knows only {}", missing.len());
    let cases = FAMILIES.into_iter().flat_map(|family| Cases::new(family, 0).list);
    for text in cases.map(|case| case.text).chain([include_str!("harness.s").into()]) {
        mnemonics(&text).for_each(|name| _ = missing.remove(&name));
    }
    for start in WITHOUT_A_CASE {
        let excused = missing.extract_if(.., |name| name.starts_with(start)).count();
        assert!(excused > 0, "{start} needs no excuse");
    }
    assert!(missing.is_empty(), "these have no case: {missing:?}");
}
