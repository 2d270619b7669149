//! What a device tells the host outside its replies: the words that it sends, and the buffers that
//! it holds.

use std::os::fd::AsFd;

use offlane_thread::{OWN_STACK_BYTES, Thread};

use crate::wire::control::{Request, Response, Socket};
use crate::{DeviceAddress, Error, Process, Result, signals};

impl Process {
    /// See [`ProcessExt::on_notice`](crate::raw::ProcessExt::on_notice).
    pub(crate) fn on_notice(&self, mut listener: impl FnMut(u64) + Send + 'static) -> Result<()> {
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

    /// See [`ProcessExt::hold`](crate::raw::ProcessExt::hold).
    pub(crate) fn hold(&self, address: DeviceAddress, change: i64) -> Result<bool> {
        match self.link.request(Request::Hold { address: address.get(), change }, None)? {
            Response::Held(held) => Ok(held),
            _ => Err(self.link.kill_as_corrupt()),
        }
    }
}
