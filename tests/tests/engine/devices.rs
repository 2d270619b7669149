//! Sets of devices, and running in the host when there are none.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};

use offlane_tests::{alone, assert_contains, assert_fails, isolated};
use offload_engine::{
    Device, Devices, Error, Handle, Offload, Start, device_count, device_index, kernel,
};

use crate::crash_of;
use crate::images::{double, image};
use crate::kernels::{add, give_up, saxpy, segfault};

#[kernel]
fn whereabouts() -> (Option<usize>, Option<usize>, u32) {
    (device_index(), device_count(), std::process::id())
}

/// The children of this process, which must be alone.
fn started() -> usize {
    let own = format!("PPid:\t{}\n", std::process::id());
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let statuses = entries.filter_map(|it| std::fs::read_to_string(it.path().join("status")).ok());
    statuses.filter(|status| status.contains(&own)).count()
}

#[test]
fn numbers_wrap_and_racing_threads_start_each_device_once() {
    let devices = &Devices::builder().count(3).build().unwrap();
    let answers: Vec<_> = std::thread::scope(|scope| {
        let ask = |number| scope.spawn(move || devices.run(number, whereabouts()).unwrap());
        let threads: Vec<_> = (0..12).map(ask).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    for (number, answer) in answers.iter().enumerate() {
        let pid = devices.get(number).unwrap().pid().unwrap();
        assert_eq!(*answer, (Some(number % 3), Some(3), pid));
    }
    assert_eq!(answers.iter().collect::<HashSet<_>>().len(), 3);
    assert_eq!(whereabouts_body(), (None, None, std::process::id()));
}

#[test]
fn devices_start_when_they_are_told_to() {
    isolated("OFFLOAD_EMUL_NUM=4 OFFLOAD_DEVICES=' 3, 0-1' OFFLOAD_INIT=' On_Start' exec", || {
        let counts = |builder: offload_engine::DevicesBuilder| {
            let (devices, before) = (builder.build().unwrap(), started());
            devices.run(1, add(1, 2)).unwrap();
            (devices.count(), before, started())
        };
        assert_eq!(counts(Devices::builder()), (3, 3, 3));
        assert_eq!(counts(Devices::builder().start(Start::OnFirstUse)), (3, 0, 1));
        assert_eq!(counts(Devices::builder().start(Start::AllOnFirstUse)), (3, 0, 3));
        assert_eq!(counts(Devices::builder().offload(Offload::Disabled)), (0, 0, 0));
    });
}

#[test]
fn buffers_copy_between_devices_after_the_calls_that_write_them() {
    let devices = Devices::builder().count(2).build().unwrap();
    let [first, second] = [0, 1].map(|number| devices.get(number).unwrap());
    let (mut source, target) = (first.zeros(3).unwrap(), second.zeros(3).unwrap());
    drop(first.stream().unwrap().submit(saxpy(2.0, &[1.0, 2.0, 3.0], &mut source)).unwrap());
    target.copy_from(&source).unwrap();
    let mut values = [0.0; 3];
    second.run(saxpy(1.0, &target, &mut values)).unwrap();
    assert_eq!(values, [2.0, 4.0, 6.0]);
    assert!(matches!(second.run(saxpy(1.0, &source, &mut values)), Err(Error::Foreign)));
    assert_fails(second.zeros(2).unwrap().copy_from(&source), &["2 elements", "3"]);
}

#[test]
fn with_no_device_mandatory_fails_and_optional_says_once_that_it_runs_here() {
    let mut command = alone("OFFLOAD_EMUL_NUM=0 exec", || {
        assert_fails(Devices::from_env().unwrap().run(0, add(1, 2)), &["no device"]);
        let devices = Devices::builder().offload(Offload::Optional).build().unwrap();
        for number in 0..3 {
            assert_eq!(devices.run(number, whereabouts()).unwrap(), whereabouts_body());
        }
        assert_eq!(devices.host_runs(), 3);
    });
    let output = command.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.lines().count() == 1, "{said}");
    assert_contains(said, &["whereabouts` in the host instead", "no device"]);
}

#[test]
fn optional_offload_covers_a_device_that_cannot_start_but_not_one_that_crashes() {
    let optional = Devices::builder().offload(Offload::Optional);
    let broken = optional.clone().each(Device::builder().executable("/none")).build().unwrap();
    assert_eq!((broken.run(0, add(1, 2)).unwrap(), broken.host_runs()), (3, 1));
    assert_fails(broken.get(0), &["/none"]);

    let dying = Device::builder().init(|| segfault(&mut []));
    crash_of(optional.clone().each(dying).build().unwrap().run(0, add(1, 2)));
    let devices = optional.build().unwrap();
    crash_of(devices.run(0, segfault(&mut [])));
    crash_of(devices.run(0, add(1, 2)));
    assert_eq!(devices.host_runs(), 0);
}

#[test]
fn the_initialiser_runs_once_before_calls_in_the_host() {
    static RUNS: AtomicU32 = AtomicU32::new(0);
    #[kernel]
    fn set_up() {
        RUNS.fetch_add(1, Ordering::Relaxed);
    }
    let builder = Devices::builder().offload(Offload::Disabled);
    let devices = builder.each(Device::builder().init(set_up)).build().unwrap();
    for number in 0..2 {
        devices.run(number, add(1, 2)).unwrap();
        assert_eq!(RUNS.load(Ordering::Relaxed), 1);
    }
}

#[test]
fn a_bad_image_is_an_error_until_it_is_unregistered() {
    let devices = Devices::builder().offload(Offload::Optional).build().unwrap();
    devices.register_image("/none.so");
    assert_fails(devices.run(0, add(1, 2)), &["/none.so"]);
    devices.unregister_image("/none.so").unwrap();
    assert_eq!((devices.run(0, add(1, 2)).unwrap(), devices.host_runs()), (3, 0));
}

#[test]
fn a_call_in_the_host_behaves_as_on_a_device() {
    #[kernel]
    fn open(name: String) -> Handle<String> {
        Handle::new(name)
    }
    #[kernel]
    fn extend(name: &mut String, by: &str) -> usize {
        name.push_str(by);
        name.len()
    }
    let (mut y, mut scratch) = ([1.0, 1.0], [3; 4]);
    saxpy(2.0, &[1.0, 2.0], &mut y).run_on_host().unwrap();
    assert!(matches!(give_up(&mut scratch, "here").run_on_host(), Err(Error::Panicked(_))));
    assert_eq!((y, scratch), ([3.0, 5.0], [3; 4]));

    let mut name = open("ab".into()).run_on_host().unwrap();
    assert_eq!(extend(&mut name, "c").run_on_host().unwrap(), 3);
    let device = crate::device();
    assert_fails(device.run(extend(&mut name, "d")), &["made in this process"]);
    let resident = device.zeros(2).unwrap();
    assert_fails(saxpy(1.0, &resident, &mut y).run_on_host(), &["is on a device"]);
    assert_fails(double(&mut [1]).run_on_host(), &["only in an image"]);
}

#[test]
fn a_registered_image_reaches_devices_that_start_before_and_after() {
    #[kernel(name = "test_image::place")]
    fn place() -> (Option<usize>, Option<usize>);
    let devices = Devices::builder().count(2).build().unwrap();
    assert_fails(devices.run(0, place()), &["no kernel"]);
    for _ in 0..2 {
        devices.register_image(image());
        for number in 0..2 {
            assert_eq!(devices.run(number, place()).unwrap(), (Some(number), Some(2)));
        }
        devices.unregister_image(image()).unwrap();
        (0..2).for_each(|number| assert_fails(devices.run(number, place()), &["no kernel"]));
    }
}
