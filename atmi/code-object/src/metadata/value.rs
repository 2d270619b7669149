//! The tree that both YAML and MessagePack metadata are read into, within limits.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use crate::error::{Error, ErrorKind, Result};
use crate::input::Input;

/// The deepest nesting that is accepted. Compilers write five levels.
const MAX_DEPTH: usize = 32;
/// The most values in one code object's metadata. A kernel has a few hundred.
const MAX_VALUES: usize = 1 << 23;
/// The largest YAML note that is accepted. The parser needs a hundred times as much memory.
const MAX_YAML_BYTES: u64 = 4 << 20;
const MAX_OPEN_BRACKETS: usize = 256;

/// A value in the metadata.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names say it")]
pub enum Value {
    Null,
    Bool(bool),
    Unsigned(u64),
    Negative(i64),
    Float(f64),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Value>),
    Map(Map),
}

/// Keys and their values, in the order in which they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map(pub(crate) Vec<(String, Value)>);

impl Map {
    /// The value of `key`, which is spelt as in the file: `.language`, or `Language` in version 2.
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.iter().find(|entry| entry.0 == key).map(|entry| entry.1)
    }

    /// The keys with their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether there are no keys.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn take(&mut self, key: &str) -> Option<Value> {
        Some(self.0.remove(self.0.iter().position(|entry| entry.0 == key)?).1)
    }
}

impl Serialize for Map {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

/// Displays much like YAML's flow style, but with text unquoted.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { ", " };
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Unsigned(value) => write!(f, "{value}"),
            Self::Negative(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value}"),
            Self::Text(text) => f.write_str(text),
            Self::Bytes(bytes) => bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")),
            Self::List(items) => {
                f.write_str("[")?;
                items.iter().enumerate().try_for_each(|(at, it)| write!(f, "{}{it}", comma(at)))?;
                f.write_str("]")
            }
            Self::Map(map) => {
                f.write_str("{")?;
                for (at, (key, value)) in map.iter().enumerate() {
                    write!(f, "{}{key}: {value}", comma(at))?;
                }
                f.write_str("}")
            }
        }
    }
}

/// Reads the notes of one code object, which share its limits.
#[derive(Default)]
pub(super) struct Reader {
    depth: usize,
    values: usize,
    /// How many more values and bytes of text this note may give. YAML's aliases multiply both.
    allowance: usize,
    passed_limit: bool,
}

impl Reader {
    pub(super) fn message_pack(&mut self, note: Input<'_>) -> Result<Value> {
        self.allowance = usize::MAX;
        let mut deserializer = rmp_serde::Deserializer::new(std::io::Cursor::new(note.bytes));
        let value = self.deserialize(&mut deserializer);
        value.map_err(|error| self.error(note.after(deserializer.position()), "MessagePack", error))
    }

    pub(super) fn yaml(&mut self, note: Input<'_>) -> Result<Value> {
        if note.len() > MAX_YAML_BYTES {
            let message = "the YAML metadata passes 4 MiB; use code object version 3 or later";
            return Err(note.error(ErrorKind::Limit, message));
        }
        if let Some(offset) = too_many_brackets(note.bytes) {
            let message = "the YAML metadata is nested too deeply";
            return Err(note.after(offset as u64).error(ErrorKind::Limit, message));
        }
        let text = &note.bytes[..memchr::memchr(0, note.bytes).unwrap_or(note.bytes.len())];
        self.allowance = 4 * text.len() + 64;
        self.deserialize(serde_yaml::Deserializer::from_slice(text)).map_err(|error| {
            let offset = error.location().map_or(0, |location| location.index());
            self.error(note.after(offset as u64), "YAML", error)
        })
    }

    fn error(&self, at: Input<'_>, format: &str, error: impl fmt::Display) -> Error {
        let kind = if self.passed_limit { ErrorKind::Limit } else { ErrorKind::Damaged };
        at.error(kind, format_args!("the {format} metadata cannot be read: {error}"))
    }

    fn spend<E: de::Error>(&mut self, bytes: usize) -> std::result::Result<(), E> {
        let left = self.allowance.checked_sub(bytes);
        self.allowance = left.ok_or_else(|| self.limit::<E>("its aliases repeat too much"))?;
        Ok(())
    }

    fn limit<E: de::Error>(&mut self, message: impl fmt::Display) -> E {
        self.passed_limit = true;
        E::custom(message)
    }
}

/// Where `text` has too many brackets open, which would make the YAML scanner quadratic.
///
/// This may count too many but never too few: after a quote, comment or tag, a closing bracket could
/// be mere text, so what was open before it stays open.
fn too_many_brackets(text: &[u8]) -> Option<usize> {
    let (mut open, mut floor) = (0, 0);
    text.iter().position(|byte| {
        match byte {
            b'[' | b'{' => open += 1,
            b']' | b'}' if open > floor => open -= 1,
            b'\'' | b'"' | b'#' | b'!' => floor = open,
            _ => {}
        }
        open > MAX_OPEN_BRACKETS
    })
}

type Visited<E> = std::result::Result<Value, E>;

impl<'de> DeserializeSeed<'de> for &mut Reader {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Visited<D::Error> {
        self.values += 1;
        if self.values > MAX_VALUES {
            return Err(self.limit(format_args!("it has more than {MAX_VALUES} values")));
        }
        if self.depth == MAX_DEPTH {
            return Err(self.limit(format_args!("it is nested more than {MAX_DEPTH} deep")));
        }
        self.spend::<D::Error>(1)?;
        self.depth += 1;
        let value = deserializer.deserialize_any(&mut *self);
        self.depth -= 1;
        value
    }
}

impl<'de> Visitor<'de> for &mut Reader {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a number, text, a list or a map")
    }

    fn visit_unit<E>(self) -> Visited<E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Visited<E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Visited<E> {
        Ok(Value::Bool(value))
    }

    fn visit_u64<E>(self, value: u64) -> Visited<E> {
        Ok(Value::Unsigned(value))
    }

    fn visit_i64<E>(self, value: i64) -> Visited<E> {
        Ok(u64::try_from(value).map_or(Value::Negative(value), Value::Unsigned))
    }

    fn visit_f64<E>(self, value: f64) -> Visited<E> {
        Ok(Value::Float(value))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Visited<E> {
        self.spend(text.len()).map(|()| Value::Text(text.into()))
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Visited<E> {
        self.spend(bytes.len()).map(|()| Value::Bytes(bytes.into()))
    }

    /// A MessagePack extension, which is kept as its type and its bytes.
    fn visit_newtype_struct<D: Deserializer<'de>>(self, inner: D) -> Visited<D::Error> {
        self.deserialize(inner)
    }

    // Neither of these reserves room for the length that the input claims.
    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Visited<A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element_seed(&mut *self)? {
            items.push(item);
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Visited<A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = access.next_key_seed(&mut *self)? {
            let key = if let Value::Text(text) = key { text } else { key.to_string() };
            entries.push((key, access.next_value_seed(&mut *self)?));
        }
        Ok(Value::Map(Map(entries)))
    }
}
