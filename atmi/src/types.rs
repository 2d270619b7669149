//! Comparing the Rust types of a call's arguments with those that the kernel declares.
//!
//! Only what is certainly wrong is refused: an integer for a floating-point number or the reverse,
//! and elements of another size. Signs may differ, bytes may stand for anything, and a type that is
//! not built in is not compared.

use offlane_code_object::{Argument, ArgumentKind, Kernel};

use crate::argument::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scalar {
    Integer(u8),
    Float(u8),
}

impl Scalar {
    /// Of a Rust type or of its elements, unless they are bytes.
    fn of_rust(name: &str) -> Option<Self> {
        Some(match name.trim_start_matches('[').split(';').next()? {
            "i16" | "u16" => Self::Integer(2),
            "i32" | "u32" => Self::Integer(4),
            "i64" | "u64" | "isize" | "usize" => Self::Integer(8),
            "f32" => Self::Float(4),
            "f64" => Self::Float(8),
            _ => return None,
        })
    }

    /// Of a type in OpenCL C or C++. `char` and `half` are left out: Rust passes other types for them.
    fn of_c(name: &str) -> Option<Self> {
        let is_qualifier = |word: &&str| matches!(*word, "const" | "volatile" | "unsigned");
        let words: Vec<_> = name.split_whitespace().filter(|word| !is_qualifier(word)).collect();
        Some(match words.join(" ").trim_start_matches("atomic_") {
            "short" | "ushort" => Self::Integer(2),
            "int" | "uint" => Self::Integer(4),
            "long" | "ulong" | "long long" => Self::Integer(8),
            "float" => Self::Float(4),
            "double" => Self::Float(8),
            _ => return None,
        })
    }

    /// Integers of other sizes can be packed into a value or a vector. Floats cannot.
    fn can_be_packed_into(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Integer(_), Self::Integer(_)))
    }
}

/// The type of one explicit argument.
#[derive(Debug)]
pub(crate) struct Declared {
    text: String,
    is_pointer: bool,
    is_vector: bool,
    /// Of the value, or of what it points to.
    scalar: Option<Scalar>,
}

impl Declared {
    /// OpenCL C's types are in the metadata, and those of C++ in the kernel's mangled name.
    pub(crate) fn of(kernel: &Kernel) -> Box<[Self]> {
        let signature = offlane_report::demangle(&kernel.name).unwrap_or_default();
        let mut mangled = parameters(&signature);
        if mangled.len() != kernel.explicit_arguments().count() {
            mangled.clear();
        }
        let declare = |(index, argument): (usize, &Argument)| {
            let text = argument.type_name.as_deref().or(mangled.get(index).copied());
            Self::new(text.unwrap_or_default(), argument.kind == ArgumentKind::GlobalBuffer)
        };
        kernel.explicit_arguments().enumerate().map(declare).collect()
    }

    fn new(text: &str, is_buffer: bool) -> Self {
        let pointee = text.trim_end().strip_suffix('*');
        let name = pointee.unwrap_or(text).trim_end();
        let element = name.trim_end_matches(|it: char| it.is_ascii_digit());
        let is_pointer = is_buffer || pointee.is_some();
        Self {
            text: if text.is_empty() { "pointer".into() } else { text.into() },
            is_pointer,
            is_vector: element != name,
            scalar: Scalar::of_c(element).filter(|_| is_pointer == pointee.is_some()),
        }
    }

    /// Says how `given` is not of this type, if it is not.
    #[inline]
    pub(crate) fn mismatch(&self, given: &Kind) -> Option<String> {
        const ADDRESS: Scalar = Scalar::Integer(8);
        let fits = match (given, self.is_pointer, self.scalar) {
            (Kind::Value(name), true, _) => is_packed_into(name, ADDRESS),
            (Kind::Value(name), false, Some(scalar)) => is_packed_into(name, scalar),
            (Kind::Buffer { .. }, false, Some(scalar)) => ADDRESS.can_be_packed_into(scalar),
            (Kind::Buffer { element, .. }, true, Some(scalar)) if self.is_vector => {
                is_packed_into(element, scalar)
            }
            (Kind::Buffer { element, .. }, true, Some(scalar)) => {
                Scalar::of_rust(element).is_none_or(|it| it == scalar)
            }
            _ => true,
        };
        (!fits).then(|| self.complain(given))
    }

    #[cold]
    fn complain(&self, given: &Kind) -> String {
        let given = match given {
            Kind::Buffer { element, .. } => {
                format!("a `Buffer<{element}>`; to mean that, pass its `address()`")
            }
            Kind::Value(name) => format!("`{name}`; give the value its type, or pass `Bytes`"),
            Kind::Local(_) => "a size".into(),
        };
        format!("is `{}` but was given {given}", self.text)
    }
}

fn is_packed_into(name: &str, wanted: Scalar) -> bool {
    Scalar::of_rust(name).is_none_or(|given| given.can_be_packed_into(wanted))
}

/// Whether a value of the Rust type `given` may be read as the Rust type `wanted`.
pub(crate) fn may_be_read_as(given: &str, wanted: &str) -> bool {
    given == wanted || Scalar::of_rust(wanted).is_none_or(|wanted| is_packed_into(given, wanted))
}

/// The parameters at the end of a C++ signature.
fn parameters(signature: &str) -> Vec<&str> {
    let Some(list) = signature.strip_suffix(')') else { return Vec::new() };
    let (mut found, mut end, mut depth) = (Vec::new(), list.len(), 0);
    for (at, character) in list.char_indices().rev() {
        match (character, depth) {
            (',' | '(', 0) => {
                found.push(list[at + 1..std::mem::replace(&mut end, at)].trim());
                if character == '(' {
                    break;
                }
            }
            (')' | '>', _) => depth += 1,
            ('(' | '<', _) => depth -= 1,
            _ => {}
        }
    }
    found.reverse();
    found
}

#[test]
fn the_types_of_a_cpp_kernel_are_those_of_its_mangled_name() {
    let signature = offlane_report::demangle("_Z5scaleIfEvT_PKS0_Pm4PairIidEPPi").unwrap();
    let declared = parameters(&signature).into_iter().map(|text| Declared::new(text, false));
    assert_eq!(
        Vec::from_iter(declared.map(|it| (it.is_pointer, it.scalar))),
        [
            (false, Some(Scalar::Float(4))),
            (true, Some(Scalar::Float(4))),
            (true, Some(Scalar::Integer(8))),
            (false, None),
            (true, None),
        ]
    );
}
