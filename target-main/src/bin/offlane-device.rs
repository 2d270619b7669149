//! A device with no kernels of its own, for hosts whose kernels are all in images.
//!
//! When a host starts it, the start-up hook serves and `main` is never reached.

use std::process::ExitCode;

use target_main as _;

fn main() -> ExitCode {
    eprintln!(
        "offlane-device is started by a host: give its path to `Device::builder().executable(..)`"
    );
    ExitCode::from(2)
}
