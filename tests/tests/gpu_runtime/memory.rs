//! Pools, copies, and the variables of loaded code.

use offlane_hsa::{Condition, Executable, Grain};
use offlane_tests::{MOMENT, PATIENCE, alone, assert_contains, assert_fails, isolated};

use crate::{Gpu, KERNELS, ONE, said_by, status};

#[test]
fn kernels_reach_every_pool() {
    let gpu = Gpu::new();
    let pools = [Grain::Fine, Grain::Kernarg, Grain::Coarse].map(|grain| gpu.pool(grain));
    for pool in pools.into_iter().chain(gpu.agent.memory()) {
        let (from, to) = (pool.upload(&[17_u32]).unwrap(), pool.zeros::<u32>(1).unwrap());
        assert!(to.address().is_multiple_of(4096));
        gpu.run("copy", ONE, &[to.address(), from.address()]).unwrap();
        assert_eq!(to.to_vec().unwrap(), [17]);
    }
    assert_fails(gpu.agent.pool(Grain::Group).unwrap().allocate::<u8>(1), &["INVALID_ALLOCATION"]);
}

#[test]
fn memory_is_committed_when_it_is_touched_and_given_back_when_it_is_freed() {
    isolated("OFFLANE_GPU_MEMORY=64G", || {
        let (gpu, resident) = (Gpu::new(), || status("VmRSS") >> 10);
        let (pool, before) = (gpu.agent.memory().unwrap(), resident());
        let vast = pool.allocate::<u32>(12 << 30).unwrap();
        gpu.run("store", ONE, &[vast.address() + (48 << 30) - 4, 1]).unwrap();
        assert!(resident() < before + 16);
        let touched = [1 << 20; 32].into_iter().chain([32 << 20]);
        let touched: Vec<_> = touched.map(|bytes| pool.zeros::<u8>(bytes).unwrap()).collect();
        assert!(resident() >= before + 60);
        drop(touched);
        // The last 16 MiB of small blocks stay reachable.
        assert!(resident() < before + 16 + 16);
    });
}

#[test]
fn a_small_block_stays_reachable_for_a_while_after_it_is_freed() {
    let said = said_by(&mut alone("", || {
        let gpu = Gpu::new();
        let (pool, out) = (gpu.agent.memory().unwrap(), gpu.zeros(1));
        let read = |address| gpu.run("copy", ONE, &[out.address(), address]);
        let small = pool.upload(&[17_u32]).unwrap().address();
        let large = pool.allocate::<u8>(3 << 20).unwrap().address();
        assert!(read(large).is_err());
        (0..15).for_each(|_| drop(pool.allocate::<u8>(1 << 20)));
        read(small).unwrap();
        assert_eq!(out.to_vec().unwrap(), [17]);
        drop(pool.allocate::<u8>(1 << 20));
        assert!(read(small).is_err());
    }));
    assert_eq!(said.matches("which has been freed").count(), 2, "{said}");
}

#[test]
fn a_load_shortly_after_a_small_block_gives_zero() {
    isolated("", || {
        let gpu = Gpu::new();
        let (pool, out) = (gpu.agent.memory().unwrap(), gpu.zeros(1));
        let read = |address| gpu.run("copy", ONE, &[out.address(), address]);
        let (small, large) =
            (pool.upload(&[17_u32]).unwrap(), pool.allocate::<u8>(3 << 20).unwrap());
        for (offset, value) in [(0, 17), (4096, 0), (0, 17), (4092 + (64 << 10), 0)] {
            read(small.address() + offset).unwrap();
            assert_eq!(out.to_vec().unwrap(), [value]);
        }
        assert!(read(large.address() + (3 << 20)).is_err());
    });
}

