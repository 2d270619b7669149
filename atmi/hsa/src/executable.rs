//! Loaded code. A kernel or a variable keeps its executable loaded.

use std::ffi::CString;
use std::ptr;
use std::sync::Arc;

use bytemuck::Pod;
use parking_lot::Mutex;

use crate::raw::ExecutableExt;
use crate::result::{call, output};
use crate::sys::{self, hsa_executable_symbol_info_t, hsa_executable_symbol_t, hsa_executable_t};
use crate::{Agent, Error, Result};

/// The stack of each work-item of a kernel whose compiler could not bound it.
const DYNAMIC_STACK: u32 = 16 << 10;

#[derive(Debug)]
struct Loaded {
    agent: Agent,
    raw: hsa_executable_t,
    /// HSA wants the reader and its bytes to outlive the executable.
    reader: sys::hsa_code_object_reader_t,
    bytes: Box<[u8]>,
    /// Serialises the host's copies to and from its variables, which several threads may share.
    copying: Mutex<()>,
}

/// A code object, loaded for one agent.
#[derive(Clone, Debug)]
pub struct Executable(Arc<Loaded>);

impl Executable {
    /// Loads one ELF code object. None of its code runs.
    pub fn load(agent: &Agent, code_object: &[u8]) -> Result<Self> {
        let (api, no_options) = (agent.runtime().api(), ptr::null());
        let (raw, reader, bytes) = (Default::default(), Default::default(), code_object.into());
        let mut it = Loaded { agent: agent.clone(), raw, reader, bytes, copying: Mutex::new(()) };
        let (start, size) = (it.bytes.as_ptr().cast(), it.bytes.len());
        let (profile, rounding) =
            (sys::HSA_PROFILE_FULL, sys::HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT);
        // SAFETY: the bytes outlive the reader, and each handle is used only once it is made.
        unsafe {
            call!(api, hsa_code_object_reader_create_from_memory(start, size, &mut it.reader))?;
            call!(api, hsa_executable_create_alt(profile, rounding, no_options, &mut it.raw))?;
            call!(
                api,
                hsa_executable_load_agent_code_object(
                    it.raw,
                    agent.raw(),
                    it.reader,
                    no_options,
                    ptr::null_mut(),
                )
            )?;
            call!(api, hsa_executable_freeze(it.raw, no_options))?;
        }
        Ok(Self(Arc::new(it)))
    }

    /// Its handle.
    pub fn raw(&self) -> hsa_executable_t {
        self.0.raw
    }

    /// The kernel with that mangled name, which needs no `.kd`.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        // Code objects of version 2 have no separate descriptors.
        let symbol = [&format!("{name}.kd"), name]
            .into_iter()
            .find_map(|name| self.symbol(name, sys::HSA_SYMBOL_KIND_KERNEL))
            .ok_or_else(|| Error::NotFound(format!("the code object has no kernel {name:?}")))?;
        let size = |attribute| self.info(symbol, attribute).map(|size| size as u32);
        let stack = match size(sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK) {
            Ok(1..) => DYNAMIC_STACK,
            _ => 0,
        };
        Ok(Kernel {
            _executable: self.clone(),
            object: self.info(symbol, sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)?,
            kernarg_size: size(sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE)?,
            group_segment_size: size(sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE)?,
            private_segment_size: size(
                sys::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE,
            )?
            .max(stack),
        })
    }

    /// The variable with that mangled name.
    pub fn variable(&self, name: &str) -> Result<Variable> {
        let symbol = self
            .symbol(name, sys::HSA_SYMBOL_KIND_VARIABLE)
            .ok_or_else(|| Error::NotFound(format!("the code object has no variable {name:?}")))?;
        Ok(Variable {
            executable: self.clone(),
            name: name.into(),
            address: self.info(symbol, sys::HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS)?,
            size: self.info(symbol, sys::HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE)? as usize,
        })
    }

    fn symbol(&self, name: &str, kind: sys::hsa_symbol_kind_t) -> Option<hsa_executable_symbol_t> {
        let (name, agent) = (CString::new(name).ok()?, self.0.agent.raw());
        // SAFETY: the executable lives, and the name is a C string.
        let symbol = output(|to| unsafe {
            call!(
                self.api(),
                hsa_executable_get_symbol_by_name(self.0.raw, name.as_ptr(), &agent, to)
            )
        });
        symbol.ok().filter(|&symbol| {
            self.info(symbol, sys::HSA_EXECUTABLE_SYMBOL_INFO_TYPE)
                .is_ok_and(|it| it == kind.into())
        })
    }

    fn info(
        &self,
        symbol: hsa_executable_symbol_t,
        attribute: hsa_executable_symbol_info_t,
    ) -> Result<u64> {
        // SAFETY: no attribute in this file has more than 64 bits, and the low bytes come first.
        output(|to: *mut u64| unsafe {
            call!(self.api(), hsa_executable_symbol_get_info(symbol, attribute, to.cast()))
        })
    }

    fn api(&self) -> &'static sys::Api {
        self.0.agent.runtime().api()
    }
}

impl ExecutableExt for Executable {
    unsafe fn variable_at(&self, name: &str, address: u64, size: usize) -> Variable {
        Variable { executable: self.clone(), name: name.into(), address, size }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        let api = self.agent.runtime().api();
        // SAFETY: the handles are ours. The runtime refuses one that is still null.
        unsafe {
            (api.hsa_executable_destroy)(self.raw);
            (api.hsa_code_object_reader_destroy)(self.reader);
        }
    }
}

/// A kernel that is ready to dispatch.
#[derive(Clone, Debug)]
pub struct Kernel {
    _executable: Executable,
    object: u64,
    kernarg_size: u32,
    group_segment_size: u32,
    private_segment_size: u32,
}

impl Kernel {
    /// The address of its descriptor.
    pub fn object(&self) -> u64 {
        self.object
    }

    /// The bytes of its arguments, with the hidden ones.
    pub fn kernarg_size(&self) -> u32 {
        self.kernarg_size
    }

    /// The bytes of group memory that it declares.
    pub fn group_segment_size(&self) -> u32 {
        self.group_segment_size
    }

    /// The bytes of scratch for each work-item. It is at least 16 KiB if the kernel may recurse.
    pub fn private_segment_size(&self) -> u32 {
        self.private_segment_size
    }
}

/// A global variable of an executable.
#[derive(Clone, Debug)]
pub struct Variable {
    executable: Executable,
    name: String,
    address: u64,
    size: usize,
}

impl Variable {
    /// Its address on the device.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Copies its first elements out.
    pub fn read<T: Pod>(&self, values: &mut [T]) -> Result<()> {
        self.copy(values.as_mut_ptr() as u64, self.address, size_of_val(values))
    }

    /// Copies `values` over its first elements.
    pub fn write<T: Pod>(&self, values: &[T]) -> Result<()> {
        self.copy(self.address, values.as_ptr() as u64, size_of_val(values))
    }

    fn copy(&self, to: u64, from: u64, bytes: usize) -> Result<()> {
        let Self { executable, name, size, .. } = self;
        let _copying = executable.0.copying.lock();
        match bytes {
            0 => Ok(()),
            _ if bytes > *size => {
                Err(Error::Invalid(format!("the variable {name:?} has {size} bytes, not {bytes}")))
            }
            // SAFETY: one range is a borrowed slice of plain data, and the other is in the variable.
            _ => unsafe { call!(executable.api(), hsa_memory_copy(to as _, from as _, bytes)) },
        }
    }
}
