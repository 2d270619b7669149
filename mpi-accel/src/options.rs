//! The socket options that work only if the stream's bytes go through the kernel.

use libc::{IPPROTO_TCP, SOL_SOCKET, c_int};
use rustix::fs::OFlags;

use crate::sys::Fd;

/// An option whose value is an `int`, unless it has no `harmless` value.
struct KernelOption {
    level: c_int,
    number: c_int,
    name: &'static str,
    harmless: Option<std::ops::RangeInclusive<c_int>>,
}

macro_rules! options {
    ($($level:ident $name:ident $harmless:expr,)*) => {
        [$(KernelOption { level: $level, number: libc::$name, name: stringify!($name), harmless: $harmless }),*]
    };
}

const OFF: Option<std::ops::RangeInclusive<c_int>> = Some(0..=0);

const OPTIONS: [KernelOption; 10] = options![
    SOL_SOCKET SO_RCVLOWAT Some(0..=1),
    SOL_SOCKET SO_PEEK_OFF Some(c_int::MIN..=-1),
    SOL_SOCKET SO_TIMESTAMP OFF,
    SOL_SOCKET SO_TIMESTAMPNS OFF,
    SOL_SOCKET SO_TIMESTAMPING OFF,
    SOL_SOCKET SO_ZEROCOPY OFF,
    IPPROTO_TCP TCP_FASTOPEN_CONNECT OFF,
    IPPROTO_TCP TCP_INQ OFF,
    IPPROTO_TCP TCP_REPAIR OFF,
    IPPROTO_TCP TCP_ULP None,
];

/// The option's name, if only the kernel can serve it with this value.
pub fn kernel_option(
    level: c_int,
    number: c_int,
    value: impl FnOnce() -> Option<c_int>,
) -> Option<&'static str> {
    let option = OPTIONS.iter().find(|option| (option.level, option.number) == (level, number))?;
    let is_harmless =
        |range: &std::ops::RangeInclusive<_>| value().is_none_or(|it| range.contains(&it));
    (!option.harmless.as_ref().is_some_and(is_harmless)).then_some(option.name)
}

/// Whether the program has set one of them, or has asked for signals.
pub(crate) fn has_kernel_options(socket: Fd) -> bool {
    let is_set = |option: &KernelOption| {
        let value = socket.option(option.level, option.number);
        value.is_ok_and(|value| !option.harmless.clone().unwrap_or(0..=0).contains(&value))
    };
    OPTIONS.iter().any(is_set)
        || rustix::fs::fcntl_getfl(socket).is_ok_and(|flags| flags.contains(OFlags::ASYNC))
}
