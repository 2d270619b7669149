//! Runs Rust functions on a device: a process of its own, a microsecond away.
//!
//! ```
//! use offload_engine::{Device, Error, kernel};
//!
//! #[kernel]
//! fn saxpy(a: f32, x: &[f32], y: &mut [f32]) {
//!     for (y, x) in y.iter_mut().zip(x) {
//!         *y += a * x;
//!     }
//! }
//!
//! let (x, mut y) = (vec![1.0; 4], vec![1.0; 4]);
//! let device = Device::spawn()?;
//! device.run(saxpy(2.0, &x, &mut y))?;
//! assert_eq!(y, [3.0; 4]);
//!
//! let dx = device.upload(&x)?;
//! let mut dy = device.zeros::<f32>(x.len())?;
//! let pending = device.stream()?.submit(saxpy(2.0, &dx, &mut dy))?;
//! match pending.wait() {
//!     Ok(()) => dy.read(&mut y)?,
//!     Err(Error::Panicked(panic)) => eprintln!("{panic}"), // the device lives on
//!     Err(Error::Crashed(crash)) => eprintln!("{crash}"),  // signal, address, kernel, frames
//!     Err(other) => return Err(other),
//! }
//! assert_eq!(y, [2.0; 4]);
//! # Ok::<(), Error>(())
//! ```
//!
//! The device is this same executable, started again and taken over before `main`. It shares no
//! statics and no heap with the host. [`kernel`] says what can cross between them.
//!
//! A service should use a [`Pool`], which queues calls, times them out and replaces what crashes.
//! A [`Sandbox`] confines a device whose input may take it over.
//!
//! With the features `log` and `tracing`, a kernel's events reach the host's logger or subscriber.
//!
//! What this documentation hides is for the macros and Offlane's other crates, and may change in any
//! release.

mod argument;
mod buffer;
mod builder;
#[expect(missing_docs, reason = "public only for the expansion of `kernel`")]
mod call;
#[expect(missing_docs, reason = "public only for the expansion of `kernel`")]
mod codec;
mod container;
mod cpus;
mod data;
mod device;
mod devices;
mod error;
#[expect(missing_docs, reason = "public only for the expansion of `kernel`")]
mod frame;
mod handle;
mod images;
mod instance;
mod output;
mod owner;
mod peer;
mod pending;
mod pool;
mod port;
pub mod raw;
mod sandbox;
mod stream;

// So that `kernel` can be used in this crate's own tests.
#[cfg(test)]
extern crate self as offload_engine;

pub use argument::{Element, In, InOut, Lend, LendMut};
pub use buffer::{Buffer, BufferSlice, BufferSliceMut};
pub use builder::{DeviceBuilder, Readiness};
pub use call::Call;
pub use coi::{self, Blame, Crash, Exit, Frame, Panic, Signal};
pub use data::{Global, HostSide, Map, Mapped};
pub use device::Device;
pub use devices::{Devices, DevicesBuilder, Offload, device_count, device_index};
pub use error::{Error, Result};
pub use handle::Handle;
/// Gives a static of plain data a copy on each device, which the host can read and write.
///
/// The static becomes a [`Global`], whose own methods reach the copy of the process that they run in.
///
/// ```
/// # use offload_engine::{Device, global, kernel};
/// #[global]
/// static GAIN: f32 = 1.0;
///
/// #[kernel]
/// fn amplify(sample: f32) -> f32 {
///     GAIN.get() * sample
/// }
///
/// let device = Device::spawn()?;
/// device.write_global(&GAIN, 3.0)?;
/// assert_eq!((device.run(amplify(2.0))?, GAIN.get()), (6.0, 1.0));
/// # Ok::<(), offload_engine::Error>(())
/// ```
///
/// It is known by its module's path and its name. With `name = ".."` and no value, the attribute
/// declares a variable that is in an image.
pub use offlane_macros::global;
/// Turns a function into one that builds a [`Call`] of it, for a [`Device`] or a [`Stream`] to run.
///
/// | The kernel declares | The caller passes | How it travels |
/// |---|---|---|
/// | a number, `bool`, `char` or other plain data | the value | as its bytes, checked |
/// | `&[T]` | [`In`]: a slice, vector, array, box or [`&Buffer`](Buffer) | copied in, or resident |
/// | `&mut [T]` | [`InOut`]: the same, by `&mut` | copied in and out, or resident |
/// | `&str`, `&Path`, `&OsStr`, `&CStr` | the same, or for the last three a reference to any `AsRef` of it | copied in |
/// | an `Option` of a slice or of such text | the same | as its contents do |
/// | `Vec<T>` or `Box<[T]>` of plain data, `String` | the value | as its bytes |
/// | `&T`, `&mut T` | [`&Handle<T>`](Handle), `&mut Handle<T>` | it is already there |
/// | any other owned type | the value | through serde, checked |
///
/// Plain data is what implements bytemuck's `Pod`, or `NoUninit` and `CheckedBitPattern`. A kernel
/// returns plain data, or any owned type that serde can handle, with [`Handle`]s anywhere in it. It can
/// also return either in an [`io::Result`](std::io::Result).
///
/// `saxpy_body` is the function as it was written, to call on the host or from another kernel.
///
/// A kernel is known by its path, such as `filters::blur`; `#[kernel(name = "..")]` gives it
/// another name. With a name and no body, the attribute declares a kernel that is in an
/// [image](Device::load_image):
///
/// ```
/// # use offload_engine::kernel;
/// #[kernel(name = "filters::blur")]
/// fn blur(width: usize, pixels: &mut [u8]);
/// ```
pub use offlane_macros::kernel;
pub use offlane_settings::{Affinity, Start};
pub use pending::Pending;
pub use pool::{Pool, PoolBuilder};
pub use sandbox::Sandbox;
pub use stream::Stream;

/// What the macros' expansions refer to. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use target_main::raw::variables;
    pub use target_main::{Invocation, KERNELS, Kernel, linkme};

    pub use crate::call::{Arguments, Target};
    pub use crate::codec::{Codec, describe, describe_slice, describe_state, probe};
    pub use crate::frame::{Frame, Sharing};
}
