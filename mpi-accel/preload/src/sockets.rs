//! Making connections, ending them, and their options.

use std::ffi::{c_int, c_void};
use std::net::{Shutdown, SocketAddr, SocketAddrV6};

use libc::{sockaddr, sockaddr_in, sockaddr_in6, socklen_t};
use mpi_accel::raw::{self, Connecting, Errno};

use crate::{errno, export, next, quietly, status};

/// # Safety
/// `address` is null, or points to `size` bytes.
unsafe fn internet_address(address: *const sockaddr, size: socklen_t) -> Option<SocketAddr> {
    let size = if address.is_null() { 0 } else { size as usize };
    // SAFETY: each read is within `size`.
    unsafe {
        match (size >= size_of::<sockaddr_in>())
            .then(|| address.read_unaligned().sa_family.into())?
        {
            libc::AF_INET => {
                let it = address.cast::<sockaddr_in>().read_unaligned();
                Some((it.sin_addr.s_addr.to_ne_bytes(), u16::from_be(it.sin_port)).into())
            }
            libc::AF_INET6 if size >= size_of::<sockaddr_in6>() => {
                let it = address.cast::<sockaddr_in6>().read_unaligned();
                let (ip, port) = (it.sin6_addr.s6_addr.into(), u16::from_be(it.sin6_port));
                Some(SocketAddrV6::new(ip, port, 0, it.sin6_scope_id).into())
            }
            _ => None,
        }
    }
}

/// Tells `note` of a descriptor that the next library has returned, and passes it on.
pub(crate) fn noting(fd: c_int, note: impl FnOnce(c_int)) -> c_int {
    if fd >= 0 {
        quietly(|| note(fd));
    }
    fd
}

export! {
    fn connect(fd: c_int, address: *const sockaddr, size: socklen_t) -> c_int {
        let connecting = quietly(|| Connecting::begin(fd, internet_address(address, size)?));
        let result = next::connect(fd, address, size);
        if let Some(connecting) = connecting.flatten() {
            let error = (result != 0).then(|| Errno::from_raw_os_error(errno()));
            quietly(|| connecting.end(error.map_or(Ok(()), Err)));
        }
        result
    }

    fn accept(fd: c_int, address: *mut sockaddr, size: *mut socklen_t) -> c_int {
        noting(next::accept(fd, address, size), raw::accepted)
    }

    fn accept4(fd: c_int, address: *mut sockaddr, size: *mut socklen_t, flags: c_int) -> c_int {
        noting(next::accept4(fd, address, size, flags), raw::accepted)
    }

    fn shutdown(fd: c_int, how: c_int) -> c_int {
        let ways = [Shutdown::Read, Shutdown::Write, Shutdown::Both];
        status(|| Some(raw::stream(fd)?.shut_down(*ways.get(how as usize)?).map(|()| 0)))
            .unwrap_or_else(|| next::shutdown(fd, how))
    }

    fn getsockopt(fd: c_int, level: c_int, name: c_int, value: *mut c_void, size: *mut socklen_t) -> c_int {
        let is_error = (level, name) == (libc::SOL_SOCKET, libc::SO_ERROR) && !value.is_null();
        status(|| {
            let size = size.as_mut().filter(|size| is_error && **size as usize >= size_of::<c_int>())?;
            Some(raw::stream(fd)?.take_error().map(|error| {
                value.cast::<c_int>().write_unaligned(error.map_or(0, Errno::raw_os_error));
                *size = size_of::<c_int>() as socklen_t;
                0
            }))
        })
        .unwrap_or_else(|| next::getsockopt(fd, level, name, value, size))
    }

    fn setsockopt(fd: c_int, level: c_int, name: c_int, value: *const c_void, size: socklen_t) -> c_int {
        let refusal = || {
            let is_int = !value.is_null() && size as usize >= size_of::<c_int>();
            let option = raw::kernel_option(level, name, || is_int.then(|| value.cast::<c_int>().read_unaligned()))?;
            // This option only makes TCP faster, and programs that ask for it also work without it.
            if (level, name) == (libc::SOL_SOCKET, libc::SO_ZEROCOPY) {
                return raw::may_be_stream(fd).then_some(Errno::OPNOTSUPP);
            }
            raw::needs_kernel(fd, option)
        };
        status(|| refusal().map(Err))
            .unwrap_or_else(|| next::setsockopt(fd, level, name, value, size))
    }
}
