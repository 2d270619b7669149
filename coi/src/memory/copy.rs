//! Copying the user's data: it is traced, and a large copy may be shared among threads.

use offlane_channel::SharedMemory;
use offlane_trace::{Transfer, transfer};
use parking_lot::Mutex;

/// A thread takes this much at a time. Less would not pay for starting one.
const PIECE: usize = 2 << 20;

/// Copies `bytes` to `offset`. `threads` is asked only if the copy is large.
#[inline]
pub(crate) fn upload(
    memory: &SharedMemory,
    offset: usize,
    bytes: &[u8],
    threads: impl FnOnce() -> usize,
) {
    transfer(Transfer::ToDevice, bytes.len(), || match (bytes.len() >= 2 * PIECE).then(threads) {
        None | Some(..=1) => memory.write(offset, bytes),
        Some(threads) => {
            in_parallel(threads, bytes.chunks(PIECE), |at, piece| memory.write(offset + at, piece))
        }
    });
}

/// Like [`upload`], the other way.
#[inline]
pub(crate) fn download(
    memory: &SharedMemory,
    offset: usize,
    bytes: &mut [u8],
    threads: impl FnOnce() -> usize,
) {
    transfer(Transfer::FromDevice, bytes.len(), || {
        match (bytes.len() >= 2 * PIECE).then(threads) {
            None | Some(..=1) => memory.read(offset, bytes),
            Some(threads) => in_parallel(threads, bytes.chunks_mut(PIECE), |at, piece| {
                memory.read(offset + at, piece)
            }),
        }
    });
}

/// Calls `copy` with the offset of each of `pieces`, which are [`PIECE`] long, on up to `threads` threads.
fn in_parallel<Piece>(
    threads: usize,
    pieces: impl ExactSizeIterator<Item = Piece> + Send,
    copy: impl Fn(usize, Piece) + Sync,
) {
    let helpers = threads.min(pieces.len()).saturating_sub(1);
    let pieces = Mutex::new(pieces.enumerate());
    offlane_thread::share(c"offlane-copy", helpers, || {
        std::iter::from_fn(|| pieces.lock().next())
            .for_each(|(index, piece)| copy(index * PIECE, piece))
    });
}
