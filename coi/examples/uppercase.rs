//! One program that is both sides: it starts itself as a device, and has it change a buffer.

use coi::device::Server;
use coi::{Access, Convention, Engine, Launch, Program};

fn main() -> coi::Result<()> {
    if let Some(server) = Server::connect() {
        let server = server.function("uppercase", |call| {
            call.buffer_mut()?.make_ascii_uppercase();
            Ok(())
        });
        return server.serve();
    }

    let process = Program::current().spawn(Engine::get(0)?)?;
    let uppercase = process.function("uppercase", Convention::Run)?;
    let buffer = process.buffer_from(b"hello, device")?;
    process.pipeline()?.run(&uppercase, Launch::new().buffer(&buffer, Access::Write))?;

    let mut text = [0; 13];
    buffer.read(0, &mut text)?;
    println!("{}", text.escape_ascii());
    Ok(())
}
