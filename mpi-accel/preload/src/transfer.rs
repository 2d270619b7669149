//! Every way to read and to write, each as a list of buffers and the flags of `sendmsg` and `recvmsg`.

use std::ffi::{c_int, c_uint, c_void};
use std::io::{IoSlice, IoSliceMut};

use libc::{iovec, mmsghdr, msghdr, sockaddr, socklen_t, timespec};
use mpi_accel::raw::{self, Errno, Result, Stream};
use smallvec::SmallVec;

use crate::numbers::opened;
use crate::{array, blocking, blocking_status, constant_array, export, next};

unsafe extern "C" {
    pub(crate) safe fn __chk_fail() -> !;
}

fn one(buffer: *const c_void, length: usize) -> iovec {
    iovec { iov_base: buffer.cast_mut(), iov_len: length }
}

/// Returns `None` for a list that the kernel would refuse, so that the kernel gives the error.
///
/// # Safety
/// As for [`constant_array`].
unsafe fn list<'a>(parts: *const iovec, count: usize) -> Option<&'a [iovec]> {
    // SAFETY: the caller's promise.
    (count <= libc::UIO_MAXIOV as usize).then(|| unsafe { constant_array(parts, count) }.ok())?
}

/// # Safety
/// Each part can be read.
#[inline]
unsafe fn send_parts(fd: c_int, parts: &[iovec], flags: c_int) -> Option<Result<usize>> {
    let stream = raw::stream(fd)?;
    // The kernel too ignores `MSG_ZEROCOPY` on a socket that lacks `SO_ZEROCOPY`.
    if flags & libc::MSG_OOB != 0 {
        return raw::needs_kernel(fd, "MSG_OOB").map(Err);
    }
    if let [only] = parts {
        // SAFETY: the caller's promise.
        let bytes = unsafe { constant_array(only.iov_base.cast(), only.iov_len) };
        return Some(bytes.and_then(|bytes| stream.send(&[IoSlice::new(bytes)], flags)));
    }
    let mut slices = SmallVec::<[IoSlice; 8]>::new();
    for part in parts {
        // SAFETY: the caller's promise.
        match unsafe { constant_array(part.iov_base.cast(), part.iov_len) } {
            Ok(bytes) => slices.push(IoSlice::new(bytes)),
            Err(error) => return Some(Err(error)),
        }
    }
    Some(stream.send(&slices, flags))
}

/// # Safety
/// Each part can be written.
#[inline]
unsafe fn receive_from(stream: &Stream, parts: &[iovec], flags: c_int) -> Result<usize> {
    if flags & libc::MSG_TRUNC != 0 {
        return stream
            .discard(parts.iter().fold(0, |sum, it| it.iov_len.saturating_add(sum)), flags);
    }
    if let [only] = parts {
        // SAFETY: the caller's promise.
        let bytes = unsafe { array(only.iov_base.cast(), only.iov_len) }?;
        return stream.receive(&mut [IoSliceMut::new(bytes)], flags);
    }
    let mut slices = SmallVec::<[IoSliceMut; 8]>::new();
    for part in parts {
        // SAFETY: the caller's promise.
        slices.push(IoSliceMut::new(unsafe { array(part.iov_base.cast(), part.iov_len) }?));
    }
    stream.receive(&mut slices, flags)
}

/// # Safety
/// Each part can be written.
#[inline]
unsafe fn receive_parts(fd: c_int, parts: &[iovec], flags: c_int) -> Option<Result<usize>> {
    // Neither of these reads the stream's own bytes.
    let stream = raw::stream(fd).filter(|_| flags & (libc::MSG_OOB | libc::MSG_ERRQUEUE) == 0)?;
    // SAFETY: the caller's promise.
    Some(unsafe { receive_from(&stream, parts, flags) })
}

/// Unlike `recv`, a `read` of nothing returns at once, which the kernel does as well as we would.
fn unless_empty(parts: &[iovec]) -> Option<&[iovec]> {
    parts.iter().any(|part| part.iov_len > 0).then_some(parts)
}

/// The descriptors that `message` passes.
///
/// # Safety
/// Its control messages are valid, and stay so.
#[inline]
unsafe fn passed_in(message: &msghdr) -> impl Iterator<Item = c_int> {
    let present = |control: *mut libc::cmsghdr| Some(control).filter(|it| !it.is_null());
    // SAFETY: the caller's promise. The messages are walked as C walks them.
    unsafe {
        let first = present(libc::CMSG_FIRSTHDR(message));
        let controls =
            std::iter::successors(first, move |&it| present(libc::CMSG_NXTHDR(message, it)));
        controls.flat_map(|control| {
            let header = control.read_unaligned();
            let has_rights =
                (header.cmsg_level, header.cmsg_type) == (libc::SOL_SOCKET, libc::SCM_RIGHTS);
            let bytes = if has_rights { header.cmsg_len.min(message.msg_controllen) } else { 0 };
            let count = bytes.saturating_sub(libc::CMSG_LEN(0) as usize) / size_of::<c_int>();
            (0..count).map(move |index| {
                libc::CMSG_DATA(control).cast::<c_int>().add(index).read_unaligned()
            })
        })
    }
}

