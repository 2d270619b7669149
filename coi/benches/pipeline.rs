//! Calls, dependencies and allocation, with nothing of the engine on top.

use coi::device::Server;
use coi::{Convention, Engine, Launch, Program, Result};
use criterion::Criterion;

fn measure<R>(criterion: &mut Criterion, name: &str, mut operation: impl FnMut() -> Result<R>) {
    criterion.bench_function(&format!("coi/{name}"), |bencher| {
        bencher.iter(|| operation().expect("the operation failed"))
    });
}

fn main() -> Result<()> {
    if let Some(server) = Server::connect() {
        return server.function("nothing", |_| Ok(())).serve();
    }
    let criterion = &mut Criterion::default().configure_from_args();
    let process = Program::current().spawn(Engine::get(0)?)?;
    let nothing = process.function("nothing", Convention::Run)?;
    let (mut first, mut second) = (process.pipeline()?, process.pipeline()?);
    measure(criterion, "run", || first.run(&nothing, Launch::new()));
    measure(criterion, "run after another pipeline", || {
        let earlier = first.submit(&nothing, Launch::new())?.event();
        second.run(&nothing, Launch::new().after(&earlier))
    });
    measure(criterion, "create and drop a 4 KiB buffer", || process.buffer(4096));
    criterion.final_summary();
    Ok(())
}
