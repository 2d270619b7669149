//! Jobs on PoCL and on Oclgrind, which are loaded at run time so that building needs neither.
//!
//! Only buffers are ever released. The rest is small, and the processes that use this are short.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;

use super::{Argument, Job, Prepared, Program};

type Handle = *mut c_void;

/// An optional parameter that is always null here.
type Unused = *const c_void;

const DEVICE_TYPE_ALL: u64 = 0xffff_ffff;
const MEM_COPY_HOST_PTR: u64 = 1 << 5;
const PLATFORM_NAME: u32 = 0x902;
const PROGRAM_BUILD_LOG: u32 = 0x1183;
const BLOCKING: u32 = 1;

/// Declares the part of `<CL/cl.h>` that jobs need.
macro_rules! api {
    ($($name:ident($($parameter:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case)]
        struct Api {
            $($name: unsafe extern "C" fn($($parameter),*) -> $result,)*
        }

        impl Api {
            fn load(path: &str) -> Result<&'static Self> {
                // SAFETY: an OpenCL library has these signatures, and this is never unloaded.
                unsafe {
                    let library = Box::leak(Box::new(Library::new(path)?));
                    Ok(Box::leak(Box::new(Self { $($name: *library.get(stringify!($name))?,)* })))
                }
            }
        }
    };
}

api! {
    clGetPlatformIDs(u32, *mut Handle, &mut u32) -> i32;
    clGetPlatformInfo(Handle, u32, usize, *mut u8, Unused) -> i32;
    clGetDeviceIDs(Handle, u64, u32, &mut Handle, Unused) -> i32;
    clCreateContext(Unused, u32, &Handle, Unused, Unused, &mut i32) -> Handle;
    clCreateCommandQueue(Handle, Handle, u64, &mut i32) -> Handle;
    clCreateProgramWithSource(Handle, u32, &*const c_char, Unused, &mut i32) -> Handle;
    clBuildProgram(Handle, u32, &Handle, *const c_char, Unused, Unused) -> i32;
    clGetProgramBuildInfo(Handle, Handle, u32, usize, *mut u8, Unused) -> i32;
    clCreateKernel(Handle, *const c_char, &mut i32) -> Handle;
    clSetKernelArg(Handle, u32, usize, *const u8) -> i32;
    clCreateBuffer(Handle, u64, usize, *const u8, &mut i32) -> Handle;
    clReleaseMemObject(Handle) -> i32;
    clEnqueueWriteBuffer(Handle, Handle, u32, usize, usize, *const u8, u32, Unused, Unused) -> i32;
    clEnqueueReadBuffer(Handle, Handle, u32, usize, usize, *mut u8, u32, Unused, Unused) -> i32;
    clEnqueueNDRangeKernel(
        Handle, Handle, u32, Unused, &[usize; 3], &[usize; 3], u32, Unused, Unused
    ) -> i32;
    clFinish(Handle) -> i32;
}

/// Calls a function that returns its status.
macro_rules! call {
    ($api:ident.$name:ident($($argument:expr),*)) => {
        check(stringify!($name), ($api.$name)($($argument),*))
    };
}

/// Calls a function that returns a handle, and its status through a last parameter.
macro_rules! create {
    ($api:ident.$name:ident($($argument:expr),*)) => {{
        let mut status = 0;
        let handle = ($api.$name)($($argument,)* &mut status);
        check(stringify!($name), status).map(|()| handle)
    }};
}

fn check(function: &str, status: i32) -> Result<()> {
    ensure!(status == 0, "{function} failed with {status}");
    Ok(())
}

/// The text that `fill` writes, given the size and the address of a buffer.
fn text(fill: impl FnOnce(usize, *mut u8) -> Result<()>) -> Result<String> {
    let mut bytes = vec![0; 1 << 20];
    fill(bytes.len(), bytes.as_mut_ptr())?;
    Ok(CStr::from_bytes_until_nul(&bytes)?.to_string_lossy().into())
}

/// A device of another OpenCL implementation.
#[derive(Clone, Copy)]
pub struct OpenCl {
    api: &'static Api,
    device: Handle,
    context: Handle,
    queue: Handle,
}

struct Built {
    owner: OpenCl,
    program: Handle,
}

struct Launch<'a> {
    owner: OpenCl,
    job: &'a Job,
    kernel: Handle,
    buffers: Vec<(Handle, &'a Argument)>,
}

impl OpenCl {
    /// PoCL, which compiles kernels for this CPU.
    pub fn pocl() -> Result<Self> {
        Self::open("libOpenCL.so.1", "Portable Computing Language")
            .context("the Debian package pocl-opencl-icd should be installed")
    }

    /// Oclgrind, which interprets LLVM's intermediate code.
    pub fn oclgrind() -> Result<Self> {
        Self::open("/usr/lib/oclgrind/liboclgrind-rt.so", "Oclgrind")
            .context("the Debian package oclgrind should be installed")
    }

