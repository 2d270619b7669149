//! The C boundary: safe types for C's pointer arguments, and the C functions that convert their
//! arguments to those types.
//!
//! The functions behind the table are safe Rust. Each parameter type here is made only from an
//! argument of an HSA call, whose caller has promised what HSA's header asks of that argument.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::ffi::CStr;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::ptr::NonNull;

use hsa_sys::*;

use crate::memory::Pointer;
use crate::process::Process;
use crate::runtime::Runtime;
use crate::status::{Result, ensure, require};

/// A type that a safe function takes in place of a C type.
pub(super) trait Parameter {
    type C;

    /// # Safety
    /// `value` must be an argument of the HSA function that the result is given to.
    unsafe fn from_c(value: Self::C) -> Self;
}

macro_rules! parameters {
    ($([$($generic:ident)?] $type:ty: $c:ty = |$value:ident| $conversion:expr;)*) => {
        $(impl<$($generic)?> Parameter for $type {
            type C = $c;
            unsafe fn from_c($value: $c) -> Self {
                $conversion
            }
        })*
    };
    ($($type:ty)*) => { parameters!($([] $type: $type = |value| value;)*); };
}

parameters!(bool u16 u32 i32 u64 i64 usize hsa_agent_t hsa_isa_t hsa_cache_t hsa_wavefront_t
    hsa_signal_t hsa_signal_group_t hsa_region_t hsa_amd_memory_pool_t hsa_code_object_reader_t
    hsa_executable_t hsa_executable_symbol_t hsa_loaded_code_object_t hsa_code_object_t
    hsa_code_symbol_t hsa_callback_data_t hsa_amd_vmem_alloc_handle_t hsa_ext_image_t
    hsa_ext_sampler_t);

parameters! {
    // A raw pointer is only ever used as a number.
    [T] *const T: *const T = |pointer| pointer;
    [T] *mut T: *mut T = |pointer| pointer;
    [T] In<T>: *const T = |pointer| In(pointer);
    [T] Out<T>: *mut T = |pointer| Out(pointer);
    [F] Callback<F>: Option<F> = |function| Callback(function);
    [] Data: *mut c_void = |pointer| Data(pointer.expose_provenance());
    [] Descriptor: c_int = |descriptor| Descriptor(descriptor);
    // SAFETY: the caller of a copy vouches for its source until the copy is done, and the creator of
    // an image for its data until the image is destroyed.
    [] Source: *const c_void = |pointer| Source(unsafe { Pointer::new(pointer) });
    // SAFETY: the caller of a copy vouches for its destination until the copy is done.
    [] Destination: *mut c_void = |pointer| Destination(unsafe { Pointer::new(pointer) });
}

/// A pointer to an input value, or to an array of them.
pub(super) struct In<T>(*const T);

/// A pointer to an output value.
pub(super) struct Out<T>(*mut T);

/// A pointer to the output of a `get_info` function. Its real type depends on the attribute.
pub(super) type Info = Out<c_void>;

pub(super) struct Source(pub(super) Pointer);
pub(super) struct Destination(pub(super) Pointer);

/// A file that the client has open.
pub(super) struct Descriptor(c_int);

/// A function pointer that the client has passed.
#[derive(Clone, Copy)]
pub(super) struct Callback<F>(Option<F>);

/// The opaque pointer that is passed back to the client's callback.
#[derive(Clone, Copy)]
pub(super) struct Data(pub(super) usize);

pub(super) type Visitor<T> = Callback<unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t>;

impl<T: Copy> In<T> {
    /// `None` for a null pointer.
    pub(super) fn get(&self) -> Option<T> {
        // SAFETY: a pointer that is not null leads to a `T`.
        NonNull::new(self.0.cast_mut()).map(|pointer| unsafe { pointer.read_unaligned() })
    }

    /// `count` must be the length that the caller gave.
    pub(super) fn slice(&self, count: usize) -> Result<&[T]> {
        // SAFETY: the caller has that many there, for the length of the call.
        unsafe { offlane_ffi::array(self.0, count) }.or(Err(HSA_STATUS_ERROR_INVALID_ARGUMENT))
    }
}

impl In<c_void> {
    pub(super) fn bytes(self) -> In<u8> {
        In(self.0.cast())
    }
}

impl<T> In<T> {
    pub(super) fn address(&self) -> usize {
        self.0.addr()
    }
}

impl In<c_char> {
    pub(super) fn text(&self) -> Result<Cow<'_, str>> {
        require(!self.0.is_null())?;
        // SAFETY: a string parameter that is not null ends with a NUL.
        Ok(unsafe { CStr::from_ptr(self.0) }.to_string_lossy())
    }
}

