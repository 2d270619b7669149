//! Codecs: how owned values are turned into bytes and back. Decoding treats its input as untrusted.

mod bounded;
mod byte_vectors;
mod contiguous;
mod parts;
pub mod probe;
mod recorded;
mod shapes;
mod tagged;
mod text;

use std::any::type_name;
use std::borrow::Cow;

use bytemuck::{CheckedBitPattern, NoUninit};
use coi::limits::MESSAGE_BYTES;
use parts::{Parts, Sink};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use text::Text;

use crate::Element;
use crate::owner::Owner;

/// One way for values of `T` to travel.
#[diagnostic::on_unimplemented(
    message = "`{T}` cannot be passed to or from a kernel",
    label = "neither plain data nor serialisable",
    note = "for a type of your own, derive `serde::Serialize` and `serde::Deserialize`, or `bytemuck::Pod` if it is plain data",
    note = "for another crate's type, turn on that crate's `serde` feature, or convert it to a type of your own",
    note = "for an error, return `Result<_, String>` with `.map_err(|error| error.to_string())`, or `std::io::Result<_>`",
    note = "to leave a value on the device, return `Handle::new(value)` from one kernel, and take a reference to it in others"
)]
pub trait Codec<T> {
    /// The size of every encoding, if there is just one.
    const SIZE: Option<usize> = None;

    /// Whether a result must be decoded even if nobody wants it, so that its handles are dropped.
    const MAY_HOLD_HANDLES: bool = false;

    /// Whether the value lies in the shared heap, so that each side must trust the other.
    const IS_IN_SHARED_HEAP: bool = false;

    fn encode(value: &T) -> Result<Cow<'_, [u8]>, String>;

    /// Like [`encode`](Self::encode), but may `send` the start of the encoding, and returns only the rest.
    /// That spares a long run of bytes a copy.
    #[inline]
    fn encode_in_parts<'v>(value: &'v T, _send: Sink<'_>) -> Result<Cow<'v, [u8]>, String> {
        Self::encode(value)
    }

    /// `owner` is the device that handles in the value belong to.
    fn decode(bytes: &[u8], owner: Option<&Owner>) -> Result<T, String>;
}

/// A type that chooses its own way to travel. This is how other layers add kinds of argument.
pub trait Argument: Sized {
    type Codec: Codec<Self> + Default;
}

/// As the value's own bytes.
#[derive(Debug, Default)]
pub struct Plain;

#[diagnostic::do_not_recommend]
impl<T: CheckedBitPattern + NoUninit> Codec<T> for Plain {
    const SIZE: Option<usize> = Some(size_of::<T>());

    #[inline]
    fn encode(value: &T) -> Result<Cow<'_, [u8]>, String> {
        Ok(bytemuck::bytes_of(value).into())
    }

    #[inline]
    fn decode(bytes: &[u8], _: Option<&Owner>) -> Result<T, String> {
        bytemuck::checked::try_pod_read_unaligned(bytes)
            .map_err(|_| format!("its bytes are not a `{}`", type_name::<T>()))
    }
}

/// Through serde, in postcard's format.
#[derive(Debug, Default)]
pub struct Serde;

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Codec<T> for Serde {
    const MAY_HOLD_HANDLES: bool = std::mem::needs_drop::<T>();

    fn encode(value: &T) -> Result<Cow<'_, [u8]>, String> {
        parts::gather::<T, Self>(value)
    }

    fn encode_in_parts<'v>(value: &'v T, send: Sink<'_>) -> Result<Cow<'v, [u8]>, String> {
        let recorder = recorded::Recorder::default();
        let mut bytes = postcard::serialize_with_flavor(&recorder.wrap(value), Parts::new(send))
            .map_err(|error| recorder.complaint().unwrap_or_else(|| explain::<T>(&error)))?;
        recorder.shapes.append_to(&mut bytes);
        within_limit(bytes.into())
    }

    fn decode(bytes: &[u8], owner: Option<&Owner>) -> Result<T, String> {
        let (bytes, shapes) = shapes::Reader::new(bytes)
            .ok_or("its bytes are cut short, or it has too many kinds of struct")?;
        let (mut source, budget) =
            (postcard::Deserializer::from_bytes(bytes), bounded::Budget::new(bytes.len(), shapes));
        let value = Owner::receive(owner, || T::deserialize(budget.limit(&mut source)));
        let complaint = || Owner::take_refusal().or_else(|| budget.complaint());
        let value = value.map_err(|error| complaint().unwrap_or_else(|| explain::<T>(&error)))?;
        match (budget.shapes.difference(), source.finalize()) {
            (Some(difference), _) => Err(format!("for `{}`, {difference}", type_name::<T>())),
            (None, Ok([])) => Ok(value),
            _ => Err(explain::<T>(&postcard::Error::DeserializeBadEncoding)),
        }
    }
}

fn explain<T>(error: &postcard::Error) -> String {
    use postcard::Error::{
        SerdeDeCustom, SerdeSerCustom, SerializeSeqLengthUnknown, WontImplement,
    };
    let advice = match error {
        WontImplement | SerializeSeqLengthUnknown => {
            "it needs a self-describing format; do without `untagged`, `tag` and `flatten`"
        }
        SerdeSerCustom => {
            "its `Serialize` refused; a `Handle` can be returned once, and passed only by reference, \
             and at most 65,536 of the shared heap's can be on their way"
        }
        SerdeDeCustom => "its `Deserialize` refused what its `Serialize` wrote",
        _ => {
            "its `Deserialize` does not read what its `Serialize` wrote; make each `skip` hold for both directions, and do without `skip_serializing_if`"
        }
    };
    format!("for `{}`, {advice}", type_name::<T>())
}

