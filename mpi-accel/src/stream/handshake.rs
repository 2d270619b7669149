//! How the two ends of a connection find each other, and agree to move it.
//!
//! 1. Before it connects, the client *offers* the connection in a row of the table.
//! 2. When it accepts, the server finds the row, takes a slot, and writes a *challenge* there.
//! 3. The client writes an *answer* beside it, and then sends both to the server's address by UDP.
//! 4. The server gets the datagram, finds the answer in memory already, and *agrees*.
//!
//! Addresses repeat across namespaces, so a row alone proves nothing. The datagram shows that the
//! client's packets reach the server's namespace, and that memory is no slower than they are.
//!
//! Invariants:
//! - Nothing is ever sent on the connection itself, so a stream that stays on TCP is untouched.
//! - Each step is one compare-and-swap of the row's state, as is a refusal by either end. So both
//!   come to the same outcome.
//! - An end takes its steps inside the program's calls, and never waits for the other's.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::region::Lease;
use crate::region::layout::{PROTOCOL, Row, Side};
use crate::sys::{self, Fd, PrivateFd};
use crate::x86_64::{MICROSECOND, Ticks};
use crate::{Reason, Region};

const OFFERED: u8 = 1;
const CHALLENGED: u8 = 2;
const ANSWERED: u8 = 3;
const AGREED: u8 = 4;
/// Plus the reason.
const REFUSED: u8 = 16;

/// How long a server waits for a client that is still on its way out of `connect`.
const CONNECT_TIME: Duration = Duration::from_millis(250);

/// How long the datagram may take once the memory says that it has been sent.
const ANSWER_TIME: Duration = Duration::from_secs(2);

/// How often the server looks for a datagram that the memory has not announced.
const LISTEN_EVERY: u64 = 1000 * MICROSECOND;

/// How a handshake ended.
pub(super) type Outcome = Result<Agreement, Reason>;

pub(super) struct Agreement {
    pub(super) lease: Lease,
    pub(super) ticket: u64,
    pub(super) peer_rank: Option<u32>,
}

/// One end's part in a handshake. It owns its side of the row until it has returned an [`Outcome`].
pub(crate) struct Handshake {
    region: &'static Region,
    row: &'static Row,
    side: Side,
    ticket: u64,
    /// The step that this end took last.
    step: u8,
    local: SocketAddr,
    pub(super) peer: SocketAddr,
    lease: Option<Lease>,
    listener: Option<Listener>,
}

/// The server's wait for the answer.
struct Listener {
    socket: PrivateFd,
    challenge: u64,
    listened: Ticks,
    announced: Option<Instant>,
}

fn key(addresses: &[SocketAddr]) -> u64 {
    sys::digest(addresses.iter().flat_map(|address| {
        let ip = match address.ip() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        };
        ip.octets().into_iter().chain(address.port().to_le_bytes()).chain([PROTOCOL])
    }))
}

/// The key of an offer to `server` whose own port is not known yet.
fn early_key(server: SocketAddr) -> u64 {
    let here = server.ip().is_unspecified() || server.ip().is_loopback();
    key(&[if here { (Ipv6Addr::LOCALHOST, server.port()).into() } else { server }])
}

