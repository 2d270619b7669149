//! What a device has to say outside its replies: words that it sends, and buffers that it holds.

use std::os::fd::AsFd;

use offlane_thread::{OWN_STACK_BYTES, Thread};

use crate::wire::control::{Request, Response, Socket};
use crate::{DeviceAddress, Error, Process, Result, signals};

impl Process {
    /// Gives `listener`, on a thread of its own, each word that the device
    /// [sends](crate::device::notify). A process can have one listener.
    #[doc(hidden)]
    pub fn listen(&self, mut listener: impl FnMut(u64) + Send + 'static) -> Result<()> {
        let (socket, far_end) = Socket::pair().map_err(Error::os("open a socket for notices"))?;
        let relay = move || {
            signals::mask(&signals::asynchronous());
            while let Ok((word, _)) = socket.receive() {
                listener(word);
            }
        };
        Thread::start(c"offlane-listen", OWN_STACK_BYTES, relay)
            .map_err(Error::os("start a thread for notices"))?;
        self.link.request(Request::Listen, Some(far_end.0.as_fd())).map(drop)
    }

    /// Adds `change` to the [holds](crate::device::hold) on `address`, and says whether any are
    /// left. A count below zero is refused.
    #[doc(hidden)]
    pub fn hold(&self, address: DeviceAddress, change: i64) -> Result<bool> {
        match self.link.request(Request::Hold { address: address.get(), change }, None)? {
            Response::Held(held) => Ok(held),
            _ => Err(self.link.condemn()),
        }
    }
}
