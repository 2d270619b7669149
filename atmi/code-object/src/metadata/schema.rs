//! The keys that describe a kernel and its arguments, each in both of its spellings.

use super::{Map, Value};
use crate::error::{Error, Result};
use crate::input::Input;
use crate::{Argument, ArgumentKind, Kernel};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Spelling {
    Yaml,
    MessagePack,
}

/// A key, in each [`Spelling`].
type Key = [&'static str; 2];

/// The keys of one map that have not been taken yet.
pub(super) struct Fields<'a> {
    map: Map,
    spelling: Spelling,
    note: Input<'a>,
    owner: &'static str,
}

impl<'a> Fields<'a> {
    pub(super) fn new(
        value: Value,
        spelling: Spelling,
        note: Input<'a>,
        owner: &'static str,
    ) -> Result<Self> {
        match value {
            Value::Map(map) => Ok(Self { map, spelling, note, owner }),
            _ => Err(note.damaged(format_args!("{owner} is not a map"))),
        }
    }

    pub(super) fn rest(self) -> Map {
        self.map
    }

    /// A kernel's name, and its descriptor's.
    pub(super) fn names(&mut self) -> Result<(String, String)> {
        let name = self.required(["Name", ".name"], Self::text)?;
        // The `name@kd` of version 2 is in no table of symbols.
        let symbol = match (self.text(["SymbolName", ".symbol"])?, self.spelling) {
            (_, Spelling::Yaml) => name.clone(),
            (symbol, Spelling::MessagePack) => symbol.unwrap_or_else(|| format!("{name}.kd")),
        };
        Ok((name, symbol))
    }

    /// Adds what these fields say to `kernel`, which holds what its descriptor says.
    pub(super) fn kernel(mut self, mut kernel: Kernel) -> Result<Kernel> {
        self.flatten("Attrs");
        self.flatten("CodeProps");
        for (field, key) in [
            (&mut kernel.kernarg_size, ["KernargSegmentSize", ".kernarg_segment_size"]),
            (&mut kernel.kernarg_alignment, ["KernargSegmentAlign", ".kernarg_segment_align"]),
            (
                &mut kernel.group_segment_size,
                ["GroupSegmentFixedSize", ".group_segment_fixed_size"],
            ),
            (
                &mut kernel.private_segment_size,
                ["PrivateSegmentFixedSize", ".private_segment_fixed_size"],
            ),
            (&mut kernel.wavefront_size, ["WavefrontSize", ".wavefront_size"]),
            (&mut kernel.sgpr_count, ["NumSGPRs", ".sgpr_count"]),
            (&mut kernel.vgpr_count, ["NumVGPRs", ".vgpr_count"]),
            (&mut kernel.agpr_count, ["NumAGPRs", ".agpr_count"]),
            (&mut kernel.sgpr_spill_count, ["NumSpilledSGPRs", ".sgpr_spill_count"]),
            (&mut kernel.vgpr_spill_count, ["NumSpilledVGPRs", ".vgpr_spill_count"]),
        ] {
            *field = self.number(key)?.unwrap_or(*field);
        }
        let flag = |value| if let Value::Bool(flag) = value { Some(flag) } else { None };
        let dynamic =
            self.take(["IsDynamicCallStack", ".uses_dynamic_stack"], "true or false", flag)?;
        kernel.uses_dynamic_stack |= dynamic.unwrap_or(false);
        kernel.max_workgroup_size =
            self.number(["MaxFlatWorkGroupSize", ".max_flat_workgroup_size"])?;
        let key = ["ReqdWorkGroupSize", ".reqd_workgroup_size"];
        let shape = self.take(key, "three numbers", |value| match value {
            Value::List(sizes) => {
                sizes.iter().map(small).collect::<Option<Vec<_>>>()?.try_into().ok()
            }
            _ => None,
        })?;
        kernel.required_workgroup_size = shape.filter(|&shape| shape != [0; 3]);

        let mut end = 0;
        for entry in self.list(["Args", ".args"])? {
            let argument =
                Self::new(entry, self.spelling, self.note, "an argument")?.argument(end)?;
            end = argument.offset.checked_add(argument.size).ok_or_else(|| {
                self.note.damaged(format_args!("the arguments of {:?} pass 4 GiB", kernel.name))
            })?;
            kernel.arguments.push(argument);
        }
        kernel.other = self.rest();
        Ok(kernel)
    }

    /// The argument that follows one which ends at `end`.
    fn argument(mut self, end: u32) -> Result<Argument> {
        let key = ["Align", ".offset"];
        let offset = match (self.required(key, Self::number)?, self.spelling) {
            (offset, Spelling::MessagePack) => offset,
            (alignment, Spelling::Yaml) => (end.checked_next_multiple_of(alignment))
                .filter(|_| alignment.is_power_of_two())
                .ok_or_else(|| self.wrong(key, "a small power of two"))?,
        };
        Ok(Argument {
            offset,
            size: self.required(["Size", ".size"], Self::number)?,
            kind: ArgumentKind::named(self.required(["ValueKind", ".value_kind"], Self::text)?),
            name: self.text(["Name", ".name"])?,
            type_name: self.text(["TypeName", ".type_name"])?,
            pointee_alignment: self.number(["PointeeAlign", ".pointee_align"])?,
            other: self.rest(),
        })
    }

    /// Moves the keys of a nested map, which only version 2 has, up into this one.
    fn flatten(&mut self, key: &str) {
        match self.map.take(key) {
            Some(Value::Map(inner)) => self.map.0.extend(inner.0),
            other => self.map.0.extend(other.map(|value| (key.into(), value))),
        }
    }

    pub(super) fn list(&mut self, key: Key) -> Result<Vec<Value>> {
        let items = |value| if let Value::List(items) = value { Some(items) } else { None };
        Ok(self.take(key, "a list", items)?.unwrap_or_default())
    }

    fn number(&mut self, key: Key) -> Result<Option<u32>> {
        self.take(key, "a number below 2^32", |value| small(&value))
    }

    fn text(&mut self, key: Key) -> Result<Option<String>> {
        self.take(key, "text", |value| match value {
            Value::Text(text) => Some(text),
            Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into_owned()),
            Value::List(_) | Value::Map(_) => None,
            // Unquoted, YAML takes a name such as `True` for something else.
            scalar => Some(scalar.to_string()),
        })
    }

    fn take<T>(
        &mut self,
        key: Key,
        wanted: &str,
        convert: impl FnOnce(Value) -> Option<T>,
    ) -> Result<Option<T>> {
        let value = self.map.take(key[self.spelling as usize]).filter(|it| *it != Value::Null);
        value.map(|value| convert(value).ok_or_else(|| self.wrong(key, wanted))).transpose()
    }

    fn required<T>(
        &mut self,
        key: Key,
        take: fn(&mut Self, Key) -> Result<Option<T>>,
    ) -> Result<T> {
        take(self, key)?.ok_or_else(|| self.wrong(key, "there"))
    }

    fn wrong(&self, key: Key, wanted: &str) -> Error {
        let (key, owner) = (key[self.spelling as usize], self.owner);
        self.note.damaged(format_args!("in this note, the `{key}` of {owner} is not {wanted}"))
    }
}

fn small(value: &Value) -> Option<u32> {
    if let Value::Unsigned(number) = *value { number.try_into().ok() } else { None }
}
