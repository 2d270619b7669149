//! Passing a limit of the manual gives a refusal that names it, and leaves the rest working.
//!
//! A limit that its layer's own suite meets is not repeated here. A test that uses up something
//! that the whole process has runs alone.

#![allow(unsafe_code)]

use std::process::Command;

use coi::{Convention, Engine, Launch, Pipeline, Program};
use myo_shim::{Heap, Ownership, Shared};
use offlane_code_object::CodeObject;
use offlane_fuzz::{fields, object_with_notes};
use offlane_hsa::{Executable, Packet, Queue, Runtime, Signal, sys};
use offlane_tests::{
    alone, assert_contains, assert_fails, c_compiler, c_library, isolated, output_of,
};
use offload_engine::{Device, Devices, kernel};

const KERNELS: &[u8] = include_bytes!("../gpu_runtime/kernels.hsaco");

fn heap() -> Heap {
    // SAFETY: every device is this program.
    unsafe { Heap::open() }.unwrap()
}

fn hsa() -> Runtime {
    // SAFETY: the table is that of an HSA runtime.
    unsafe { Runtime::new(offlane_gpu_runtime::api()) }.unwrap()
}

/// Makes things until one is refused with `parts`, and says how many were made. Dropping one must
/// make room for another.
#[track_caller]
fn exhaust<T, E: std::fmt::Display>(make: impl Fn() -> Result<T, E>, parts: &[&str]) -> usize {
    let mut made: Vec<_> = std::iter::from_fn(|| make().ok()).collect();
    let count = made.len();
    assert_fails(make().map(drop), parts);
    made.pop();
    assert!(make().is_ok());
    count
}

/// Runs the statements `body` as a C program that must succeed, and returns its standard error.
#[track_caller]
fn said_by_c(headers: &[&str], body: &str, libraries: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("main.c"), folder.path().join("main"));
    std::fs::write(&source, format!("int main(void) {{ {body} }}")).unwrap();
    let headers = ["assert.h", "stdio.h", "string.h"].iter().chain(headers);
    let headers = headers.flat_map(|header| ["-include", header]);
    output_of(c_compiler(&program).args(headers).arg(source).args(libraries));
    said_by(&mut Command::new(program))
}

/// Runs `command` to a successful end, and returns its standard error.
#[track_caller]
fn said_by(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}: {said}", output.status);
    said
}

#[test]
fn devices_in_a_set_and_threads_for_a_copy() {
    assert_eq!(Devices::builder().count(128).build().unwrap().count(), 128);
    assert_fails(Devices::builder().count(129).build(), &["129", "limit is 128"]);
    assert_fails(Device::builder().copy_threads(65).spawn(), &["65", "limit is 64"]);
}

#[test]
fn the_alignment_of_an_element() {
    #[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
    #[repr(C, align(8192))]
    struct Wide([u8; 8192]);

    #[kernel]
    fn count(values: &[Wide]) -> usize {
        values.len()
    }

    // A block may be aligned better than is promised. Of several neighbours, some are not.
    let device = Device::spawn().unwrap();
    let tries: Vec<_> = (0..8)
        .map(|_| (device.zeros::<u8>(4096).unwrap(), device.zeros::<Wide>(1).unwrap()))
        .collect();
    let refusal = tries.iter().map(|(_, wide)| device.run(count(wide))).find(Result::is_err);
    assert_fails(refusal.expect("a refusal"), &["Wide", "limit of 4096"]);
}

#[test]
fn words_names_and_stacks_of_a_process() {
    let process = Program::file(env!("CARGO_BIN_EXE_sink")).spawn(Engine::get(0).unwrap()).unwrap();
    assert_fails(process.load_library("x".repeat(4097)), &["path", "4097", "limit is 4096"]);
    let too_deep = Pipeline::builder().stack_size((1 << 40) + 1).open(&process);
    assert_fails(too_deep, &["stack", "limit is 1099511627776"]);

    let folder = tempfile::tempdir().unwrap();
    let library = process.load_library(c_library(folder.path(), &[])).unwrap();
    let version = library.function("version", Convention::Words).unwrap();
    let mut pipeline = process.pipeline().unwrap();
    assert_fails(pipeline.run(&version, Launch::new().data(&[0; 8 * 1025])), &["at most 1,024"]);
    pipeline.run(&version, Launch::new().data(&[0; 8 * 1024])).unwrap();
}

