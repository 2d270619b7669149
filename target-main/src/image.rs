//! Finding the kernels of a *module*, which is the executable or an image that it has loaded.
//!
//! An image may have been built by another compiler, so it is entered only through the C functions
//! in its [`Descriptor`]. The descriptor is found by its ELF section, because an exported symbol
//! would leak out of every library that links this crate.

#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use coi::raw::{Handler, InvocationExt, Table};
use goblin::elf::Elf;

use crate::raw::{DeviceIndex, state};
use crate::{Invocation, KERNELS, kernels};

/// Change it with the layout of [`Descriptor`] or [`Invocation`], or the encoding of arguments.
const VERSION: u64 = 3;

const SECTION: &str = "offlane_image";

#[repr(C)]
pub(crate) struct Descriptor {
    version: u64,
    find: extern "C" fn(&mut Search<'_>),
    call: extern "C" fn(usize, &mut Invocation<'_>),
    drop_state: extern "C" fn(),
    take_up: extern "C" fn(DeviceIndex),
}

#[used]
#[unsafe(link_section = "offlane_image")]
static THIS_MODULE: Descriptor =
    Descriptor { version: VERSION, find, call, drop_state, take_up: DeviceIndex::take_up };

/// A `&str` with a C layout.
#[derive(Clone, Copy)]
#[repr(C)]
struct Text<'a>(*const u8, usize, std::marker::PhantomData<&'a str>);

impl<'a> Text<'a> {
    fn new(text: &'a str) -> Self {
        Self(text.as_ptr(), text.len(), std::marker::PhantomData)
    }

    fn get(self) -> &'a str {
        // SAFETY: `new` took these parts from a string that lives for `'a`.
        unsafe { str::from_utf8_unchecked(std::slice::from_raw_parts(self.0, self.1)) }
    }
}

/// A look-up of a kernel, and its result. The reason for a refusal is copied, because the two
/// modules may not share an allocator.
#[repr(C)]
struct Search<'a> {
    name: Text<'a>,
    signature: Text<'a>,
    index: usize,
    reason_length: usize,
    reason: [u8; 2048],
}

const NOT_FOUND: usize = usize::MAX;

extern "C" fn find(search: &mut Search<'_>) {
    match kernels::find(search.name.get(), search.signature.get()) {
        Ok(index) => search.index = index.unwrap_or(NOT_FOUND),
        Err(reason) => {
            search.reason_length = reason.len().min(search.reason.len());
            search.reason[..search.reason_length]
                .copy_from_slice(&reason.as_bytes()[..search.reason_length]);
        }
    }
}

extern "C" fn call(index: usize, invocation: &mut Invocation<'_>) {
    invocation.guard(KERNELS[index].entry);
}

extern "C" fn drop_state() {
    state::release_all();
}

/// A module's kernels, as `coi` wants them.
pub(crate) struct Module(&'static Descriptor);

impl Module {
    pub(crate) fn executable() -> Box<dyn Table> {
        Box::new(Self(&THIS_MODULE))
    }

    /// The kernels of the library from `path`, which has just been loaded with this `bias`.
    pub(crate) fn of_library(path: &Path, bias: usize) -> Result<Option<Box<dyn Table>>, String> {
        let file = File::open(path).map_err(|error| error.to_string())?;
        // SAFETY: the dynamic linker has the same file mapped, so changing it is fatal already.
        let bytes = unsafe { memmap2::Mmap::map(&file) }.map_err(|error| error.to_string())?;
        let elf = Elf::parse(&bytes).map_err(|error| error.to_string())?;
        let ours = elf
            .section_headers
            .iter()
            .find(|section| elf.shdr_strtab.get_at(section.sh_name) == Some(SECTION));
        let Some(section) = ours else { return Ok(None) };
        let descriptor = std::ptr::with_exposed_provenance::<Descriptor>(
            bias.wrapping_add(section.sh_addr as usize),
        );
        // SAFETY: the section is loaded, and starts with the version in every version.
        let version = unsafe { descriptor.cast::<u64>().read() };
        if version != VERSION || section.sh_size != size_of::<Descriptor>() as u64 {
            return Err("it was built with another version of Offlane; rebuild it".into());
        }
        // SAFETY: the layout is ours, and `coi` drops the table before it unloads the library.
        let descriptor = unsafe { &*descriptor };
        (descriptor.take_up)(DeviceIndex::current().unwrap_or(DeviceIndex::ALONE));
        Ok(Some(Box::new(Self(descriptor))))
    }
}

impl Table for Module {
    fn find(&self, name: &str, signature: &str) -> Result<Option<Handler>, String> {
        let (name, signature) = (Text::new(name), Text::new(signature));
        let mut search =
            Search { name, signature, index: NOT_FOUND, reason_length: 0, reason: [0; _] };
        (self.0.find)(&mut search);
        let (call, index) = (self.0.call, search.index);
        match &search.reason[..search.reason_length] {
            [] if index == NOT_FOUND => Ok(None),
            [] => Ok(Some(Arc::new(move |invocation| call(index, invocation)))),
            reason => Err(String::from_utf8_lossy(reason).into()),
        }
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        (self.0.drop_state)();
    }
}
