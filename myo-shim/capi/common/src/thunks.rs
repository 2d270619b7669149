//! Thunks: for each shared function, 16 bytes of x86-64 code that lie at the same address in every
//! process.
//!
//! The heap's directory gives each function's name a number. Each process's private C area has a
//! table with that function's local address, followed by the thunks. Each thunk jumps through its
//! own row of the table. So the code is written only once, and no page is ever both writable and
//! executable.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use myo_shim::Error;
use myo_shim::raw::{self, Kind};

use crate::sync::CArea;
use crate::{Result, Status, heap};

const SIZE: usize = 16;
const COUNT: usize = raw::PRIVATE_C_AREA / 2 / SIZE;

/// What a remote call runs.
pub type Wrapper = extern "C" fn(*mut c_void);

#[repr(C)]
struct Row {
    function: AtomicUsize,
    wrapper: AtomicUsize,
}

extern "C" fn unbound() -> usize {
    Status::Error.because("a thunk was called in a process that has not registered its function");
    0
}

/// This process's thunks.
#[derive(Clone, Copy)]
pub struct Thunks(&'static [Row; COUNT]);

/// One of them.
#[derive(Clone, Copy)]
pub struct Thunk(&'static Row);

impl Thunks {
    /// This process's thunks, whose code is written at the first call.
    #[inline]
    pub fn get() -> Result<Self> {
        static THUNKS: OnceLock<Result<Thunks>> = OnceLock::new();
        let (c_area, _) = raw::c_areas(heap()?);
        // SAFETY: this runs once, and nothing else uses the private C area.
        *THUNKS.get_or_init(|| unsafe { Self::write(c_area) })
    }

    /// # Safety
    /// `c_area` starts `PRIVATE_C_AREA` bytes of writable pages that are ours for good.
    unsafe fn write(c_area: usize) -> Result<Self> {
        // `jmp [rip + to_row]`, and then `int3`.
        let (mut jump, to_row) = ([0xcc; SIZE], -((COUNT * SIZE + 6) as i32));
        jump[..2].copy_from_slice(&[0xff, 0x25]);
        jump[2..6].copy_from_slice(&to_row.to_le_bytes());
        let code = with_exposed_provenance_mut::<[[u8; SIZE]; COUNT]>(c_area + COUNT * SIZE);
        // SAFETY: the two halves of the C area, of which the first is atomics.
        let (rows, sealed) = unsafe {
            (*code).fill(jump);
            let rows: &[Row; COUNT] = &*with_exposed_provenance_mut(c_area);
            (
                rows,
                libc::mprotect(code.cast(), COUNT * SIZE, libc::PROT_READ | libc::PROT_EXEC) == 0,
            )
        };
        if !sealed {
            let error = std::io::Error::last_os_error();
            return Err(
                Status::Error.because(format_args!("cannot make thunks executable: {error}"))
            );
        }
        rows.iter().for_each(|row| row.function.store(unbound as *const () as usize, Release));
        Ok(Self(rows))
    }

    /// The thunk for `name`, if any process has registered that.
    #[inline]
    pub fn named(self, name: &[u8]) -> Option<Thunk> {
        let heap = heap().ok()?;
        self.0.get(raw::find(heap, Kind::Function, name)?.contents(heap)[0] as usize).map(Thunk)
    }

    /// The thunk whose code starts at `address`.
    #[inline]
    pub fn at(self, address: usize) -> Option<Thunk> {
        let offset = address.checked_sub(Thunk(&self.0[0]).address())?;
        self.0.get(offset / SIZE).filter(|_| offset.is_multiple_of(SIZE)).map(Thunk)
    }

    /// The thunk that leads to the function at `address` in this process.
    pub fn leading_to(self, address: usize) -> Option<Thunk> {
        self.0.iter().find(|row| row.function.load(Acquire) == address).map(Thunk)
    }

    /// Makes the thunk for `name` lead to `function` here, and a remote call of it run `wrapper`.
    pub fn bind(self, name: &[u8], function: usize, wrapper: Option<Wrapper>) -> Result<Thunk> {
        if self.named(name).is_none() {
            let number = CArea::get()?.next_thunk.fetch_add(1, Relaxed);
            raw::intern(heap()?, Kind::Function, name, number.into())?;
        }
        let thunk = self.named(name);
        let thunk =
            thunk.ok_or_else(|| Error::Limit(format!("shared functions: the limit is {COUNT}")))?;
        thunk.0.function.store(function, Release);
        thunk.0.wrapper.store(wrapper.map_or(0, |wrapper| wrapper as usize), Release);
        Ok(thunk)
    }
}

impl Thunk {
    /// Where its code is.
    #[inline]
    pub fn address(self) -> usize {
        std::ptr::from_ref(self.0).addr() + COUNT * SIZE
    }

    /// What a remote call of it runs in this process.
    #[inline]
    pub fn wrapper(self) -> Option<Wrapper> {
        // SAFETY: the word is zero, or `bind` made it from a wrapper.
        unsafe { std::mem::transmute::<usize, Option<Wrapper>>(self.0.wrapper.load(Acquire)) }
    }
}
