//! The definitions that ours hide: the C library's, or those of another preloaded library.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use libc::{
    FILE, epoll_event, fd_set, iovec, mmsghdr, msghdr, nfds_t, pollfd, sigset_t, sockaddr,
    socklen_t, timespec, timeval,
};

struct Symbol(&'static str, AtomicPtr<c_void>);

impl Symbol {
    #[inline]
    fn address(&self) -> *mut c_void {
        let known = self.1.load(Relaxed);
        if known.is_null() { self.find() } else { known }
    }

    #[cold]
    fn find(&self) -> *mut c_void {
        let name = CStr::from_bytes_with_nul(self.0.as_bytes()).unwrap_or_default();
        // SAFETY: the name is a C string.
        let found = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
        let found = if found.is_null() { missing as *mut c_void } else { found };
        self.1.store(found, Relaxed);
        found
    }
}

/// Stands for a function that this C library is too old to have.
extern "C" fn missing() -> isize {
    crate::set_errno(libc::ENOSYS);
    -1
}

macro_rules! next {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) -> $result:ty;)*) => {
        struct Symbols { $($name: Symbol),* }

        static SYMBOLS: Symbols = Symbols {
            $($name: Symbol(concat!(stringify!($name), "\0"), AtomicPtr::new(std::ptr::null_mut()))),*
        };

        /// Finds them all, since `dlsym` is not safe in the signal handlers that call some.
        pub(crate) fn find_all() {
            $(SYMBOLS.$name.address();)*
            // SAFETY: it has no conditions. It clears what a missing function has left.
            unsafe { libc::dlerror() };
        }

        $(
            #[inline]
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

next! {
    fn _exit(status: c_int) -> ();
    fn accept(fd: c_int, address: *mut sockaddr, size: *mut socklen_t) -> c_int;
    fn accept4(fd: c_int, address: *mut sockaddr, size: *mut socklen_t, flags: c_int) -> c_int;
    fn close(fd: c_int) -> c_int;
    fn close_range(first: c_uint, last: c_uint, flags: c_int) -> c_int;
    fn closefrom(first: c_int) -> ();
    fn connect(fd: c_int, address: *const sockaddr, size: socklen_t) -> c_int;
    fn dup(fd: c_int) -> c_int;
    fn dup2(fd: c_int, copy: c_int) -> c_int;
    fn dup3(fd: c_int, copy: c_int, flags: c_int) -> c_int;
    fn epoll_create(size: c_int) -> c_int;
    fn epoll_create1(flags: c_int) -> c_int;
    fn epoll_ctl(set: c_int, action: c_int, fd: c_int, event: *mut epoll_event) -> c_int;
    fn epoll_pwait(set: c_int, events: *mut epoll_event, most: c_int, limit: c_int, mask: *const sigset_t) -> c_int;
    fn epoll_pwait2(set: c_int, events: *mut epoll_event, most: c_int, limit: *const timespec, mask: *const sigset_t) -> c_int;
    fn epoll_wait(set: c_int, events: *mut epoll_event, most: c_int, limit: c_int) -> c_int;
    fn fcntl(fd: c_int, command: c_int, argument: usize) -> c_int;
    fn fdopen(fd: c_int, mode: *const c_char) -> *mut FILE;
    fn getsockopt(fd: c_int, level: c_int, name: c_int, value: *mut c_void, size: *mut socklen_t) -> c_int;
    fn ioctl(fd: c_int, request: usize, argument: *mut c_void) -> c_int;
    fn poll(fds: *mut pollfd, count: nfds_t, limit: c_int) -> c_int;
    fn ppoll(fds: *mut pollfd, count: nfds_t, limit: *const timespec, mask: *const sigset_t) -> c_int;
    fn preadv2(fd: c_int, parts: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize;
    fn pselect(count: c_int, read: *mut fd_set, write: *mut fd_set, except: *mut fd_set, limit: *const timespec, mask: *const sigset_t) -> c_int;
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
    fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int;
    fn splice(from: c_int, from_offset: *mut i64, to: c_int, to_offset: *mut i64, length: usize, flags: c_uint) -> isize;
    fn write(fd: c_int, buffer: *const c_void, length: usize) -> isize;
    fn writev(fd: c_int, parts: *const iovec, count: c_int) -> isize;
}
