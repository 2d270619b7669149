//! Which file a process gets when it asks for a library, by name or by path.
//!
//! The libraries of HSA, COI, MYO and ATMI are always replaced by ours. `libomptarget` is replaced
//! by ours, which runs target regions on device processes, unless the process's OpenMP code is for
//! the GPU. That code keeps LLVM's `libomptarget`, which then loads our HSA library.

use alloc::ffi::CString;
use alloc::format;
use alloc::vec::Vec;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::images::Images;
use crate::object::Object;
use crate::process::Process;
use crate::system;

pub(crate) const HSA: &[u8] = b"gpu/libhsa-runtime64.so.1";

/// The library that all our versions of `libomptarget` resolve to.
pub(crate) const OPENMP: &[u8] = b"libofflane-openmp.so.0";

/// The stem of each library name that we replace, with the replacement's path under `lib`.
const REPLACEMENTS: [(&[u8], &[u8]); 6] = [
    (b"libhsa-runtime64", HSA),
    (b"libatmi_runtime", b"libatmi_runtime.so.0"),
    (b"libcoi_device", b"libcoi_device.so.0"),
    (b"libcoi_host", b"libcoi_host.so.0"),
    (b"libmyo-client", b"libmyo-client.so.0"),
    (b"libmyo-service", b"libmyo-service.so.0"),
];

/// Whether the search that is under way is for LLVM's `libomptarget`.
static WANTS_LLVMS: AtomicBool = AtomicBool::new(false);

/// The path to load in place of the library that `requester` has asked for. `None` lets the normal
/// search go on.
pub(crate) fn requested(process: &Process, requester: Object, asked: &[u8]) -> Option<Vec<u8>> {
    let name = file_name(asked);
    WANTS_LLVMS.store(false, Relaxed);
    let ours = if stem(name) == Some(b"libomptarget") {
        let Some(ours) = our_openmp(process, requester, name) else {
            WANTS_LLVMS.store(true, Relaxed);
            return debians_openmp(process, requester, asked);
        };
        ours
    } else {
        replacement(process, name)?
    };
    // To check symbol versions, the dynamic linker must learn this second name of a library that is
    // already loaded. It learns a name only from a search, so the search goes on and `candidate`
    // answers it.
    let is_second_name = name == asked && requester.all().any(|it| it.path() == ours);
    (!is_second_name).then_some(ours)
}

/// The path to try in place of `path`, which the dynamic linker's search is about to try.
pub(crate) fn candidate(process: &Process, path: &[u8]) -> Option<Vec<u8>> {
    let name = file_name(path);
    match stem(name)? {
        // No file has the empty name. A null answer could end the search of the whole path.
        b"libomptarget" if WANTS_LLVMS.load(Relaxed) => is_our_openmp(path).then(Vec::new),
        b"libomptarget" => Some(process.in_lib(&[b"openmp/", OPENMP])),
        _ => replacement(process, name),
    }
}

fn replacement(process: &Process, name: &[u8]) -> Option<Vec<u8>> {
    let wanted = stem(name)?;
    // Python's wheels add a hash to the names of the libraries that they bundle.
    let is_hash =
        |it: &[u8]| it.len() == 9 && it[0] == b'-' && it[1..].iter().all(u8::is_ascii_hexdigit);
    let is_wanted = |stem| wanted.strip_prefix(stem).is_some_and(|it| it.is_empty() || is_hash(it));
    let (_, ours) = REPLACEMENTS.into_iter().find(|&(stem, _)| is_wanted(stem))?;
    Some(process.in_lib(&[ours]))
}

/// Our `libomptarget` for `name`, if this process should use ours and we support that release of
/// LLVM.
fn our_openmp(process: &Process, requester: Object, name: &[u8]) -> Option<Vec<u8>> {
    // Only LLVM 14 and older link it by this name, and their interface is different.
    let is_any_release = name == b"libomptarget.so" && !requester.needs().any(|it| it == name);
    let ours = process.in_lib(&[b"openmp/", if is_any_release { OPENMP } else { name }]);
    (exists(&ours) && !offloads_to_gpu(process, requester)).then_some(ours)
}

fn offloads_to_gpu(process: &Process, requester: Object) -> bool {
    if is_openmp_device(requester) || requester.all().any(|it| file_name(it.path()) == OPENMP) {
        return false;
    }
    let images = Vec::from_iter(requester.all().map(Images::of));
    let names_device = !process.variable("OMP_DEFAULT_DEVICE").is_empty();
    let stays_on_host =
        |it: &Images| it.are_only_for_host() || it.start_with_host() && !names_device;
    images.iter().any(|it| it.are_only_for_gpu())
        || process.prefers_gpu() && !images.iter().any(stays_on_host)
}

/// Whether `object` is in one of our device processes, whose executable defines OpenMP's interface
/// itself.
pub(crate) fn is_openmp_device(object: Object) -> bool {
    object.first().is_program() && object.first().defines(b"__tgt_register_lib")
}

/// The path of Debian's `libomptarget`. Debian's clang links that library, but gives its programs
/// no search path for it. A copy that is on the process's search path is preferred.
fn debians_openmp(process: &Process, requester: Object, name: &[u8]) -> Option<Vec<u8>> {
    let has_it = |object: Object, list: &[u8]| {
        let mut paths = list.split(|&it| it == b':').map(|it| in_folder(object, it, name));
        paths.any(|path| exists(&path) && !is_our_openmp(&path))
    };
    let is_found = name.contains(&b'/')
        || has_it(requester.first(), process.variable("LD_LIBRARY_PATH"))
        || [requester, requester.first()]
            .into_iter()
            .any(|object| object.search_paths().any(|list| has_it(object, list)));
    let path = |release| [format!("/usr/lib/llvm-{release}/lib/").as_bytes(), name].concat();
    if is_found { None } else { (12..40).rev().map(path).find(|path| exists(path)) }
}

/// The path of `name` in `folder`, which is from a search path of `object`.
fn in_folder(object: Object, folder: &[u8], name: &[u8]) -> Vec<u8> {
    match folder.strip_prefix(b"$ORIGIN").or_else(|| folder.strip_prefix(b"${ORIGIN}")) {
        Some(rest) => [folder_of(&full_path(object)), rest, b"/", name].concat(),
        None => [folder, b"/", name].concat(),
    }
}

/// The path of `object`, even if it is the program, whose link map has none.
pub(crate) fn full_path(object: Object) -> Vec<u8> {
    match object.path() {
        [] => system::read_link(c"/proc/self/exe").unwrap_or_default().into_bytes(),
        path => path.into(),
    }
}

/// Whether a `libomptarget` is from any installation of ours.
fn is_our_openmp(path: &[u8]) -> bool {
    exists(&[folder_of(path), OPENMP].concat())
}

pub(crate) fn exists(path: &[u8]) -> bool {
    CString::new(path).is_ok_and(|path| system::exists(&path))
}

pub(crate) fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&it| it == b'/').next().unwrap_or(path)
}

/// The folder of `path`, including the final slash.
fn folder_of(path: &[u8]) -> &[u8] {
    &path[..path.len() - file_name(path).len()]
}

/// What comes before `.so` in the name of a library, if that has no dot.
fn stem(name: &[u8]) -> Option<&[u8]> {
    let (stem, rest) = name.split_at(name.iter().position(|&it| it == b'.')?);
    (rest == b".so" || rest.starts_with(b".so.")).then_some(stem)
}
