//! A deserialiser that forwards everything to another, but limits recursion and empty elements.
//!
//! Without the limits, a few bytes from a faulty device could overflow the host's stack through a
//! recursive type, or make it loop over countless elements that take no bytes. It also tells the
//! reader of [shapes](super::shapes) about each struct and variant.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    self, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::byte_vectors;
use super::shapes::{Number, Reader, Subject};

/// Each sequence, map, struct, tuple, enum, `Some` and newtype around a value is one level.
pub(super) const MAX_DEPTH: usize = 512;

/// The most elements allowed in collections that claim to have more elements than there are bytes
/// left.
const MAX_UNBACKED: usize = 1 << 20;

pub(super) struct Budget {
    input_bytes: usize,
    depth: Cell<usize>,
    unbacked: Cell<usize>,
    pub(super) shapes: Reader,
    /// The elements so far of the innermost sequence, and those of the last that has ended.
    elements: Cell<(usize, usize)>,
    /// The enum or the variant that has just been entered, with the enum's variants.
    entered: Cell<(Subject, &'static [&'static str])>,
}

impl Budget {
    pub(super) fn new(input_bytes: usize, shapes: Reader) -> Self {
        let (depth, unbacked, elements, entered) = Default::default();
        Self { input_bytes, depth, unbacked, shapes, elements, entered }
    }

    pub(super) fn limit<T>(&self, inner: T) -> Bounded<'_, T> {
        Bounded { inner, budget: self }
    }

    /// Which limit was passed, if one was. Postcard drops the text of errors.
    pub(super) fn complaint(&self) -> Option<String> {
        if self.depth.get() > MAX_DEPTH {
            Some(format!("it is nested more than {MAX_DEPTH} deep; flatten it into a `Vec`"))
        } else {
            (self.unbacked.get() > MAX_UNBACKED)
                .then(|| format!("it has more than {MAX_UNBACKED} empty elements"))
        }
    }

    fn descend<T, E: de::Error>(&self, visit: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let depth = self.depth.replace(self.depth.get() + 1);
        if depth >= MAX_DEPTH {
            return Err(E::custom("too deep"));
        }
        let (outer, _) = self.elements.take();
        visit().inspect(|_| {
            self.depth.set(depth);
            self.elements.update(|(inner, _)| (outer, inner));
        })
    }

    /// Notes the shape of `subject`, whose fields have just been read.
    fn note(&self, subject: Subject, fields: &'static [&'static str]) {
        self.shapes.note(subject, self.elements.get().1, fields);
    }

    /// Postcard's size hint is the claimed length, or `None` if that exceeds the bytes that are
    /// left.
    fn count<E: de::Error>(&self, hint: Option<usize>) -> Result<(), E> {
        if hint.is_none_or(|length| length > self.input_bytes)
            && self.unbacked.replace(self.unbacked.get() + 1) >= MAX_UNBACKED
        {
            return Err(E::custom("too many"));
        }
        Ok(())
    }
}

/// Wraps a deserialiser, a visitor or a seed, and wraps in turn whatever that one passes on.
pub(super) struct Bounded<'b, T> {
    inner: T,
    budget: &'b Budget,
}

