//! Kernels and packets that go wrong. Each test runs alone, so that its report can be read.

use offlane_hsa::sys::*;
use offlane_hsa::{Error, Fault, Grid, Packet, Result};
use offlane_tests::{alone, assert_contains, isolated};

use crate::{Gpu, ONE, said_by, submit};

#[track_caller]
fn fault(result: Result<()>) -> Fault {
    match result {
        Err(Error::Fault(fault)) => *fault,
        other => panic!("expected a fault, got {other:?}"),
    }
}

/// The address and the reason of a memory fault's event.
#[track_caller]
fn bad_access(result: Result<()>) -> (u64, u32) {
    let Fault { status, memory, .. } = fault(result);
    assert_eq!(status.code, HSA_STATUS_ERROR_MEMORY_FAULT);
    memory.map(|access| (access.address, access.reasons)).expect("an event")
}

/// The address of a kernel's first instruction.
fn entry_of(gpu: &Gpu, name: &str) -> u64 {
    let object = offlane_code_object::CodeObject::parse(crate::KERNELS).unwrap();
    let table = object.variables().find(|it| it.name == "table").unwrap();
    let kernel = object.kernels().iter().find(|it| it.name == name).unwrap();
    gpu.code.variable("table").unwrap().address() - table.address + kernel.descriptor.entry()
}

const ABSENT: u32 = HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT;

#[test]
fn the_hosts_memory_is_neither_written_nor_read() {
    let said = said_by(&mut alone("", || {
        let (gpu, host) = (Gpu::new(), vec![7_u32; 4096]);
        let (address, grid, cells) = (host.as_ptr() as u64, Grid::linear(64, 64), gpu.zeros(64));
        assert_eq!(bad_access(gpu.run("store", grid, &[address, 1])), (address, ABSENT));
        assert_eq!(bad_access(gpu.run("copy", grid, &[cells.address(), address])).0, address);
        assert!(std::hint::black_box(host) == [7; 4096] && cells.to_vec().unwrap() == [0; 64]);
    }));
    let parts = ["GPU memory fault in kernel store", "global_store_dword", "OFFLANE_GPU_APU=1"];
    assert_contains(said, &parts);
}

#[test]
fn an_apu_reaches_what_the_host_has_mapped_and_no_more() {
    static CONSTANT: u32 = 3;
    let mut command = alone("", || {
        let (gpu, mut host) = (Gpu::new(), vec![0_u32; 1]);
        let (variable, constant) = (host.as_mut_ptr() as u64, &raw const CONSTANT as u64);
        gpu.run("copy", ONE, &[variable, constant]).unwrap();
        assert_eq!(std::hint::black_box(host), [3]);
        let read_only = HSA_AMD_MEMORY_FAULT_READ_ONLY;
        assert_eq!(bad_access(gpu.run("store", ONE, &[constant, 1])), (constant, read_only));
        let cell = gpu.zeros(1024);
        for address in [8, cell.address() + 4096] {
            assert_eq!(bad_access(gpu.run("store", ONE, &[address, 1])), (address, ABSENT));
        }
    });
    said_by(command.env("OFFLANE_GPU_APU", "1"));
    said_by(command.env("OFFLANE_GPU_APU", "0").env("OFFLANE_GPUS", "igpu"));
}

#[test]
fn a_report_names_the_nearest_allocation() {
    let said = said_by(&mut alone("", || {
        let gpu = Gpu::new();
        let (cells, neighbour) = (gpu.zeros(1024), gpu.zeros(1024));
        let start = cells.address();
        let overrun = gpu.run("store", Grid::linear(1025, 64), &[start, 1]);
        assert_eq!(bad_access(overrun), (start + 4096, ABSENT));
        assert_eq!(neighbour.to_vec().unwrap(), [0; 1024]);
        drop(cells);
        // A freed block is out of reach only once others have taken its place.
        (0..8).for_each(|_| drop(gpu.agent.memory().unwrap().allocate::<u8>(2 << 20)));
        let code = entry_of(&gpu, "store");
        for (address, reason) in
            [(start + 8, ABSENT), (16, ABSENT), (code, HSA_AMD_MEMORY_FAULT_READ_ONLY)]
        {
            assert_eq!(bad_access(gpu.run("store", ONE, &[address, 1])), (address, reason));
        }
    }));
    assert_contains(
        said,
        &[
            "0 bytes after the device allocation of 4096 bytes",
            "work-group (16, 0, 0)",
            "8 bytes into the device allocation",
            "which has been freed",
            "null pointer",
            "read-only segment",
        ],
    );
}

