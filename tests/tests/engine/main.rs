//! The offload engine, used as its guide says. This test binary is also the device.

mod arguments;
mod closing;
mod cpus;
mod crashes;
mod devices;
mod events;
mod garbage;
mod globals;
mod hostile;
mod images;
mod inheritance;
mod kernels;
mod lifetime;
mod output;
mod pool;
mod regions;
mod sandbox;
mod serialised;
mod settings;
mod state;
mod streams;
mod surroundings;
mod values;

use offload_engine::{Crash, Device, Error, Result};

fn device() -> Device {
    Device::spawn().unwrap()
}

#[track_caller]
fn crash_of<T: std::fmt::Debug>(result: Result<T>) -> Crash {
    match result {
        Err(Error::Crashed(crash)) => crash,
        other => panic!("expected a crash, got {other:?}"),
    }
}
