//! Kernels that launch tasks, from Rust.

#![allow(unsafe_code)]

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use atmi::{Backend, Kernel, Launch, Runtime};
use offlane_tests::assert_fails;
use offlane_tests::code_objects::opencl;

const KERNELS: &str = "
    __kernel void chain(__global uint *count, uint left) {
        struct { __global uint *count; uint left; } next = {count, left - 1};
        ++*count;
        if (left > 1) atmi_enqueue(atmi_request(0, ATMI_ON_ANY, 1), &next, sizeof next);
    }

    __kernel void fan(ulong size) {
        struct { uchar one; uint item; } arguments = {1, get_global_id(0)};
        atmi_enqueue(atmi_request(0, ATMI_ON_ANY, 2), &arguments, size);
    }
";

fn emulated() -> Runtime {
    Runtime::builder().backend(Backend::Emulated).cpu_workers(2).kernel_types(1).start().unwrap()
}

fn load(runtime: &Runtime, name: &str) -> Kernel {
    let code = opencl(&[atmi::ENQUEUE_HEADER, KERNELS].concat(), |build| build);
    runtime.load(&code).unwrap().kernel(name).unwrap()
}

#[test]
fn the_manuals_kernel_launches_itself_in_every_version() {
    let manual = include_str!("../../../docs/rust/enqueue.md");
    let source = manual.split(['`']).find_map(|block| block.strip_prefix("c\n")).unwrap();
    let source = source.replace("#include <atmi_enqueue.h>", atmi::ENQUEUE_HEADER);
    for (version, level) in [(2, 2), (3, 0), (4, 2), (5, 0), (6, 2)] {
        let runtime = emulated();
        let code = opencl(&source, |build| build.version(version).optimisation(level));
        let fold = runtime.load(&code).unwrap().kernel("fold").unwrap();
        assert_eq!(runtime.add_kernel_type(&fold).unwrap(), 0);
        let values = runtime.upload(&Vec::from_iter(0..256_u32)).unwrap();
        // SAFETY: each launch stays within the first 2n values.
        let call = unsafe { fold.call(Launch::linear(128), &[&values, &128_u32]) };
        runtime.scope(|scope| scope.spawn(call?)).unwrap();
        assert_eq!(values.to_vec().unwrap()[0], 255 * 128, "version {version}");
    }
}

#[test]
fn a_long_line_of_descendants_keeps_the_first_ones_buffers() {
    let runtime = emulated();
    let chain = load(&runtime, "chain");
    runtime.add_kernel_type(&chain).unwrap();
    assert_fails(runtime.add_kernel_type(&chain), &["`chain`", "ATMI_MAX_KERNEL_TYPES"]);
    let (kept, dropped) = (runtime.zeros::<u32>(1).unwrap(), runtime.zeros::<u32>(1).unwrap());
    // SAFETY: the kernel touches one number.
    let calls =
        [&kept, &dropped].map(|it| unsafe { chain.call(Launch::linear(1), &[it, &300_u32]) });
    drop(dropped);
    runtime.scope(|scope| calls.into_iter().try_for_each(|it| scope.spawn(it?).map(drop))).unwrap();
    assert_eq!(kept.to_vec().unwrap(), [300]);
}

#[test]
fn closures_are_launched_by_the_thousand_and_their_panics_fail_the_kernel() {
    let (runtime, sum) = (emulated(), Arc::new(AtomicU64::new(0)));
    let (fan, mut add, total) = (load(&runtime, "fan"), Kernel::new("add", &[1, 4]), sum.clone());
    let closure = move |item: &atmi::Item<'_>| {
        let (one, number) = (item.value::<u8>(0)?, item.value::<u32>(1)?);
        assert!(number < 20_000, "one too many");
        total.fetch_add(u64::from(one) + u64::from(number), Relaxed);
        Ok::<_, atmi::Error>(())
    };
    add.add_cpu(0, closure).unwrap();
    runtime.add_kernel_type(&add).unwrap();
    let run = |items| {
        // SAFETY: the kernel reads its own struct.
        let call = unsafe { fan.call(Launch::linear(items), &[&8_u64]) }?;
        runtime.wait(runtime.group().spawn(call)?)
    };
    run(20_000).unwrap();
    assert_eq!(sum.load(Relaxed), 20_000 * 20_001);
    let error = run(20_001).unwrap_err();
    assert!(matches!(error, atmi::Error::Failed(_)), "{error}");
    assert_fails(Err::<(), _>(error), &["`add` panicked: one too many"]);
}
