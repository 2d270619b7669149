//! Statics with a copy on each device.

use offlane_tests::assert_fails;
use offload_engine::{Device, Devices, global, kernel};

use crate::device;
use crate::images::image;

#[global]
static WEIGHTS: [u32; 3] = [1, 2, 3];

#[global(name = "test_image::OFFSET")]
static OFFSET: u32;

#[kernel]
fn scale_weights(factor: u32) {
    WEIGHTS.update(|weights| weights.map(|weight| weight * factor));
}

#[kernel(name = "test_image::shifted")]
fn shifted(value: u32) -> u32;

#[kernel(name = "test_image::pool_size")]
fn pool_size() -> usize;

#[test]
fn each_device_has_its_own_copy_until_it_restarts() {
    let devices = Devices::builder().count(2).build().unwrap();
    let [first, second] = [0, 1].map(|number| devices.get(number).unwrap());
    first.write_global(&WEIGHTS, [4, 5, 6]).unwrap();
    for device in [first, second] {
        device.run(scale_weights(10)).unwrap();
    }
    assert_eq!(first.read_global(&WEIGHTS).unwrap(), [40, 50, 60]);
    assert_eq!(second.read_global(&WEIGHTS).unwrap(), [10, 20, 30]);
    assert_eq!((WEIGHTS.get(), WEIGHTS.get_at(2), WEIGHTS.get_at(3)), ([1, 2, 3], Some(3), None));

    first.kill().unwrap();
    crate::crash_of(first.read_global(&WEIGHTS));
    first.restart().unwrap();
    assert_eq!(first.read_global(&WEIGHTS).unwrap(), [1, 2, 3]);
}

#[test]
fn an_images_variable_comes_and_goes_with_it_and_starts_afresh() {
    let device = device();
    device.write_global(&WEIGHTS, [7; 3]).unwrap();
    for _ in 0..3 {
        assert_fails(device.read_global(&OFFSET), &["`test_image::OFFSET` is not on the device"]);
        device.load_image(image()).unwrap();
        assert_eq!(device.read_global(&OFFSET).unwrap(), 5);
        device.write_global(&OFFSET, 100).unwrap();
        assert_eq!(device.run(shifted(1)).unwrap(), 101);
        // The pool's threads keep the library in memory.
        device.run(pool_size()).unwrap();
        device.unload_image(image()).unwrap();
        assert_fails(device.run(shifted(1)), &["no kernel"]);
    }
    assert_eq!(device.read_global(&WEIGHTS).unwrap(), [7; 3]);
}

#[test]
fn a_duplicate_is_refused_by_name_and_changes_nothing() {
    let device = Device::builder().image(image()).spawn().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let twin = folder.path().join("libtwin.so");
    std::fs::copy(image(), &twin).unwrap();
    device.write_global(&OFFSET, 8).unwrap();
    assert_fails(device.load_image(twin), &["`test_image::O", "defined twice"]);
    assert_eq!((device.read_global(&OFFSET).unwrap(), device.run(shifted(1)).unwrap()), (8, 9));
}
