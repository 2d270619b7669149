//! Stops the build with a clear message on a platform that Offlane does not support.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let platform = ["ARCH", "POINTER_WIDTH", "OS", "ENV"]
        .map(|part| std::env::var(format!("CARGO_CFG_TARGET_{part}")).unwrap_or_default());
    if platform != ["x86_64", "64", "linux", "gnu"] {
        let target = std::env::var("TARGET").unwrap_or_default();
        println!("cargo::error=Offlane runs only on x86-64 Linux with glibc, and not on {target}.");
    }
}