/// Returns the streams that `message` passes to TCP, or else gives the call's error.
///
/// # Safety
/// As for `sendmsg`.
#[inline]
unsafe fn refusal(message: &msghdr) -> Option<Result<usize>> {
    // SAFETY: the caller's promise.
    let passed = unsafe { passed_in(message) };
    let refusal = |fd| raw::needs_kernel(fd, "SCM_RIGHTS");
    passed.inspect(|&fd| raw::note_shared(fd)).find_map(refusal).map(Err)
}

/// # Safety
/// As for `sendmsg`.
#[inline]
unsafe fn send_message(fd: c_int, message: &msghdr, flags: c_int) -> Option<Result<usize>> {
    // SAFETY: the caller's promise.
    unsafe { send_parts(fd, list(message.msg_iov, message.msg_iovlen)?, flags) }
}

/// # Safety
/// As for `recvmsg`.
unsafe fn receive_message(fd: c_int, message: &mut msghdr, flags: c_int) -> Option<Result<usize>> {
    // SAFETY: the caller's promise.
    let result = unsafe { receive_parts(fd, list(message.msg_iov, message.msg_iovlen)?, flags) }?;
    if result.is_ok() {
        (message.msg_controllen, message.msg_flags) = (0, 0);
        message.msg_namelen *= socklen_t::from(message.msg_name.is_null());
    }
    Some(result)
}

/// Transfers each message in turn, until one fails or `transfer` says that it is the last.
fn each_message(
    messages: &mut [mmsghdr],
    mut transfer: impl FnMut(&mut msghdr, usize) -> Option<Result<(usize, bool)>>,
) -> Option<Result<usize>> {
    for (done, message) in messages.iter_mut().enumerate() {
        match transfer(&mut message.msg_hdr, done) {
            Some(Ok((count, is_last))) => {
                message.msg_len = count as c_uint;
                if is_last {
                    return Some(Ok(done + 1));
                }
            }
            failure if done == 0 => return failure.map(|result| result.map(|_| 0)),
            _ => return Some(Ok(done)),
        }
    }
    Some(Ok(messages.len()))
}

/// The flags of `preadv2` and `pwritev2` at a socket's own position, which is -1.
fn as_message_flags(offset: i64, flags: c_int) -> Option<c_int> {
    (offset == -1).then_some(if flags & libc::RWF_NOWAIT == 0 { 0 } else { libc::MSG_DONTWAIT })
}

