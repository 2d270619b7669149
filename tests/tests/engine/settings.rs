//! What the environment's variables do to a device. How they are spelt is tested where they are parsed.

use offlane_tests::{assert_contains, assert_fails, entries, isolated};
use offload_engine::{Device, Devices, Offload, kernel};

use crate::kernels::{add, fill};
use crate::{crash_of, device};

#[kernel]
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

#[test]
fn a_bad_value_is_named_and_never_becomes_a_fall_back() {
    const NAMES: &str = "OFFLOAD_EMUL_NUM OFFLOAD_DEVICES OFFLOAD_INIT OFFLOAD_REPORT MIC_STACKSIZE \
        OFFLOAD_STREAM_AFFINITY MIC_PROXY_IO MIC_BUFFERSIZE MIC_4K_BUFFER_RESERVE_SIZE \
        MIC_2M_BUFFER_RESERVE_SIZE OFFLOAD_DMA_CHANNEL_COUNT OFFLANE_WAIT_FOR_DEBUGGER";
    for name in NAMES.split(' ') {
        let output = isolated(&format!("{name}=plenty exec"), || {
            let devices = Devices::builder().offload(Offload::Optional).build();
            println!("{}", devices.and_then(|it| it.run(0, add(1, 2))).unwrap_err());
        });
        assert_contains(output, &[&format!("{name} is \"plenty\"; set it to")]);
    }
}

#[test]
fn the_stack_size_takes_effect_and_the_builder_wins() {
    #[kernel]
    fn deep() -> u8 {
        std::hint::black_box(&mut [1_u8; 12 << 20])[0]
    }
    isolated("MIC_STACKSIZE=' 64 mib' exec", || {
        assert_eq!(device().run(deep()).unwrap(), 1);
        let small = Device::builder().stack_size(1 << 20).spawn().unwrap();
        assert_contains(crash_of(small.run(deep())), &["stack"]);
    });
}

#[test]
fn a_prefix_gives_each_device_its_own_environment() {
    let variables = "MIC_ENV_PREFIX=PHI PHI_A=all PHI_1_A=one PHI_0_ENV='B=x|C=y' HOST_ONLY=1 \
        MIC_LD_LIBRARY_PATH=/first exec";
    isolated(variables, || {
        let devices = Devices::builder().count(2).build().unwrap();
        let read = |number, name| devices.run(number, variable(name)).unwrap().unwrap_or_default();
        let names = ["A", "B", "C", "HOST_ONLY"];
        assert_eq!(names.map(|name| read(0, name)), ["all", "x", "y", ""]);
        assert_eq!(names.map(|name| read(1, name)), ["one", "", "", ""]);
        assert!(read(1, "LD_LIBRARY_PATH").starts_with("/first"));
    });
}

#[test]
fn a_library_is_found_on_the_devices_path() {
    let folder = tempfile::tempdir().unwrap();
    let library = offlane_tests::c_library(folder.path(), &[]);
    let name = library.file_name().unwrap();
    assert_fails(device().load_image(name), &[name.to_str().unwrap()]);
    Device::builder().library_path(folder.path()).image(name).spawn().unwrap();
}

#[test]
fn a_devices_output_can_be_turned_off() {
    #[kernel]
    fn speak(word: &str) {
        println!("{word}");
    }
    let output = isolated("MIC_PROXY_IO=Off exec", || {
        device().run(speak("hidden")).unwrap();
        Device::builder().show_output(true).spawn().unwrap().run(speak("shown")).unwrap();
    });
    assert!(output.contains("shown") && !output.contains("hidden"), "{output}");
}

#[test]
fn a_reserved_pool_is_resident_on_both_sides_from_the_start() {
    isolated("MIC_4K_BUFFER_RESERVE_SIZE=16M MIC_2M_BUFFER_RESERVE_SIZE=16M exec", || {
        let device = device();
        for process in [std::process::id(), device.pid().unwrap()] {
            let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
            let kibibytes = status.split_once("RssShmem:").unwrap().1.split_whitespace().next();
            assert!(kibibytes.unwrap().parse::<usize>().unwrap() >= 32 << 10, "{status}");
        }
    });
}

#[test]
fn a_large_copy_is_shared_among_threads_and_arrives_whole() {
    isolated("OFFLOAD_DMA_CHANNEL_COUNT=3 exec", || {
        let (device, mut bytes) = (device(), vec![0; (24 << 20) + 5]);
        bytes.iter_mut().step_by(1001).zip(0..).for_each(|(byte, it): (_, u32)| *byte = it as u8);
        let (mut buffer, mut back) = (device.upload(&bytes).unwrap(), vec![1; bytes.len()]);
        let before = entries("/proc/self/task");
        std::thread::scope(|scope| {
            let watcher = scope.spawn(|| {
                offlane_tests::eventually(|| entries("/proc/self/task") > before + 1);
            });
            while !watcher.is_finished() || back[0] == 1 {
                buffer.read(&mut back).unwrap();
            }
        });
        assert!(back == bytes);
        device.run(fill(&mut buffer, 2)).unwrap();
    });
}

#[test]
fn a_report_is_printed_at_exit() {
    let output = isolated("OFFLOAD_REPORT=2 exec 2>&1", || {
        let device = device();
        (0..3).for_each(|_| device.run(fill(&mut [0; 1024], 1)).unwrap());
    });
    let row = |name| output.lines().find(|line| line.starts_with(name)).expect(name);
    assert_contains(row("engine::kernels::fill"), &[" 3 "]);
    assert_contains(row("from device"), &[" 3 ", "3 KiB"]);
}
