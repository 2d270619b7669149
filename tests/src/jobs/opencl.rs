//! Jobs on PoCL and on Oclgrind, which are loaded at run time so that building needs neither.
//!
//! Only buffers and images are ever released. The rest is small, and the processes that use this are short.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;

use super::{Argument, Image, Job, Prepared, Program, Sampler};

type Handle = *mut c_void;

/// An optional parameter that is always null here.
type Unused = *const c_void;

const DEVICE_TYPE_ALL: u64 = 0xffff_ffff;
const MEM_COPY_HOST_PTR: u64 = 1 << 5;
const PLATFORM_NAME: u32 = 0x902;
const PROGRAM_BUILD_LOG: u32 = 0x1183;
const BLOCKING: u32 = 1;

/// OpenCL's numbers for HSA's geometries, channel orders, channel types and addressing modes.
const IMAGE_TYPES: [u32; 6] = [0x10f4, 0x10f1, 0x10f2, 0x10f5, 0x10f3, 0x10f6];
const ORDERS: [u32; 11] =
    [0x10b1, 0x10b0, 0x10ba, 0x10b2, 0x10bb, 0x10b3, 0x10b4, 0x10bc, 0x10b5, 0x10b6, 0x10b7];
const TYPES: [u32; 16] = [
    0x10d0, 0x10d1, 0x10d2, 0x10d3, 0x10df, 0x10d5, 0x10d4, 0x10d6, 0x10d7, 0x10d8, 0x10d9, 0x10da,
    0x10db, 0x10dc, 0x10dd, 0x10de,
];
const FIRST_ADDRESS_MODE: u32 = 0x1130;
const FIRST_FILTER: u32 = 0x1140;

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
    clCreateImage(Handle, u64, &[u32; 2], &[usize; 9], *const u8, &mut i32) -> Handle;
    clCreateSampler(Handle, u32, u32, u32, &mut i32) -> Handle;
    clEnqueueReadImage(
        Handle, Handle, u32, &[usize; 3], &[usize; 3], usize, usize, *mut u8, u32, Unused, Unused
    ) -> i32;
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

    fn upload_image(&self, image: &Image) -> Result<Handle> {
        let (Self { api, context, .. }, kind) = (*self, IMAGE_TYPES[image.geometry as usize]);
        let format = [
            ORDERS[image.format.channel_order as usize],
            TYPES[image.format.channel_type as usize],
        ];
        let (flags, bytes, buffer) = match kind == IMAGE_TYPES[5] {
            true => (0, null(), self.upload(&image.bytes)?.expose_provenance()),
            false => (MEM_COPY_HOST_PTR, image.bytes.as_ptr(), 0),
        };
        let [width, height, depth, layers] = image.extents();
        // A `cl_image_desc`, as words.
        let descriptor = [kind as usize, width, height, depth, layers, 0, 0, 0, buffer];
        // SAFETY: the context lives, and the bytes fill the image and are copied before this returns.
        unsafe { create!(api.clCreateImage(context, flags, &format, &descriptor, bytes)) }
    }

    fn sampler(&self, sampler: &Sampler) -> Result<Handle> {
        let Self { api, context, .. } = *self;
        let (mode, filter) =
            (FIRST_ADDRESS_MODE + sampler.address_mode, FIRST_FILTER + sampler.filter_mode);
        // SAFETY: the context lives.
        unsafe { create!(api.clCreateSampler(context, sampler.coordinate_mode, mode, filter)) }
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
                Argument::Image(image) => {
                    let image =
                        launch.buffers.push_mut((self.owner.upload_image(image)?, argument)).0;
                    &image.expose_provenance().to_ne_bytes()
                }
                Argument::Sampler(it) => &self.owner.sampler(it)?.expose_provenance().to_ne_bytes(),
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
        let images = self.buffers.iter().filter_map(|&(handle, argument)| {
            let Argument::Image(image @ Image { is_output: true, size, .. }) = argument else {
                return None;
            };
            let mut bytes = image.bytes.clone();
            let (to, no) = (bytes.as_mut_ptr(), null());
            // SAFETY: the handles live, and the read blocks and fits.
            let read = unsafe {
                call!(api.clEnqueueReadImage(
                    queue, handle, BLOCKING, &[0; 3], size, 0, 0, to, 0, no, no
                ))
            };
            Some(read.map(|()| bytes))
        });
        images.chain(self.written().map(read)).collect()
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