export! {
    fn write(fd: c_int, buffer: *const c_void, length: usize) -> isize {
        blocking(|| send_parts(fd, &[one(buffer, length)], 0))
            .unwrap_or_else(|| next::write(fd, buffer, length))
    }

    fn writev(fd: c_int, parts: *const iovec, count: c_int) -> isize {
        blocking(|| send_parts(fd, unless_empty(list(parts, count as usize)?)?, 0))
            .unwrap_or_else(|| next::writev(fd, parts, count))
    }

    fn pwritev2(fd: c_int, parts: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize {
        blocking(|| send_parts(fd, list(parts, count as usize)?, as_message_flags(offset, flags)?))
            .unwrap_or_else(|| next::pwritev2(fd, parts, count, offset, flags))
    }

    fn pwritev64v2(fd: c_int, parts: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize {
        pwritev2(fd, parts, count, offset, flags)
    }

    fn send(fd: c_int, buffer: *const c_void, length: usize, flags: c_int) -> isize {
        blocking(|| send_parts(fd, &[one(buffer, length)], flags))
            .unwrap_or_else(|| next::send(fd, buffer, length, flags))
    }

    fn sendto(fd: c_int, buffer: *const c_void, length: usize, flags: c_int, address: *const sockaddr, size: socklen_t) -> isize {
        blocking(|| send_parts(fd, &[one(buffer, length)], flags))
            .unwrap_or_else(|| next::sendto(fd, buffer, length, flags, address, size))
    }

    fn sendmsg(fd: c_int, message: *const msghdr, flags: c_int) -> isize {
        blocking(|| refusal(message.as_ref()?).or_else(|| send_message(fd, &*message, flags)))
            .unwrap_or_else(|| next::sendmsg(fd, message, flags))
    }

    fn sendmmsg(fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int) -> c_int {
        blocking_status(|| {
            let messages = array(messages, count as usize).ok()?;
            if let Some(refusal) = messages.iter().find_map(|message| refusal(&message.msg_hdr)) {
                return Some(refusal);
            }
            each_message(messages, |message, _| {
                let length = list(message.msg_iov, message.msg_iovlen)?.iter().map(|it| it.iov_len).sum();
                Some(send_message(fd, message, flags)?.map(|sent| (sent, sent < length)))
            })
        })
        .unwrap_or_else(|| next::sendmmsg(fd, messages, count, flags))
    }

    fn sendfile(fd: c_int, file: c_int, offset: *mut i64, length: usize) -> isize {
        blocking(|| raw::needs_kernel(file, "sendfile").map(Err).or_else(|| Some(raw::stream(fd)?.send_file(file, offset.as_mut(), length))))
            .unwrap_or_else(|| next::sendfile(fd, file, offset, length))
    }

    fn sendfile64(fd: c_int, file: c_int, offset: *mut i64, length: usize) -> isize {
        sendfile(fd, file, offset, length)
    }

    fn splice(from: c_int, from_offset: *mut i64, to: c_int, to_offset: *mut i64, length: usize, flags: c_uint) -> isize {
        let is_on_tcp = || raw::reads_need_kernel(from) && raw::writes_need_kernel(to);
        // Callers take this error as a hint to read and write instead.
        blocking(|| (!is_on_tcp()).then_some(Err(Errno::INVAL)))
            .unwrap_or_else(|| next::splice(from, from_offset, to, to_offset, length, flags))
    }

    fn read(fd: c_int, buffer: *mut c_void, length: usize) -> isize {
        blocking(|| receive_parts(fd, unless_empty(&[one(buffer, length)])?, 0))
            .unwrap_or_else(|| next::read(fd, buffer, length))
    }

    fn readv(fd: c_int, parts: *const iovec, count: c_int) -> isize {
        blocking(|| receive_parts(fd, unless_empty(list(parts, count as usize)?)?, 0))
            .unwrap_or_else(|| next::readv(fd, parts, count))
    }

    fn preadv2(fd: c_int, parts: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize {
        blocking(|| receive_parts(fd, unless_empty(list(parts, count as usize)?)?, as_message_flags(offset, flags)?))
            .unwrap_or_else(|| next::preadv2(fd, parts, count, offset, flags))
    }

    fn preadv64v2(fd: c_int, parts: *const iovec, count: c_int, offset: i64, flags: c_int) -> isize {
        preadv2(fd, parts, count, offset, flags)
    }

    fn recv(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize {
        blocking(|| receive_parts(fd, &[one(buffer, length)], flags))
            .unwrap_or_else(|| next::recv(fd, buffer, length, flags))
    }

    fn recvfrom(fd: c_int, buffer: *mut c_void, length: usize, flags: c_int, address: *mut sockaddr, size: *mut socklen_t) -> isize {
        let no_address = |_: &usize| _ = size.as_mut().filter(|_| !address.is_null()).map(|size| *size = 0);
        blocking(|| Some(receive_parts(fd, &[one(buffer, length)], flags)?.inspect(no_address)))
            .unwrap_or_else(|| next::recvfrom(fd, buffer, length, flags, address, size))
    }

    fn recvmsg(fd: c_int, message: *mut msghdr, flags: c_int) -> isize {
        blocking(|| receive_message(fd, message.as_mut()?, flags))
            .unwrap_or_else(|| {
                let result = next::recvmsg(fd, message, flags);
                (result >= 0).then(|| passed_in(&*message).for_each(opened));
                result
            })
    }

    fn recvmmsg(fd: c_int, messages: *mut mmsghdr, count: c_uint, flags: c_int, limit: *mut timespec) -> c_int {
        blocking_status(|| {
            let (start, limit) = (std::time::Instant::now(), crate::waiting::duration(limit).ok()?);
            each_message(array(messages, count as usize).ok()?, |message, done| {
                let hurries = done > 0 && flags & libc::MSG_WAITFORONE != 0;
                let flags = flags | if hurries { libc::MSG_DONTWAIT } else { 0 };
                let is_late = || limit.is_some_and(|limit| start.elapsed() >= limit);
                Some(receive_message(fd, message, flags)?.map(|count| (count, is_late())))
            })
        })
        .unwrap_or_else(|| {
            let result = next::recvmmsg(fd, messages, count, flags, limit);
            let filled = constant_array(messages, result.max(0) as usize).unwrap_or_default();
            filled.iter().flat_map(|message| passed_in(&message.msg_hdr)).for_each(opened);
            result
        })
    }

    fn __read_chk(fd: c_int, buffer: *mut c_void, length: usize, room: usize) -> isize {
        if length > room { __chk_fail() } else { read(fd, buffer, length) }
    }

    fn __recv_chk(fd: c_int, buffer: *mut c_void, length: usize, room: usize, flags: c_int) -> isize {
        if length > room { __chk_fail() } else { recv(fd, buffer, length, flags) }
    }

    fn __recvfrom_chk(fd: c_int, buffer: *mut c_void, length: usize, room: usize, flags: c_int, address: *mut sockaddr, size: *mut socklen_t) -> isize {
        if length > room { __chk_fail() } else { recvfrom(fd, buffer, length, flags, address, size) }
    }
}
