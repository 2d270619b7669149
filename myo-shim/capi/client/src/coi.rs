//! The part of `libcoi_host` that we use. It is opened at run time, so a host can do without it.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use offlane_myo_common::{Result, Status};

const SONAME: &CStr = c"libcoi_host.so.0";

const SUCCESS: u32 = 0;
const TIME_OUT_REACHED: u32 = 9;
const PROCESS_DIED: u32 = 23;

/// Any of COI's handles. It checks them all, so a stale one is only an error.
pub(crate) type Handle = u64;

/// `COIEVENT`.
pub(crate) type Event = [u64; 2];

/// Told of a process, its engine, and whether it still exists.
pub(crate) type Watcher = extern "C" fn(Handle, u32, bool);

type Nothing = *const c_void;

pub(crate) struct Coi {
    pub(crate) watch: extern "C" fn(Watcher),
    send_file: extern "C" fn(Handle, BorrowedFd<'_>, &mut RawFd) -> u32,
    find: unsafe extern "C" fn(Handle, u32, &*const c_char, &mut Handle) -> u32,
    create_pipeline: unsafe extern "C" fn(Handle, Nothing, u32, &mut Handle) -> u32,
    pub(crate) destroy_pipeline: extern "C" fn(Handle) -> u32,
    run: unsafe extern "C" fn(
        Handle,
        Handle,
        u32,
        Nothing,
        Nothing,
        u32,
        Nothing,
        *const u8,
        u16,
        *mut u8,
        u16,
        *mut Event,
    ) -> u32,
    wait: unsafe extern "C" fn(u16, &Event, c_int, u8, Nothing, Nothing) -> u32,
    result_name: extern "C" fn(u32) -> *const c_char,
}

/// `None` if there is no such library, or it is not Offlane's.
pub(crate) static COI: LazyLock<Option<Coi>> = LazyLock::new(Coi::open);

/// The one that the program has, or the one beside this library, or the first on the search path.
fn open_library() -> Option<*mut c_void> {
    let own = offlane_report::file_holding(open_library as *const () as usize)?;
    let beside = own.with_file_name(OsStr::from_bytes(SONAME.to_bytes()));
    let beside = CString::new(beside.as_os_str().as_bytes()).ok()?;
    [(SONAME, libc::RTLD_NOLOAD), (&beside, 0), (SONAME, 0)]
        .into_iter()
        // SAFETY: loading COI is harmless.
        .map(|(name, flags)| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW | flags) })
        .find(|library| !library.is_null())
}

impl Coi {
    fn open() -> Option<Self> {
        /// # Safety
        /// `F` is the pointer type of the function `name`.
        unsafe fn symbol<F>(library: *mut c_void, name: &CStr, version: &CStr) -> Option<F> {
            // SAFETY: the library is open, and the caller vouches for the type.
            unsafe {
                let address = libc::dlvsym(library, name.as_ptr(), version.as_ptr());
                (!address.is_null()).then(|| std::mem::transmute_copy(&address))
            }
        }
        let (library, public, private) = (open_library()?, c"COI_1.0", c"OFFLANE_PRIVATE");
        // SAFETY: the fields have the types that `libcoi_host` gives these functions.
        unsafe {
            Some(Self {
                watch: symbol(library, c"offlane_coi_watch", private)?,
                send_file: symbol(library, c"offlane_coi_send_file", private)?,
                find: symbol(library, c"COIProcessGetFunctionHandles", public)?,
                create_pipeline: symbol(library, c"COIPipelineCreate", public)?,
                destroy_pipeline: symbol(library, c"COIPipelineDestroy", public)?,
                run: symbol(library, c"COIPipelineRunFunction", public)?,
                wait: symbol(library, c"COIEventWait", public)?,
                result_name: symbol(library, c"COIResultGetName", public)?,
            })
        }
    }

    #[inline]
    fn check(&self, result: u32) -> Result {
        if result == SUCCESS { Ok(()) } else { Err(self.explain(result)) }
    }

    #[cold]
    fn explain(&self, result: u32) -> Status {
        if result == PROCESS_DIED {
            return Status::Error.because("the device has died; destroy it, and start another");
        }
        // SAFETY: it returns a static string for any number.
        let name = unsafe { CStr::from_ptr((self.result_name)(result)) }.to_string_lossy();
        Status::Error.because(format_args!("cannot reach the device: {name}"))
    }

    /// Gives `process` the file, and returns its descriptor there.
    pub(crate) fn send(&self, process: Handle, file: BorrowedFd<'_>) -> Result<RawFd> {
        let mut descriptor = -1;
        self.check((self.send_file)(process, file, &mut descriptor))?;
        Ok(descriptor)
    }

    pub(crate) fn function(&self, process: Handle, name: &CStr) -> Option<Handle> {
        let mut function = 0;
        // SAFETY: one name, and room for one handle.
        (unsafe { (self.find)(process, 1, &name.as_ptr(), &mut function) } == SUCCESS)
            .then_some(function)
    }

    pub(crate) fn pipeline(&self, process: Handle) -> Result<Handle> {
        let mut pipeline = 0;
        // SAFETY: no mask, and room for the handle.
        self.check(unsafe { (self.create_pipeline)(process, null(), 0, &mut pipeline) })?;
        Ok(pipeline)
    }

    /// Queues a call, and without an `event` waits for it.
    ///
    /// # Safety
    /// `reply` may be written until the call has been waited for.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        [pipeline, function]: [Handle; 2],
        message: &[u8],
        reply: *mut [u8],
        event: Option<&mut Event>,
    ) -> Result {
        let length = u16::try_from(message.len()).unwrap_or(u16::MAX);
        let (room, event) = (reply.len() as u16, event.map_or(null_mut(), std::ptr::from_mut));
        let (message, reply, no) = (message.as_ptr(), reply.cast(), null());
        // SAFETY: no buffers or dependencies, a message that is copied, and the caller's promise.
        self.check(unsafe {
            (self.run)(pipeline, function, 0, no, no, 0, no, message, length, reply, room, event)
        })
    }

    /// Says whether `event` has happened, after waiting for that if `block`.
    pub(crate) fn wait(&self, event: &Event, block: bool) -> Result<bool> {
        // SAFETY: one event, and no results are asked for.
        match unsafe { (self.wait)(1, event, -c_int::from(block), 1, null(), null()) } {
            TIME_OUT_REACHED => Ok(false),
            result => self.check(result).map(|()| true),
        }
    }
}
