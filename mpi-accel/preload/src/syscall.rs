//! The C library's `syscall`, by which runtimes such as libuv close and use their descriptors.
//!
//! A connection that is made this way is not seen, and stays on TCP.

#![allow(non_upper_case_globals)]

use std::ffi::{c_int, c_long};

use libc::*;
use mpi_accel::raw::{self, cancel};

use crate::next::{self, Words};
use crate::numbers::{opened, pair_opened, recheck, socket_opened};
use crate::{descriptors, export, lifecycle, programs, quietly, sockets, transfer, waiting};

/// Passes the call to our function of the same name, if there is one and it has anything to do.
///
/// # Safety
/// The arguments are as the system call needs them.
unsafe fn as_function(number: c_long, [a, b, c, d, e, f]: Words) -> Option<c_long> {
    let is_stream = |word: usize| raw::is_stream(word as c_int);
    let uncancellable = cancel::Disabled::new;
    macro_rules! call {
        ($function:path: $($argument:ident)*) => {{
            let _disabled = uncancellable();
            // SAFETY: the caller's promise. The function takes what the system call does.
            unsafe { $function($($argument as _),*) as c_long }
        }};
    }
    Some(match number {
        SYS_sendmsg => call!(transfer::sendmsg: a b c),
        SYS_sendmmsg => call!(transfer::sendmmsg: a b c d),
        SYS_recvmsg => call!(transfer::recvmsg: a b c),
        SYS_recvmmsg => call!(transfer::recvmmsg: a b c d e),
        SYS_epoll_create => call!(waiting::epoll_create: a),
        SYS_epoll_create1 => call!(waiting::epoll_create1: a),
        SYS_epoll_ctl => call!(waiting::epoll_ctl: a b c d),
        SYS_epoll_wait => call!(waiting::epoll_wait: a b c d),
        SYS_epoll_pwait => call!(waiting::epoll_pwait: a b c d e),
        SYS_poll => call!(waiting::poll: a b c),
        SYS_select => call!(waiting::select: a b c d e),
        SYS_sendfile if is_stream(a) || is_stream(b) => call!(transfer::sendfile: a b c d),
        SYS_splice if is_stream(a) || is_stream(c) => call!(transfer::splice: a b c d e f),
        SYS_read if is_stream(a) => call!(transfer::read: a b c),
        SYS_readv if is_stream(a) => call!(transfer::readv: a b c),
        SYS_recvfrom if is_stream(a) => call!(transfer::recvfrom: a b c d e f),
        SYS_write if is_stream(a) => call!(transfer::write: a b c),
        SYS_writev if is_stream(a) => call!(transfer::writev: a b c),
        SYS_sendto if is_stream(a) => call!(transfer::sendto: a b c d e f),
        SYS_shutdown if is_stream(a) => call!(sockets::shutdown: a b),
        SYS_setsockopt if is_stream(a) => call!(sockets::setsockopt: a b c d e),
        SYS_ioctl if is_stream(a) => call!(descriptors::ioctl: a b c),
        _ => return None,
    })
}

export! {
    fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
        let (kernel, fd) = (|| next::syscall(number, a, b, c, d, e, f), a as c_int);
        let status = || kernel() as c_int;
        match number {
            SYS_close => {
                descriptors::closing(fd);
                kernel()
            }
            SYS_close_range => {
                descriptors::closing_range(a as u32, b as u32, c as c_int);
                kernel()
            }
            SYS_dup => descriptors::duplicated(fd, status()).into(),
            SYS_dup2 => descriptors::duplicate_onto(fd, b as c_int, 0, status).into(),
            SYS_dup3 => descriptors::duplicate_onto(fd, b as c_int, c as c_int, status).into(),
            SYS_fcntl => descriptors::control(fd, b as c_int, c, status).into(),
            SYS_execve | SYS_execveat if raw::has_sockets() => programs::executing(kernel),
            SYS_fork => lifecycle::forking(status).into(),
            SYS_clone if b == 0 && lifecycle::is_fork(a as c_int) => lifecycle::forking(status).into(),
            _ => as_function(number, [a, b, c, d, e, f]).unwrap_or_else(|| {
                let result = kernel();
                match number {
                    SYS_pipe | SYS_pipe2 if result == 0 => pair_opened(a),
                    SYS_socket => socket_opened(result as c_int),
                    SYS_socketpair if result == 0 => pair_opened(d),
                    SYS_io_uring_setup => {
                        opened(result as c_int);
                        quietly(raw::io_uring_wanted);
                    }
                    // Very many calls can return a descriptor.
                    _ => result.try_into().into_iter().for_each(recheck),
                }
                result
            }),
        }
    }
}