    fn open(path: &str, wanted: &str) -> Result<Self> {
        let api = Api::load(path)?;
        let (mut platforms, mut count, mut device) = ([null_mut(); 16], 0, null_mut());
        // SAFETY: the handles are the library's own, and each buffer is as large as it is told.
        unsafe {
            call!(api.clGetPlatformIDs(16, platforms.as_mut_ptr(), &mut count))?;
            for platform in platforms.into_iter().take(count as usize) {
                let name = text(|size, to| {
                    call!(api.clGetPlatformInfo(platform, PLATFORM_NAME, size, to, null()))
                })?;
                if name == wanted {
                    call!(api.clGetDeviceIDs(platform, DEVICE_TYPE_ALL, 1, &mut device, null()))?;
                    let context = create!(api.clCreateContext(null(), 1, &device, null(), null()))?;
                    let queue = create!(api.clCreateCommandQueue(context, device, 0))?;
                    return Ok(Self { api, device, context, queue });
                }
            }
        }
        bail!("{path} has no platform called {wanted}")
    }

    /// Compiles OpenCL C, with the `options` of `clBuildProgram`.
    pub fn build(&self, source: &str, options: &str) -> Result<Box<dyn Program>> {
        let Self { api, device, context, .. } = *self;
        let texts = [CString::new(source)?, CString::new(options)?];
        let [source, options] = texts.each_ref().map(|text| text.as_ptr());
        // SAFETY: the handles live, the texts end in NULs, and the log is as large as it is told.
        unsafe {
            let program = create!(api.clCreateProgramWithSource(context, 1, &source, null()))?;
            let built = call!(api.clBuildProgram(program, 1, &device, options, null(), null()));
            let log = PROGRAM_BUILD_LOG;
            built.context(text(|size, to| {
                call!(api.clGetProgramBuildInfo(program, device, log, size, to, null()))
            })?)?;
            Ok(Box::new(Built { owner: *self, program }))
        }
    }

    fn upload(&self, bytes: &[u8]) -> Result<Handle> {
        let Self { api, context, .. } = *self;
        // SAFETY: the context lives, and the bytes are copied before this returns.
        unsafe {
            create!(api.clCreateBuffer(context, MEM_COPY_HOST_PTR, bytes.len(), bytes.as_ptr()))
        }
    }
}

impl Program for Built {
    fn prepare<'a>(&'a self, job: &'a Job) -> Result<Box<dyn Prepared + 'a>> {
        let (api, name) = (self.owner.api, CString::new(&*job.kernel)?);
        // SAFETY: the program lives, and the name ends in a NUL.
        let kernel = unsafe { create!(api.clCreateKernel(self.program, name.as_ptr())) }?;
        let mut launch = Launch { owner: self.owner, job, kernel, buffers: Vec::new() };
        for (index, argument) in (0..).zip(&job.arguments) {
            let value = match argument {
                Argument::Value(bytes) => &bytes[..],
                Argument::Input(bytes) | Argument::Output(bytes) => {
                    let buffer = self.owner.upload(bytes)?;
                    launch.buffers.push((buffer, argument));
                    &buffer.expose_provenance().to_ne_bytes()
                }
            };
            // SAFETY: the kernel lives, and the value is copied before this returns.
            unsafe { call!(api.clSetKernelArg(kernel, index, value.len(), value.as_ptr())) }?;
        }
        Ok(Box::new(launch))
    }
}

impl Launch<'_> {
    /// Each output's buffer, with what it starts as.
    fn written(&self) -> impl Iterator<Item = (Handle, &[u8])> {
        self.buffers.iter().filter_map(|(buffer, argument)| match argument {
            Argument::Output(bytes) => Some((*buffer, &bytes[..])),
            _ => None,
        })
    }
}

impl Prepared for Launch<'_> {
    fn reset(&mut self) -> Result<()> {
        let OpenCl { api, queue, .. } = self.owner;
        self.written().try_for_each(|(buffer, bytes)| {
            let (size, from, no) = (bytes.len(), bytes.as_ptr(), null());
            // SAFETY: the handles live, and the write blocks and fits.
            unsafe {
                call!(api.clEnqueueWriteBuffer(queue, buffer, BLOCKING, 0, size, from, 0, no, no))
            }
        })
    }

    fn launch(&mut self) -> Result<()> {
        let Self { owner: OpenCl { api, queue, .. }, job: Job { grid, .. }, kernel, .. } = *self;
        let (items, group) = (grid.items.map(|it| it as usize), grid.group.map(usize::from));
        let (axes, no) = (grid.dimensions().into(), null());
        // SAFETY: the handles live, and a job's arguments suit its kernel.
        unsafe {
            call!(api.clEnqueueNDRangeKernel(queue, kernel, axes, no, &items, &group, 0, no, no))?;
            call!(api.clFinish(queue))
        }
    }

    fn outputs(&self) -> Result<Vec<Vec<u8>>> {
        let OpenCl { api, queue, .. } = self.owner;
        let read = |(buffer, initial): (Handle, &[u8])| {
            let mut bytes = vec![0; initial.len()];
            let (size, to, no) = (bytes.len(), bytes.as_mut_ptr(), null());
            // SAFETY: the handles live, and the read blocks and fits.
            unsafe {
                call!(api.clEnqueueReadBuffer(queue, buffer, BLOCKING, 0, size, to, 0, no, no))?;
            }
            Ok(bytes)
        };
        self.written().map(read).collect()
    }
}

impl Drop for Launch<'_> {
    fn drop(&mut self) {
        for (buffer, _) in &self.buffers {
            // SAFETY: each buffer is released once.
            unsafe { (self.owner.api.clReleaseMemObject)(*buffer) };
        }
    }
}
