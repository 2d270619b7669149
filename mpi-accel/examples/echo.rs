//! Times round trips over plain TCP and through a region: `cargo run --release --example echo`.

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use mpi_accel::{Connection, Region};

const TRIPS: u32 = 20_000;

fn round_trip<S: Sync>(client: &S, server: &S) -> io::Result<Duration>
where
    for<'a> &'a S: Read + Write,
{
    let (mut client, mut server, mut word) = (client, server, [0; 8]);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            (0..TRIPS).try_for_each(|_| {
                server.read_exact(&mut word).and_then(|()| server.write_all(&word))
            })
        });
        let start = Instant::now();
        (0..TRIPS).try_for_each(|_| {
            client.write_all(&word).and_then(|()| client.read_exact(&mut word))
        })?;
        Ok(start.elapsed() / TRIPS)
    })
}

fn main() -> Result<(), Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    println!("over TCP:           {:?}", round_trip(&client, &listener.accept()?.0)?);

    // The two ends would usually be in different containers, with this file on a mount that they share.
    let folder = tempfile::tempdir_in("/dev/shm")?;
    let region = Box::leak(Box::new(Region::open(folder.path().join("region"))?));
    let client = Connection::connect(region, listener.local_addr()?)?;
    let time = round_trip(&client, &Connection::accept(region, &listener)?)?;
    match client.why_on_tcp() {
        None => println!("through the region: {time:?}"),
        Some(reason) => println!("on TCP again, because {reason}"),
    }
    Ok(())
}
