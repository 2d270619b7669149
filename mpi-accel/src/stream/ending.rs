//! How a stream ends, modelled on Linux's TCP, so that each call fails as it would there.

use rustix::io::Errno;

use crate::Events;
use crate::sys::Result;

#[derive(Debug, Default)]
pub(super) struct Ending {
    pub(super) read_shut: bool,
    pub(super) write_shut: bool,
    /// The peer has sent all that it will.
    pub(super) finished: bool,
    is_reset: bool,
    /// Reported once, by whichever call comes first.
    pub(super) error: Option<Errno>,
}

impl Ending {
    /// Whether the kernel would have forgotten the connection.
    pub(super) fn is_closed(&self) -> bool {
        self.is_reset || self.finished && self.write_shut
    }

    pub(super) fn is_reset(&self) -> bool {
        self.is_reset
    }

    pub(super) fn finish(&mut self) {
        self.finished |= !self.is_reset;
    }

    pub(super) fn reset(&mut self) {
        if !self.is_closed() {
            self.error = Some(if self.finished { Errno::PIPE } else { Errno::CONNRESET });
        }
        self.is_reset = true;
    }

    /// Bytes were lost, so this must not pass for the end of the stream.
    pub(super) fn fail(&mut self, error: Errno) {
        (self.finished, self.is_reset, self.error) = (false, true, Some(error));
    }

    #[inline]
    pub(super) fn check_send(&mut self) -> Result<()> {
        if self.is_reset || self.write_shut {
            return Err(self.error.take().unwrap_or(Errno::PIPE));
        }
        Ok(())
    }

    /// What a read gives when nothing has arrived.
    #[inline]
    pub(super) fn empty_read(&mut self) -> Result<usize> {
        match self.error.take_if(|_| !self.finished) {
            Some(error) => Err(error),
            None if self.has_read_all() => Ok(0),
            None => Err(Errno::AGAIN),
        }
    }

    fn has_read_all(&self) -> bool {
        self.read_shut || self.finished || self.is_reset
    }

    #[inline]
    pub(super) fn events(&self) -> Events {
        let (reading_over, writing_over) = (self.has_read_all(), self.write_shut || self.is_reset);
        (Events::READABLE | Events::PEER_DONE).when(reading_over)
            | Events::WRITABLE.when(writing_over)
            | Events::HUNG_UP.when(reading_over && writing_over)
            | Events::ERROR.when(self.error.is_some())
    }
}