#[test]
fn a_name_in_cois_c_library() {
    let body = r#"
        char name[257] = {0};
        const char *names[] = {memset(name, 'x', 256)};
        COIENGINE engine; COIPROCESS process; COIFUNCTION function;
        assert(!COIEngineGetHandle(COI_DEVICE_MIC, 0, &engine));
        assert(COIProcessCreateFromMemory(engine, name, name, 1, 0, NULL, 1, NULL, 1, NULL, 0, NULL,
                                          NULL, 0, &process) == COI_OUT_OF_RANGE);
        assert(!COIProcessCreateFromFile(engine, SINK, 0, NULL, 1, NULL, 1, NULL, 0, NULL, &process));
        assert(COIProcessGetFunctionHandles(process, 1, names, &function) == COI_OUT_OF_RANGE);
        name[255] = 0;
        assert(COIProcessGetFunctionHandles(process, 1, names, &function) == COI_DOES_NOT_EXIST);
    "#;
    let folder = tempfile::tempdir().unwrap();
    let sink = folder.path().join("sink");
    output_of(c_compiler(&sink).args(["coi/sink.c", "-rdynamic", "-lcoi_device"]));
    let headers = ["source/COIEngine_source.h", "source/COIProcess_source.h"];
    said_by_c(&headers, body, &[&format!("-DSINK={sink:?}"), "-lcoi_host"]);
}

#[test]
fn names_in_the_shared_heap() {
    isolated("exec", || {
        let value = Shared::new_in(7_u8, heap().default_arena()).unwrap();
        let register = |name: &str| heap().register_variable(name, &value);
        assert_fails(register(&"x".repeat(4097)), &["bytes in a name", "limit is 4096"]);
        let refusal = (0..1025).map(|it| register(&format!("{it:4096}"))).find(Result::is_err);
        assert_fails(refusal.expect("a refusal"), &["registered names", "limit is 4194304"]);
        assert_eq!(*heap().variable::<u8>(&format!("{:4096}", 1000)).unwrap().read().unwrap(), 7);
    });
}

#[test]
fn serialised_handles() {
    isolated("exec", || {
        let value = Shared::new_in(7_u8, heap().default_arena()).unwrap();
        let tickets: Vec<_> = std::iter::from_fn(|| serde_json::to_string(&value).ok()).collect();
        assert_eq!(tickets.len(), 65_536);
        assert_fails(serde_json::to_string(&value), &["serialised handles", "limit is 65536"]);
        serde_json::from_str::<Shared<u8>>(&tickets[0]).unwrap();
        serde_json::to_string(&value).unwrap();
    });
}

#[test]
fn arenas_in_debug_mode() {
    isolated("OFFLANE_MYO_DEBUG=1 exec", || {
        assert_eq!(std::iter::from_fn(|| heap().arena(Ownership::Ours).ok()).count(), 63);
        assert_fails(heap().arena(Ownership::Ours), &["too many arenas", "limit is 64"]);
    });
}

#[test]
fn processes_with_the_shared_heap() {
    isolated("ulimit -n 2048 && exec", || {
        heap();
        assert_eq!(exhaust(Device::spawn, &["shared heap", "limit is 256"]), 255);
    });
}

#[test]
fn functions_and_semaphores_in_myos_c_library() {
    let body = r#"
        MyoSem semaphore;
        for (int count = 0; count < 65536; count++) assert(!myoSemCreate(0, &semaphore));
        assert(myoSemCreate(0, &(MyoSem){0}) == MYO_OUT_OF_RANGE);
        assert(!myoSemDestroy(semaphore) && !myoSemCreate(0, &semaphore));

        for (int count = 0; count <= 4096; count++) {
            char name[16];
            sprintf(name, "f%d", count);
            MyoiHostSharedFptrEntry entry = {name, (void *)main, NULL};
            assert(myoiHostFptrTableRegister(&entry, 1, 0) == (count < 4096 ? MYO_SUCCESS : MYO_OUT_OF_RANGE));
        }
    "#;
    assert_contains(
        said_by_c(&["myo.h"], body, &["-lmyo-client", "-lcoi_host"]),
        &["barriers: the limit is 65536", "shared functions: the limit is 4096"],
    );
}

#[test]
fn an_argument_in_atmis_c_library() {
    let body = "
        atmi_kernel_t kernel;
        assert(!atmi_init(ATMI_DEVTYPE_CPU));
        assert(atmi_kernel_create_empty(&kernel, 1, (size_t[]){(1 << 24) + 1}) == ATMI_STATUS_ERROR);
        assert(!atmi_kernel_create_empty(&kernel, 1, (size_t[]){1 << 24}));
    ";
    let said = said_by_c(&["atmi_runtime.h"], body, &["-latmi_runtime"]);
    assert_contains(said, &["16777217 bytes", "the most is 16777216"]);
}

