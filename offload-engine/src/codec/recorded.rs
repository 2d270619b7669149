//! A serialiser that forwards everything to another, and records the [shape](super::shapes) of each
//! struct and variant.

use std::cell::{Cell, RefCell};

use serde::ser::{self, Serialize, Serializer};

use super::byte_vectors;
use super::shapes::{Number, Subject, Writer};

#[derive(Default)]
pub(super) struct Recorder {
    pub(super) shapes: Writer,
    /// The fields so far of each struct that is being written, the innermost last.
    fields: RefCell<Vec<&'static str>>,
    skipped: Cell<Option<(&'static str, &'static str)>>,
}

impl Recorder {
    pub(super) fn wrap<T>(&self, inner: T) -> Recorded<'_, T> {
        Recorded { inner, recorder: self }
    }

    /// Why the value was refused, if that was done here. Postcard drops the text of errors.
    pub(super) fn complaint(&self) -> Option<String> {
        let (name, field) = self.skipped.get()?;
        Some(format!(
            "`{name}` leaves out its field `{field}`, which needs a self-describing format; \
             do without `skip_serializing_if`"
        ))
    }

    fn begin<T>(&self, subject: Subject, inner: T) -> Fields<'_, T> {
        Fields { inner, recorder: self, subject, count: 0, start: self.fields.borrow().len() }
    }
}

/// Wraps a serialiser or a value, and wraps in turn whatever that one passes on.
pub(super) struct Recorded<'r, T> {
    inner: T,
    recorder: &'r Recorder,
}

/// A struct or a variant that is being written.
pub(super) struct Fields<'r, T> {
    inner: T,
    recorder: &'r Recorder,
    subject: Subject,
    count: usize,
    /// Where its names start in the recorder's list.
    start: usize,
}

impl<T> Fields<'_, T> {
    fn finish(self) -> T {
        let mut fields = self.recorder.fields.borrow_mut();
        self.recorder.shapes.note(self.subject, self.count, &fields[self.start..]);
        fields.truncate(self.start);
        self.inner
    }
}

impl<T: Serialize + ?Sized> Serialize for Recorded<'_, &T> {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.inner.serialize(self.recorder.wrap(serializer))
    }
}

macro_rules! forward_leaves {
    ($($method:ident($($name:ident: $type:ty)?) $($number:ident)?,)*) => {$(
        #[inline]
        fn $method(self $(, $name: $type)?) -> Result<S::Ok, S::Error> {
            $(self.recorder.shapes.count(Number::$number);)?
            self.inner.$method($($name)?)
        }
    )*};
}

macro_rules! forward_with_fields {
    ($($of_struct:ident $struct_type:ident, $of_variant:ident $variant_type:ident;)*) => {$(
        type $struct_type = Fields<'r, S::$struct_type>;
        type $variant_type = Fields<'r, S::$variant_type>;

        fn $of_struct(self, name: &'static str, length: usize) -> Result<Self::$struct_type, S::Error> {
            let inner = self.inner.$of_struct(name, length)?;
            Ok(self.recorder.begin(Subject { name, variant: None }, inner))
        }

        fn $of_variant(
            self,
            name: &'static str,
            index: u32,
            variant: &'static str,
            length: usize,
        ) -> Result<Self::$variant_type, S::Error> {
            let inner = self.inner.$of_variant(name, index, variant, length)?;
            Ok(self.recorder.begin(Subject { name, variant: Some((index, variant)) }, inner))
        }
    )*};
}

impl<'r, S: Serializer> Serializer for Recorded<'r, S> {
    type Ok = S::Ok;
    type Error = S::Error;
    type SerializeSeq = Recorded<'r, S::SerializeSeq>;
    type SerializeTuple = Recorded<'r, S::SerializeTuple>;
    type SerializeMap = Recorded<'r, S::SerializeMap>;

