//! What can go wrong. Names and places are read only when an error is shown, with no lock held.

use std::ops::Range;

use crate::source::Name;

pub(crate) type Result<T = (), E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "this program's {what} has version {found}, and only version {known} is known; \
         build it with clang 19 to 22"
    )]
    UnknownAbi { what: &'static str, found: u32, known: u32 },

    #[error("the offload image of {file} cannot be read: {reason}")]
    BadImage { file: String, reason: String },

    #[error("{file} has no offload image for x86-64, {advice}")]
    NoImage { file: String, advice: String },

    #[error(
        "the target region belongs to no loaded program or library; link it with -fopenmp-targets"
    )]
    UnknownRegion,

    #[error(
        "there is no device {number}: the count is {count}, which is also the host's number; \
         OFFLOAD_EMUL_NUM sets it"
    )]
    NoSuchDevice { number: i64, count: usize },

    #[error("OMP_TARGET_OFFLOAD is mandatory, and there is no device; set OFFLOAD_EMUL_NUM to 1")]
    Mandatory,

    #[error(
        "{file} requires unified shared memory, and a device without it is already in use; \
         put the same `requires` directive in every file"
    )]
    LateRequirement { file: String },

    #[error(
        "{name} (host bytes {wanted:#x?}) overlaps the mapping of {other} ({mapped:#x?}) only in \
         part; map the whole first, and then its parts"
    )]
    PartlyMapped { name: Name, wanted: Range<usize>, other: Name, mapped: Range<usize> },

    #[error(
        "{name} (host bytes {wanted:#x?}) must be present, and is not; map it earlier, with \
         `target data` or `target enter data`"
    )]
    NotPresent { name: Name, wanted: Range<usize> },

    #[error(
        "{name} and {other} are behind one pointer, but were mapped by different directives, so a \
         kernel cannot reach both; map them together, or map one section that holds both"
    )]
    MappedApart { name: Name, other: Name },

    #[error("{name} has {size} bytes at {begin:#x}; check its pointer and its length")]
    BadSection { name: Name, begin: usize, size: isize },

    #[error(
        "omp_target_free is given {address}, which is no block of device {device}, or has been \
         freed already; free each result of omp_target_alloc once, on its own device"
    )]
    NotAllocated { address: coi::DeviceAddress, device: usize },

    #[error("{name} cannot be mapped: {cause}")]
    NoRoom { name: Name, cause: Box<coi::Error> },

    #[error("{0}")]
    Invalid(String),

    #[error(transparent)]
    Variable(Box<offload_engine::Error>),

    #[error(transparent)]
    Coi(#[from] coi::Error),
}

impl Error {
    /// The item that it is about, if it is a mistake in the program's mappings.
    pub(crate) fn mistaken_item(&self) -> Option<Name> {
        match self {
            Self::PartlyMapped { name, .. }
            | Self::MappedApart { name, .. }
            | Self::NotPresent { name, .. }
            | Self::BadSection { name, .. } => Some(*name),
            Self::NotAllocated { .. } => Some(Name::default()),
            _ => None,
        }
    }
}

impl From<coi::BadSetting> for Error {
    fn from(setting: coi::BadSetting) -> Self {
        Self::Coi(setting.into())
    }
}
