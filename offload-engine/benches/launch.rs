//! A launch with each kind of argument.

use criterion::Criterion;
use offload_engine::{Device, Handle, Result, kernel};

#[kernel]
fn nothing() {}

#[kernel]
fn sum(values: &[u32]) -> u32 {
    values.iter().sum()
}

#[kernel]
fn parse(text: &str) -> std::result::Result<u32, String> {
    text.parse().map_err(|_| text.into())
}

#[kernel]
fn counter() -> Handle<u64> {
    Handle::new(0)
}

#[kernel]
fn count(counter: &mut u64) {
    *counter += 1;
}

fn measure<R>(criterion: &mut Criterion, name: &str, mut launch: impl FnMut() -> Result<R>) {
    criterion.bench_function(&format!("engine/{name}"), |bencher| {
        bencher.iter(|| launch().expect("the launch failed"))
    });
}

fn main() -> Result<()> {
    let criterion = &mut Criterion::default().configure_from_args();
    let (device, values) = (Device::spawn()?, [1; 256]);
    let (stream, resident, mut counter) =
        (device.stream()?, device.upload(&values)?, device.run(counter())?);
    measure(criterion, "empty", || device.run(nothing()));
    measure(criterion, "submit and wait", || stream.submit(nothing())?.wait());
    measure(criterion, "host slice of 1 KiB", || device.run(sum(&values)));
    measure(criterion, "buffer of 1 KiB", || device.run(sum(&resident)));
    measure(criterion, "text in, serde out", || device.run(parse("12345")));
    measure(criterion, "handle", || device.run(count(&mut counter)));
    criterion.final_summary();
    Ok(())
}
