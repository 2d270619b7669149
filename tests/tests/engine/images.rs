//! Kernels in a `cdylib`, in this executable and in one with no kernels of its own.

use std::path::PathBuf;

use offlane_tests::{assert_contains, assert_fails};
use offload_engine::{Device, Handle, kernel};
use tempfile::tempdir;

use crate::kernels::add;
use crate::{crash_of, device};

#[kernel(name = "test_image::double")]
pub(crate) fn double(values: &mut [u32]) -> String;

#[kernel(name = "test_image::give_up")]
fn give_up();

#[kernel(name = "test_image::abort")]
pub(crate) fn abort();

struct Witness;

#[kernel(name = "test_image::witness")]
fn witness(path: String) -> Handle<Witness>;

#[kernel(name = "test_image::spawn_from_a_library")]
fn spawn_from_a_library() -> Result<(), String>;

pub(crate) fn image() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libtest_image.so")
}

#[test]
fn an_images_kernels_run_panic_crash_and_come_back_after_a_restart() {
    for builder in
        [Device::builder(), Device::builder().executable(env!("CARGO_BIN_EXE_generic-device"))]
    {
        let (device, mut values) = (builder.spawn().unwrap(), [1, 2]);
        assert_fails(
            device.run(double(&mut values)),
            &["no kernel `test_image::double`", "load the image"],
        );
        device.load_image(image()).unwrap();
        assert_eq!(device.run(double(&mut values)).unwrap(), "doubled 2");
        assert_fails(device.run(give_up()), &["in the image", "image/src/lib.rs"]);
        assert_contains(
            crash_of(device.run(abort())),
            &["SIGABRT", "test_image::abort", "image/src/lib.rs"],
        );
        device.restart().unwrap();
        device.run(double(&mut values)).unwrap();
        assert_eq!(values, [4, 8]);
    }
}

#[test]
fn a_declaration_that_disagrees_with_the_image_is_refused() {
    #[kernel(name = "test_image::double")]
    fn double(values: &mut [f32]) -> String;
    let device = Device::builder().image(image()).spawn().unwrap();
    assert_fails(
        device.run(double(&mut [1.0])),
        &["test_image::double", "fn(&mut [f32]) -> String", "fn(&mut [u32]) -> String"],
    );
}

#[test]
fn an_images_values_are_dropped_with_their_handle_or_else_with_the_device() {
    let (device, folder) = (Device::builder().image(image()).spawn().unwrap(), tempdir().unwrap());
    let files = ["early", "late"].map(|name| folder.path().join(name));
    let [early, _late] =
        files.each_ref().map(|file| device.run(witness(file.display().to_string())).unwrap());
    drop(early);
    offlane_tests::eventually(|| files[0].exists());
    assert!(!files[1].exists());
    drop(device);
    assert!(files[1].exists());
}

#[test]
fn code_in_a_library_is_told_how_to_get_a_device() {
    let device = Device::builder().image(image()).spawn().unwrap();
    assert_fails(
        device.run(spawn_from_a_library()).unwrap(),
        &["shared library", "offlane-device"],
    );
}

#[test]
fn a_bad_image_is_refused_and_not_remembered() {
    let device = device();
    assert_fails(device.load_image("/etc/passwd"), &["/etc/passwd", "not an ELF file"]);
    device.kill().unwrap();
    device.restart().unwrap();
    assert_eq!(device.run(add(1, 2)).unwrap(), 3);
}
