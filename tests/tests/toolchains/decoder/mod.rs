//! The decoder and the disassembler, against LLVM's.

mod cdna;
mod encodings;
mod rdna;
mod rdna_encodings;

use std::collections::{BTreeSet, HashMap};
use std::process::Command;

use offlane_arch::{Family, GFX900, GFX906, Target, decode};
use offlane_code_object::{CodeObject, scan};
use offlane_isa::{FaultKind, Progress};
use offlane_tests::code_objects::{
    Build, Listed, ROCRAND, assembly, compiled, objdump_with, source,
};
use offlane_tests::{assert_contains, assert_fails};

/// Compares every function of `object`, and returns how many instructions they have.
pub(crate) fn assert_decodes_as_llvm(object: &CodeObject<'_>) -> usize {
    let target = Target::named(object.target().processor()).unwrap();
    let listed = objdump_with(
        if target.family.is_rdna() { 22 } else { 19 },
        attributes(target),
        object.bytes(),
    );
    let mut theirs: HashMap<_, _> = listed.map(|it| (it.address, it)).collect();
    let total = theirs.len();
    for function in object.functions() {
        let mut offset = 0;
        while offset < function.code.len() {
            let address = function.address + offset as u64;
            let (size, text) = match decode(&function.code[offset..], target) {
                Ok(instruction) => (instruction.size(), instruction.to_string()),
                Err(error) => {
                    let word = u32::from_le_bytes(*error.bytes().first_chunk().unwrap());
                    (4, format!(".long {word:#010x}"))
                }
            };
            let ours = Listed { address, size, text };
            offset += ours.size;
            assert_eq!(Some(ours), theirs.remove(&address));
        }
    }
    let is_padding = |it: &&Listed| {
        ["s_nop 0", "s_code_end", "v_illegal", "v_cndmask_b32_e32 v0, s0, v0, vcc"]
            .contains(&&*it.text)
    };
    assert_eq!(theirs.values().find(|it| !is_padding(it)), None, "it is in no function");
    total - theirs.len()
}

#[test]
fn all_of_rocrand_is_decoded_as_llvm_does() {
    let library = std::fs::read(ROCRAND).unwrap();
    let objects = scan(&library).map(Result::unwrap);
    let known = objects.filter(|it| Target::named(it.target().processor()).is_some());
    let counts: Vec<_> = known.map(|it| assert_decodes_as_llvm(&it.parse().unwrap())).collect();
    assert!(counts.len() >= 5 && counts.iter().all(|&it| it > 40_000), "{counts:?}");
}

#[test]
fn our_kernels_are_decoded_as_llvm_does() {
    let unoptimised = compiled(&Build::new(source("kernels.cl")).optimisation(0));
    let committed =
        crate::code_objects::committed().into_iter().map(|it| std::fs::read(it).unwrap());
    for bytes in committed.chain([unoptimised]) {
        assert!(assert_decodes_as_llvm(&CodeObject::parse(&bytes).unwrap()) > 0);
    }
}

fn sweep(target: &'static Target, steps: u32) -> Vec<[u8; 8]> {
    let cases = encodings::sweep(encodings::gfx9(), steps, |case| {
        decode(&case.to_le_bytes()[..8], target).is_ok()
    });
    cases.into_iter().map(|case| (case as u64).to_le_bytes()).collect()
}

/// From gfx11 on, we print halves of registers as LLVM does when it is asked to.
fn attributes(target: &Target) -> &'static [&'static str] {
    if target.family >= Family::Gfx11 { &["--mattr=+real-true16"] } else { &[] }
}