impl In<hsa_pitched_ptr_t> {
    /// The base, and the bytes from row to row and from slice to slice.
    pub(super) fn pitched(&self) -> Result<(Pointer, [u64; 2])> {
        let hsa_pitched_ptr_t { base, pitch, slice } =
            self.get().ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
        // SAFETY: only a copy takes these, and its caller vouches for them until it is done.
        Ok((unsafe { Pointer::new(base) }, [pitch as u64, slice as u64]))
    }
}

impl<T> Out<T> {
    pub(super) fn is_given(&self) -> bool {
        !self.0.is_null()
    }

    pub(super) fn put(&self, value: T) -> Result {
        self.put_with(|| Ok(value))
    }

    /// Calls `make` only if there is somewhere to put its result.
    pub(super) fn put_with(&self, make: impl FnOnce() -> Result<T>) -> Result {
        require(self.is_given())?;
        let value = make()?;
        // SAFETY: a pointer that is not null leads to room for a `T`.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// Element `index` of an array, which the caller has said is longer than that.
    pub(super) fn at(&self, index: usize) -> Self {
        Self(if self.is_given() { self.0.wrapping_add(index) } else { self.0 })
    }

    /// For a parameter that is read too, or that C merely forgot to call `const`.
    pub(super) fn input(&self) -> In<T> {
        In(self.0)
    }

    /// The same pointer, cast to the type that HSA specifies for this call.
    pub(super) fn cast<U>(&self) -> Out<U> {
        Out(self.0.cast())
    }

    /// Writes no more than the `size` bytes that the caller has room for.
    pub(super) fn put_prefix(&self, value: T, size: usize) -> Result {
        require(self.is_given())?;
        let from = std::ptr::from_ref(&value).cast::<u8>();
        // SAFETY: both have at least that many bytes, and padding may be copied.
        unsafe { self.0.cast::<u8>().copy_from_nonoverlapping(from, size.min(size_of::<T>())) };
        Ok(())
    }

    pub(super) fn put_all(&self, values: impl IntoIterator<Item = T>) -> Result {
        values.into_iter().enumerate().try_for_each(|(index, value)| self.at(index).put(value))
    }
}

impl Info {
    /// `T` must be the attribute's type.
    pub(super) fn answer<T>(&self, value: T) -> Result {
        self.cast().put(value)
    }

