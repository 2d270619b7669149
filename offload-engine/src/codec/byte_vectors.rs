//! Recognising a vector of bytes inside a serialised value, in order to copy it in one step.
//!
//! Postcard encodes a sequence of `u8` exactly as it encodes a byte string. So each side can take
//! this short cut or not, whatever the other side does.

#![allow(unsafe_code)]

use std::any::type_name;
use std::fmt;
use std::mem::{ManuallyDrop, transmute_copy};

use serde::de::{Deserializer, Error, Visitor};

/// The bytes, if `sequence` is a reference to a vector or a slice of them.
#[inline]
pub(super) fn as_bytes<S>(sequence: &S) -> Option<&[u8]> {
    // SAFETY: the types are the same but for the lifetime, and that of `S` outlasts this borrow of it.
    unsafe {
        if typeid::of::<S>() == typeid::of::<&Vec<u8>>() {
            Some(transmute_copy::<S, &Vec<u8>>(sequence))
        } else {
            (typeid::of::<S>() == typeid::of::<&[u8]>())
                .then(|| transmute_copy::<S, &[u8]>(sequence))
        }
    }
}

/// Whether `V` is serde's own visitor of a `Vec<u8>`. Any other may do more than collect the bytes.
#[inline]
pub(super) fn collects_bytes<'de, V: Visitor<'de>>() -> bool {
    let name = type_name::<V>();
    typeid::of::<V::Value>() == typeid::of::<Vec<u8>>()
        && name.starts_with("serde")
        && name.ends_with("::VecVisitor<u8>")
}

/// What a visitor that [collects bytes](collects_bytes) would make of `source`.
pub(super) fn read<'de, D: Deserializer<'de>, Value>(source: D) -> Result<Value, D::Error> {
    struct Whole;
    impl Visitor<'_> for Whole {
        type Value = Vec<u8>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("bytes")
        }

        fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            super::contiguous::copied(bytes).map_err(E::custom)
        }
    }
    assert!(typeid::of::<Value>() == typeid::of::<Vec<u8>>());
    let bytes = ManuallyDrop::new(source.deserialize_bytes(Whole)?);
    // SAFETY: `Value` is `Vec<u8>`, which has no lifetime, and the original is never dropped.
    Ok(unsafe { transmute_copy::<Vec<u8>, Value>(&bytes) })
}
