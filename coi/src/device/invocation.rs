//! One call, as the called function sees it.
//!
//! An invocation is passed into libraries that have their own standard library and their own copy
//! of this crate. So it has a C layout, and it reaches the executable's state only through a
//! function pointer.
//!
//! The host guarantees three things while the call runs. Its operands are mapped, and nothing else
//! writes them. A writable operand has no alias. No other call uses the space for its reply.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr::{NonNull, with_exposed_provenance, with_exposed_provenance_mut};
use std::slice;

use super::{outbox, panics};
use crate::output;
use crate::raw::InvocationExt;
use crate::wire::pipeline::{MIN_ROOM, Outcome, ReplyCell, Status};
use crate::wire::record::{Call, WRITABLE};

const NOT_SPILLED: u64 = u64::MAX;

/// The arguments of the running call, and the way to reply to it.
#[derive(Debug)]
#[repr(C)]
pub struct Invocation<'a> {
    /// The operands not yet taken: an address, and a length with the writable bit.
    operands: *const [u64; 2],
    operand_count: usize,
    data: *const u8,
    data_length: usize,
    reply: *mut u8,
    room: usize,
    status: u64,
    /// How many bytes of the reply have gone to the outbox, and their offset there. The offset is
    /// `NOT_SPILLED` if the outbox had no room.
    spilled_bytes: usize,
    spilled_at: u64,
    spill: unsafe extern "C" fn(u64, usize, *const u8, usize) -> u64,
    flush: bool,
    record: PhantomData<&'a [u64]>,
}

/// The cell that the host has set aside for `call`.
#[inline]
pub(super) fn reply_cell(call: &Call) -> &ReplyCell {
    // SAFETY: the host keeps it mapped until the call has finished, and it is all atomics.
    unsafe { &*with_exposed_provenance(call.reply as usize) }
}

unsafe extern "C" fn spill(at: u64, so_far: usize, bytes: *const u8, length: usize) -> u64 {
    // SAFETY: `Invocation::reply_part` passes the parts of a slice.
    let bytes = unsafe { slice::from_raw_parts(bytes, length) };
    outbox::append((at != NOT_SPILLED).then_some(at), so_far, bytes).unwrap_or(NOT_SPILLED)
}

impl<'a> Invocation<'a> {
    /// `rest` is what came with `call` in its record. Returns `None` if the two do not agree.
    #[inline]
    pub(super) fn new(call: &Call, rest: &'a [u64], flush: bool) -> Option<Self> {
        let (operand_count, data_length) = (usize::from(call.operands), call.data_bytes as usize);
        let body = match *rest {
            [address] if call.indirect => with_exposed_provenance(address as usize),
            _ if !call.indirect && rest.len() == Call::body_words(operand_count, data_length) => {
                rest.as_ptr()
            }
            _ => return None,
        };
        Some(Self {
            operands: body.cast(),
            operand_count,
            data: body.wrapping_add(2 * operand_count).cast(),
            data_length,
            reply: with_exposed_provenance_mut(call.reply as usize + size_of::<ReplyCell>()),
            room: call.room as usize,
            status: 0,
            spilled_bytes: 0,
            spilled_at: NOT_SPILLED,
            spill,
            flush,
            record: PhantomData,
        })
    }

