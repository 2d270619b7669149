//! Executable images: refusing what cannot run here, and turning bytes into a file to run.

use std::fs::File;
use std::io::{Read, Write};

use goblin::elf::Elf;
use goblin::elf::header::{EM_X86_64, ET_DYN, ET_EXEC, machine_to_str};

use crate::{Error, Result};

/// Checks that `file` is a complete x86-64 executable or library. Otherwise the loader would crash
/// or give a cryptic error.
pub(crate) fn check(file: &File) -> Result<(), String> {
    let mut start = Vec::new();
    file.take(64).read_to_end(&mut start).map_err(|error| error.to_string())?;
    let size = file.metadata().map_err(|error| error.to_string())?.len();
    check_header(&start, size)
}

fn check_header(start: &[u8], size: u64) -> Result<(), String> {
    let header = Elf::parse_header(start).map_err(|_| "it is not an ELF file".to_owned())?;
    let end =
        header.e_shoff.saturating_add(u64::from(header.e_shnum) * u64::from(header.e_shentsize));
    if header.e_machine != EM_X86_64 {
        Err(format!("it is built for {}; build it for x86-64", machine_to_str(header.e_machine)))
    } else if ![ET_EXEC, ET_DYN].contains(&header.e_type) {
        Err("it is not linked; give an executable or a shared library".into())
    } else if end > size {
        Err(format!("it is cut short: {size} bytes of at least {end}"))
    } else {
        Ok(())
    }
}

/// Checks `image` and copies it into an anonymous file; `refuse` makes the error for a bad image.
pub(crate) fn file_from(
    name: &str,
    image: &[u8],
    refuse: impl FnOnce(String) -> Error,
) -> Result<File> {
    check_header(image, image.len() as u64).map_err(refuse)?;
    let label: String = name.chars().filter(|c| !c.is_control()).take(60).collect();
    offlane_channel::check_file_size(image.len() as u64)
        .and_then(|()| offlane_channel::memory_file(&label))
        .and_then(|mut file| file.write_all(image).map(|()| file))
        .map_err(Error::os("copy an image into memory"))
}

#[test]
fn each_kind_of_bad_image_is_named() {
    let good = std::fs::read("/proc/self/exe").unwrap();
    let size = good.len() as u64;
    let patched = |at: usize, byte| {
        let mut header = good[..64].to_vec();
        header[at] = byte;
        check_header(&header, size).unwrap_err()
    };
    assert_eq!(check_header(&good, size), Ok(()));
    assert!(patched(0, b'#').contains("not an ELF file"));
    assert!(patched(16, 1).contains("not linked"));
    assert!(patched(18, 183).contains("AARCH64"));
    assert!(check_header(&good, size / 2).unwrap_err().contains("cut short"));
}