fn within_limit(bytes: Cow<'_, [u8]>) -> Result<Cow<'_, [u8]>, String> {
    match bytes.len() {
        ..=MESSAGE_BYTES => Ok(bytes),
        size => Err(format!("it is {size} bytes, and the limit is {MESSAGE_BYTES}; use a buffer")),
    }
}

/// A type's name without its modules, so that a host may declare its own copy of an image's type.
pub fn describe_state<T: ?Sized>() -> String {
    let pieces =
        type_name::<T>().split_inclusive(|c: char| !(c.is_alphanumeric() || "_:{}".contains(c)));
    pieces.map(|path| path.rsplit("::").next().unwrap_or(path)).collect()
}

/// Like [`describe_state`]. Plain data that is not built in gets its size too.
fn describe_sized<T>(size: Option<usize>) -> String {
    match size.filter(|_| type_name::<T>().contains("::")) {
        Some(size) => format!("{} ({size} bytes)", describe_state::<T>()),
        None => describe_state::<T>(),
    }
}

pub fn describe<T, C: Codec<T>>(_: C) -> String {
    describe_sized::<T>(C::SIZE)
}

pub fn describe_slice<T: Element>() -> String {
    format!("[{}]", describe_sized::<T>(Some(size_of::<T>())))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::contiguous::Contiguous;
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Tree {
        Leaf,
        Branch(Box<Tree>),
    }

    fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
        Serde::decode(&[bytes, &[0; 8]].concat(), None)
    }

    #[test]
    fn nesting_is_followed_to_the_limit_and_no_further() {
        let nested = |depth| [vec![1; depth], vec![0]].concat();
        assert!(decode::<Tree>(&nested(bounded::MAX_DEPTH - 1)).is_ok());
        for depth in [bounded::MAX_DEPTH, 1_000_000] {
            assert!(
                decode::<Tree>(&nested(depth)).unwrap_err().contains("nested more than 512 deep")
            );
        }
    }

    #[test]
    fn an_absurd_length_costs_neither_memory_nor_time() {
        let absurd = postcard::to_stdvec(&(u64::MAX >> 1)).unwrap();
        assert!(decode::<Vec<(u8, String)>>(&absurd).is_err());
        assert!(decode::<Vec<()>>(&absurd).unwrap_err().contains("empty elements"));
        assert!(decode::<std::collections::BTreeMap<(), ()>>(&absurd).is_err());
        assert_eq!(decode::<Vec<()>>(&[3]), Ok(vec![(); 3]));
    }

    #[test]
    fn invalid_and_left_over_bytes_are_refused() {
        assert!(<Plain as Codec<bool>>::decode(&[2], None).is_err());
        assert!(<Plain as Codec<char>>::decode(&0xd800_u32.to_ne_bytes(), None).is_err());
        assert!(<Plain as Codec<u32>>::decode(&[0; 3], None).is_err());
        assert!(<Contiguous as Codec<String>>::decode(&[0xff], None).is_err());
        assert!(<Contiguous as Codec<Vec<u32>>>::decode(&[0; 7], None).is_err());
        assert!(decode::<Tree>(&[0, 0]).is_err());
    }

    #[test]
    fn a_long_vector_of_bytes_is_passed_on_whole() {
        let (value, mut parts) =
            ((1_u8, vec![7_u8; 1 << 20], Box::<[u8]>::from([8; 1 << 17])), Vec::new());
        Serde::encode_in_parts(&value, &mut |part| parts.push(part.as_ptr())).unwrap();
        assert_eq!([parts[1], parts[3]], [value.1.as_ptr(), value.2.as_ptr()]);
        // Serde's own loop would have grown it by doubling.
        let odd = Some(vec![7_u8; (1 << 20) + 1]);
        let back: Option<Vec<u8>> = Serde::decode(&Serde::encode(&odd).unwrap(), None).unwrap();
        assert_eq!((back.as_ref().map(Vec::capacity), &back), (Some((1 << 20) + 1), &odd));
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config { failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_damaged_encoding_gives_a_value_or_an_error(
            damage in proptest::collection::vec((0..1000_usize, 0..=255_u8), 1..4),
            kept in 0..200_usize,
        ) {
            type Value = (Tree, Vec<u8>, std::collections::BTreeMap<String, Option<Vec<f32>>>, char);
            type Tagged = tagged::Fallible<Serde, tagged::IoError>;
            let value: Value =
                (Tree::Branch(Tree::Leaf.into()), vec![1; 9], [("a".into(), Some(vec![1.0]))].into(), 'x');
            for result in [Ok(value), Err(std::io::Error::other("no"))] {
                let mut bytes = Tagged::encode(&result).unwrap().into_owned();
                let length = bytes.len();
                damage.iter().for_each(|&(at, byte)| bytes[at % length] = byte);
                bytes.truncate(kept);
                let decoded: Result<std::io::Result<Value>, _> = Tagged::decode(&bytes, None);
                assert!(format!("{decoded:?}").len() < 10_000);
            }
        }
    }

    #[test]
    fn descriptions_leave_modules_out() {
        assert_eq!(
            describe_state::<Result<Vec<Tree>, (u8, [String; 2])>>(),
            "Result<Vec<Tree>, (u8, [String; 2])>"
        );
    }
}
