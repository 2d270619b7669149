//! Running the kernels of a program that requires unified shared memory: in the host's own process,
//! where every pointer is valid and nothing is mapped.

#![allow(unsafe_code)]

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Once};

use offlane_channel::{PAGE, fork_count};
use offlane_thread::{USER_STACK_BYTES, aside};
use offlane_trace::Track;
use parking_lot::ReentrantMutex;

use crate::device::Construct;
use crate::error::{Error, Result};
use crate::image::{Image, Module, registry};
use crate::item::{Item, MapType};
use crate::libomp::Libomp;
use crate::{bindings, check};

/// An image's constructors may offload in turn.
static LOADED: ReentrantMutex<RefCell<Vec<HostImage>>> =
    ReentrantMutex::new(RefCell::new(Vec::new()));

struct HostImage {
    module: Arc<Module>,
    handle: usize,
    /// The load bias, which is added to the image's own addresses.
    bias: usize,
}

#[derive(Clone, Copy)]
#[repr(C, align(4096))]
struct Page([u8; PAGE]);

pub(crate) fn launch(construct: Construct<'_>, device: i32) -> Result {
    let (function, symbol) = find(construct.region)?;
    if !check::note_unified(symbol)? {
        static NOTE: Once = Once::new();
        NOTE.call_once(|| {
            offlane_report::tell(
                "this program requires unified shared memory, so its target regions run in the \
                 host's address space, where its map clauses cannot be checked",
            )
        });
    }
    let mut copies = Vec::new();
    let parameters = construct.items.iter().filter(|item| item.kind.contains(MapType::PARAMETER));
    let words = parameters.map(|item| word_for(item, &mut copies) as u64);
    let words: Vec<_> = construct.has_environment.then_some(0).into_iter().chain(words).collect();
    // SAFETY: the compiler made the kernel and its items for each other.
    let call = || _ = unsafe { coi::raw::call_with_words(function, &words) };
    // The kernel's threads inherit the default device, and so learn their own.
    let call = || Libomp::get().map_or_else(call, |libomp| libomp.on_device(device, call));
    traced(symbol, || {
        // A target region starts as an initial thread, outside any team.
        if !Libomp::get().is_some_and(Libomp::is_in_parallel_region) {
            call();
            return Ok(());
        }
        aside(c"offlane-kernel", USER_STACK_BYTES, call)
            .map_err(|error| Error::Invalid(format!("cannot start a thread for a kernel: {error}")))
    })
}

fn word_for(item: &Item, copies: &mut Vec<Vec<Page>>) -> usize {
    if !item.kind.contains(MapType::PRIVATE) {
        return item.origin();
    }
    let copy =
        copies.push_mut(vec![Page([0; PAGE]); item.size.div_ceil(PAGE)]).as_mut_ptr().cast::<u8>();
    if item.kind.contains(MapType::TO) {
        // SAFETY: the item is the program's own variable, and the copy is at least as large.
        unsafe { copy.copy_from(std::ptr::with_exposed_provenance(item.begin), item.size) };
    }
    copy.expose_provenance().wrapping_add(item.base).wrapping_sub(item.begin)
}

fn traced(symbol: &str, run: impl FnOnce() -> Result) -> Result {
    thread_local! {
        static TRACK: std::cell::Cell<Option<(u32, Track)>> = const { std::cell::Cell::new(None) };
    }
    let Some(log) = offlane_trace::log_for_devices().map_err(Error::Invalid)? else { return run() };
    // After a fork, the track is still the parent's.
    let kept = TRACK
        .try_with(|kept| kept.take())
        .ok()
        .flatten()
        .filter(|(forks, _)| *forks == fork_count());
    let mut track =
        kept.map_or_else(|| Track::new(log.into(), std::process::id()), |(_, track)| track);
    track.start_named_kernel(symbol);
    let result = run();
    track.end_kernel();
    let _ = TRACK.try_with(|kept| kept.set(Some((fork_count(), track))));
    result
}

/// The address and the symbol of the kernel for `region`.
fn find(region: usize) -> Result<(usize, &'static str)> {
    let loaded = LOADED.lock();
    let look = || {
        loaded.borrow().iter().find_map(|HostImage { module, bias, .. }| {
            let symbol = *module.kernels.get(&region)?;
            Some((bias + module.image.as_ref().ok()?.symbols.get(symbol)?.0, symbol))
        })
    };
    if let Some(found) = look() {
        return Ok(found);
    }
    if loaded.borrow().is_empty() {
        offlane_trace::note_offload();
    }
    for module in registry::modules() {
        let is_wanted = module.image.is_ok() || module.kernels.contains_key(&region);
        if is_wanted && loaded.borrow().iter().all(|loaded| loaded.module.key != module.key) {
            let image = HostImage::new(module)?;
            loaded.borrow_mut().push(image);
        }
    }
    look().ok_or(Error::UnknownRegion)
}

pub(crate) fn unload(module: &Module) {
    let loaded = LOADED.lock();
    let found = loaded.borrow_mut().extract_if(.., |loaded| loaded.module.key == module.key).next();
    if let Some(HostImage { handle, .. }) = found {
        // SAFETY: the handle is open, and the library whose regions use it is being unloaded.
        unsafe { libc::dlclose(std::ptr::with_exposed_provenance_mut(handle)) };
    }
}

impl HostImage {
    fn new(module: Arc<Module>) -> Result<Self> {
        let image = module.image()?;
        let handle =
            open(image).map_err(|reason| Error::BadImage { file: module.file.clone(), reason })?;
        let mut map = std::ptr::null::<usize>();
        // SAFETY: the handle is open, and the linker's record of it starts with the bias.
        let bias = unsafe {
            libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
            *map
        };
        // The image reaches each variable through a pointer, which is to be the same as the host's.
        for (variable, address) in image.locate(&module.variables)? {
            if image.writable.iter().any(|pages| pages.contains(&address)) {
                let [from, to] = [variable.host, bias + address]
                    .map(std::ptr::with_exposed_provenance_mut::<u8>);
                // SAFETY: both are variables of this size, and no kernel of the image has run.
                unsafe { to.copy_from(from, variable.size) };
            }
        }
        Ok(Self { handle: handle.expose_provenance(), bias, module })
    }
}

fn open(image: &Image) -> Result<*mut c_void, String> {
    let contents = image.contents(&bindings::addresses(image.imports.counts_threads));
    let write = |mut file: File| file.write_all(&contents).map(|()| file);
    let file = offlane_channel::memory_file("offlane-image").and_then(write);
    let file = file.map_err(|error| error.to_string())?;
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or_default();
    // The linker knows libraries by path, so no other may get this one.
    std::mem::forget(file);
    // SAFETY: running the image's constructors is what the program asks for. After a failure there
    // is a message.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL);
        if handle.is_null() {
            Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into())
        } else {
            Ok(handle)
        }
    }
}
