//! GCC's liboffloadmic, from Debian's `gcc-12-source`: COI's real client, and its original emulator.
//!
//! It is unpacked into cargo's folder, and nothing in it is ever changed.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{build_folder, output_of};

const PACKAGE: &str = "/usr/src/gcc-12";

/// Runs `make` on a new folder called `name`, unless that has succeeded before.
pub fn made_once(name: &str, make: impl FnOnce(&Path)) -> PathBuf {
    let folder = build_folder(name);
    let turn = File::open(&folder).expect("a folder");
    turn.lock().expect("a lock");
    if !folder.join("made").exists() {
        make(&folder);
        File::create(folder.join("made")).expect("a file");
    }
    folder
}

/// The folder `liboffloadmic`, with the two headers beside it that its plugin needs.
pub fn liboffloadmic() -> PathBuf {
    let unpack = |folder: &Path| {
        let files = Path::new(PACKAGE)
            .read_dir()
            .expect("the Debian package gcc-12-source should be installed");
        let archive =
            files.flatten().find(|file| file.file_name().to_string_lossy().starts_with("gcc-12"));
        let mut tar = Command::new("tar");
        tar.current_dir(folder).arg("-xf").arg(archive.expect("GCC's archive").path());
        tar.args(["--strip-components=1", "--wildcards", "*/liboffloadmic/*"]);
        output_of(tar.args(["*/include/gomp-constants.h", "*/libgomp/libgomp-plugin.h"]));
    };
    made_once("gcc", unpack).join("liboffloadmic")
}
