//! Bundles, and what HIP, clang's OpenMP and GCC put into programs.

use std::sync::LazyLock;

use offlane_code_object::{Container, ErrorKind, scan, targets};
use offlane_fuzz::{fields, object_with_notes};
use offlane_tests::code_objects::sample;

use super::{id, made_by};
use crate::decoder::assert_decodes_as_llvm;

fn bundle(flag: &str) -> Vec<u8> {
    let gpu = "hipv4-amdgcn-amd-amdhsa--gfx906";
    let line = format!(
        "clang-offload-bundler-19 --type=o {flag} --targets=host-x86_64-unknown-linux-gnu,{gpu} \
         --input=/dev/null --input=in --output=out"
    );
    made_by(&line, &[("in", sample(4))])
}

/// The sample in a plain bundle, then in one of each header version and method. Clang 19 writes
/// only version 2 with zstd, so the others are its stream, or zlib's, under a header of ours.
pub(super) static BUNDLES: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
    let (plain, from_clang) = (bundle(""), bundle("--compress"));
    let zlib = made_by("pigz --zlib < in > out", &[("in", &plain)]);
    let mut all = vec![plain.clone(), from_clang.clone()];
    for (method, stream) in [(0, &zlib[..]), (1, &from_clang[24..])] {
        for (version, sizes) in [
            (1, &[(plain.len(), 4)][..]),
            (2, &[(24 + stream.len(), 4), (plain.len(), 4)]),
            (3, &[(32 + stream.len(), 8), (plain.len(), 8)]),
        ] {
            let start = fields(&[(version, 2), (method, 2)]);
            all.push([b"CCOB", &start[..], &fields(sizes), &[0; 8], stream].concat());
        }
    }
    all
});

/// Each object's target and container, with its kernels' names.
fn listed(bytes: &[u8]) -> Vec<String> {
    let describe = |found: offlane_code_object::Found<'_>| {
        let mut names: Vec<_> =
            found.parse().unwrap().kernels().iter().map(|it| it.name.clone()).collect();
        names.sort();
        format!("{} {:?} {}", found.target(), found.container(), names.join(" "))
    };
    scan(bytes).map(|found| describe(found.unwrap())).collect()
}

fn is_only_intermediate(bytes: &[u8]) -> bool {
    let mut objects = scan(bytes);
    objects.next().is_none() && objects.saw_intermediate_code()
}

#[test]
fn every_kind_of_bundle_gives_its_object_back_also_in_a_row_and_in_a_programs_data() {
    let in_a_row = BUNDLES.join(&[0; 5][..]);
    let data = r#".section .rodata; .ascii "__CLANG_OFFLOAD_BUNDLE__ CCOB \177ELF"; .incbin "in""#;
    let embedded =
        made_by("cc -c data.s -o out", &[("data.s", data.as_bytes()), ("in", &in_a_row)]);
    for file in [in_a_row, embedded] {
        let found: Vec<_> = scan(&file).map(Result::unwrap).collect();
        assert_eq!(found.len(), BUNDLES.len());
        assert!(found.iter().all(|it| it.bytes() == sample(4)));
        assert_eq!(found[1].container(), Container::CompressedBundle);
    }
}

#[test]
fn objects_that_were_joined_are_all_found() {
    let joined = [sample(2), b"junk", sample(5), sample(4), b"\n"].concat();
    let found: Vec<_> = scan(&joined).map(|it| it.unwrap().parse().unwrap().version()).collect();
    assert_eq!(found, [2, 5, 4]);
}

#[test]
fn an_obsolete_object_in_a_program_does_not_hide_the_next() {
    let both = [&object_with_notes(2, &[("AMD", 8, b"")]), sample(4)].concat();
    let program = made_by("echo '.data; .incbin \"in\"' | as -o out", &[("in", &both)]);
    let outcomes: Vec<_> =
        scan(&program).map(|found| found.map_err(|it| it.kind()).err()).collect();
    assert_eq!(outcomes, [Some(ErrorKind::Unsupported), None]);
}

#[test]
fn hip_code_is_found_in_objects_libraries_and_archives() {
    let hip =
        "clang-19 -O2 -fPIC -nogpuinc -nogpulib --offload-arch=gfx906:xnack- -c $SOURCES/scale.hip";
    let both = made_by(&format!("{hip} --offload-arch=gfx1030 -o out"), &[]);
    let compressed = made_by(&format!("{hip} --offload-compress -o out"), &[]);
    let expected = ["gfx1030 Bundle", "gfx906:xnack- Bundle", "gfx906:xnack- CompressedBundle"]
        .map(|start| format!("{start} _Z5scaleIfEvPT_S0_"));
    assert_eq!(listed(&both), expected[..2]);
    let files = [("a.o", &*both), ("b.o", &compressed), ("odd.txt", b"odd")];
    for line in [
        "cc -shared -Wl,-z,muldefs a.o b.o -o out",
        "as --32 /dev/null -o 32.o; ar rc out odd.txt a.o 32.o b.o",
        "llvm-ar-19 --format=bsd rc inner.a b.o; llvm-ar-19 --format=bsd rc out a.o inner.a",
    ] {
        let file = made_by(line, &files);
        assert_eq!(listed(&file), expected);
        assert_eq!(targets(&file), Ok(vec![id("gfx1030"), id("gfx906:xnack-")]));
    }
    assert!(is_only_intermediate(&made_by(&format!("{hip} -fgpu-rdc -o out"), &[])));
}

#[test]
fn clangs_openmp_has_bitcode_in_an_object_and_machine_code_in_a_program() {
    let clang = "clang-19 -O2 -fopenmp --offload-arch=gfx906 \
                 --rocm-device-lib-path=/usr/lib/x86_64-linux-gnu/amdgcn/bitcode";
    let object = made_by(&format!("{clang} -c $SOURCES/regions.c -o out"), &[]);
    assert!(is_only_intermediate(&object));
    let program = made_by(&format!("{clang} a.o -o out"), &[("a.o", &object)]);
    let [line] = &listed(&program)[..] else { panic!("there should be one object") };
    assert!(line.starts_with("gfx906 OffloadImage "), "{line}");
    assert_eq!(line.matches("__omp_offloading_").count(), 2);
    assert!(assert_decodes_as_llvm(&scan(&program).next().unwrap().unwrap().parse().unwrap()) > 0);
}

#[test]
fn gccs_notes_one_for_each_kernel_are_merged() {
    let gcc = "gcc-12 -O2 -no-pie -fopenmp -foffload=amdgcn-amdhsa \
               -foffload-options=amdgcn-amdhsa=-march=gfx906";
    let object = made_by(&format!("{gcc} -c $SOURCES/regions.c -o out"), &[]);
    assert!(is_only_intermediate(&object));
    let program = made_by(&format!("{gcc} a.o -o out"), &[("a.o", &object)]);
    let names = "_fini_array _init_array main._omp_fn.0 main._omp_fn.1";
    assert_eq!(listed(&program), [format!("gfx906:xnack- Data {names}")]);
    let found = scan(&program).next().unwrap().unwrap();
    assert!(found.parse().unwrap().kernels().iter().all(|it| it.max_workgroup_size.is_some()));
    assert!(assert_decodes_as_llvm(&found.parse().unwrap()) > 10_000);
}
