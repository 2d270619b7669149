//! Input that is cut short, damaged, obsolete, or made to cost time and memory.

use offlane_code_object::{ArgumentKind, CodeObject, Error, ErrorKind, Value, scan};
use offlane_fuzz::{fields, object_with_notes};
use offlane_tests::code_objects::sample;
use offlane_tests::{assert_contains, assert_fails};

use super::containers::BUNDLES;
use super::made_by;

fn yaml(text: &str) -> Vec<u8> {
    object_with_notes(2, &[("AMD", 10, text.as_bytes())])
}

fn message_pack(bytes: &[u8]) -> Vec<u8> {
    object_with_notes(4, &[("AMDGPU", 32, bytes)])
}

#[track_caller]
fn first_error(bytes: &[u8]) -> Error {
    scan(bytes).find_map(|found| found.and_then(|it| it.parse().map(drop)).err()).expect("an error")
}

#[test]
fn unknown_keys_and_kinds_are_kept_and_notes_are_merged() {
    let kernel = "Kernels:\n- {Name: k, Colour: red, CodeProps: {Mood: -1}, Args: [
        {Size: 1, Align: 1, ValueKind: Tensor, Rank: 3},
        {Size: 4, Align: 4, ValueKind: HiddenWeather}]}";
    let notes =
        [kernel.as_bytes(), b"Future: [1.5, true]\0", kernel.as_bytes()].map(|it| ("AMD", 10, it));
    let bytes = object_with_notes(2, &[&[("GNU", 10, &b"["[..])], &notes[..]].concat());
    let object = CodeObject::parse(&bytes).unwrap();
    assert_eq!(object.other_metadata().get("Future").unwrap().to_string(), "[1.5, true]");
    let [kernel] = object.kernels() else { panic!("{:?}", object.kernels()) };
    assert_eq!(Value::Map(kernel.other.clone()).to_string(), "{Colour: red, Mood: -1}");
    let [explicit] = kernel.explicit_arguments().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(explicit.kind, ArgumentKind::Other("Tensor".into()));
    assert_eq!(explicit.other.get("Rank"), Some(&Value::Unsigned(3)));
    assert_eq!(kernel.arguments[1].offset, 4);
}

#[test]
fn what_is_too_old_too_new_or_senseless_is_refused_by_name() {
    let argument = |fields| yaml(&format!("Kernels: [{{Name: k, Args: [{{{fields}}}]}}]"));
    for (bytes, part) in [
        (object_with_notes(2, &[("AMD", 7, b"")]), "NT_AMDGPU_HSA_RUNTIME_METADATA_V_1"),
        (object_with_notes(2, &[("AMD", 8, b"")]), "type 8 (NT_AMDGPU_HSA_RUNTIME_METADATA)"),
        (object_with_notes(2, &[("AMD", 1, &[1, 0, 0, 0])]), "saying version 1"),
        (object_with_notes(7, &[]), "offset 0x8: code object version 7"),
        (std::fs::read("/bin/sh").unwrap(), "X86_64"),
        (yaml("Kernels: [{Name: absent}]"), "\"absent\" has no descriptor"),
        (yaml("Kernels: 3"), "`Kernels` of the metadata is not a list"),
        (argument("Size: 4, Align: 0, ValueKind: ByValue"), "`Align` of an argument"),
        (argument("Size: -4, Align: 4, ValueKind: ByValue"), "`Size` of an argument"),
    ] {
        assert_fails(CodeObject::parse(&bytes), &[part]);
    }
}

#[test]
fn a_file_of_another_kind_is_told_what_it_is() {
    for (line, said) in [
        ("pigz < in > out", "unpack it first"),
        ("xz < in > out", "unpack it first"),
        ("cp $SOURCES/kernels.cl out", "but text"),
        ("echo version https://git-lfs.github.com/spec/v1 > out", "git lfs pull"),
        ("clang-15 -c -emit-llvm -x c /dev/null -o out", "LLVM bitcode"),
    ] {
        assert_contains(first_error(&made_by(line, &[("in", sample(4))])), &[said]);
    }
}

