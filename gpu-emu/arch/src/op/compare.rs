//! The vector comparisons. Each has a relation, and the type of the values that it compares.

use super::signature::{Properties, Signature};
use crate::types::Type;

/// The relation that a comparison tests. One that begins with `N` also holds if a source is a NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "these are the manuals' abbreviations")]
pub enum Relation {
    False,
    Lt,
    Eq,
    Le,
    Gt,
    Lg,
    Ge,
    Ordered,
    Unordered,
    Nge,
    Nlg,
    Ngt,
    Nle,
    Neq,
    Nlt,
    True,
    /// Whether the first source is in one of the classes of float that the second has a bit for.
    Class,
}

/// A comparison of two sources in each lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Comparison {
    F16(Relation),
    F32(Relation),
    F64(Relation),
    I16(Relation),
    U16(Relation),
    I32(Relation),
    U32(Relation),
    I64(Relation),
    U64(Relation),
}

impl Comparison {
    /// Its operands and properties.
    pub const fn signature(self) -> Signature {
        let (kind, relation) = match self {
            Self::F16(relation) => (Type::F16, relation),
            Self::F32(relation) => (Type::F32, relation),
            Self::F64(relation) => (Type::F64, relation),
            Self::I16(relation) | Self::U16(relation) => (Type::B16, relation),
            Self::I32(relation) | Self::U32(relation) => (Type::B32, relation),
            Self::I64(relation) => (Type::I64, relation),
            Self::U64(relation) => (Type::B64, relation),
        };
        let flag = Properties::SETS_FLAG;
        match relation {
            Relation::Class => {
                Signature::new(&[kind, Type::B32], &[], flag.union(Properties::KEEPS_DENORMALS))
            }
            _ => Signature::new(&[kind, kind], &[], flag),
        }
    }
}
