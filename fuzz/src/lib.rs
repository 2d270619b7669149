//! What must hold for any bytes at all. `cargo +nightly fuzz run TARGET` looks for bytes that break it.

mod effects;
mod machine_code;

use std::hint::black_box;

pub use machine_code::{instruction, kernel};
use offlane_code_object::{ArgumentKind, CodeObject, Explicit, Hidden, Kernel, scan};

/// Larger images and blocks are for the caller to refuse.
const MAX_ALLOCATION: usize = 1 << 20;

/// Makes `check` a fuzz target. Built without cargo-fuzz, it checks the files that it is given.
#[macro_export]
macro_rules! target {
    ($check:path) => {
        #[cfg(fuzzing)]
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
            let _ = $check(bytes);
        });

        #[cfg(not(fuzzing))]
        fn main() -> std::io::Result<()> {
            for path in std::env::args_os().skip(1) {
                let _ = $check(&std::fs::read(path)?);
            }
            Ok(())
        }
    };
}

/// Finds, reads, loads and packs all that `bytes` hold, and returns how many objects could be read.
pub fn file(bytes: &[u8]) -> usize {
    let read = |found: offlane_code_object::Found<'_>| {
        let object = found.parse()?;
        assert_eq!((object.target(), object.bytes()), (found.target(), found.bytes()));
        use_all_of(&object);
        Ok(())
    };
    scan(bytes).filter_map(|found| found.and_then(read).ok()).count()
}

/// Reads `bytes` as each kind of metadata note.
pub fn metadata(bytes: &[u8]) {
    file(&object_with_notes(2, &[("AMD", 10, bytes)]));
    file(&object_with_notes(4, &[("AMDGPU", 32, bytes)]));
}

fn use_all_of(object: &CodeObject<'_>) {
    let code: usize = object.functions().iter().map(|function| function.code.len()).sum();
    assert!(code <= object.bytes().len());
    if object.image_size() <= MAX_ALLOCATION as u64 {
        let mut image = vec![0; object.image_size() as usize];
        black_box(object.load(&mut image, u64::MAX << 12, |_| Some(u64::MAX)).ok());
    }
    object.kernels().iter().filter(|it| it.block_size() <= MAX_ALLOCATION).take(8).for_each(pack);
}

/// Values that follow the metadata are accepted, unless LDS overflows.
fn pack(kernel: &Kernel) {
    let (ones, mut block) = (vec![1; kernel.block_size()], vec![0; kernel.block_size()]);
    let values = kernel.explicit_arguments().map(|argument| match argument.kind {
        ArgumentKind::DynamicSharedPointer => Explicit::Local(12),
        _ => Explicit::Bytes(&ones[..argument.size as usize]),
    });
    match kernel.pack(values, &Hidden::new([100, 3, 1], [64, 0, 1]), &mut block) {
        Ok(lds) => assert!(lds >= kernel.group_segment_size),
        Err(error) => assert!(error.to_string().contains("local memory"), "{error}"),
    }
}

/// An unlinked gfx906 object with these notes (owner, type, contents), and a blank kernel `k`.
pub fn object_with_notes(version: u8, notes: &[(&str, u32, &[u8])]) -> Vec<u8> {
    let mut area = Vec::new();
    for &(owner, kind, contents) in notes {
        area.extend(fields(&[(owner.len() + 1, 4), (contents.len(), 4), (kind as usize, 4)]));
        for part in [&[owner.as_bytes(), b"\0"].concat(), contents] {
            area.extend(part);
            area.resize(area.len().next_multiple_of(4), 0);
        }
    }
    let (name, kind) = if version == 2 { (&b"\0k\0"[..], 0x1a) } else { (&b"\0k.kd\0"[..], 0x11) };
    let symbols = [vec![0; 24], fields(&[(1, 4), (kind, 2), (1, 2), (0, 8), (256, 8)])].concat();
    // The type and contents of each section after the null one: descriptor, names, symbols, notes.
    let sections = [(1, &[0; 256][..]), (3, name), (2, &symbols), (7, &area)];

    let mut file = [&b"\x7fELF\x02\x01\x01\x40"[..], &[version - 2], &[0; 7]].concat();
    let flags = if version < 4 { 0x32f } else { 0x52f };
    file.extend(fields(&[(1, 2), (224, 2), (1, 4), (0, 8), (0, 8), (64, 8), (flags, 4)]));
    file.extend(fields(&[(64, 2), (56, 2), (0, 2), (64, 2), (5, 2), (2, 2)]));
    file.extend([0; 64]);
    let mut offset = 6 * 64;
    for (kind, contents) in sections {
        file.extend(fields(&[(0, 4), (kind, 4), (0, 8), (0, 8), (offset, 8), (contents.len(), 8)]));
        file.extend(fields(&[(2, 4), (0, 4), (4, 8), (0, 8)]));
        offset += contents.len();
    }
    file.extend(sections.iter().flat_map(|(_, contents)| *contents));
    file
}

/// Each value, in as many little-endian bytes as it is paired with.
pub fn fields(values: &[(usize, usize)]) -> Vec<u8> {
    values.iter().flat_map(|&(value, size)| value.to_le_bytes().into_iter().take(size)).collect()
}