macro_rules! forward_with_visitor {
    ($($method:ident($($name:ident: $type:ty),*) $(-> $number:ident)?)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, Self::Error> {
            $(self.budget.shapes.count(Number::$number);)?
            self.inner.$method($($name,)* self.budget.limit(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Bounded<'_, D> {
    type Error = D::Error;

    forward_with_visitor! {
        deserialize_any() deserialize_ignored_any() deserialize_identifier() deserialize_bool()
        deserialize_i8() deserialize_u8() deserialize_char() deserialize_str() deserialize_string()
        deserialize_i16() -> Signed deserialize_i32() -> Signed
        deserialize_i64() -> Signed deserialize_i128() -> Signed
        deserialize_u16() -> Unsigned deserialize_u32() -> Unsigned
        deserialize_u64() -> Unsigned deserialize_u128() -> Unsigned
        deserialize_f32() -> Single deserialize_f64() -> Double
        deserialize_bytes() deserialize_byte_buf() deserialize_option() deserialize_unit()
        deserialize_map() deserialize_tuple(length: usize)
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        if byte_vectors::collects_bytes::<V>() {
            return byte_vectors::read(self.inner);
        }
        self.inner.deserialize_seq(self.budget.limit(visitor))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let value = self.inner.deserialize_tuple_struct(name, length, self.budget.limit(visitor));
        value.inspect(|_| self.budget.note(Subject { name, variant: None }, &[]))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let value = self.inner.deserialize_struct(name, fields, self.budget.limit(visitor));
        value.inspect(|_| self.budget.note(Subject { name, variant: None }, fields))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.budget.entered.set((Subject { name, variant: None }, variants));
        self.inner.deserialize_enum(name, variants, self.budget.limit(visitor))
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! forward_leaves {
    ($($method:ident($($type:ty)?))*) => {$(
        forward_leaves!(@one $method $(value: $type)?);
    )*};
    (@one $method:ident $($value:ident: $type:ty)?) => {
        fn $method<E: de::Error>(self $(, $value: $type)?) -> Result<V::Value, E> {
            self.inner.$method($($value)?)
        }
    };
}

macro_rules! forward_branches {
    ($($method:ident($role:ident))*) => {$(
        fn $method<A: $role<'de>>(self, access: A) -> Result<V::Value, A::Error> {
            self.budget.descend(|| self.inner.$method(self.budget.limit(access)))
        }
    )*};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Bounded<'_, V> {
    type Value = V::Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.inner.expecting(f)
    }

    forward_leaves! {
        visit_none() visit_unit() visit_bool(bool) visit_char(char) visit_f32(f32) visit_f64(f64)
        visit_i8(i8) visit_i16(i16) visit_i32(i32) visit_i64(i64) visit_i128(i128)
        visit_u8(u8) visit_u16(u16) visit_u32(u32) visit_u64(u64) visit_u128(u128)
        visit_str(&str) visit_borrowed_str(&'de str) visit_string(String)
        visit_bytes(&[u8]) visit_borrowed_bytes(&'de [u8]) visit_byte_buf(Vec<u8>)
    }

    forward_branches! {
        visit_some(Deserializer) visit_newtype_struct(Deserializer)
        visit_seq(SeqAccess) visit_map(MapAccess) visit_enum(EnumAccess)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Bounded<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(self.budget.limit(source))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Bounded<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.budget.count(self.inner.size_hint())?;
        let element = self.inner.next_element_seed(self.budget.limit(seed))?;
        self.budget.elements.update(|(count, last)| (count + usize::from(element.is_some()), last));
        Ok(element)
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Bounded<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.budget.count(self.inner.size_hint())?;
        self.inner.next_key_seed(self.budget.limit(seed))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.budget.limit(seed))
    }

    fn size_hint(&self) -> Option<usize> {
        self.inner.size_hint()
    }
}

impl<'de, 'b, A: EnumAccess<'de>> EnumAccess<'de> for Bounded<'b, A> {
    type Error = A::Error;
    type Variant = Bounded<'b, A::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), A::Error> {
        let ((subject, variants), shapes) = (self.budget.entered.get(), &self.budget.shapes);
        let (index, access) = self.inner.variant_seed(PhantomData::<u32>)?;
        let name = shapes.variant(subject.name, variants, index);
        let variant = Some((index, name.unwrap_or_default()));
        self.budget.entered.set((Subject { variant, ..subject }, variants));
        let identifier = match name {
            Some(name) => seed.deserialize(IntoDeserializer::<A::Error>::into_deserializer(name)),
            None => seed.deserialize(IntoDeserializer::<A::Error>::into_deserializer(index)),
        };
        Ok((identifier?, self.budget.limit(access)))
    }
}

impl<'de, A: VariantAccess<'de>> VariantAccess<'de> for Bounded<'_, A> {
    type Error = A::Error;

    fn unit_variant(self) -> Result<(), A::Error> {
        self.budget.shapes.note(self.budget.entered.get().0, 0, &[]);
        self.inner.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, A::Error> {
        self.budget.shapes.note(self.budget.entered.get().0, 1, &[]);
        self.inner.newtype_variant_seed(self.budget.limit(seed))
    }

    fn tuple_variant<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        let (subject, _) = self.budget.entered.get();
        let value = self.inner.tuple_variant(length, self.budget.limit(visitor));
        value.inspect(|_| self.budget.note(subject, &[]))
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, A::Error> {
        let (subject, _) = self.budget.entered.get();
        let value = self.inner.struct_variant(fields, self.budget.limit(visitor));
        value.inspect(|_| self.budget.note(subject, fields))
    }
}
