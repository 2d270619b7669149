//! RDNA, against LLVM 22.

use std::collections::BTreeSet;

use offlane_arch::{Target, decode};

use super::{
    assembled_by_llvm, assert_these_run_or_fault, decoded_by_llvm, encodings, is_graphics,
    rdna_encodings,
};

fn targets() -> [&'static Target; 3] {
    ["gfx1030", "gfx1151", "gfx1201"].map(|name| Target::named(name).unwrap())
}

fn sweep(target: &'static Target, steps: u32) -> Vec<[u8; 12]> {
    let is_valid = |case: u128| decode(&case.to_le_bytes(), target).is_ok();
    let cases = encodings::sweep(rdna_encodings::all(target.family), steps, is_valid).into_iter();
    cases
        .filter(|&case| !rdna_encodings::crashes_llvm(case))
        .map(|case| *case.to_le_bytes().first_chunk().unwrap())
        .collect()
}

/// They are for graphics, they do nothing but trap, or they write a register that cannot be written.
fn may_be_refused(text: &str) -> bool {
    let starts =
        ["v_illegal", "v_nop", "ds_bvh", "ds_add_gs", "ds_sub_gs", "global_atomic_ordered"];
    // The manuals give these modifiers of gfx11's WMMA no meaning.
    let is_meaningless = text.starts_with("v_wmma")
        && (text.contains("op_sel") && !text.ends_with("op_sel:[0,0,1]")
            || text.contains("_iu") && text.contains("neg_hi"));
    is_meaningless
        || is_graphics(text)
        || starts.iter().any(|it| text.starts_with(it))
        || text.split(' ').nth(1).is_some_and(|it| it.starts_with("src_"))
}

#[test]
fn every_opcode_of_every_encoding_is_decoded_as_llvm_does() {
    for target in targets() {
        let (cases, mut names) = (sweep(target, 2), BTreeSet::new());
        let (mut wrong, mut refused, mut misprinted) = (Vec::new(), Vec::new(), Vec::new());
        for (case, theirs) in cases.iter().zip(decoded_by_llvm(22, &cases, target)) {
            let ours = decode(case, target);
            names.extend(ours.as_ref().map(|it| it.mnemonic()));
            match (ours.map(|it| (it.to_string(), it.size())), theirs) {
                (Ok(ours), Some(theirs)) if (&ours.0, ours.1) == (&theirs.text, theirs.size) => {}
                // LLVM can drop a bit of the first and misplace a bar of the second, so its assembler decides.
                (Ok(ours), Some(_))
                    if ours.0.contains("dpp8:") || ours.0.starts_with("v_cndmask_b32_dpp") =>
                {
                    misprinted.push((case, ours))
                }
                // Both comment on a reserved delay. Earlier releases wrote to M0 in this way.
                (Ok((text, _)), None)
                    if text.contains("/*")
                        || text.starts_with("v_read") && text.contains(" m0,") => {}
                (Ok(ours), theirs) => {
                    wrong.push(format!("{case:02x?} is {ours:?}, not {theirs:?}"))
                }
                (Err(_), theirs) => refused
                    .extend(theirs.filter(|it| !may_be_refused(&it.text)).map(|it| (case, it))),
            }
        }
        // LLVM also prints what it would never write, by dropping bits. Only that may be refused.
        let written = assembled_by_llvm(refused.iter().map(|(_, it)| &*it.text), target);
        let needed = refused
            .iter()
            .filter(|(case, it)| case.get(..it.size).is_some_and(|bytes| written.contains(bytes)));
        wrong.extend(needed.map(|(case, it)| format!("{case:02x?} is refused, but is {it:?}")));
        let written = assembled_by_llvm(misprinted.iter().map(|(_, it)| &*it.0), target);
        let tail = |bytes: &[u8]| bytes.last_chunk::<3>().copied();
        let tails = BTreeSet::from_iter(written.iter().map(|it| tail(it)));
        let different =
            misprinted.iter().filter(|(case, it)| !tails.contains(&tail(&case[..it.1])));
        wrong.extend(different.map(|(case, it)| format!("{case:02x?} is not {it:?}")));
        assert!(
            wrong.is_empty(),
            "{target}: {} differ: {:#?}",
            wrong.len(),
            &wrong[..wrong.len().min(30)]
        );
        assert!(names.len() > 900, "{target} has {} opcodes", names.len());
    }
}

#[test]
fn every_instruction_runs_or_faults_alone_and_in_seeded_company() {
    for target in targets() {
        // One case for each opcode and encoding, and some more.
        let (mut cases, mut seen, mut random) =
            (sweep(target, 2), BTreeSet::new(), fastrand::Rng::with_seed(1));
        random.shuffle(&mut cases);
        cases.retain(|case| {
            decode(case, target).is_ok_and(|it| {
                seen.insert((it.mnemonic(), it.dpp().is_some())) || random.u8(..32) == 0
            })
        });
        assert_these_run_or_fault(target, &cases, 300);
    }
}