    /// The call's [data](crate::Launch::data).
    #[inline]
    pub fn data(&self) -> &'a [u8] {
        // SAFETY: `new` found this many bytes in the body, which outlives the call.
        unsafe { slice::from_raw_parts(self.data, self.data_length) }
    }

    #[inline]
    fn remaining(&self) -> &'a [[u64; 2]] {
        // SAFETY: as for `data`.
        unsafe { slice::from_raw_parts(self.operands, self.operand_count) }
    }

    #[inline]
    fn take(&mut self, required: u64) -> Result<NonNull<[u8]>, String> {
        let (&[address, length], rest) =
            self.remaining().split_first().ok_or("the call has too few buffers")?;
        if length & required != required {
            return Err("the function writes a buffer that was passed for reading".into());
        }
        (self.operands, self.operand_count) = (rest.as_ptr(), rest.len());
        let start = NonNull::new(with_exposed_provenance_mut(address as usize))
            .unwrap_or(NonNull::dangling());
        Ok(NonNull::slice_from_raw_parts(start, (length & !WRITABLE) as usize))
    }

    /// Takes the next buffer or slice, to read.
    #[inline]
    pub fn buffer(&mut self) -> Result<&'a [u8], String> {
        // SAFETY: the host's guarantee.
        self.take(0).map(|bytes| unsafe { bytes.as_ref() })
    }

    /// Takes the next buffer or slice, which must have been passed for writing.
    #[inline]
    pub fn buffer_mut(&mut self) -> Result<&'a mut [u8], String> {
        // SAFETY: the host's guarantee, and each operand is taken once.
        self.take(WRITABLE).map(|mut bytes| unsafe { bytes.as_mut() })
    }

    /// Sends `bytes` to the host. Only the first reply that is not empty counts.
    #[inline]
    pub fn reply(&mut self, bytes: &[u8]) {
        if self.status == 0 && self.spilled_bytes + bytes.len() > 0 {
            self.deliver(Outcome::Value, bytes);
        }
    }

    #[cold]
    pub(super) fn refuse(&mut self, reason: &str) {
        self.deliver(Outcome::Refusal, reason.as_bytes());
    }

    #[inline]
    fn deliver(&mut self, outcome: Outcome, bytes: &[u8]) {
        if outcome != Outcome::Value {
            self.spilled_bytes = 0;
        }
        let length = self.spilled_bytes + bytes.len();
        if self.spilled_at == NOT_SPILLED
            && self.spilled_bytes == 0
            && length <= self.room.max(MIN_ROOM)
        {
            return self.write(Status { outcome, spilled: false, length }, bytes);
        }
        self.reply_part(bytes);
        match self.spilled_at {
            NOT_SPILLED => self.write(
                Status { outcome: Outcome::Undelivered, spilled: false, length: 0 },
                &length.to_ne_bytes(),
            ),
            offset => self.write(Status { outcome, spilled: true, length }, &offset.to_ne_bytes()),
        }
    }

    #[inline]
    fn write(&mut self, status: Status, bytes: &[u8]) {
        // SAFETY: `deliver` passes no more than fits the room, which is never less than a word.
        unsafe { self.reply.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        self.status = status.encode();
    }

    /// The address and length of each operand.
    pub(super) fn operands(&self) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        self.remaining().iter().map(|&[address, length]| (address, length & !WRITABLE))
    }

    pub(super) fn room(&self) -> usize {
        self.room
    }

    /// Zeroes the whole space for the reply, and returns it for a C function to fill.
    pub(super) fn reply_in_place(&mut self) -> *mut u8 {
        // SAFETY: the room is this long.
        unsafe { self.reply.write_bytes(0, self.room) };
        self.status =
            Status { outcome: Outcome::Value, spilled: false, length: self.room }.encode();
        self.reply
    }

    #[inline]
    pub(super) fn status(&self) -> u64 {
        self.status
    }
}

impl InvocationExt for Invocation<'_> {
    fn reply_part(&mut self, bytes: &[u8]) {
        let Self { spilled_at, spilled_bytes, spill, .. } = *self;
        if spilled_bytes == 0 || spilled_at != NOT_SPILLED {
            // SAFETY: passes the parts of a slice.
            self.spilled_at =
                unsafe { spill(spilled_at, spilled_bytes, bytes.as_ptr(), bytes.len()) };
        }
        self.spilled_bytes += bytes.len();
    }

    #[inline]
    fn guard(&mut self, function: impl FnOnce(&mut Self) -> Result<(), String>) {
        match panics::catch(|| function(self)) {
            Ok(Ok(())) => {}
            Ok(Err(reason)) => self.refuse(&reason),
            Err(panic) => self.deliver(Outcome::Panic, &panic.encode()),
        }
        if self.flush {
            output::flush_rust();
        }
    }
}
