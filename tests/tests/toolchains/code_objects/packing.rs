//! Kernel arguments, against the layouts of C and of LLVM's documentation.

use offlane_code_object::Explicit::{Bytes, Local};
use offlane_code_object::{ArgumentKind, CodeObject, Explicit, Hidden, Kernel};
use offlane_tests::assert_fails;
use offlane_tests::code_objects::{opencl, sample};

const VALUES: [Explicit<'_>; 7] = [
    Bytes(&[1]),
    Bytes(&[2; 8]),
    Local(3),
    Bytes(&[4; 2]),
    Local(80),
    Bytes(&[5; 16]),
    Bytes(&[6; 16]),
];

fn mixed(version: u8) -> Kernel {
    CodeObject::parse(sample(version)).unwrap().kernel("mixed").unwrap().clone()
}

#[test]
fn every_version_gets_its_values_its_local_memory_and_its_hidden_arguments() {
    let mut hidden = Hidden::new([1000, 7, 1], [64, 2, 1]);
    (hidden.global_offset, hidden.dynamic_lds) = ([11, 12, 13], 6);
    for version in 2..=6 {
        let (kernel, mut block) = (mixed(version), [0xff; 512]);
        // After the kernel's own 20 bytes and the 6 dynamic ones come the chars, then the doubles.
        assert_eq!(kernel.pack(VALUES, &hidden, &mut block), Ok(32 + 80));
        let explicit = [(1, 8), (0x0202_0202_0202_0202, 8), (26, 4), (0x0404, 4), (32, 8)];
        let mut expected = [offlane_fuzz::fields(&explicit), vec![5; 16], vec![6; 16]].concat();
        if version >= 5 {
            let (counts, sizes) = ([(15, 4), (3, 4), (1, 4)], [(64, 2), (2, 2), (1, 2)]);
            let remainders = [(40, 2), (1, 2), (0, 2)];
            expected.extend(offlane_fuzz::fields(&[counts, sizes, remainders].concat()));
            expected.extend([0; 16]);
        }
        expected.extend(offlane_fuzz::fields(&[(11, 8), (12, 8), (13, 8)]));
        expected.extend((version >= 5).then_some(2));
        expected.resize(kernel.kernarg_size as usize, 0);
        if kernel.takes(&ArgumentKind::HiddenDynamicLdsSize) {
            expected[64 + 120] = 112 - 20;
        }
        expected.resize(512, 0xff);
        assert_eq!(block[..], expected, "version {version}");
    }
}

#[test]
fn each_address_lands_where_the_device_libraries_look_for_it() {
    // Passing the pointer on makes the compiler ask for all of them. Only gfx8 needs the apertures.
    let source = "__kernel void k(__global ulong *out, __local int *l) {
        *out = (ulong)__builtin_amdgcn_implicitarg_ptr(); }";
    let bytes = opencl(source, |it| it.version(5).optimisation(0).architecture("gfx803"));
    let mut hidden = Hidden::default();
    (hidden.hostcall_buffer, hidden.multigrid_sync, hidden.heap) = (1, 2, 3);
    (hidden.private_base, hidden.shared_base, hidden.queue) = (4, 5, 6);
    let mut block = [0; 16 + 256];
    let object = CodeObject::parse(&bytes).unwrap();
    object.kernels()[0].pack([Bytes(&[0; 8]), Local(0)], &hidden, &mut block).unwrap();
    assert_eq!([80, 88, 96, 192, 196, 200].map(|offset| block[16 + offset]), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn printf_has_its_formats_and_its_buffer() {
    let source = r#"__kernel void k(long x) { printf("x: %d, %ld\n", (int)get_local_id(0), x); }"#;
    for (version, offset) in [(4, 8 + 24), (5, 8 + 72), (6, 8 + 72)] {
        let bytes = opencl(source, |it| it.version(version).optimisation(0));
        let object = CodeObject::parse(&bytes).unwrap();
        let [it] = object.printf_formats() else { panic!("{:?}", object.printf_formats()) };
        assert_eq!((it.id, &*it.argument_sizes, &*it.format), (1, &[4, 8][..], "x: %d, %ld\n"));
        let (mut hidden, mut block) = (Hidden::default(), [0; 512]);
        hidden.printf_buffer = 9;
        object.kernels()[0].pack([Bytes(&[0; 8])], &hidden, &mut block).unwrap();
        assert_eq!(block.iter().position(|&byte| byte == 9), Some(offset));
    }
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    let kernel = mixed(4);
    let with = |index: usize, value| {
        let mut values = VALUES;
        values[index] = value;
        kernel.check(values)
    };
    assert_fails(
        with(3, Bytes(&[0; 4])),
        &["argument 3 (`short y`) of kernel `mixed` has 2 bytes"],
    );
    assert_fails(with(2, Bytes(&[0; 4])), &["`char* bytes`", "give it a size"]);
    assert_fails(with(1, Local(8)), &["`float* in`", "give it a value"]);
    assert_fails(with(4, Local(u32::MAX)), &["more than 4 GiB"]);
    assert_fails(
        kernel.check(VALUES.into_iter().take(6)),
        &["takes 7", "given 6", "`Padded padded`"],
    );
    assert_fails(kernel.check([VALUES; 2].concat()), &["takes 7 arguments but was given 14"]);
    assert_fails(kernel.pack(VALUES, &Hidden::default(), &mut [0; 64]), &["120 bytes, not 64"]);
}
