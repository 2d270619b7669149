//! What can go wrong. An error can be a kernel's result, so `?` works on a device too.

use offlane_report::Size;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The result of an operation in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on the shared heap failed.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// This process does not have the heap.
    #[error("the shared heap is not open; open it in the host first")]
    NotOpen,

    /// The heap belongs to the parent of this forked process.
    #[error("the shared heap belongs to the process that this one was forked from; use it there")]
    Forked,

    /// The heap could not be created, or a device could not map it.
    #[error("cannot map the shared heap: {0}")]
    Mapping(String),

    /// The heap has no room for an allocation.
    #[error(
        "the shared heap has no room for {} of its {}; free some, or raise OFFLANE_MYO_HEAP",
        Size(*requested as u64), Size(*capacity as u64)
    )]
    #[non_exhaustive]
    Exhausted {
        /// The bytes asked for.
        requested: usize,
        /// The most bytes that the arena could hold.
        capacity: usize,
    },

    /// The block at this address is free already.
    #[error("double free of {0:#x} in the shared heap; free each block once")]
    DoubleFree(usize),

    /// This address is not one that the heap gave out.
    #[error("{0:#x} is not a block of the shared heap; pass a pointer that it returned")]
    Foreign(usize),

    /// A device died while it was changing the arena with this [id](crate::Arena::id), or this value in it.
    #[error(
        "arena {0} is poisoned, as a device died holding it; make its data again, in a new arena or, after a restart, in the default one"
    )]
    Poisoned(u32),

    /// The arena with this [id](crate::Arena::id) is not this process's to use or give up.
    #[error("arena {0} is not owned by this process; its owner must release the ownership first")]
    NotOwner(u32),

    /// The wait is for a guard on the arena with this id, which this thread holds, or the host's
    /// thread that is waiting for this kernel.
    #[error(
        "this thread or its caller holds a guard on arena {0}, and would wait for itself; drop it first"
    )]
    Deadlock(u32),

    /// A device died, so a wait might never end.
    #[error("a device died, and may never do its part for this {0}; make a new one")]
    DeviceDied(String),

    /// Nothing is registered under a name.
    #[error("there is no {0}; register it first")]
    Unknown(String),

    /// A name is taken.
    #[error("there is a {0} already; choose another name")]
    Duplicate(String),

    /// A device number is below -2.
    #[error("{0} is not a device number; use 0 or more, -1 for the first, or -2 to allow the host")]
    DeviceNumber(i32),

    /// There is no device, and this number does not allow the host.
    #[error("there is no device for number {0}; start one, or use -2 to allow the host")]
    NoDevice(i32),

    /// A fixed table is full.
    #[error("too many {0}")]
    Limit(String),

    /// An argument cannot be used, for the reason given.
    #[error("{0}")]
    Invalid(String),

    /// A call failed, or a setting is bad. As a kernel's result, only its text travels.
    #[error(transparent)]
    Engine(
        #[from]
        #[serde(serialize_with = "to_text", deserialize_with = "from_text")]
        offload_engine::Error,
    ),
}

impl Error {
    pub(crate) fn limit(what: &str, limit: usize) -> Self {
        Self::Limit(format!("{what}: the limit is {limit}"))
    }
}

impl From<offlane_settings::BadSetting> for Error {
    fn from(setting: offlane_settings::BadSetting) -> Self {
        Self::Engine(setting.into())
    }
}

fn to_text<S: Serializer>(error: &offload_engine::Error, to: S) -> Result<S::Ok, S::Error> {
    error.to_string().serialize(to)
}

fn from_text<'de, D: Deserializer<'de>>(from: D) -> Result<offload_engine::Error, D::Error> {
    String::deserialize(from).map(offload_engine::Error::Value)
}
