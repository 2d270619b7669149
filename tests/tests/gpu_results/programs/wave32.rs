//! VOPD, the transposing load and the split barrier, which the cases of single instructions cannot run.

use offlane_tests::jobs::{Argument, Job, Program};

use super::{Setup, with_devices};

const SOURCE: &str = include_str!("../../../opencl/results/wave32.cl");

type Expected = fn(u32) -> [u32; 4];

/// Only the first 32 lanes have an address, so the others may have a wild one.
const IN_WAVES_OF_64: &str = "
    __kernel void transposed(__global ushort *in, __global uint4 *out) {
        size_t item = __builtin_amdgcn_workitem_id_x(), at = item < 32 ? item : -1ul << 40;
        short4 halves = __builtin_amdgcn_global_load_tr_b128_v4i16((__global short4 *)in + 2 * at);
        int bytes = __builtin_amdgcn_global_load_tr_b64_i32((__global int *)in + 2 * at);
        out[item] = (uint4)(as_uint2(halves), bytes, 0);
    }";

/// Two halves of an item's column, from the row `first` on.
fn halves(item: u32, first: u32) -> u32 {
    (0..2).map(|row| (8 * (item / 8 * 8 + first + row) + item % 8) << (16 * row)).sum()
}

/// Four bytes, likewise.
fn bytes(item: u32, first: u32) -> u32 {
    let byte = |at: u32| (at / 2).to_le_bytes()[at as usize % 2];
    u32::from_le_bytes([0, 1, 2, 3].map(|row| byte(8 * (item / 8 * 8 + first + row) + item % 8)))
}

#[track_caller]
fn assert_gives(program: &dyn Program, name: &str, expected: Expected) {
    let arguments =
        vec![Argument::input(&Vec::from_iter(0..512_u16)), Argument::output(&[0_u32; 256])];
    let outputs = program.run(&Job::linear(name, 64, 64, arguments)).unwrap();
    let found: Vec<[u32; 4]> = bytemuck::pod_collect_to_vec(&outputs[0]);
    assert_eq!(found, Vec::from_iter((0..64).map(expected)), "{name}");
}

#[test]
fn pairs_transposing_loads_and_split_barriers_work_on_gfx12() {
    with_devices(|| {
        let program = Setup(22, 2, "gfx1201").load(SOURCE, &[]);
        let kernels: [(&str, Expected); 4] = [
            ("dual", |item| [2 * (item + 100), 8, 100, item + 100]),
            ("transposed", |item| [0, 2, 4, 6].map(|row| halves(item, row))),
            ("transposed_bytes", |item| [bytes(item, 0), bytes(item, 4), 0, 0]),
            ("split_barrier", |item| [item ^ 32, (item < 32).into(), 0, 0]),
        ];
        kernels.into_iter().for_each(|(name, expected)| assert_gives(&*program, name, expected));
        assert_gives(
            &*Setup(22, 2, "gfx1201/64").load(IN_WAVES_OF_64, &[]),
            "transposed",
            |item| {
                let (item, first) = (item % 32, item / 32 * 4);
                [halves(item, first), halves(item, first + 2), bytes(item, first), 0]
            },
        );
    });
}
