//! Keeps a C function that crashes on bad input behind a kernel, and goes on after it has.
//!
//! `cargo run --example isolate`

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int};

use offload_engine::{Device, Error, kernel};

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn atoi(text: *const c_char) -> c_int;
}

/// As many a C library does, it takes for granted that the variable is set.
#[kernel]
fn setting(name: &str) -> i32 {
    let name = CString::new(name).unwrap_or_default();
    // SAFETY: there is none for a null pointer, which is why this runs on a device.
    unsafe { atoi(getenv(name.as_ptr())) }
}

fn main() -> Result<(), Error> {
    let device = Device::builder().env("WIDTH", "80").spawn()?;
    for name in ["WIDTH", "NO_SUCH_VARIABLE", "WIDTH"] {
        match device.run(setting(name)) {
            Ok(value) => println!("{name} is {value}"),
            Err(Error::Crashed(crash)) => {
                println!("{crash}");
                device.restart()?;
                println!("the device is back");
            }
            Err(other) => return Err(other),
        }
    }
    Ok(())
}
