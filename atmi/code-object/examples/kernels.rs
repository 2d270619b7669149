//! Lists the kernels of a code object: `cargo run --example kernels -- FILE`.

use offlane_code_object::CodeObject;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let bytes = std::fs::read(std::env::args_os().nth(1).ok_or("name a code object")?)?;
    for kernel in CodeObject::parse(&bytes)?.kernels() {
        println!("{}: {} bytes of arguments", kernel.name, kernel.kernarg_size);
    }
    Ok(())
}
