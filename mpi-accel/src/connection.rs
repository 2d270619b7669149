//! A stream for Rust programs, which need no preloaded library.

use std::fmt;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;

use rustix::io::Errno;

use crate::stream::{Handshake, Stream};
use crate::sys::{self, Fd};
use crate::{Reason, Region};

/// A blocking TCP connection that moves to a region if its other end turns out to share that.
///
/// The two ends agree in the course of their first few reads and writes. The other end may be a
/// `Connection`, a program under `offlane mpi`, or anything else that speaks TCP.
pub struct Connection {
    stream: Result<Stream, Reason>,
    socket: TcpStream,
}

impl Connection {
    /// Connects to `server`.
    pub fn connect(region: &'static Region, server: SocketAddr) -> io::Result<Self> {
        let offer = Handshake::offer(region, sys::canonical(server));
        let socket = match TcpStream::connect(server) {
            Ok(socket) => socket,
            Err(error) => {
                let _ = offer.map(Handshake::withdraw);
                return Err(error);
            }
        };
        let fd = Fd(socket.as_raw_fd());
        Ok(Self { stream: offer.and_then(|offer| Stream::connected(fd, offer)), socket })
    }

    /// Accepts the next connection to `listener`.
    pub fn accept(region: &'static Region, listener: &TcpListener) -> io::Result<Self> {
        let (socket, peer) = listener.accept()?;
        let stream = Stream::accepted(region, Fd(socket.as_raw_fd()), sys::canonical(peer));
        Ok(Self { stream, socket })
    }

    /// Why the bytes go over TCP, or `None` once they go through the region.
    pub fn why_on_tcp(&self) -> Option<Reason> {
        self.stream.as_ref().map_or_else(|&reason| Some(reason), Stream::reason)
    }

    /// As [`TcpStream::shutdown`].
    pub fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        match &self.stream {
            Ok(stream) => Ok(stream.shut_down(how)?),
            Err(_) => self.socket.shutdown(how),
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("socket", &self.socket).finish_non_exhaustive()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if let Ok(stream) = &self.stream {
            stream.close();
        }
    }
}

impl Read for &Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &self.stream {
            Ok(stream) if !buffer.is_empty() => {
                stream.receive(&mut [IoSliceMut::new(buffer)], 0).map_err(Errno::into)
            }
            _ => (&self.socket).read(buffer),
        }
    }
}

impl Write for &Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &self.stream {
            Ok(stream) => Ok(stream.send(&[IoSlice::new(bytes)], libc::MSG_NOSIGNAL)?),
            Err(_) => (&self.socket).write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&*self).read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (&*self).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
