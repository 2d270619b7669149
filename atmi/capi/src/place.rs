//! Device types and places as C writes them, and the devices and memories that they name.

use std::ffi::c_int;
use std::fmt;

use atmi::{Device, DeviceKind, Error, Memory, Place, Result, Runtime};

use crate::status::refuse;

/// `atmi_devtype_t`: a bit for each kind of device.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct DeviceType(pub(crate) u32);

impl DeviceType {
    pub(crate) const CPU: Self = Self(1);
    pub(crate) const INTEGRATED_GPU: Self = Self(2);
    pub(crate) const DISCRETE_GPU: Self = Self(4);
    pub(crate) const GPU: Self = Self(6);
    pub(crate) const DSP: Self = Self(8);
    pub(crate) const ALL: Self = Self(15);

    pub(crate) fn of(device: &Device) -> Self {
        match device.kind() {
            DeviceKind::Cpu => Self::CPU,
            DeviceKind::IntegratedGpu => Self::INTEGRATED_GPU,
            DeviceKind::DiscreteGpu => Self::DISCRETE_GPU,
            _ => Self::DSP,
        }
    }

    pub(crate) fn is_valid(self) -> bool {
        (1..=Self::ALL.0).contains(&self.0)
    }

    pub(crate) fn meets(self, other: Self) -> bool {
        self.is_valid() && self.0 & other.0 != 0
    }
}

impl fmt::Display for DeviceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::CPU => "ATMI_DEVTYPE_CPU",
            Self::INTEGRATED_GPU => "ATMI_DEVTYPE_iGPU",
            Self::DISCRETE_GPU => "ATMI_DEVTYPE_dGPU",
            Self::GPU => "ATMI_DEVTYPE_GPU",
            Self::DSP => "ATMI_DEVTYPE_DSP",
            Self::ALL => "ATMI_DEVTYPE_ALL",
            Self(bits) => return write!(f, "{bits}"),
        })
    }
}

const ANY: c_int = -1;

/// What both kinds of place begin with.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Devices {
    node: u32,
    types: DeviceType,
    index: c_int,
}

impl Devices {
    /// Whether it may be any device of its types.
    pub(crate) fn is_open(self) -> bool {
        self.index == ANY || self.types == DeviceType::ALL
    }

    /// The devices that the place allows: every device of its types if it is open, and otherwise
    /// one. There is at least one.
    pub(crate) fn all(self, runtime: &Runtime) -> Result<impl Iterator<Item = &Device> + Clone> {
        let Self { node, types, index } = self;
        if node != 0 {
            refuse!("the place names node {node}, but there is only node 0");
        }
        let peers = runtime.devices().iter().filter(move |it| types.meets(DeviceType::of(it)));
        let chosen = peers.clone().zip(0..).filter(move |(_, at)| self.is_open() || *at == index);
        if chosen.clone().next().is_none() {
            let count = peers.count();
            refuse!(
                "the place names device {index} of the type {types}, of which there are {count}"
            );
        }
        Ok(chosen.map(|(device, _)| device))
    }

    pub(crate) fn first(self, runtime: &Runtime) -> Result<&Device> {
        Ok(self.all(runtime)?.next().expect("a first device"))
    }

    pub(crate) fn include(self, runtime: &Runtime, device: &Device) -> bool {
        self.all(runtime).is_ok_and(|mut all| all.any(|it| it.place() == device.place()))
    }

    /// The first that is a GPU.
    pub(crate) fn gpu(self, runtime: &Runtime) -> Result<Place> {
        let gpu = self.all(runtime)?.find(|it| DeviceType::of(it).meets(DeviceType::GPU));
        let refusal =
            || Error::Invalid(format!("the place is of the type {}; name a GPU", self.types));
        gpu.map(Device::place).ok_or_else(refusal)
    }
}

/// `atmi_place_t`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct ComputePlace {
    pub(crate) devices: Devices,
    pub(crate) mask: u64,
}

impl ComputePlace {
    pub(crate) const DEFAULT: Self =
        Self { devices: Devices { node: 0, types: DeviceType::GPU, index: 0 }, mask: u64::MAX };
}

#[unsafe(no_mangle)]
static mut ATMI_DEFAULT_PLACE: ComputePlace = ComputePlace::DEFAULT;

/// `atmi_mem_place_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct MemoryPlace {
    pub(crate) devices: Devices,
    memory: c_int,
}

impl MemoryPlace {
    pub(crate) fn find(self, runtime: &Runtime) -> Result<&Memory> {
        let device = self.devices.first(runtime)?;
        let (place, memories, index) = (device.place(), device.memories(), self.memory);
        match usize::try_from(index).ok().and_then(|index| memories.get(index)) {
            Some(memory) => Ok(memory),
            None if index == ANY => runtime.memory(place),
            None => {
                refuse!("the place names memory {index} of {place}, which has {}", memories.len())
            }
        }
    }
}
