//! The definitions that ours hide: the C library's, or those of another preloaded library.

use std::ffi::{CStr, c_char, c_int, c_long, c_uint, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use libc::{
    FILE, aiocb, epoll_event, fd_set, iovec, mmsghdr, msghdr, nfds_t, pid_t, pollfd, pthread_t,
    sigevent, sighandler_t, sigset_t, sockaddr, socklen_t, timespec, timeval,
};

use crate::lifecycle::Main;
use crate::programs::{Actions, Strings};

/// The arguments of any function that takes up to six integers or pointers.
pub(crate) type Words = [usize; 6];

pub(crate) struct Symbol(&'static str, AtomicPtr<c_void>);

macro_rules! symbol {
    ($name:ident) => {
        $crate::next::Symbol::new(concat!(stringify!($name), "\0"))
    };
}
pub(crate) use symbol;

impl Symbol {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self(name, AtomicPtr::new(std::ptr::null_mut()))
    }

    #[inline]
    pub(crate) fn address(&self) -> *mut c_void {
        let known = self.1.load(Relaxed);
        if known.is_null() { self.find() } else { known }
    }

    /// Looks in `library`, which may be `RTLD_NEXT`, and remembers what it finds.
    pub(crate) fn find_in(&self, library: *mut c_void) -> Option<*mut c_void> {
        let name = CStr::from_bytes_with_nul(self.0.as_bytes()).unwrap_or_default();
        // SAFETY: the name is a C string, and the library is a handle.
        let found = Some(unsafe { libc::dlsym(library, name.as_ptr()) }).filter(|it| !it.is_null());
        found.inspect(|&address| self.1.store(address, Relaxed))
    }

    /// Before glibc 2.34, some functions are in libraries that only a plugin may have loaded.
    #[cold]
    fn find(&self) -> *mut c_void {
        let in_library = |name: &CStr| {
            // SAFETY: the name is a C string, and nothing is loaded.
            let library =
                unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
            self.find_in(Some(library).filter(|it| !it.is_null())?)
        };
        let elsewhere = || [c"librt.so.1", c"libutil.so.1"].into_iter().find_map(in_library);
        self.find_in(libc::RTLD_NEXT).or_else(elsewhere).unwrap_or(missing as *mut c_void)
    }
}

/// Stands for a function that this C library is too old to have.
extern "C" fn missing() -> isize {
    crate::set_errno(libc::ENOSYS);
    -1
}

macro_rules! next {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Symbols { $($name: Symbol),* }

        static SYMBOLS: Symbols = Symbols {
            $($name: symbol!($name)),*
        };

        /// Finds them all, since `dlsym` is not safe in the signal handlers that call some.
        pub(crate) fn find_all() {
            $(SYMBOLS.$name.find_in(libc::RTLD_NEXT);)*
            // SAFETY: it has no conditions. It clears what a missing function has left.
            unsafe { libc::dlerror() };
        }

        $(
            #[inline]
            #[allow(non_snake_case)]
            pub(crate) unsafe fn $name($($parameter: $type),*) -> $result {
                type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                // SAFETY: the symbol is a function with this signature and the caller's contract.
                unsafe {
                    std::mem::transmute::<*mut c_void, Function>(SYMBOLS.$name.address())($($parameter),*)
                }
            }
        )*
    };
}

/// Exports functions that go on to the next library, and then run a closure on the result and the
/// arguments. It also defines a `find_all` for them.
macro_rules! follow {
    ($($($name:ident)+ => $after:expr;)+) => {
        #[allow(non_upper_case_globals)]
        mod following {
            $($(pub(super) static $name: $crate::next::Symbol = $crate::next::symbol!($name);)+)+
        }

        pub(crate) fn find_all() {
            $($(following::$name.find_in(libc::RTLD_NEXT);)+)+
        }

        $($($crate::export! {
            fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                type Function = unsafe extern "C-unwind" fn(usize, usize, usize, usize, usize, usize) -> usize;
                let next = std::mem::transmute::<*mut std::ffi::c_void, Function>(following::$name.address());
                let result = next(a, b, c, d, e, f);
                let after: fn(usize, $crate::next::Words) = $after;
                after(result, [a, b, c, d, e, f]);
                result
            }
        })+)+
    };
}
pub(crate) use follow;