fn datagram_socket(mut address: SocketAddr) -> Result<std::os::fd::OwnedFd, Errno> {
    let fork_shared = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket_with(fork_shared, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    address.set_port(0);
    net::bind(&socket, &address)?;
    Ok(socket)
}

impl Handshake {
    /// The client's first step. It comes before `connect`, so a server that finds no row may stop.
    pub(crate) fn offer(region: &'static Region, server: SocketAddr) -> Result<Self, Reason> {
        let (row, ticket) = (region.take_row()?, sys::random() << 8 | 1 << 63);
        row.key.store(early_key(server), SeqCst);
        row.state.store(ticket | u64::from(OFFERED), SeqCst);
        Ok(Self::owned(region, row, Side::Client, ticket, [server; 2]))
    }

    /// Completes an offer, now that `connect` has chosen the port.
    pub(crate) fn connected_from(&mut self, local: SocketAddr) {
        self.local = local;
        if self.peer.ip().is_unspecified() {
            self.peer.set_ip(local.ip());
        }
        self.row.key.store(key(&[self.peer, local]), SeqCst);
    }

    /// The server's first step, after `accept`.
    pub(crate) fn challenge(
        region: &'static Region,
        local: SocketAddr,
        peer: SocketAddr,
    ) -> Result<Self, Reason> {
        let (row, ticket) = find_offer(region, local, peer)?;
        let mut this = Self::owned(region, row, Side::Server, ticket, [local, peer]);
        let refusal = match this.set_challenge() {
            Ok(()) if this.take_step(OFFERED, CHALLENGED) => return Ok(this),
            Ok(()) => Reason::Undecided,
            Err(reason) => reason,
        };
        let outcome = this.refuse(refusal);
        this.listener_socket().into_iter().for_each(PrivateFd::close);
        Err(outcome.err().unwrap_or(refusal))
    }

    fn owned(
        region: &'static Region,
        row: &'static Row,
        side: Side,
        ticket: u64,
        [local, peer]: [SocketAddr; 2],
    ) -> Self {
        let rank = offlane_settings::mpi_rank().map_or(0, |rank| rank + 1);
        row.ranks[side as usize].store(rank, SeqCst);
        Self { region, row, side, ticket, step: OFFERED, local, peer, lease: None, listener: None }
    }

    fn set_challenge(&mut self) -> Result<(), Reason> {
        let lease = *self.lease.insert(self.region.take_slot()?);
        let control = &lease.slot().control;
        control.ticket.store(self.ticket, SeqCst);
        // An end that has not heard of the agreement yet sleeps on its socket, and must be woken.
        for status in &control.status {
            status.data.arm();
        }
        let socket = datagram_socket(self.local).and_then(PrivateFd::new);
        let (socket, challenge) = (socket.map_err(|_| Reason::Exhausted)?, sys::random());
        self.listener =
            Some(Listener { socket, challenge, listened: Ticks::now(), announced: None });
        let address = socket.get().and_then(Fd::local_address).ok_or(Reason::Exhausted)?;
        self.row.slot.store(lease.index as u32, SeqCst);
        self.row.port.store(address.port().into(), SeqCst);
        self.row.challenge.store(challenge, SeqCst);
        Ok(())
    }

    /// The server's UDP socket. Each process that has it closes it once the handshake is over.
    pub(super) fn listener_socket(&self) -> Option<PrivateFd> {
        self.listener.as_ref().map(|listener| listener.socket)
    }

    /// The row's step. A row that has lost the ticket is damaged.
    fn row_step(&self) -> u8 {
        u8::try_from(self.row.state.load(SeqCst) ^ self.ticket).unwrap_or(u8::MAX)
    }

    fn take_step(&mut self, from: u8, to: u8) -> bool {
        let [old, new] = [from, to].map(|step| self.ticket | u64::from(step));
        let taken = self.row.state.compare_exchange(old, new, SeqCst, SeqCst).is_ok();
        self.step = if taken { to } else { self.step };
        taken
    }

    /// Whether no server has turned up.
    pub(super) fn is_unclaimed(&self) -> bool {
        self.row_step() == OFFERED
    }

    /// Takes this end's next step, if it is its turn.
    pub(super) fn advance(&mut self, socket: Fd) -> Option<Outcome> {
        let stepped = match (self.side, self.step, self.row_step()) {
            (Side::Client, OFFERED, CHALLENGED) => self.answer(socket),
            (Side::Server, CHALLENGED, seen @ (CHALLENGED | ANSWERED)) => self.listen(seen),
            _ => Ok(()),
        };
        match (stepped, self.row_step()) {
            (Err(reason), _) => Some(self.refuse(reason)),
            (Ok(()), OFFERED..=ANSWERED) => None,
            (Ok(()), last) => Some(self.conclude(last)),
        }
    }

    fn answer(&mut self, socket: Fd) -> Result<(), Reason> {
        if (socket.local_address(), socket.peer_address().map(|peer| key(&[peer])))
            != (Some(self.local), Some(key(&[self.peer])))
        {
            return Err(Reason::Unproven);
        }
        self.lease = self.region.join_slot(self.row.slot.load(SeqCst) as usize);
        let ours = |lease: &Lease| lease.slot().control.ticket.load(SeqCst) == self.ticket;
        self.lease.filter(ours).ok_or(Reason::NoRegion)?;
        let sender = datagram_socket(self.local).map_err(|_| Reason::Exhausted)?;
        let mut server = self.peer;
        server.set_port(self.row.port.load(SeqCst) as u16);
        let words = [self.row.challenge.load(SeqCst), sys::random()];
        self.row.answer.store(words[1], SeqCst);
        if self.take_step(CHALLENGED, ANSWERED) {
            let datagram = words.map(u64::to_le_bytes);
            net::sendto(sender, datagram.as_flattened(), SendFlags::DONTWAIT, &server)
                .map_err(|_| Reason::Unproven)?;
        }
        Ok(())
    }

    fn listen(&mut self, seen: u8) -> Result<(), Reason> {
        let listener = self.listener.as_mut().ok_or(Reason::Unproven)?;
        if seen != ANSWERED && Ticks::now().since(listener.listened) < LISTEN_EVERY {
            return Ok(());
        }
        listener.listened = Ticks::now();
        let socket = listener.socket.get().ok_or(Reason::Exhausted)?;
        let mut datagram = [[0; 8]; 2];
        let received = net::recv(socket, datagram.as_flattened_mut(), RecvFlags::DONTWAIT);
        let [challenge, answer] = datagram.map(u64::from_le_bytes);
        if received.is_err() || challenge != listener.challenge {
            let late = seen == ANSWERED
                && listener.announced.get_or_insert_with(Instant::now).elapsed() > ANSWER_TIME;
            return if late { Err(Reason::Unproven) } else { Ok(()) };
        }
        let live = self.row.answer.load(SeqCst) == answer && self.take_step(ANSWERED, AGREED);
        if live { Ok(()) } else { Err(Reason::Unproven) }
    }

    /// Ends the handshake now: with `reason`, unless the other end has just ended it.
    pub(super) fn refuse(&mut self, reason: Reason) -> Outcome {
        // The peer can win a race at most three times, once for each step, unless the region is
        // being corrupted.
        for _ in OFFERED..=AGREED {
            let step @ OFFERED..=ANSWERED = self.row_step() else { break };
            self.take_step(step, REFUSED + reason as u8);
        }
        self.conclude(self.row_step())
    }

    fn conclude(&mut self, last: u8) -> Outcome {
        let peer_rank = self.row.ranks[self.side.other() as usize].load(SeqCst).checked_sub(1);
        self.row.owners.leave(self.side, self.region.holder);
        let took_part = self.step == if self.side == Side::Client { ANSWERED } else { AGREED };
        match self.lease.take() {
            Some(lease) if last == AGREED && took_part => {
                Ok(Agreement { lease, ticket: self.ticket, peer_rank })
            }
            lease => {
                lease.into_iter().for_each(Lease::end);
                Err(Reason::from_code(last.wrapping_sub(REFUSED)))
            }
        }
    }

    /// Takes back an offer whose `connect` has failed.
    pub(crate) fn withdraw(mut self) {
        let _ = self.refuse(Reason::Undecided);
    }
}

/// Claims the server's side of the row that offers this connection, and returns the row with its
/// ticket.
fn find_offer(
    region: &'static Region,
    local: SocketAddr,
    peer: SocketAddr,
) -> Result<(&'static Row, u64), Reason> {
    let (whole, early, start) = (key(&[local, peer]), early_key(local), Instant::now());
    loop {
        let mut connecting = false;
        for row in region.rows()? {
            let (state, key) = (row.state.load(SeqCst), row.key.load(SeqCst));
            if state as u8 != OFFERED
                || ![whole, early].contains(&key)
                || !region.has_live_owner(&row.owners, Side::Client)
            {
                continue;
            }
            if key == whole && row.owners.join(Side::Server, region.holder) {
                return Ok((row, state - u64::from(OFFERED)));
            }
            connecting |= key == early;
        }
        if !connecting || start.elapsed() > CONNECT_TIME {
            return Err(Reason::NoPeer);
        }
        sys::short_sleep(start.elapsed() / 4);
    }
}