#[test]
fn the_settings_of_a_task_runtime() {
    let builder = atmi::Runtime::builder;
    assert_fails(builder().cpu_workers(1025).start(), &["1025", "1 to 1024"]);
    assert_fails(builder().gpu_queues(65).start(), &["65", "1 to 64"]);
    assert_fails(builder().queue_size(131_073).start(), &["131073", "1 to 131072"]);
    assert_fails(builder().signals(1_048_577).start(), &["1048577", "1 to 1048576"]);
}

#[test]
fn signals_of_the_emulated_gpu() {
    let said = said_by(&mut alone("exec", || {
        let runtime = hsa();
        assert_eq!(exhaust(|| Signal::new(&runtime, 0), &["OUT_OF_RESOURCES"]), 1 << 20);
    }));
    assert_contains(said, &["1048576 signals exist, which is the limit"]);
}

#[test]
fn queues_of_the_emulated_gpu() {
    let said = said_by(&mut alone("exec", || {
        let gpu = hsa().gpu(0).unwrap();
        assert_eq!(exhaust(|| Queue::new(&gpu, 64), &["OUT_OF_RESOURCES"]), 4096);
    }));
    assert_contains(said, &["4096 queues exist, which is the limit"]);
}

#[test]
fn packets_in_a_queue() {
    let gpu = hsa().gpu(0).unwrap();
    assert_eq!(*gpu.queue_sizes().end(), 131_072);
    let (create, kind) = (gpu.runtime().api().hsa_queue_create, sys::HSA_QUEUE_TYPE_MULTI);
    let (data, mut queue) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: there is no callback, and `queue` has room for the result.
    let status = unsafe { create(gpu.raw(), 262_144, kind, None, data, !0, !0, &raw mut queue) };
    assert_eq!(status, sys::HSA_STATUS_ERROR_INVALID_ARGUMENT);
}

#[test]
fn private_memory_and_work_groups_of_a_dispatch() {
    isolated("exec", || {
        let gpu = hsa().gpu(0).unwrap();
        let code = Executable::load(&gpu, KERNELS).unwrap();
        for (private_segment_size, side, said) in [
            (131_057, 1, "131057 bytes is more than the 131056"),
            (0, u32::MAX, "too many work-groups"),
        ] {
            let packet = Packet::from(sys::hsa_kernel_dispatch_packet_t {
                header: sys::HSA_PACKET_TYPE_KERNEL_DISPATCH,
                setup: 3,
                workgroup_size_x: 1,
                workgroup_size_y: 1,
                workgroup_size_z: 1,
                grid_size_x: side,
                grid_size_y: side,
                grid_size_z: side,
                private_segment_size,
                kernel_object: code.kernel("trap").unwrap().object(),
                ..Default::default()
            });
            let done = Signal::new(gpu.runtime(), 1).unwrap();
            let queue = Queue::new(&gpu, 64).unwrap();
            // SAFETY: the kernel touches no memory.
            unsafe { queue.submit(packet.completing(&done)) }.unwrap();
            assert_fails(queue.wait(&done), &[said]);
        }
    });
}

#[test]
fn the_size_of_metadata() {
    let yaml = object_with_notes(2, &[("AMD", 10, &vec![b' '; (4 << 20) + 1])]);
    assert_fails(CodeObject::parse(&yaml), &["passes 4 MiB", "version 3"]);
    // A list of 2^23 nulls, which is itself one more value.
    let list = [&b"\xdd\x00\x80\x00\x00"[..], &vec![0xc0; 1 << 23]].concat();
    let message_pack = object_with_notes(4, &[("AMDGPU", 32, &list)]);
    assert_fails(CodeObject::parse(&message_pack), &["more than 8388608 values"]);
}

#[test]
fn the_names_of_a_code_objects_symbols() {
    // A hundred symbols share one long name. Their tables replace sections 2 and 3.
    let name = [vec![b'x'; 10_000], vec![0]].concat();
    let mut object = object_with_notes(4, &[]);
    for (section, contents) in [(2, name), (3, vec![0; 100 * 24])] {
        let place = fields(&[(object.len(), 8), (contents.len(), 8)]);
        object[64 + 64 * section + 24..][..16].copy_from_slice(&place);
        object.extend(contents);
    }
    assert_fails(CodeObject::parse(&object), &["names pass 16 times the file"]);
}

#[test]
fn the_size_of_a_loaded_image() {
    // The first loaded segment's `p_memsz`. The program headers follow the file's.
    let mut object = KERNELS.to_vec();
    let header = object[64..].chunks_mut(56).find(|it| it[..4] == [1, 0, 0, 0]).unwrap();
    header[40..48].copy_from_slice(&fields(&[((1 << 40) + 1, 8)]));
    assert_fails(CodeObject::parse(&object), &["past the limit of 1 TiB"]);
}
