//! Encoding a value in several parts, so that a long run of bytes is copied straight from the value
//! to its destination.

use std::borrow::Cow;

use postcard::ser_flavors::Flavor;

use super::{Codec, within_limit};

/// Takes the next part of an encoding.
pub(super) type Sink<'s> = &'s mut dyn FnMut(&[u8]);

/// A shorter run is cheaper to copy than to send by itself.
pub(super) const LONG_BYTES: usize = 64 << 10;

/// Room for most encodings, so that they need one allocation.
const SHORT_BYTES: usize = 64;

/// Where postcard writes. It yields what has not been sent.
pub(super) struct Parts<'s> {
    rest: Vec<u8>,
    send: Sink<'s>,
}

impl<'s> Parts<'s> {
    pub(super) fn new(send: Sink<'s>) -> Self {
        Self { rest: Vec::with_capacity(SHORT_BYTES), send }
    }
}

impl Flavor for Parts<'_> {
    type Output = Vec<u8>;

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.rest.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        if bytes.len() < LONG_BYTES {
            self.rest.extend_from_slice(bytes);
        } else {
            (self.send)(&self.rest);
            (self.send)(bytes);
            self.rest.clear();
        }
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.rest)
    }
}

/// The whole of an encoding that `C` makes in parts.
pub(super) fn gather<T, C: Codec<T>>(value: &T) -> Result<Cow<'_, [u8]>, String> {
    let mut whole = Vec::new();
    let rest = C::encode_in_parts(value, &mut |part| whole.extend_from_slice(part))?;
    if whole.is_empty() {
        return Ok(rest);
    }
    whole.extend_from_slice(&rest);
    within_limit(whole.into())
}