/// What llvm-objdump makes of the start of each case, if that is an instruction.
fn decoded_by_llvm<const SIZE: usize>(
    release: u8,
    cases: &[[u8; SIZE]],
    target: &'static Target,
) -> Vec<Option<Listed>> {
    // A whole instruction, and harmless as the second half of one, so the next case starts afresh.
    let separator = 0x8000_0000_u32.to_le_bytes().repeat(SIZE / 4 - 1);
    let file = tempfile::NamedTempFile::new().unwrap();
    let bytes: Vec<_> =
        cases.iter().flat_map(|case| case.iter().chain(&separator)).copied().collect();
    std::fs::write(&file, bytes).unwrap();
    let object = assembly(&format!(".incbin {:?}", file.path()), |it| {
        it.clang(format!("clang-{release}")).architecture(target.name)
    });
    let mut lines = objdump_with(release, attributes(target), &object).peekable();
    let start = lines.peek().unwrap().address;
    let firsts = lines.filter(|it| (it.address - start).is_multiple_of(2 * SIZE as u64 - 4));
    let is_valid = |it: &Listed| !it.text.starts_with(".long") && !it.text.contains("/*");
    let decoded: Vec<_> = firsts.map(|it| Some(it).filter(is_valid)).collect();
    assert_eq!(decoded.len(), cases.len());
    decoded
}

/// The encodings of those `lines` that LLVM assembles.
fn assembled_by_llvm<'a>(
    lines: impl Iterator<Item = &'a str>,
    target: &'static Target,
) -> BTreeSet<Vec<u8>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, lines.collect::<Vec<_>>().join("\n")).unwrap();
    let mut assembler =
        Command::new(if target.family.is_rdna() { "llvm-mc-22" } else { "llvm-mc-19" });
    assembler.args(attributes(target));
    assembler.args(["-triple=amdgcn-amd-amdhsa", "-show-encoding", "-mcpu", target.name]);
    let output = String::from_utf8(assembler.arg(file.path()).output().unwrap().stdout).unwrap();
    let lists =
        output.lines().filter_map(|line| line.split_once("encoding: [")?.1.strip_suffix(']'));
    let byte = |text: &str| u8::from_str_radix(&text[2..], 16).unwrap();
    lists.map(|list| list.split(',').map(byte).collect()).collect()
}

fn is_graphics(text: &str) -> bool {
    let images = "load load_mip store store_mip get_resinfo sample sample_d sample_d_g16 sample_l \
                  sample_lz gather4 gather4_l gather4_lz";
    let image = text.split(' ').next().and_then(|name| name.strip_prefix("image_"));
    // A format with no name is printed as a number.
    let has_no_format = text.replace("format:[", "").contains("format:");
    let parts = ["src_lds_direct", " tfe", " lwe", " r128", "_INVALID", "_RESERVED_"];
    ["exp ", "v_interp_", "v_screen_partition_"].iter().any(|it| text.starts_with(it))
        || image.is_some_and(|name| !images.split(' ').any(|it| it == name))
        || image.is_some_and(|name| name.starts_with("sample") || name.starts_with("gather"))
            && text.contains("_MSAA")
        || has_no_format
        || text.contains("_format_") && text.contains("lds")
        || parts.iter().any(|it| text.contains(it))
}