    /// Fills `size` bytes with as much of `text` as fits, and then zeros.
    pub(super) fn answer_text(&self, text: &str, size: usize) -> Result {
        self.cast().put_all(text.bytes().chain(std::iter::repeat(0)).take(size))
    }
}

impl Descriptor {
    pub(super) fn with_file<T>(&self, read: impl FnOnce(&File) -> T) -> Result<T> {
        ensure(self.0 >= 0, HSA_STATUS_ERROR_INVALID_FILE)?;
        // SAFETY: the caller keeps it open for the call, and it is not closed here.
        Ok(read(&ManuallyDrop::new(unsafe { File::from_raw_fd(self.0) })))
    }
}

impl Data {
    pub(super) fn pointer(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

/// Allocates an array of `count` elements with the client's allocator.
pub(super) fn allocate_array<T>(
    allocator: Callback<unsafe extern "C" fn(usize) -> *mut c_void>,
    count: usize,
) -> Result<(Out<T>, *mut T)> {
    let room = allocator.get()?(count * size_of::<T>()).cast::<T>();
    ensure(!room.is_null(), HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
    Ok((Out(room), room))
}

/// Allocates bytes with the allocator that is given to `hsa_code_object_serialize`.
pub(super) fn allocate_code(
    allocator: Callback<
        unsafe extern "C" fn(usize, hsa_callback_data_t, *mut *mut c_void) -> hsa_status_t,
    >,
    data: hsa_callback_data_t,
    size: usize,
) -> Result<(Out<u8>, *mut c_void)> {
    let mut room = std::ptr::null_mut();
    proceed(allocator.get()?(size, data, &raw mut room))?;
    Ok((Out(room.cast()), room))
}

/// A callback's status as a result: anything but success ends an iteration, and is returned.
pub(super) fn proceed(status: hsa_status_t) -> Result {
    ensure(status == HSA_STATUS_SUCCESS, status)
}

/// Calls `visitor` with each of `items`, for as long as it succeeds.
pub(super) fn visit<T>(
    visitor: Visitor<T>,
    data: Data,
    items: impl IntoIterator<Item = T>,
) -> Result {
    let visitor = visitor.get()?;
    items.into_iter().try_for_each(|item| proceed(visitor(item, data.pointer())))
}

/// A safe function, together with the C function that calls it. `Kind` is [`WithRuntime`] or
/// [`WithoutRuntime`].
pub(super) trait Entry<Kind, Parameters> {
    type C;
    const C: Self::C;
}

/// Marks a function whose first parameter is the runtime. Its C function fails if the runtime has
/// not been started, and turns a panic into a status.
pub(super) struct WithRuntime;

/// Marks a function that takes only the C arguments, and that never panics.
pub(super) struct WithoutRuntime;

/// The C function for `function`, which must be a function's name.
pub(super) const fn entry<K, P, F: Entry<K, P> + Copy>(_function: F) -> F::C {
    F::C
}

/// The only value of the zero-sized type of a function item.
fn function_value<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: the type has only one value, which was passed to `entry`, and it is `Copy`.
    unsafe { std::mem::zeroed() }
}

pub(super) fn status_of(body: impl FnOnce() -> Result) -> hsa_status_t {
    let result = offlane_ffi::catch(body).unwrap_or(Err(HSA_STATUS_ERROR));
    result.err().unwrap_or(HSA_STATUS_SUCCESS)
}

macro_rules! arities {
    ($(($($value:ident: $type:ident),*))*) => {$(
        #[allow(unused_unsafe, clippy::unused_unit, reason = "one has no parameters")]
        impl<F, $($type: Parameter),*> Entry<WithRuntime, ($($type,)*)> for F
        where
            F: Fn(&Runtime, $($type),*) -> Result + Copy,
        {
            type C = unsafe extern "C" fn($($type::C),*) -> hsa_status_t;
            const C: Self::C = {
                unsafe extern "C" fn call<F, $($type: Parameter),*>($($value: $type::C),*) -> hsa_status_t
                where
                    F: Fn(&Runtime, $($type),*) -> Result + Copy,
                {
                    // SAFETY: these are the arguments of the HSA function that `F` implements.
                    let ($($value,)*) = unsafe { ($($type::from_c($value),)*) };
                    status_of(|| function_value::<F>()(&*Process::current().runtime()?, $($value),*))
                }
                call::<F, $($type),*>
            };
        }

        #[allow(unused_unsafe, reason = "one has no parameters")]
        impl<F, R, $($type: Parameter),*> Entry<WithoutRuntime, ($($type,)*)> for F
        where
            F: Fn($($type),*) -> R + Copy,
        {
            type C = unsafe extern "C" fn($($type::C),*) -> R;
            const C: Self::C = {
                unsafe extern "C" fn call<F, R, $($type: Parameter),*>($($value: $type::C),*) -> R
                where
                    F: Fn($($type),*) -> R + Copy,
                {
                    // SAFETY: these are the arguments of the HSA function that `F` implements.
                    unsafe { function_value::<F>()($($type::from_c($value)),*) }
                }
                call::<F, R, $($type),*>
            };
        }
    )*};
}

arities! {
    ()
    (a: A)
    (a: A, b: B)
    (a: A, b: B, c: C)
    (a: A, b: B, c: C, d: D)
    (a: A, b: B, c: C, d: D, e: E)
    (a: A, b: B, c: C, d: D, e: E, g: G)
    (a: A, b: B, c: C, d: D, e: E, g: G, h: H)
    (a: A, b: B, c: C, d: D, e: E, g: G, h: H, i: I)
    (a: A, b: B, c: C, d: D, e: E, g: G, h: H, i: I, j: J, k: K)
}

macro_rules! callbacks {
    ($(($($value:ident: $type:ident),*))*) => {$(
        impl<R, $($type),*> Callback<unsafe extern "C" fn($($type),*) -> R> {
            /// Call it only with what HSA says that it is given.
            pub(super) fn get(self) -> Result<impl Fn($($type),*) -> R + Copy + Send + Sync> {
                let function = self.0.ok_or(HSA_STATUS_ERROR_INVALID_ARGUMENT)?;
                // SAFETY: the client gave us the function to be called like this, from any thread.
                Ok(move |$($value),*| unsafe { function($($value),*) })
            }
        }
    )*};
}

callbacks!((a: A) (a: A, b: B) (a: A, b: B, c: C) (a: A, b: B, c: C, d: D));

impl Callback<unsafe extern "C" fn(*mut c_void, *mut c_void)> {
    pub(super) fn address(self) -> usize {
        self.0.map_or(0, |function| function as usize)
    }
}

impl<T> Visitor<T> {
    /// The name of the file that the function was loaded from, without its folder.
    pub(super) fn library(&self) -> Option<String> {
        let mut found = std::mem::MaybeUninit::uninit();
        // SAFETY: `dladdr` only looks the address up. If it succeeds, it has filled in the file's
        // name, which lasts while the function that the client has just passed stays loaded.
        let path = unsafe {
            (libc::dladdr(self.0? as *const c_void, found.as_mut_ptr()) != 0).then_some(())?;
            CStr::from_ptr(found.assume_init().dli_fname).to_string_lossy()
        };
        path.rsplit('/').next().map(String::from)
    }
}