#[test]
fn absurd_nesting_and_claims_stop_early_with_an_offset() {
    let laughs = (0..40).map(|it| format!("a{}: &a{0} [*a{it}, *a{it}]\n", it + 1));
    let long_alias = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a, ".repeat(10_000));
    let start = yaml("").len() as u64;
    for (bytes, kind) in [
        (yaml(&"[".repeat(1 << 20)), ErrorKind::Limit),
        (yaml(&"[\"]\", ".repeat(1 << 17)), ErrorKind::Limit),
        (yaml(&"- ".repeat(1 << 12)), ErrorKind::Limit),
        (yaml(&format!("a0: &a0 x\n{}", laughs.collect::<String>())), ErrorKind::Limit),
        (yaml(&long_alias), ErrorKind::Limit),
        (message_pack(&[0x91; 1 << 20]), ErrorKind::Limit),
        (message_pack(&[0x81; 1 << 20]), ErrorKind::Limit),
        // A list, a map and a string that each claim four billion entries.
        (message_pack(b"\xdd\xff\xff\xff\xff\x01"), ErrorKind::Damaged),
        (message_pack(b"\xdf\xff\xff\xff\xff\x01"), ErrorKind::Damaged),
        (message_pack(b"\xdb\xff\xff\xff\xff\x01"), ErrorKind::Damaged),
    ] {
        let error = first_error(&bytes);
        assert_eq!(error.kind(), kind, "{error}");
        assert!((start..start + 20_000).contains(&error.offset()), "{error}");
    }
}

#[test]
fn a_bundle_is_not_believed() {
    let patched = |index: usize, offset: usize, value: (usize, usize)| {
        let mut bytes = BUNDLES[index].clone();
        bytes[offset..][..value.1].copy_from_slice(&fields(&[value]));
        first_error(&bytes)
    };
    assert_contains(patched(0, 24, (usize::MAX, 8)), &["offset 0x20", "table of entries"]);
    assert_contains(patched(1, 4, (9, 2)), &["offset 0x4", "unknown version, 9"]);
    assert_contains(patched(1, 6, (9, 2)), &["offset 0x6", "unknown method, 9"]);
    assert_contains(patched(1, 12, (0xffff_ffff, 4)), &["4294967295 bytes, past the limit"]);
    for index in [1, 3] {
        assert_contains(patched(index, 12, (100, 4)), &["does not decompress to the 100 bytes"]);
    }
}

#[test]
fn whatever_is_cut_short_is_an_error() {
    for whole in [sample(2), sample(5)].into_iter().chain(BUNDLES.iter().map(Vec::as_slice)) {
        for size in (0..80).chain((80..whole.len()).step_by(97)).chain([whole.len() - 1]) {
            first_error(&whole[..size]);
        }
    }
}

#[test]
fn seeded_damage_is_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(0x0ff1a9e);
    for whole in [sample(2), sample(5), &BUNDLES[0], &BUNDLES[1], &BUNDLES[2]] {
        let outcomes = (0..400).map(|_| {
            let mut bytes = whole.to_vec();
            for _ in 0..random.usize(1..4) {
                let size = [1, 1, 2, 4, 8][random.usize(..5)];
                let at = random.usize(..bytes.len() / size) * size;
                let value =
                    [0, 1, usize::MAX, 1 << (8 * size - 1), random.usize(..)][random.usize(..5)];
                bytes[at..][..size].copy_from_slice(&fields(&[(value, size)]));
            }
            offlane_fuzz::file(&bytes)
        });
        assert!(outcomes.sum::<usize>() < 350, "the damage went unnoticed");
        assert_eq!(offlane_fuzz::file(whole), 1);
    }
}