#[test]
fn freeing_memory_under_a_running_kernel_makes_it_fault() {
    isolated("", || {
        let gpu = Gpu::new();
        let (queue, count) = (gpu.queue(), gpu.counter());
        let address = count.0.address();
        let launch = gpu.start(&queue, "meet", ONE, &[address, 2, 0]);
        offlane_tests::eventually(|| count.load(std::sync::atomic::Ordering::SeqCst) == 1);
        drop(count);
        assert_eq!(bad_access(queue.wait(&launch.done)), (address, ABSENT));
    });
}

#[test]
fn a_fault_stops_its_own_queue_and_no_other() {
    let said = said_by(&mut alone("", || {
        let gpu = Gpu::new();
        let (bystander, cell) = (gpu.queue(), gpu.zeros(1));
        for (kernel, code) in [
            ("trap", HSA_STATUS_ERROR_EXCEPTION),
            ("garbage", HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION),
        ] {
            let queue = gpu.queue();
            let failing = gpu.start(&queue, kernel, Grid::linear(1 << 30, 64), &[]);
            let (packet, later) = gpu.prepare("store", ONE, &[cell.address(), 1]);
            submit(&queue, packet.in_order());
            assert_eq!(fault(queue.wait(&later.done)).status.code, code);
            assert_eq!((failing.done.load(), cell.to_vec().unwrap()), (1, vec![0]));
        }
        bystander.wait(&gpu.start(&bystander, "store", ONE, &[cell.address(), 2]).done).unwrap();
        assert_eq!(cell.to_vec().unwrap(), [2]);
    }));
    assert_contains(&said, &["in kernel trap", "`s_trap 2`", "in kernel garbage", "98 ba dc fe"]);
    assert_eq!(said.matches("GPU fault").count(), 2);
}

#[test]
fn a_malformed_packet_is_refused_with_the_reason() {
    isolated("", || {
        let gpu = Gpu::new();
        let (kernel, done) = (gpu.code.kernel("trap").unwrap(), gpu.signal(1));
        let dispatch = |grid, lds| Packet::dispatch(&kernel, grid, 0, lds).completing(&done);
        let (format, no_signal) =
            (HSA_STATUS_ERROR_INVALID_PACKET_FORMAT, HSA_STATUS_ERROR_INVALID_SIGNAL);
        let unknown_kernel = [0x1_0002 | 1 << 32 | 1 << 48, 1 | 1 << 32, 0, 0, 0x1234, 0, 0, 0];
        for (packet, code, words) in [
            (dispatch(Grid::linear(2048, 2048), 0), format, "2048"),
            (dispatch(Grid::linear(64, 0), 0), format, "cannot launch trap"),
            (dispatch(ONE, 65_537), format, "65537"),
            (Packet::from([99, 0, 0, 0, 0, 0, 0, 0]), format, "99 is no type of packet"),
            (Packet::from([4, 0, 0, 0, 0, 0, 0, 0]), format, "needs a soft queue"),
            (Packet::from([3, 0x40, 0, 0, 0, 0, 0, 0]), no_signal, "waits for 0x40"),
            (Packet::from([3, 0, 0, 0, 0, 0, 0, 0x40]), no_signal, "completion signal 0x40"),
            (unknown_kernel.into(), HSA_STATUS_ERROR_INVALID_CODE_OBJECT, "0x1234 is no kernel"),
        ] {
            let queue = gpu.queue();
            submit(&queue, packet);
            let status = fault(queue.wait(&done)).status;
            assert_contains(&status, &[words]);
            assert_eq!(status.code, code);
        }
    });
}