/// Returns the names of the instructions that were decoded.
fn assert_sweep_agrees(target: &'static Target, steps: u32) -> BTreeSet<&'static str> {
    let cases = sweep(target, steps);
    let (mut names, mut wrong, mut refused) = (BTreeSet::new(), Vec::new(), Vec::new());
    for (case, theirs) in cases.iter().zip(decoded_by_llvm(19, &cases, target)) {
        let ours = decode(case, target);
        names.extend(ours.as_ref().map(|it| it.mnemonic()));
        match (ours.map(|it| (it.to_string(), it.size())), theirs) {
            (Ok(ours), Some(theirs)) if (&ours.0, ours.1) == (&theirs.text, theirs.size) => {}
            // LLVM 15 assembles this, and LLVM 19 no longer knows it.
            (Ok((text, _)), None)
                if text.starts_with("v_cndmask_b32_sdwa") && text.contains("sext(") => {}
            // Unlike LLVM 22, it wants room for four registers where a gather of halves fills two.
            (Ok((text, _)), None)
                if text.starts_with("image_gather4") && text.contains(" v[25") => {}
            (Ok(ours), theirs) => wrong.push(format!("{case:02x?} is {ours:?}, not {theirs:?}")),
            (Err(_), None) => {}
            (Err(_), Some(theirs)) if is_graphics(&theirs.text) => {}
            (Err(_), Some(theirs)) => refused.push((case, theirs)),
        }
    }
    // LLVM also prints what it would never write, by dropping bits. Only that may be refused, and a
    // result in a `src_` register, which cannot be written.
    refused.retain(|(_, it)| {
        !it.text.split(' ').nth(1).is_some_and(|first| first.starts_with("src_"))
    });
    let written = assembled_by_llvm(refused.iter().map(|(_, it)| &*it.text), target);
    assert!(!written.is_empty());
    for (case, theirs) in refused.iter().filter(|(case, it)| written.contains(&case[..it.size])) {
        wrong.push(format!("{case:02x?} is refused, but is {theirs:?}"));
    }
    assert!(wrong.is_empty(), "{} differ: {:#?}", wrong.len(), &wrong[..wrong.len().min(40)]);
    names
}

#[test]
fn every_opcode_of_every_encoding_is_decoded_as_llvm_does() {
    let (older, newer) = (assert_sweep_agrees(GFX900, 4), assert_sweep_agrees(GFX906, 48));
    assert!(older.len() > 1000, "{}", older.len());
    assert!(newer.contains("v_dot4_i32_i8") && !older.contains("v_dot4_i32_i8"));
}

#[test]
fn what_is_refused_is_named_with_its_bytes() {
    for (words, said) in [
        (&[0xffff_ffff][..], "the bytes ff ff ff ff are no instruction of gfx906"),
        (&[0xf008_1f00, 0], "the bytes 00 1f 08 f0 00 00 00 00 are a graphics instruction"),
        (&[0x7e00_02ff], "the bytes ff 02 00 7e are an instruction that is cut short"),
        // SDWA of the reserved part 7, on which llvm-objdump crashes.
        (&[0x7e00_02f9, 0x0007_0601], "an operand or modifier that gfx906 does not allow"),
    ] {
        let bytes: Vec<_> = words.iter().flat_map(|word: &u32| word.to_le_bytes()).collect();
        assert_fails(decode(&bytes, GFX906), &[said]);
    }
    // After `s_nop 0`, so at the second word of the kernel.
    let fault =
        offlane_fuzz::kernel(&[1, 0, 0, 0, 0, 0x80, 0xbf, 0xff, 0xff, 0xff, 0xff]).unwrap_err();
    assert_contains(fault, &["ff ff ff ff are no instruction", "at instruction 0x1004"]);
}

#[test]
fn seeded_bytes_are_decoded_or_refused() {
    let mut random = fastrand::Rng::with_seed(0x0ff1a9e);
    for _ in 0..30_000 {
        offlane_fuzz::instruction(&random.u128(..).to_le_bytes()[..random.usize(..13)]);
    }
}

#[test]
fn every_instruction_runs_or_faults_alone_and_in_seeded_company() {
    assert_all_run_or_fault(GFX906, 8);
    assert_all_run_or_fault(Target::named("gfx950").unwrap(), 2);
}

fn assert_all_run_or_fault(target: &'static Target, steps: u32) {
    assert_these_run_or_fault(target, &sweep(target, steps), 4000);
}

fn assert_these_run_or_fault<const SIZE: usize>(
    target: &'static Target,
    cases: &[[u8; SIZE]],
    companies_wanted: usize,
) {
    let mut random = fastrand::Rng::with_seed(0x0ff1a9e);
    let number = Target::models().position(|it| it == target).unwrap() as u8;
    let valid = cases.iter().filter_map(|it| Some(&it[..decode(it, target).ok()?.size()]));
    let valid: Vec<_> = valid.collect();
    let alone = valid.iter().map(|it| it.to_vec());
    let mut companies = Vec::new();
    companies.resize_with(companies_wanted, || {
        [(); 6].map(|()| valid[random.usize(..valid.len())]).concat()
    });
    let (mut finished, mut strayed) = (0, 0);
    for code in alone.chain(companies) {
        // Other modes of rounding would refuse most arithmetic.
        match offlane_fuzz::kernel(
            &[&[number, random.u8(..) & 0xf0, random.u8(..)], &code[..]].concat(),
        ) {
            Ok(progress) => finished += usize::from(progress == Progress::Finished),
            Err(fault) => strayed += usize::from(matches!(fault.kind, FaultKind::Memory { .. })),
        }
    }
    assert!(
        finished > valid.len() / 2 && strayed > companies_wanted / 4,
        "{finished} and {strayed}"
    );
}
