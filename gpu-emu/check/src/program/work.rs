//! Launches and copies, and the order between them.
//!
//! One launch or copy is called a *work*, and a *stream* runs its work in order. All work of a
//! process is numbered as it is submitted, so a vector clock needs only one number for each stream:
//! that of the last work which the clock covers.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

/// A vector clock: the set of work that is known to have completed at some point. Clones share
/// their memory.
#[derive(Clone, Debug, Default)]
pub struct Clock(Arc<Vec<u64>>);

/// Where some work stands in the order that the program has promised.
#[derive(Clone, Debug)]
pub struct Position {
    /// The index of the work's stream. An index may be reused once all work of its stream has
    /// completed.
    pub stream: usize,
    /// The work's number, which is greater than that of all earlier work, and never zero.
    pub number: u64,
    /// The work of other streams that completes before this begins.
    pub after: Clock,
    /// All work up to this number had completed when this was submitted.
    pub completed: u64,
}

/// One launch or copy that the program has submitted. It may take several dispatches.
#[derive(Debug)]
pub struct Work {
    /// Its place in the order.
    pub position: Position,
    /// Whether it is a copy or a fill, and not one of the program's kernels.
    pub is_copy: bool,
    /// Whether its uses of code objects' variables are checked for races. Some runtimes set those
    /// variables up in the course of other work, which would look like a race.
    pub follows_variables: bool,
    /// Whatever the caller needs to describe the work in a report.
    pub origin: Box<dyn Any + Send + Sync>,
    /// The pages of host-accessible memory that the work has used, each with whether it wrote
    /// there.
    pub host_pages: Mutex<Vec<(u64, bool)>>,
    /// Whether one of its kernels has polled or exchanged a value that the host can write.
    pub has_polled_host: AtomicBool,
    /// Whether one of its kernels has polled or exchanged a value that unordered work has written.
    pub has_polled_other_work: AtomicBool,
}

impl Clock {
    /// Whether the clock covers the work of `stream` up to `number`.
    pub fn reaches(&self, stream: usize, number: u64) -> bool {
        number <= self.0.get(stream).copied().unwrap_or(0)
    }

    /// Whether the clock covers `work`.
    pub fn covers(&self, work: &Work) -> bool {
        self.reaches(work.position.stream, work.position.number)
    }

    /// Adds the work of `stream` up to `number`.
    pub fn add(&mut self, stream: usize, number: u64) {
        if !self.reaches(stream, number) {
            let numbers = Arc::make_mut(&mut self.0);
            numbers.resize(numbers.len().max(stream + 1), 0);
            numbers[stream] = number;
        }
    }

    /// Adds all that `other` covers.
    pub fn join(&mut self, other: &Self) {
        if !Arc::ptr_eq(&self.0, &other.0) {
            other.0.iter().enumerate().for_each(|(stream, &number)| self.add(stream, number));
        }
    }
}

impl Work {
    /// Describes work that has not run yet.
    pub fn new(position: Position, is_copy: bool, origin: impl Any + Send + Sync) -> Self {
        let (host_pages, has_polled_host, has_polled_other_work) = Default::default();
        Self {
            position,
            is_copy,
            follows_variables: true,
            origin: Box::new(origin),
            host_pages,
            has_polled_host,
            has_polled_other_work,
        }
    }

    /// The work that is known to have completed once this work has.
    pub fn completion(&self) -> Clock {
        let mut clock = self.position.after.clone();
        clock.add(self.position.stream, self.position.number);
        clock
    }

    /// Whether `earlier` is this work, or completes before it begins.
    pub(crate) fn follows(&self, earlier: &Self) -> bool {
        let (ours, theirs) = (&self.position, &earlier.position);
        theirs.number <= ours.number && (theirs.stream == ours.stream || ours.after.covers(earlier))
    }
}

impl PartialEq for Work {
    fn eq(&self, other: &Self) -> bool {
        self.position.number == other.position.number
    }
}

impl Eq for Work {}
