//! The report that a rank prints when it exits. Nothing here allocates or locks.
//!
//! The library is also loaded into launchers, shells and helpers, which should print nothing. A
//! process counts as a rank if it has an MPI library. It also counts if it has streams, was not
//! started by a launcher, and is not a launcher.

use std::fmt::{self, Display, Write};

use offlane_report::Size;

use super::Settings;
use crate::Reason;
use crate::sys::Fd;
use crate::tally::{self, Route, TallyRow};

const LAUNCHERS: [&str; 8] = ["mpiexec", "mpirun", "hydra_", "orte", "prte", "prun", "srun", "ssh"];

pub(super) fn write(settings: &Settings, has_mpi: bool, program: &[u8]) {
    let is_launcher = LAUNCHERS.iter().any(|name| program.starts_with(name.as_bytes()));
    let has_streams = tally::lines().next().is_some() && !is_launcher;
    let moved = tally::lines().any(|line| line.sent + line.received > 0);
    let is_rank = has_mpi && !is_launcher || has_streams && settings.rank.is_none();
    let who = fmt::from_fn(|f| match settings.rank {
        Some(rank) => write!(f, "rank {rank}"),
        None => write!(f, "{} (pid {})", program.escape_ascii(), super::pid()),
    });
    // A helper that merely has a rank's variables talks to others than the ranks.
    if settings.reports && (is_rank || moved) {
        tally::lines().for_each(|line| say(format_args!("{who}: {}", describe(line))));
    }
    if is_rank && !moved {
        say(format_args!("{who} accelerated nothing: {}", why_nothing(settings)));
    }
}

fn describe(TallyRow { peer, route, streams, sent, received }: TallyRow) -> impl Display {
    fmt::from_fn(move |f| {
        write!(f, "{streams} stream{} with ", if streams == 1 { "" } else { "s" })?;
        match (route, peer) {
            (Route::Region { rank: Some(rank) }, Some(peer)) => write!(f, "rank {rank} at {peer}"),
            (_, Some(peer)) => write!(f, "{peer}"),
            (_, None) => write!(f, "further peers"),
        }?;
        match route {
            Route::Region { .. } => {
                write!(f, " through the region: sent {sent} bytes, received {received} bytes")?;
                let total = sent + received;
                if total < 1 << 20 { Ok(()) } else { write!(f, " ({} in all)", Size(total)) }
            }
            Route::Tcp(reason) => write!(f, " on TCP: {reason}"),
        }
    })
}

fn why_nothing(settings: &Settings) -> impl Display {
    // Every rank has a TCP stream to its launcher, so any other reason for staying on TCP is more
    // informative.
    let priority = |line: &TallyRow| match line.route {
        Route::Tcp(Reason::NoPeer) => 0,
        Route::Tcp(Reason::Undecided) | Route::Region { .. } => 1,
        Route::Tcp(_) => 2,
    };
    let is_local = || tally::lines().all(|line| line.peer.is_some_and(|it| it.is_loopback()));
    let (has_region, telling) = (settings.region.is_some(), tally::lines().max_by_key(priority));
    fmt::from_fn(move |f| match telling.map(|line| line.route) {
        _ if !has_region => write!(f, "{} is not set", offlane_settings::MPI_REGION),
        None => f.write_str("it made no TCP connection, so its MPI uses another transport"),
        Some(Route::Region { .. }) => f.write_str("its streams fell silent before they had moved"),
        Some(Route::Tcp(Reason::NoPeer)) if settings.rank.is_some() && is_local() => f.write_str(
            "its only TCP peers were local processes outside this region, such as its launcher",
        ),
        Some(Route::Tcp(reason)) => write!(f, "{reason}"),
    })
}

/// One line, cut short if need be, in one write so that ranks do not mix theirs.
pub(super) fn say(message: fmt::Arguments) {
    struct Buffer([u8; 512], usize);
    impl Write for Buffer {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let space = self.0.get_mut(self.1..self.1 + text.len()).ok_or(fmt::Error)?;
            space.copy_from_slice(text.as_bytes());
            self.1 += text.len();
            Ok(())
        }
    }
    let mut buffer = Buffer([0; 512], 0);
    let _ = writeln!(buffer, "offlane: {message}");
    let _ = rustix::io::write(Fd(2), &buffer.0[..buffer.1]);
}
