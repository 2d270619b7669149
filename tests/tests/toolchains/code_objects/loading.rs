//! Symbols, segments and relocations.

use offlane_code_object::{CodeObject, LoadError};
use offlane_tests::code_objects::{assembly, sample};

use super::made_by;

const BASE: u64 = 0x7f12_3456_0000;

fn loaded(object: &CodeObject<'_>, outside: Option<u64>) -> Result<Vec<u8>, LoadError> {
    let mut image = vec![0; object.image_size() as usize];
    object.load(&mut image, BASE, |name| outside.filter(|_| name == "outside")).map(|()| image)
}

#[test]
fn variables_and_descriptors_lie_where_their_symbols_say() {
    for version in 2..=6 {
        let object = CodeObject::parse(sample(version)).unwrap();
        let image = loaded(&object, None).unwrap();
        let at = |address: u64, size: usize| &image[address as usize..][..size];
        let variable = |name| object.variables().find(|it| it.name == name).unwrap();
        let [counter, pointer, table, zeros] =
            ["counter", "to_counter", "table", "zeros"].map(variable);
        assert_eq!(at(counter.address, 4), 7_i32.to_le_bytes());
        assert_eq!(at(pointer.address, 8), (BASE + counter.address).to_le_bytes());
        assert_eq!(at(zeros.address, zeros.size as usize), [0; 4000]);
        assert_eq!([counter.exported, counter.writable], [true; 2]);
        assert_eq!([table.exported, table.writable], [false; 2]);

        let descriptor = object.kernel("empty").unwrap().descriptor;
        assert_eq!(at(descriptor.address, 64), descriptor.bytes);
        let code = object.functions().into_iter().find(|it| it.name == "empty").unwrap();
        let s_endpgm = 0xbf81_0000_u32.to_le_bytes();
        assert_eq!((code.address, code.code), (descriptor.entry(), &s_endpgm[..]));
        assert_eq!(at(code.address, 4), s_endpgm);
    }
}

#[test]
fn undefined_symbols_are_the_callers_to_resolve() {
    let bytes = assembly(".data\n.weak optional\n.quad outside + 4, optional", |it| it);
    let object = CodeObject::parse(&bytes).unwrap();
    let image = loaded(&object, Some(0x1000)).unwrap();
    assert_eq!(image[image.len() - 16..], offlane_fuzz::fields(&[(0x1004, 8), (0, 8)]));
    assert_eq!(loaded(&object, None), Err(LoadError::Undefined { name: "outside".into() }));
}

#[test]
fn an_object_without_sections_or_without_metadata_still_has_its_kernels() {
    let whole = CodeObject::parse(sample(4)).unwrap();
    let bytes = made_by("llvm-objcopy-19 --strip-sections in out", &[("in", sample(4))]);
    let stripped = CodeObject::parse(&bytes).unwrap();
    assert_eq!((stripped.kernels(), stripped.variables().count()), (whole.kernels(), 1));

    let bytes = made_by("llvm-objcopy-19 --remove-section=.note in out", &[("in", sample(4))]);
    assert_eq!(CodeObject::parse(&bytes).unwrap().kernel("mixed").unwrap().group_segment_size, 20);

    let source = "k: s_endpgm\n.globl k\n.protected k\n.rodata\n.p2align 6\n.amdhsa_kernel k
        .amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 1\n.amdhsa_kernarg_size 24
        .amdhsa_group_segment_fixed_size 128\n.end_amdhsa_kernel";
    let bytes = assembly(source, |it| it.flag("-c"));
    let object = CodeObject::parse(&bytes).unwrap();
    let kernel = object.kernel("k.kd").unwrap();
    assert_eq!((&*kernel.name, kernel.kernarg_size, kernel.group_segment_size), ("k", 24, 128));
    assert_eq!(loaded(&object, None), Err(LoadError::Unlinked));
}
