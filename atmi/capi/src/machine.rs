//! `atmi_machine_t`, and the arrays that it points to.

use std::cell::UnsafeCell;
use std::ptr;

use atmi::Grain;

use crate::place::DeviceType;
use crate::session::Session;
use crate::status::attempt;

const TYPES: usize = DeviceType::ALL.0 as usize;

/// `atmi_memory_t`.
#[repr(C)]
struct Memory {
    capacity: usize,
    is_coarse: u32,
}

/// `atmi_device_t`.
#[repr(C)]
struct Device {
    device_type: DeviceType,
    cores: u32,
    memory_count: u32,
    memories: *mut Memory,
}

/// `atmi_machine_t`.
#[repr(C)]
struct Machine {
    counts: [u32; TYPES],
    devices: [*mut Device; TYPES],
}

/// Owns the structs that the program is given pointers to. The library never reads them back.
pub(crate) struct Description {
    machine: UnsafeCell<Machine>,
    _devices: Vec<Vec<Device>>,
    _memories: Vec<Vec<Memory>>,
}

// SAFETY: the pointers lead to the vectors beside them, and only the program follows them.
unsafe impl Send for Description {}
// SAFETY: as above.
unsafe impl Sync for Description {}

impl Description {
    pub(crate) fn new(all: &[atmi::Device]) -> Self {
        let memory = |it: &atmi::Memory| Memory {
            capacity: it.pool().size(),
            is_coarse: (it.pool().grain() == Grain::Coarse).into(),
        };
        let mut memories: Vec<Vec<_>> =
            all.iter().map(|device| device.memories().iter().map(memory).collect()).collect();
        let describe = |(device, memories): (&atmi::Device, &mut Vec<Memory>)| Device {
            device_type: DeviceType::of(device),
            cores: device.agent().compute_units(),
            memory_count: memories.len() as u32,
            memories: memories.as_mut_ptr(),
        };
        let mut machine = Machine { counts: [0; TYPES], devices: [ptr::null_mut(); TYPES] };
        let mut lists = Vec::new();
        use DeviceType as Type;
        for types in [Type::CPU, Type::INTEGRATED_GPU, Type::DISCRETE_GPU, Type::GPU, Type::DSP] {
            let devices = all.iter().zip(&mut memories).map(describe);
            let mut list: Vec<_> = devices.filter(|it| types.meets(it.device_type)).collect();
            if !list.is_empty() {
                machine.counts[types.0 as usize] = list.len() as u32;
                machine.devices[types.0 as usize] = list.as_mut_ptr();
                lists.push(list);
            }
        }
        Self { machine: UnsafeCell::new(machine), _devices: lists, _memories: memories }
    }
}

#[unsafe(no_mangle)]
extern "C" fn atmi_machine_get_info() -> *mut Machine {
    attempt("atmi_machine_get_info", || Ok(Session::current()?.machine.machine.get()))
        .unwrap_or(ptr::null_mut())
}
