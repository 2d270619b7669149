//! A stream's own cost beside TCP's, with both ends on one thread so that no cache line moves.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use criterion::Criterion;
use mpi_accel::{Connection, Region};

fn pass(mut from: impl Write, mut to: impl Read, message: &mut [u8]) {
    from.write_all(message).and_then(|()| to.read_exact(message)).expect("an open stream");
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut criterion = Criterion::default().configure_from_args();
    let folder = tempfile::tempdir_in("/dev/shm")?;
    let region = &*Box::leak(Box::new(Region::open(folder.path().join("region"))?));
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    let moved = || {
        let client = Connection::connect(region, address).expect("a listener");
        let server = Connection::accept(region, &listener).expect("a client");
        (0..4).for_each(|_| pass(&client, &server, &mut [0]));
        assert_eq!(client.why_on_tcp(), None);
        (client, server)
    };
    let (plain, fast) = ((TcpStream::connect(address)?, listener.accept()?.0), moved());
    plain.0.set_nodelay(true)?;
    for length in [8, 64 << 10] {
        let message = &mut vec![1; length];
        criterion.bench_function(&format!("region/{length} bytes"), |bencher| {
            bencher.iter(|| pass(&fast.0, &fast.1, message));
        });
        criterion.bench_function(&format!("tcp/{length} bytes"), |bencher| {
            bencher.iter(|| pass(&plain.0, &plain.1, message));
        });
    }
    criterion.bench_function("region/connect, agree and close", |bencher| bencher.iter(moved));
    criterion.final_summary();
    Ok(())
}
