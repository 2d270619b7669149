//! This process's count of its streams and their bytes, by peer and by route.
//!
//! It has a fixed size and no lock, since it is read in `_exit`, which a signal handler may call.

use std::net::IpAddr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::Reason;

const ROWS: usize = 1024;

/// Rows at the end that take all further peers together: one for each route.
const SPARE_ROWS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    Region { rank: Option<u32> },
    Tcp(Reason),
}

/// Bytes in each direction.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Counts {
    pub(crate) sent: u64,
    pub(crate) received: u64,
}

struct Tally {
    /// No address stands for the peers that found no row of their own.
    key: OnceLock<(Option<IpAddr>, Route)>,
    streams: AtomicU64,
    sent: AtomicU64,
    received: AtomicU64,
}

static TALLIES: [Tally; ROWS] = [const {
    let [streams, sent, received] = [const { AtomicU64::new(0) }; 3];
    Tally { key: OnceLock::new(), streams, sent, received }
}; ROWS];

/// Without a report it matters only whether any bytes moved, which saves each call an atomic addition.
static IS_EXACT: AtomicBool = AtomicBool::new(false);

pub(crate) fn count_every_byte(is_exact: bool) {
    IS_EXACT.store(is_exact, Relaxed);
}

/// A copy of one row.
#[derive(Clone, Copy)]
pub(crate) struct TallyRow {
    pub(crate) peer: Option<IpAddr>,
    pub(crate) route: Route,
    pub(crate) streams: u64,
    pub(crate) sent: u64,
    pub(crate) received: u64,
}

/// The rows that count anything.
pub(crate) fn lines() -> impl Iterator<Item = TallyRow> {
    used().filter_map(|tally| {
        let &(peer, route) = tally.key.get()?;
        let [streams, sent, received] = tally.counts().map(|count| count.load(Relaxed));
        let line = TallyRow { peer, route, streams: streams.max(1), sent, received };
        (streams + sent + received > 0).then_some(line)
    })
}

/// Starts again from nothing, in a forked child.
pub(crate) fn clear() {
    used().flat_map(Tally::counts).for_each(|count| count.store(0, Relaxed));
}

fn used() -> impl Iterator<Item = &'static Tally> {
    TALLIES.iter().take_while(|tally| tally.key.get().is_some())
}

impl Tally {
    fn counts(&self) -> [&AtomicU64; 3] {
        [&self.streams, &self.sent, &self.received]
    }
}

/// The row of the tally that one stream's bytes are added to.
pub(crate) struct TallyIndex(AtomicUsize);

impl TallyIndex {
    pub(crate) fn open(peer: IpAddr, route: Route) -> Self {
        let find = |key, rows: std::ops::Range<usize>| {
            rows.into_iter().find(|&row| *TALLIES[row].key.get_or_init(|| key) == key)
        };
        let unranked = if let Route::Tcp(_) = route { route } else { Route::Region { rank: None } };
        let row = find((Some(peer), route), 0..ROWS - SPARE_ROWS)
            .or_else(|| find((None, unranked), ROWS - SPARE_ROWS..ROWS))
            .unwrap_or(ROWS - 1);
        TALLIES[row].streams.fetch_add(1, Relaxed);
        Self(row.into())
    }

    fn tally(&self) -> &Tally {
        &TALLIES[self.0.load(Relaxed)]
    }

    pub(crate) fn cancel(&self) {
        let _ = self.tally().streams.try_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }

    pub(crate) fn transfer(&self, peer: IpAddr, route: Route) {
        self.cancel();
        self.0.store(Self::open(peer, route).0.into_inner(), Relaxed);
    }

    #[inline]
    pub(crate) fn add(&self, Counts { sent, received }: Counts) {
        let add = |total: fn(&Tally) -> &AtomicU64, count| {
            if count > 0 && (IS_EXACT.load(Relaxed) || total(self.tally()).load(Relaxed) == 0) {
                total(self.tally()).fetch_add(count, Relaxed);
            }
        };
        add(|tally| &tally.sent, sent);
        add(|tally| &tally.received, received);
    }
}
