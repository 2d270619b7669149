//! Lists a kernel, runs it, and then runs it with more work-items than its buffer has words.

mod kernel;

use std::error::Error;

use offlane_isa::{Target, decode};

fn main() -> Result<(), Box<dyn Error>> {
    let mut bytes: &[u8] = bytemuck::cast_slice(&kernel::SQUARES);
    while !bytes.is_empty() {
        let instruction = decode(bytes, Target::Gfx906)?;
        println!("{instruction}");
        bytes = &bytes[instruction.size()..];
    }
    kernel::run(kernel::code(), 1, 256)?;
    println!("{:?}", &kernel::RESULTS[..8]);
    let fault = kernel::run(kernel::code(), 1, 300).err().ok_or("the overrun went unnoticed")?;
    println!("{fault}");
    Ok(())
}
