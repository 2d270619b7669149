//! `coi` by itself, against a real device program and a real C library.

mod buffers;
mod events;
mod libraries;
mod ordering;
mod pipelines;
mod processes;

use std::borrow::BorrowMut;

use coi::{Access, Buffer, Convention, Engine, Function, Launch, Pipeline, Process, Program};

const SINK: &str = env!("CARGO_BIN_EXE_sink");

/// A process with one pipeline.
struct Sink {
    process: Process,
    pipeline: Pipeline,
}

impl Sink {
    fn start() -> Self {
        Self::of(Program::file(SINK))
    }

    fn of(program: Program) -> Self {
        let process = program.spawn(Engine::get(0).unwrap()).unwrap();
        Self { pipeline: process.pipeline().unwrap(), process }
    }

    fn function(&self, name: &str) -> Function {
        self.process.function(name, Convention::Run).unwrap()
    }

    fn run<'a>(&mut self, name: &str, launch: impl BorrowMut<Launch<'a>>) -> coi::Result<Vec<u8>> {
        self.pipeline.run(&self.function(name), launch)
    }

    fn submit<'a>(&mut self, name: &str, launch: impl BorrowMut<Launch<'a>>) -> coi::Pending<'a> {
        self.pipeline.submit(&self.function(name), launch).unwrap()
    }

    fn text(&mut self, name: &str, data: &str) -> String {
        String::from_utf8(self.run(name, Launch::new().data(data.as_bytes())).unwrap()).unwrap()
    }
}

fn number<'a>(number: u64) -> Launch<'a> {
    let mut launch = Launch::new();
    launch.data(&number.to_ne_bytes());
    launch
}

/// For `mix`, which triples each byte and adds `salt`.
fn mixing<'a>(buffer: &Buffer, salt: u64) -> Launch<'a> {
    let mut launch = number(salt);
    launch.buffer(buffer, Access::Write);
    launch
}

fn contents(buffer: &Buffer) -> Vec<u8> {
    let mut bytes = vec![0; buffer.len()];
    buffer.read(0, &mut bytes).unwrap();
    bytes
}
