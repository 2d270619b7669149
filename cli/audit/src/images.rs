//! Finding the devices for which a program's or library's OpenMP or OpenACC code was compiled. An
//! *image* is the embedded code for one device.

use crate::object::Object;

/// What starts each image of clang's OpenMP, with a version, a size and then the image's triple.
const OFFLOAD_MAGIC: &[u8] = b"\x10\xff\x10\xad";

/// How a code object for HSA starts.
const CODE_OBJECT_MAGIC: &[u8] = b"\x7fELF\x02\x01\x01\x40";

/// The images that an object gives `libomptarget`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Images {
    for_gpu: bool,
    for_host: bool,
    is_host_first: bool,
}

impl Images {
    pub(crate) fn of(object: Object) -> Self {
        let mut images = Self::default();
        if object.imports(&[b"__tgt_register_lib"]) {
            object.data(false).for_each(|data| images.add_from(data));
        }
        images
    }

    pub(crate) fn are_only_for_gpu(self) -> bool {
        self.for_gpu && !self.for_host
    }

    pub(crate) fn are_only_for_host(self) -> bool {
        self.for_host && !self.for_gpu
    }

    /// Whether the first image is for the host. LLVM's library numbers its devices in the order of
    /// the images, so its default device is then the host.
    pub(crate) fn start_with_host(self) -> bool {
        self.is_host_first
    }

    /// The images' section has no name in memory, so they are found by their magic number, which is
    /// aligned.
    fn add_from(&mut self, data: &[u8]) {
        let mut offset = data.as_ptr().align_offset(8);
        while let Some(rest) = data.get(offset..) {
            let size = image_size(rest).unwrap_or(8);
            if size > 8 {
                let header = &rest[..size.min(1024)];
                let is_for_gpu = contains(header, b"-amdhsa");
                self.for_gpu |= is_for_gpu;
                self.for_host |= !is_for_gpu && contains(header, b"x86_64-");
                self.is_host_first |= self.for_host && !self.for_gpu;
            }
            offset += size.next_multiple_of(8);
        }
    }
}

/// The size of the image at the start of `data`, if it is one. The magic number alone proves
/// nothing, since a program that reads such images contains it too.
fn image_size(data: &[u8]) -> Option<usize> {
    let [1..=15, 0, 0, 0, size @ ..] = *data.strip_prefix(OFFLOAD_MAGIC)?.first_chunk::<12>()?
    else {
        return None;
    };
    Some(usize::from_le_bytes(size)).filter(|size| (32..=data.len()).contains(size))
}

/// Whether GCC has compiled target regions or OpenACC's compute constructs into `object`.
pub(crate) fn has_gcc_regions(object: Object) -> bool {
    object.needs().any(|library| library.starts_with(b"libgomp"))
        && object.imports(&[b"GOMP_target_ext", b"GOACC_parallel_keyed"])
}

/// Whether it has an AMDGPU code object in its data, where GCC puts it.
pub(crate) fn has_code_object(object: Object) -> bool {
    object.data(true).any(|data| contains(data, CODE_OBJECT_MAGIC))
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    bytes.windows(part.len()).any(|it| it[0] == part[0] && it == part)
}
