//! CDNA, against LLVM 22. The sweep of gfx906 has shown which fields of the shared encodings are refused.

use std::collections::BTreeSet;

use offlane_arch::{Target, decode};

use super::{decoded_by_llvm, is_graphics, sweep};

/// The bits that CDNA gives a meaning in the memory formats: `acc` in DS and `scc` in FLAT, and `scc` in MUBUF.
const NEW_BITS: [u64; 2] = [1 << 25, 1 << 15];

/// Releases of LLVM spell these differently, and we spell them as LLVM 19 does.
const RESPELT: [&str; 6] = ["lit(", "sext(", "swizzle(ROTATE", "swizzle(FFT", "v_dot4_", "v_dot8_"];

fn mnemonic(text: &str) -> &str {
    let word = text.split(' ').next().unwrap();
    ["_e32", "_e64", "_sdwa", "_dpp"].iter().find_map(|it| word.strip_suffix(it)).unwrap_or(word)
}

#[test]
fn every_opcode_is_decoded_as_llvm_does() {
    for target in ["gfx908", "gfx90a", "gfx942", "gfx950"].map(|name| Target::named(name).unwrap())
    {
        let mut cases = sweep(target, 4);
        let is_memory = |case: &&[u8; 8]| {
            matches!(case[3] >> 2, 0b110110..=0b111000) && decode(*case, target).is_ok()
        };
        let memory = cases.iter().filter(is_memory).map(|it| u64::from_le_bytes(*it));
        cases.extend(Vec::from_iter(
            memory.flat_map(|case| NEW_BITS.map(|bit| (case | bit).to_le_bytes())),
        ));
        // LLVM crashes on some invalid operands, so of what we refuse it sees only cases with the first registers.
        let is_plain = |case: &[u8; 8]| {
            matches!(case, [0, _, _, ..=0x7e | 0x80..=0xff, 0, 0 | 1, 0 | 2, 0 | 4])
        };
        cases.retain(|case| is_plain(case) || decode(case, target).is_ok());

        let (mut our_names, mut their_names, mut wrong) =
            (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for (case, theirs) in cases.iter().zip(decoded_by_llvm(22, &cases, target)) {
            let ours = decode(case, target).ok().map(|it| it.to_string());
            let theirs = theirs.map(|it| it.text).filter(|text| !is_graphics(text));
            our_names.extend(ours.as_deref().map(|text| mnemonic(text).to_owned()));
            their_names.extend(theirs.as_deref().map(|text| mnemonic(text).to_owned()));
            if let Some((ours, theirs)) = ours.zip(theirs).filter(|(ours, theirs)| ours != theirs)
                && !RESPELT.iter().any(|it| ours.contains(it) || theirs.contains(it))
            {
                wrong.push(format!("{case:02x?} is {ours:?}, not {theirs:?}"));
            }
        }
        assert!(
            wrong.is_empty(),
            "{target}: {} differ: {:#?}",
            wrong.len(),
            &wrong[..wrong.len().min(20)]
        );
        // This prefix is decoded with the instruction after it.
        their_names.remove("v_mfma_ld_scale_b32");
        assert_eq!(
            Vec::from_iter(our_names.symmetric_difference(&their_names)),
            [""; 0],
            "{target}"
        );
        assert!(our_names.len() > 1000);
    }
}
