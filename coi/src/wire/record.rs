//! The records in a pipeline's ring.
//!
//! A call's record is its *body* followed by three more words. The body has two words for each
//! operand, and then the call's data. A long body is put in the arena instead. A call with up to 32
//! bytes of data fits in one cache line.
//!
//! The body comes first so that the device's copy of the data is aligned as `malloc` would align
//! it, since a C function may cast it to any struct.

/// The longest body that travels in the ring.
pub(crate) const INLINE_BODY_WORDS: usize = 252;

/// Set in the length of an operand that the function may write.
pub(crate) const WRITABLE: u64 = 1 << 63;

const CALL: u64 = 1;
const AWAIT: u64 = 2;
const SWITCH: u64 = 3;
const RELEASE: u64 = 4;
const KIND: u64 = 0xf;
const GATED: u64 = 0x10;
const INDIRECT: u64 = 0x20;
const BURST: u64 = 0x40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Call {
    pub(crate) function: u32,
    pub(crate) operands: u16,
    pub(crate) data_bytes: u32,
    /// The address of the reply cell.
    pub(crate) reply: u64,
    pub(crate) room: u32,
    /// Wait for the host to open the cell's gate first.
    pub(crate) gated: bool,
    /// One word stands in for the body: its address.
    pub(crate) indirect: bool,
    /// The host is queuing calls without waiting for them.
    pub(crate) burst: bool,
}

impl Call {
    #[inline]
    pub(crate) fn body_words(operands: usize, data_bytes: usize) -> usize {
        2 * operands + data_bytes.div_ceil(8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    Call(Call),
    /// Go on only when the pipeline at this address has finished this call.
    Await {
        pipeline: u64,
        call: u64,
    },
    /// Later records are in the ring that fills the start of this region.
    Switch {
        region: u64,
        bytes: u64,
    },
    /// The host has read the reply at this offset in the outbox.
    Release {
        offset: u64,
    },
}

impl Record {
    pub(crate) const WORDS: usize = 3;

    #[inline(always)]
    pub(crate) fn encode(self) -> [u64; Self::WORDS] {
        match self {
            Self::Call(call) => {
                let flags = (GATED * u64::from(call.gated))
                    | (INDIRECT * u64::from(call.indirect))
                    | (BURST * u64::from(call.burst));
                [
                    CALL | flags | u64::from(call.operands) << 16 | u64::from(call.function) << 32,
                    call.reply,
                    u64::from(call.room) | u64::from(call.data_bytes) << 32,
                ]
            }
            Self::Await { pipeline, call } => [AWAIT | call << 8, pipeline, call],
            Self::Switch { region, bytes } => [SWITCH, region, bytes],
            Self::Release { offset } => [RELEASE, offset, 0],
        }
    }

    /// The record at the end of `words`, and the body before it.
    #[inline]
    pub(crate) fn decode(words: &[u64]) -> Option<(Self, &[u64])> {
        let (body, &[head, first, second]) = words.split_last_chunk()?;
        let record = match head & KIND {
            CALL => Self::Call(Call {
                function: (head >> 32) as u32,
                operands: (head >> 16) as u16,
                data_bytes: (second >> 32) as u32,
                reply: first,
                room: second as u32,
                gated: head & GATED != 0,
                indirect: head & INDIRECT != 0,
                burst: head & BURST != 0,
            }),
            // The record holds the call's number twice, because a corrupt number would be waited
            // for without end.
            AWAIT if head >> 8 == second => Self::Await { pipeline: first, call: second },
            SWITCH => Self::Switch { region: first, bytes: second },
            RELEASE => Self::Release { offset: first },
            _ => return None,
        };
        Some((record, body))
    }
}
