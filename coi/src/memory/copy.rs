//! Sharing a large copy among threads.

use std::thread;

use parking_lot::Mutex;

/// A thread takes this much at a time. Less would not pay for starting one.
pub(super) const PIECE: usize = 2 << 20;

/// Calls `copy` with the offset of each of `pieces`, which are [`PIECE`] long, on up to `threads` threads.
pub(super) fn in_parallel<Piece>(
    threads: usize,
    pieces: impl ExactSizeIterator<Item = Piece> + Send,
    copy: impl Fn(usize, Piece) + Sync,
) {
    let helpers = threads.min(pieces.len()).saturating_sub(1);
    let pieces = Mutex::new(pieces.enumerate());
    let work = || {
        std::iter::from_fn(|| pieces.lock().next())
            .for_each(|(index, piece)| copy(index * PIECE, piece))
    };
    thread::scope(|scope| {
        // The share of a thread that cannot be started falls to the others.
        (0..helpers).for_each(|_| {
            drop(thread::Builder::new().name("offlane-copy".into()).spawn_scoped(scope, work))
        });
        work();
    });
}
