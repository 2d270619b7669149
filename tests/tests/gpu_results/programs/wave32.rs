//! VOPD, the transposing load and the split barrier, which the cases of single instructions cannot run.

use offlane_tests::jobs::{Argument, Job};

use super::{Setup, with_devices};

const SOURCE: &str = include_str!("../../../opencl/results/wave32.cl");

type Expected = fn(u32) -> [u32; 4];

#[test]
fn pairs_transposing_loads_and_split_barriers_work_on_gfx12() {
    with_devices(|| {
        let program = Setup(22, 2, "gfx1201").load(SOURCE, &[]);
        let kernels: [(&str, Expected); 3] = [
            ("dual", |item| [2 * (item + 100), 8, 100, item + 100]),
            ("transposed", |item| {
                let half = |index: u32| 8 * (item / 8 * 8 + index) + item % 8;
                [0, 2, 4, 6].map(|index| half(index) | half(index + 1) << 16)
            }),
            ("split_barrier", |item| [item ^ 32, (item < 32).into(), 0, 0]),
        ];
        for (name, expected) in kernels {
            let arguments =
                vec![Argument::input(&Vec::from_iter(0..512_u16)), Argument::output(&[0_u32; 256])];
            let outputs = program.run(&Job::linear(name, 64, 64, arguments)).unwrap();
            let found: Vec<[u32; 4]> = bytemuck::pod_collect_to_vec(&outputs[0]);
            assert_eq!(found, Vec::from_iter((0..64).map(expected)), "{name}");
        }
    });
}
