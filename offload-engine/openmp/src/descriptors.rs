//! Sharing the host's file descriptors with kernels that may name them, as in `write(file, ...)`.
//!
//! The device has them under the host's numbers, and only while such a kernel runs, so it keeps no pipe open
//! and no lock held. At other times those numbers are reserved, so the device's own files never get one.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, RawFd};

use coi::device::Invocation;
use coi::raw::ProcessExt;
use parking_lot::Mutex;
use rustix::fs::{FileType, Mode, OFlags, fstat, open};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_getfd};
use rustix::process::{Resource, getrlimit};

use crate::error::Result;
use crate::target::Target;

/// The service that takes pairs of a descriptor that has been sent and the number that it is to have. An empty list
/// closes all that are shared.
pub(crate) const SHARE: &str = "share descriptors";

/// In the device: the numbers that are reserved, and those of them that are shared now. The first is never shared.
static RESERVED: Mutex<(Vec<RawFd>, Vec<RawFd>)> = Mutex::new((Vec::new(), Vec::new()));

/// The numbers that can be shared. They leave most of a low `ulimit -n` to the device.
fn numbers() -> std::ops::Range<RawFd> {
    3..getrlimit(Resource::Nofile).current.map_or(256, |limit| (limit / 4).min(256) as RawFd)
}

/// How many of one device's kernels are using the host's descriptors.
#[derive(Default)]
pub(crate) struct SharedDescriptors(Mutex<usize>);

impl SharedDescriptors {
    /// Runs `kernel` while the device has the host's descriptors.
    #[cold]
    pub(crate) fn during(&self, target: &Target, kernel: impl FnOnce() -> Result) -> Result {
        let mut users = self.0.lock();
        // Another thread may close one meanwhile. If the device has died, the launch says so.
        let send =
            |file: BorrowedFd<'_>| Some([target.process.send_file(file).ok()?, file.as_raw_fd()]);
        let pairs: Vec<_> = of_program().into_iter().filter_map(send).collect();
        if pairs.is_empty() {
            drop(users);
            return kernel();
        }
        target.call(SHARE, bytemuck::cast_slice(&pairs))?;
        *users += 1;
        let result = parking_lot::MutexGuard::unlocked(&mut users, kernel);
        *users -= 1;
        result.and_then(|()| if *users == 0 { target.call(SHARE, &[]).map(drop) } else { Ok(()) })
    }
}

/// The descriptors that are open, apart from this library's own sockets and unnamed files.
fn of_program() -> Vec<BorrowedFd<'static>> {
    let mut polled = Vec::from_iter(numbers().map(|fd| libc::pollfd { fd, events: 0, revents: 0 }));
    // SAFETY: the list is as long as stated. It marks the numbers that are not open.
    unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, 0) };
    let open = polled.iter().filter(|it| it.revents & libc::POLLNVAL == 0);
    // SAFETY: they are only looked at and sent, which at worst fails.
    let open = open.map(|it| unsafe { BorrowedFd::borrow_raw(it.fd) });
    let is_ours = |file: BorrowedFd<'_>| {
        let status = fstat(file).ok()?;
        let has_no_name = status.st_nlink == 0
            || matches!(
                FileType::from_raw_mode(status.st_mode),
                FileType::Socket | FileType::Unknown
            );
        Some(has_no_name && fcntl_getfd(file).ok()?.contains(FdFlags::CLOEXEC))
    };
    open.filter(|&file| is_ours(file) == Some(false)).collect()
}

/// Reserves the numbers when the device starts, with descriptors that can be neither read nor written.
pub(crate) fn reserve() {
    let hold = |number| fcntl_dupfd_cloexec(open(c"/", OFlags::PATH, Mode::empty())?, number);
    let (numbers, reserved) = (numbers(), &mut RESERVED.lock().0);
    let Ok(holder) = hold(numbers.end) else { return };
    let copies = std::iter::from_fn(|| fcntl_dupfd_cloexec(holder.as_fd(), numbers.start).ok());
    let copies = copies.take_while(|it| numbers.contains(&it.as_raw_fd()));
    reserved.extend(copies.map(IntoRawFd::into_raw_fd));
    reserved.insert(0, holder.into_raw_fd());
}

/// In the device: the service [`SHARE`].
pub(crate) fn share(invocation: &mut Invocation<'_>) -> Result<(), String> {
    let (reserved, shared) = &mut *RESERVED.lock();
    let pairs = bytemuck::pod_collect_to_vec::<u8, [RawFd; 2]>(invocation.data());
    // SAFETY: the host has sent the files for this call to take over, and only reserved numbers change.
    unsafe {
        for number in shared.extract_if(.., |_| pairs.is_empty()) {
            libc::dup3(reserved[0], number, libc::O_CLOEXEC);
        }
        for [sent, number] in pairs {
            let file = File::from_raw_fd(sent);
            if reserved.iter().skip(1).any(|it| *it == number) {
                libc::dup3(file.as_raw_fd(), number, libc::O_CLOEXEC);
                shared.extend((!shared.contains(&number)).then_some(number));
            }
        }
    }
    Ok(())
}
