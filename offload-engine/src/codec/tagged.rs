//! Encoding a `Result` or an `Option` as a one-byte tag, followed by its value in that value's own
//! encoding.

use std::borrow::Cow;
use std::io::{self, ErrorKind};
use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::contiguous::Contiguous;
use super::parts::{LONG_BYTES, Sink, gather};
use super::{Argument, Codec, Serde};
use crate::owner::Owner;

const ABSENT: u8 = 0;
const PRESENT: u8 = 1;

const BAD_TAG: &str = "its first byte names no variant";

fn tagged<'v, T, C: Codec<T>>(
    tag: u8,
    value: &'v T,
    send: Sink<'_>,
) -> Result<Cow<'v, [u8]>, String> {
    let mut unsent = Some([tag]);
    let rest = C::encode_in_parts(value, &mut |part| {
        unsent.take().inspect(|tag| send(tag));
        send(part);
    })?;
    match unsent {
        Some(tag) if rest.len() < LONG_BYTES => return Ok([&tag, &rest[..]].concat().into()),
        Some(tag) => send(&tag),
        None => {}
    }
    Ok(rest)
}

/// A `Result` whose value travels by `V`, and whose error by `F`.
#[derive(Debug, Default)]
pub struct Fallible<V, F>(PhantomData<(V, F)>);

impl<T, E: Serialize + DeserializeOwned> Argument for Result<T, E>
where
    Contiguous: Codec<T>,
{
    type Codec = Fallible<Contiguous, Serde>;
}

#[diagnostic::do_not_recommend]
impl<T, E, V: Codec<T>, F: Codec<E>> Codec<Result<T, E>> for Fallible<V, F> {
    const MAY_HOLD_HANDLES: bool = V::MAY_HOLD_HANDLES || F::MAY_HOLD_HANDLES;

    fn encode(value: &Result<T, E>) -> Result<Cow<'_, [u8]>, String> {
        gather::<_, Self>(value)
    }

    fn encode_in_parts<'v>(
        value: &'v Result<T, E>,
        send: Sink<'_>,
    ) -> Result<Cow<'v, [u8]>, String> {
        match value {
            Ok(value) => tagged::<T, V>(PRESENT, value, send),
            Err(error) => tagged::<E, F>(ABSENT, error, send),
        }
    }

    fn decode(bytes: &[u8], owner: Option<&Owner>) -> Result<Result<T, E>, String> {
        match bytes {
            [PRESENT, value @ ..] => V::decode(value, owner).map(Ok),
            [ABSENT, error @ ..] => F::decode(error, owner).map(Err),
            _ => Err(BAD_TAG.into()),
        }
    }
}

/// An `Option` of a vector, boxed slice or string.
#[derive(Debug, Default)]
pub struct Optional;

impl<T> Argument for Option<T>
where
    Contiguous: Codec<T>,
{
    type Codec = Optional;
}

#[diagnostic::do_not_recommend]
impl<T> Codec<Option<T>> for Optional
where
    Contiguous: Codec<T>,
{
    fn encode(value: &Option<T>) -> Result<Cow<'_, [u8]>, String> {
        gather::<_, Self>(value)
    }

    fn encode_in_parts<'v>(value: &'v Option<T>, send: Sink<'_>) -> Result<Cow<'v, [u8]>, String> {
        value
            .as_ref()
            .map_or(Ok(Cow::Borrowed(&[ABSENT])), |it| tagged::<T, Contiguous>(PRESENT, it, send))
    }

    fn decode(bytes: &[u8], owner: Option<&Owner>) -> Result<Option<T>, String> {
        match bytes {
            [PRESENT, value @ ..] => Contiguous::decode(value, owner).map(Some),
            [ABSENT] => Ok(None),
            _ => Err(BAD_TAG.into()),
        }
    }
}

/// An [`io::Error`], as the system's number for it, or else as its kind and its message.
#[derive(Debug, Default)]
pub struct IoError;

/// A kind is sent as its index in this list. A kind that is not listed arrives as the first.
#[rustfmt::skip]
const KINDS: &[ErrorKind] = {
    use ErrorKind::*;
    &[
        Other, NotFound, PermissionDenied, ConnectionRefused, ConnectionReset, HostUnreachable,
        NetworkUnreachable, ConnectionAborted, NotConnected, AddrInUse, AddrNotAvailable, NetworkDown,
        BrokenPipe, AlreadyExists, WouldBlock, NotADirectory, IsADirectory, DirectoryNotEmpty,
        ReadOnlyFilesystem, StaleNetworkFileHandle, InvalidInput, InvalidData, TimedOut, WriteZero,
        StorageFull, NotSeekable, QuotaExceeded, FileTooLarge, ResourceBusy, ExecutableFileBusy, Deadlock,
        CrossesDevices, TooManyLinks, InvalidFilename, ArgumentListTooLong, Interrupted, Unsupported,
        UnexpectedEof, OutOfMemory,
    ]
};

#[diagnostic::do_not_recommend]
impl Codec<io::Error> for IoError {
    fn encode(error: &io::Error) -> Result<Cow<'_, [u8]>, String> {
        let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
        let parts = (error.raw_os_error(), kind, error.to_string());
        postcard::to_stdvec(&parts).map(Into::into).map_err(|error| error.to_string())
    }

    fn decode(bytes: &[u8], _: Option<&Owner>) -> Result<io::Error, String> {
        match postcard::from_bytes::<(Option<i32>, usize, &str)>(bytes) {
            Ok((Some(number), ..)) => Ok(io::Error::from_raw_os_error(number)),
            Ok((None, kind, message)) if kind < KINDS.len() => {
                Ok(io::Error::new(KINDS[kind], message))
            }
            _ => Err("its bytes are not an `io::Error`".into()),
        }
    }
}
