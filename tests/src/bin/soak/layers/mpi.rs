//! `mpi-accel`: streams from a `Connection` to an echo under the preloaded library.
//!
//! The region is small and every stream must move into it, so slots that the dead keep would show.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{self, Child, Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use mpi_accel::{Connection, Region};
use parking_lot::Mutex;
use rustix::fs::{MemfdFlags, memfd_create};

use super::{Layer, expect_all, some_size};
use crate::chaos::{Fate, Target};
use crate::counts::Count;
use crate::sabotage::skewed;
use crate::{limits, watch};

/// The table, and 32 slots.
const REGION_BYTES: u64 = (132 + 32 * 516) << 10;

/// Far more round trips than the two ends need to agree.
const GREETINGS: usize = 200;

/// The peer's side: says where it listens, and sends back what it gets until its input is closed.
pub(crate) fn echo() -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let serve = |mut stream: TcpStream| -> io::Result<()> {
        let mut bytes = [0; 50_000];
        stream.set_nodelay(true)?;
        while let count @ 1.. = stream.read(&mut bytes)? {
            stream.write_all(&bytes[..count])?;
        }
        Ok(())
    };
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(thread::spawn(move || serve(stream))));
    });
    println!("{address}");
    io::stdin().read_line(&mut String::new())?;
    Ok(())
}

struct Peer(Child);

impl Peer {
    fn describe(&mut self) -> String {
        match self.0.try_wait() {
            Ok(Some(status)) => format!("the peer has ended with {status}"),
            _ => format!("the peer has these threads:{}", watch::describe([self.0.id()])),
        }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// How to start a peer.
struct Launcher {
    library: PathBuf,
    region: String,
    /// The region has no name, so nothing is left behind.
    _file: File,
}

impl Launcher {
    fn start(&self) -> Result<(Peer, SocketAddr)> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("--echo").stdin(Stdio::piped()).stdout(Stdio::piped());
        command.env("LD_PRELOAD", &self.library).env("OFFLANE_MPI_REGION", &self.region);
        let (mut peer, mut line) = (Peer(command.spawn()?), String::new());
        BufReader::new(peer.0.stdout.take().context("no pipe")?).read_line(&mut line)?;
        Ok((peer, line.trim().parse().context("a peer did not start")?))
    }
}

pub(super) struct Mpi {
    launcher: Launcher,
    region: &'static Region,
    address: SocketAddr,
    _target: Arc<Target>,
    veteran: Mutex<Peer>,
}

impl Layer for Mpi {
    const KINDS: usize = 3;

    fn start(prefix: &Path) -> Result<Self> {
        let file = File::from(memfd_create("region", MemfdFlags::CLOEXEC)?);
        file.set_len(REGION_BYTES)?;
        let path = format!("/proc/{}/fd/{}", process::id(), file.as_raw_fd());
        let region = Box::leak(Box::new(Region::open(&path)?));
        let library = prefix.join("lib/mpi/libofflane-mpi.so.0");
        let launcher = Launcher { library, region: path, _file: file };
        let (peer, address) = launcher.start()?;
        let target = Target::new(peer.0.id(), Fate::Veteran, || true);
        Ok(Self { launcher, region, address, _target: target, veteran: peer.into() })
    }

    fn step(&self, kind: usize, rng: &mut Rng) -> Result<()> {
        if kind == 0 {
            let connection = Connection::connect(self.region, self.address);
            let outcome = connection.map_err(Into::into).and_then(|it| talk(&it, rng));
            return outcome.with_context(|| self.veteran.lock().describe());
        }
        let (peer, address) = self.launcher.start()?;
        // First, so that the port cannot have passed to another program.
        let connection = Connection::connect(self.region, address)?;
        let target = Target::new(peer.0.id(), Fate::Victim, || true);
        match talk(&connection, rng) {
            Err(error) if target.was_killed() && error.is::<io::Error>() => Count::Kills.add(1),
            outcome => outcome?,
        }
        Ok(())
    }
}

fn talk(connection: &Connection, rng: &mut Rng) -> Result<()> {
    for _ in (0..GREETINGS).take_while(|_| connection.why_on_tcp().is_some()) {
        round_trip(connection, 8, rng)?;
    }
    match connection.why_on_tcp() {
        Some(_) if limits::is_low() => Count::Refusals.add(1),
        Some(reason) => bail!("a stream stayed on TCP: {reason}"),
        None => {
            for _ in 0..rng.u8(1..) {
                // No more than a ring holds, since nothing is read meanwhile.
                round_trip(connection, some_size(17, rng), rng)?;
                Count::Messages.add(1);
            }
        }
    }
    Ok(())
}

fn round_trip(mut connection: &Connection, size: usize, rng: &mut Rng) -> Result<()> {
    let mut expected = vec![0; size];
    rng.fill(&mut expected);
    let mut bytes = expected.clone();
    bytes[0] = skewed(bytes[0].into()) as u8;
    connection.write_all(&bytes)?;
    bytes.fill(0);
    connection.read_exact(&mut bytes)?;
    expect_all("an echo", &bytes, &expected)
}
