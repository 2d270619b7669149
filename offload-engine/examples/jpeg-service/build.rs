//! Builds the few lines of C that call libjpeg, which on Debian is in `libjpeg-dev`.

fn main() {
    println!("cargo::rerun-if-changed=src/decode.c");
    cc::Build::new().warnings_into_errors(true).file("src/decode.c").compile("decode");
    println!("cargo::rustc-link-lib=jpeg");
}
