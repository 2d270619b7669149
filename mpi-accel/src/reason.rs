//! Why a stream is not carried by the region.

/// Why a stream is on TCP.
// Its numbers are part of the region's layout, so a new one goes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// The handshake is under way, or the stream ended during it.
    #[error("the two ends had not agreed yet")]
    Undecided,
    /// No other end turned up in the table.
    #[error("the peer is on another host, or does not use this region")]
    NoPeer,
    /// The region could not be opened, or has been damaged since.
    #[error("the region cannot be used")]
    NoRegion,
    /// Too many connections were waiting for their other end.
    #[error("the region's table was full")]
    TableFull,
    /// Every slot was taken.
    #[error("the region was full; make it larger")]
    RegionFull,
    /// The memory for the rings could not be allocated.
    #[error("the region's file system was full")]
    NoMemory,
    /// The answer to the challenge did not arrive, or arrived before the memory showed it.
    #[error("the challenge failed: UDP is blocked, or the peer sees other memory")]
    Unproven,
    /// The program needs the kernel to have the bytes.
    #[error("the socket was used in a way that only TCP can serve")]
    NeedsKernel,
    /// The process ran out of descriptors or memory.
    #[error("a process had no descriptor or memory to spare")]
    Exhausted,
}

impl Reason {
    /// Undoes `as u8`, for a number that the peer wrote.
    pub(crate) fn from_code(code: u8) -> Self {
        use Reason::*;
        [Undecided, NoPeer, TableFull, RegionFull, NoMemory, Unproven, NeedsKernel, Exhausted]
            .into_iter()
            .find(|&reason| reason as u8 == code)
            .unwrap_or(NoRegion)
    }
}