next! {
    fn _Fork() -> c_int;
    fn _exit(status: c_int) -> ();
    fn accept(fd: c_int, address: *mut sockaddr, size: *mut socklen_t) -> c_int;
    fn accept4(fd: c_int, address: *mut sockaddr, size: *mut socklen_t, flags: c_int) -> c_int;
    fn aio_read(request: *mut aiocb) -> c_int;
    fn aio_write(request: *mut aiocb) -> c_int;
    fn clone(main: Main, stack: *mut c_void, flags: c_int, argument: usize, a: usize, b: usize, c: usize) -> c_int;
    fn close(fd: c_int) -> c_int;
    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int;
    fn closefrom(first: c_int) -> ();
    fn connect(fd: c_int, address: *const sockaddr, size: socklen_t) -> c_int;
    fn dup(fd: c_int) -> c_int;
    fn dup2(fd: c_int, copy: c_int) -> c_int;
    fn dup3(fd: c_int, copy: c_int, flags: c_int) -> c_int;
    fn endmntent(file: *mut FILE) -> c_int;
    fn epoll_create(size: c_int) -> c_int;
    fn epoll_create1(flags: c_int) -> c_int;
    fn epoll_ctl(set: c_int, action: c_int, fd: c_int, event: *mut epoll_event) -> c_int;
    fn epoll_pwait(set: c_int, events: *mut epoll_event, most: c_int, limit: c_int, mask: *const sigset_t) -> c_int;
    fn epoll_pwait2(set: c_int, events: *mut epoll_event, most: c_int, limit: *const timespec, mask: *const sigset_t) -> c_int;
    fn epoll_wait(set: c_int, events: *mut epoll_event, most: c_int, limit: c_int) -> c_int;
    fn execv(path: *const c_char, arguments: Strings) -> c_int;
    fn execve(path: *const c_char, arguments: Strings, environment: Strings) -> c_int;
    fn execveat(folder: c_int, path: *const c_char, arguments: Strings, environment: Strings, flags: c_int) -> c_int;
    fn execvp(name: *const c_char, arguments: Strings) -> c_int;
    fn execvpe(name: *const c_char, arguments: Strings, environment: Strings) -> c_int;
    fn fclose(file: *mut FILE) -> c_int;
    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int;
    fn fdopen(fd: c_int, mode: *const c_char) -> *mut FILE;
    fn fexecve(fd: c_int, arguments: Strings, environment: Strings) -> c_int;
    fn freopen(path: *const c_char, mode: *const c_char, file: *mut FILE) -> *mut FILE;
    fn getsockopt(fd: c_int, level: c_int, name: c_int, value: *mut c_void, size: *mut socklen_t) -> c_int;
    fn ioctl(fd: c_int, request: usize, argument: *mut c_void) -> c_int;
    fn lio_listio(mode: c_int, list: *const *mut aiocb, count: c_int, event: *mut sigevent) -> c_int;
    fn pclose(file: *mut FILE) -> c_int;
    fn poll(fds: *mut pollfd, count: nfds_t, limit: c_int) -> c_int;
    fn popen(command: *const c_char, mode: *const c_char) -> *mut FILE;
    fn posix_spawn(child: *mut pid_t, path: *const c_char, actions: *const Actions, attributes: *const c_void, arguments: Strings, environment: Strings) -> c_int;
    fn posix_spawnp(child: *mut pid_t, name: *const c_char, actions: *const Actions, attributes: *const c_void, arguments: Strings, environment: Strings) -> c_int;
    fn ppoll(fds: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t) -> c_int;
    fn preadv2(fd: c_int, parts: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize;
    fn pselect(count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set, limit: *const timespec, mask: *const sigset_t) -> c_int;
    fn pthread_cancel(thread: pthread_t) -> c_int;
    fn pwritev2(fd: c_int, parts: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize;
    fn read(fd: c_int, buffer: *mut c_void, length: usize) -> isize;
    fn readv(fd: c_int, parts: *const iovec, count: c_int) -> isize;
    fn recv(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize;
    fn recvfrom(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int, address: *mut sockaddr, size: *mut socklen_t) -> isize;
    fn recvmmsg(fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int, limit: *mut timespec) -> c_int;
    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize;
    fn select(count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set, limit: *mut timeval) -> c_int;
    fn send(fd: c_int, buffer: *const c_void, length: usize, flags: c_int) -> isize;
    fn sendfile(fd: c_int, file: c_int, offset: *mut i64, length: usize) -> isize;
    fn sendmmsg(fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int;
    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize;
    fn sendto(fd: c_int, buffer: *const c_void, length: usize, flags: c_int, address: *const sockaddr, size: socklen_t) -> isize;
    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, size: socklen_t) -> c_int;
    fn shutdown(fd: c_int, how: c_int) -> c_int;
    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn sigset(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn splice(from: c_int, from_offset: *mut i64, to: c_int, to_offset: *mut i64, length: usize, flags: c_uint) -> isize;
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long;
    fn system(command: *const c_char) -> c_int;
    fn sysv_signal(signal: c_int, handler: sighandler_t) -> sighandler_t;
    fn write(fd: c_int, buffer: *const c_void, length: usize) -> isize;
    fn writev(fd: c_int, parts: *const iovec, count: c_int) -> isize;
}
