//! Notices: 64-bit words that the device sends to the host at any time, over a socket of their own.

use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::wire::control::Socket;
use crate::{Error, Result};

static SOCKET: OnceLock<Socket> = OnceLock::new();

/// The words that were sent before the host listened. This lock also keeps all words in order.
static EARLY: Mutex<Vec<u64>> = Mutex::new(Vec::new());

/// Sends `word` to the host's [listener](crate::raw::ProcessExt::on_notice), now or once there is one.
pub fn notify(word: u64) -> Result<()> {
    let mut early = EARLY.lock();
    match SOCKET.get() {
        Some(socket) => socket.send(&word, &[]).map_err(Error::os("notify the host"))?,
        None => early.push(word),
    }
    Ok(())
}

pub(super) fn install(socket: Socket) -> Result<(), String> {
    let mut early = EARLY.lock();
    early.drain(..).try_for_each(|word| socket.send(&word, &[])).map_err(|it| it.to_string())?;
    SOCKET.set(socket).map_err(|_| "the process has a listener already".into())
}