    forward_leaves! {
        serialize_none(), serialize_unit(), serialize_unit_struct(name: &'static str),
        serialize_bool(value: bool), serialize_i8(value: i8), serialize_u8(value: u8),
        serialize_char(value: char), serialize_str(value: &str), serialize_bytes(value: &[u8]),
        serialize_i16(value: i16) Signed, serialize_i32(value: i32) Signed,
        serialize_i64(value: i64) Signed, serialize_i128(value: i128) Signed,
        serialize_u16(value: u16) Unsigned, serialize_u32(value: u32) Unsigned,
        serialize_u64(value: u64) Unsigned, serialize_u128(value: u128) Unsigned,
        serialize_f32(value: f32) Single, serialize_f64(value: f64) Double,
    }

    forward_with_fields! {
        serialize_struct SerializeStruct, serialize_struct_variant SerializeStructVariant;
        serialize_tuple_struct SerializeTupleStruct, serialize_tuple_variant SerializeTupleVariant;
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<S::Ok, S::Error> {
        self.inner.serialize_some(&self.recorder.wrap(value))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.inner.serialize_newtype_struct(name, &self.recorder.wrap(value))
    }

    fn serialize_unit_variant(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
    ) -> Result<S::Ok, S::Error> {
        self.recorder.shapes.note(Subject { name, variant: Some((index, variant)) }, 0, &[]);
        self.inner.serialize_unit_variant(name, index, variant)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        index: u32,
        variant: &'static str,
        value: &T,
    ) -> Result<S::Ok, S::Error> {
        self.recorder.shapes.note(Subject { name, variant: Some((index, variant)) }, 1, &[]);
        self.inner.serialize_newtype_variant(name, index, variant, &self.recorder.wrap(value))
    }

    fn serialize_seq(self, length: Option<usize>) -> Result<Self::SerializeSeq, S::Error> {
        Ok(self.recorder.wrap(self.inner.serialize_seq(length)?))
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, sequence: I) -> Result<S::Ok, S::Error> {
        if let Some(bytes) = byte_vectors::as_bytes(&sequence) {
            return self.inner.serialize_bytes(bytes);
        }
        let mut elements = sequence.into_iter();
        let (least, most) = elements.size_hint();
        let mut written = self.serialize_seq(most.filter(|&most| most == least))?;
        elements.try_for_each(|it| ser::SerializeSeq::serialize_element(&mut written, &it))?;
        ser::SerializeSeq::end(written)
    }

    fn serialize_tuple(self, length: usize) -> Result<Self::SerializeTuple, S::Error> {
        Ok(self.recorder.wrap(self.inner.serialize_tuple(length)?))
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Self::SerializeMap, S::Error> {
        Ok(self.recorder.wrap(self.inner.serialize_map(length)?))
    }

    fn is_human_readable(&self) -> bool {
        self.inner.is_human_readable()
    }
}

macro_rules! forward_collections {
    ($($role:ident { $($method:ident)* })*) => {$(
        impl<S: ser::$role> ser::$role for Recorded<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            $(
                #[inline]
                fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), S::Error> {
                    self.inner.$method(&self.recorder.wrap(value))
                }
            )*

            fn end(self) -> Result<S::Ok, S::Error> {
                self.inner.end()
            }
        }
    )*};
}

forward_collections! {
    SerializeSeq { serialize_element }
    SerializeTuple { serialize_element }
    SerializeMap { serialize_key serialize_value }
}

macro_rules! forward_fields {
    ($($role:ident $($name:ident)?,)*) => {$(
        impl<S: ser::$role> ser::$role for Fields<'_, S> {
            type Ok = S::Ok;
            type Error = S::Error;

            #[inline]
            fn serialize_field<T: Serialize + ?Sized>(
                &mut self,
                $($name: &'static str,)?
                value: &T,
            ) -> Result<(), S::Error> {
                self.count += 1;
                $(self.recorder.fields.borrow_mut().push($name);)?
                self.inner.serialize_field($($name,)? &self.recorder.wrap(value))
            }

            $(fn skip_field(&mut self, $name: &'static str) -> Result<(), S::Error> {
                self.recorder.skipped.set(Some((self.subject.name, $name)));
                Err(ser::Error::custom("a field is left out"))
            })?

            fn end(self) -> Result<S::Ok, S::Error> {
                self.finish().end()
            }
        }
    )*};
}

forward_fields! {
    SerializeStruct name, SerializeStructVariant name, SerializeTupleStruct, SerializeTupleVariant,
}
