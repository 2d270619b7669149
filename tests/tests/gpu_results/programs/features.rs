//! The kernels written by hand: memory, atomics, calls, barriers, lanes and the shapes of grids.

use std::collections::HashMap;

use fastrand::Rng;
use offlane_tests::jobs::{Argument, Grid, Job};

use super::{Setup, assert_none, on_pocl, with_devices};

const FEATURES: &str = include_str!("../../../opencl/results/features.cl");
const GRID: &str = include_str!("../../../opencl/results/grid.cl");
const ITEMS: usize = 1024;

fn first_difference(expected: &[u32], actual: &[u8]) -> Option<String> {
    let actual: Vec<u32> = bytemuck::pod_collect_to_vec(actual);
    let at = (0..expected.len()).find(|&at| expected[at] != actual[at])?;
    Some(format!("word {at} is {:#x}, not {:#x}", actual[at], expected[at]))
}

#[test]
fn memory_calls_and_lanes_behave_as_on_pocl() {
    with_devices(|| {
        let (pocl, mut random) = (on_pocl(FEATURES), Rng::with_seed(crate::seeds().start));
        let mut input: Vec<_> = (0..4 * ITEMS).map(|_| random.u32(..)).collect();
        let names = FEATURES.split("\nKERNEL(").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        let mut jobs_for = |lanes: [u32; 2]| {
            // The last two words tell PoCL what the GPU's waves are like.
            input[4 * ITEMS - 2..].copy_from_slice(&lanes);
            let jobs = names.clone().map(|name| {
                let arguments =
                    vec![Argument::input(&input), Argument::output(&[0_u32; 16 * ITEMS])];
                let job = Job::linear(name, ITEMS, 256, arguments);
                let expected: Vec<u32> = bytemuck::pod_collect_to_vec(&pocl.run(&job).unwrap()[0]);
                assert!(
                    expected.iter().filter(|&&word| word != 0).count() >= ITEMS,
                    "{name} does little"
                );
                (job, expected)
            });
            jobs.collect::<Vec<_>>()
        };
        let (mut all_jobs, mut failures) = (HashMap::new(), Vec::new());
        for setup in Setup::all_or(&[
            Setup(15, 0, "gfx906"),
            Setup(19, 1, "gfx900"),
            Setup(15, 2, "gfx900"),
            Setup(19, 3, "gfx906"),
            Setup(19, 1, "gfx908"),
            Setup(19, 2, "gfx90a"),
            Setup(19, 0, "gfx942"),
            Setup(22, 1, "gfx1030"),
            Setup(22, 2, "gfx1100"),
            Setup(19, 1, "gfx1100/64"),
            Setup(22, 0, "gfx1151"),
            Setup(22, 3, "gfx1201"),
            Setup(19, 2, "gfx1201/64"),
        ]) {
            let program = setup.load(FEATURES, &[]);
            let jobs = all_jobs.entry(setup.lanes()).or_insert_with(|| jobs_for(setup.lanes()));
            assert!(jobs.len() >= 6);
            for (job, expected) in jobs {
                let outcome =
                    program.run(job).map(|outputs| first_difference(expected, &outputs[0]));
                let failure = outcome.unwrap_or_else(|fault| Some(fault.to_string()));
                failures.extend(failure.map(|what| format!("{setup}: {}: {what}", job.kernel)));
            }
        }
        assert_none(&failures);
    });
}

/// What grid.cl should write. PoCL has no partial work-groups.
fn places(Grid { items, group }: Grid) -> Vec<u32> {
    let note = |index: u32| {
        let position = [index % items[0], index / items[0] % items[1], index / items[0] / items[1]];
        let axes = [0, 1, 2].map(|axis| {
            let (id, full, all) = (position[axis], u32::from(group[axis]), items[axis]);
            [id % full, id / full, full.min(all - id / full * full), all.div_ceil(full)]
        });
        axes.into_iter().flatten().chain([axes.iter().map(|axis| axis[2]).product()])
    };
    (0..items.iter().product()).flat_map(note).collect()
}

#[test]
fn every_work_item_of_a_ragged_grid_runs_once_and_knows_its_place() {
    with_devices(|| {
        let mut random = Rng::with_seed(crate::seeds().start);
        let fixed =
            [([15, 1, 1], [64, 1, 1]), ([513, 1, 1], [256, 1, 1]), ([1, 70, 5], [1, 64, 4])];
        let any = (0..30).map(|_| {
            let group = [random.u16(1..=9), random.u16(1..=7), random.u16(1..=4)];
            (group.map(|size| random.u32(1..=3 * u32::from(size))), group)
        });
        let grids: Vec<_> =
            fixed.into_iter().chain(any).map(|(items, group)| Grid { items, group }).collect();
        let mut failures = Vec::new();
        for setup in Setup::all_or(&[
            Setup(15, 2, "gfx906"),
            Setup(19, 1, "gfx900"),
            Setup(19, 2, "gfx942"),
            Setup(22, 1, "gfx1100"),
            Setup(22, 2, "gfx1201"),
        ]) {
            let program = setup.load(GRID, &[]);
            for &grid in &grids {
                let expected = places(grid);
                let job =
                    Job::new("places", grid, vec![Argument::output(&vec![0_u32; expected.len()])]);
                let failure = first_difference(&expected, &program.run(&job).unwrap()[0]);
                failures.extend(failure.map(|what| format!("{setup}: {grid:?}: {what}")));
            }
        }
        assert_none(&failures);
    });
}