#[test]
fn a_full_gpu_refuses_until_something_is_freed() {
    let said = said_by(&mut alone("OFFLANE_GPU_MEMORY=8M", || {
        let pool = Gpu::new().agent.memory().unwrap();
        let first = pool.allocate::<u8>(6 << 20).unwrap();
        (0..3).for_each(|_| assert_fails(pool.allocate::<u8>(3 << 20), &["OUT_OF_RESOURCES"]));
        drop(first);
        pool.allocate::<u8>(8 << 20).unwrap();
    }));
    assert_contains(&said, &["3 MiB", "2 MiB of 8 MiB free", "OFFLANE_GPU_MEMORY"]);
    assert_eq!(said.lines().count(), 1);
}

#[test]
fn a_copy_waits_for_its_signals_even_those_of_a_later_copy() {
    let gpu = Gpu::new();
    for count in [1, 1 << 18] {
        let values = Vec::from_iter(1..=count as u32);
        let source = gpu.pool(Grain::Fine).upload(&values).unwrap();
        let [first, second, third] = [(); 3].map(|()| gpu.zeros(count));
        let [go, arrived, passed, done] = [(); 4].map(|()| gpu.signal(1));
        // SAFETY: everything lives until the last copy is done.
        unsafe {
            third.start_copy_from(&second, &[&passed], &done).unwrap();
            second.start_copy_from(&first, &[&arrived], &passed).unwrap();
            first.start_copy_from(&source, &[&go], &arrived).unwrap();
        }
        assert_eq!(arrived.wait(Condition::DONE, Some(MOMENT)), None);
        go.store(0);
        assert_eq!(done.wait(Condition::DONE, Some(PATIENCE)), Some(0));
        assert!(third.to_vec().unwrap() == values);
    }
}

#[test]
fn variables_are_initialised_relocated_and_each_executables_own() {
    let (gpu, other) = (Gpu::new(), Gpu::new());
    let follow = |gpu: &Gpu| {
        let out = gpu.zeros(1);
        gpu.run("follow", ONE, &[out.address(), 1]).unwrap();
        out.to_vec().unwrap()[0]
    };
    assert_eq!([follow(&gpu), follow(&gpu)], [37, 38]);
    let (table, mut pointer) = (gpu.code.variable("table").unwrap(), [0_u64]);
    gpu.code.variable("chosen").unwrap().read(&mut pointer).unwrap();
    assert_eq!((table.size(), pointer), (16, [table.address() + 8]));
    table.write(&[0, 0, 100]).unwrap();
    assert_eq!([follow(&gpu), follow(&other)], [109, 37]);
}

#[test]
fn a_kernel_may_write_a_constant_as_hips_copies_do() {
    let gpu = Gpu::new();
    let (fixed, mut found) = (gpu.code.variable("fixed").unwrap(), [0_u32; 2]);
    gpu.run("store", ONE, &[fixed.address(), 9]).unwrap();
    fixed.read(&mut found).unwrap();
    assert_eq!(found, [9, 7]);
}

#[test]
fn a_damaged_code_object_is_refused_with_the_reason() {
    let said = said_by(&mut alone("", || {
        let gpu = Gpu::new();
        for bytes in [&KERNELS[..KERNELS.len() / 2], b"kernel void f() {}"] {
            assert_fails(Executable::load(&gpu.agent, bytes), &["INVALID_CODE_OBJECT"]);
        }
    }));
    assert_eq!(said.matches("offlane: cannot load a code object").count(), 2, "{said}");
}

#[test]
fn a_variable_outside_its_image_is_not_shown() {
    let object = offlane_code_object::CodeObject::parse(KERNELS).unwrap();
    let table = object.variables().find(|it| it.name == "table").unwrap();
    let entry = [table.address, table.size].map(u64::to_le_bytes).concat();
    let mut damaged = KERNELS.to_vec();
    damaged[KERNELS.windows(16).position(|it| it == entry).unwrap() + 4] = 1;
    let code = Executable::load(&Gpu::new().agent, &damaged).unwrap();
    assert_fails(code.variable("table"), &["no variable"]);
}
