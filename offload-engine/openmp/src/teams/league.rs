//! One `teams` construct: how many leaders it has, and how they share its teams.
//!
//! There is a leader for each CPU. On a GPU all the teams of a small league run at once, and some programs
//! wait for that, so more leaders are added while no team comes to an end.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::leaders;
use super::membership::{Membership, Team, device_num};
use crate::libomp::Libomp;

/// A GPU's team has no more threads than this either.
const MAX_TEAM_THREADS: c_int = 1024;

/// A league runs no more teams at once than have this many threads, or than this many teams.
const MAX_THREADS: c_int = 4096;
const MAX_LEADERS: c_int = 1024;

/// If no team has started for so long, those that are running may be waiting for the others.
const STALL: Duration = Duration::from_millis(100);

thread_local! {
    /// In a leader: the threads that make up its team's share of the CPUs.
    pub(super) static SHARE: Cell<c_int> = const { Cell::new(1) };
}

pub(super) struct League {
    libomp: &'static Libomp,
    body: usize,
    arguments: Vec<u64>,
    device: u8,
    teams: u32,
    most_leaders: usize,
    /// Of one team: its share of the CPUs, the threads of a `parallel` with no clause, and the most.
    share: c_int,
    threads: c_int,
    thread_limit: c_int,
    started: AtomicU32,
    finished: Mutex<u32>,
    all_finished: Condvar,
}

impl League {
    /// Runs every team, and waits for them. `clauses` are `num_teams` and `thread_limit`, or zero.
    ///
    /// # Safety
    /// `body` is the compiler's function of one team, and may be called with `arguments`.
    pub(super) unsafe fn run(
        libomp: &'static Libomp,
        body: usize,
        arguments: Vec<u64>,
        clauses: (c_int, c_int),
    ) {
        let given = |clause: c_int, variable: extern "C" fn() -> c_int| {
            Some(if clause > 0 { clause } else { variable() }).filter(|&it| it > 0)
        };
        let teams = given(clauses.0, libomp.max_teams).unwrap_or(1);
        let asked = given(clauses.1, libomp.teams_thread_limit).map(|it| it.min(MAX_TEAM_THREADS));
        let most_leaders = (MAX_THREADS / asked.unwrap_or(1)).min(MAX_LEADERS).min(teams);
        let cpus = (libomp.max_threads)().max(1);
        let leaders = most_leaders.min(cpus);
        let league = Arc::new(Self {
            libomp,
            body,
            arguments,
            device: device_num() as u8,
            teams: teams as u32,
            most_leaders: most_leaders as usize,
            share: cpus / leaders,
            threads: asked.unwrap_or(cpus / leaders),
            thread_limit: asked.unwrap_or_else(|| libomp.thread_limit()),
            started: AtomicU32::new(0),
            finished: Mutex::new(0),
            all_finished: Condvar::new(),
        });
        if teams == 1 {
            return league.lead();
        }
        let leaders = leaders as usize;
        leaders::ask(&league, leaders - 1, |league| league.lead());
        leaders::ask(&league, usize::from(leaders < league.most_leaders), Self::watch);
        league.lead();
        leaders::withdraw(&league);
        league.all_finished.wait_while(&mut league.finished.lock(), |it| *it < league.teams);
    }

    fn next_team(&self) -> Option<Team> {
        let advance = |number| (number < self.teams).then_some(number + 1);
        let number = self.started.fetch_update(Relaxed, Relaxed, advance).ok()?;
        Some(Team { number, count: self.teams })
    }

    /// Runs teams on this thread until all have started.
    fn lead(&self) {
        let mut teams = std::iter::from_fn(|| self.next_team()).peekable();
        if teams.peek().is_none() {
            return;
        }
        let libomp = self.libomp;
        let (threads, limit) = ((libomp.max_threads)(), libomp.thread_limit());
        let membership = Membership::new(libomp, self.device);
        // A body starts with pointers to the thread's number in the process, and in its team.
        let numbers = [libomp.thread_number(), 0];
        let pointers = numbers.iter().map(|it| std::ptr::from_ref(it).expose_provenance() as u64);
        let words: Vec<_> = pointers.chain(self.arguments.iter().copied()).collect();
        SHARE.set(self.share.min(self.thread_limit));
        let mut count = 0;
        for team in teams {
            membership.join(team);
            (libomp.set_num_threads)(self.threads);
            libomp.set_thread_limit(self.thread_limit);
            // SAFETY: the caller of `run` vouches for the body, and waits until this team has finished.
            unsafe { coi::raw::call_with_words(self.body, &words) };
            count += 1;
        }
        drop(membership);
        (libomp.set_num_threads)(threads);
        libomp.set_thread_limit(limit);
        let mut finished = self.finished.lock();
        *finished += count;
        if *finished == self.teams {
            self.all_finished.notify_all();
        }
    }

    /// Adds leaders whenever the league stalls, until all its teams have started.
    fn watch(self: &Arc<Self>) {
        let mut finished = self.finished.lock();
        loop {
            let started = self.started.load(Relaxed);
            if started == self.teams {
                return;
            }
            let has_waited = self.all_finished.wait_for(&mut finished, STALL).timed_out();
            if has_waited && self.started.load(Relaxed) == started {
                // All but this thread are leaders, and so is the caller of `run`.
                let leaders = Arc::strong_count(self) - 1;
                let more = leaders.min(self.most_leaders.saturating_sub(leaders));
                leaders::ask(self, more, |league| league.lead());
            }
        }
    }
}
