//! The order between pieces of work that the program's streams, events and waits guarantee.
//!
//! Work is ordered after all earlier work of its stream, after whatever that stream has waited for,
//! and after whatever the host had waited for when it submitted the work. A device's null stream
//! and its blocking streams also wait for each other. The queues and the tasks of directives count
//! as non-blocking streams. A set of work is represented by a vector clock, [`Clock`].
//!
//! A kernel can also wait for a value in memory. Once such a kernel has run, the later work of its
//! stream is ordered after everything that may have preceded the write of that value.

use std::sync::atomic::Ordering::Relaxed;

use foldhash::{HashMap, HashSet};
use offlane_check::{Clock, Position, Work};

/// With more streams than this, per-thread streams are forgotten once the host has waited for all
/// their work.
const MANY: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum StreamId {
    /// A stream that the program has created, identified by its handle.
    Created(u64),
    Null {
        device: i32,
    },
    PerThread {
        device: i32,
        thread: i32,
    },
    /// One of OpenACC's queues, by its number.
    Queue(i32),
    /// A stream for OpenMP's directives with `nowait`.
    Task(u32),
    /// The directives for which the host waits at once.
    Synchronous,
    /// A stream that cannot be identified. Its work is not followed, and counts as a wait for
    /// everything.
    Unknown,
}

#[derive(Default)]
pub(super) struct Streams {
    all: HashMap<StreamId, Stream>,
    created: u64,
    /// The indices of destroyed streams, for reuse.
    spare: Vec<usize>,
    /// The work that each event is ordered after, keyed by the event's handle.
    events: HashMap<u64, Clock>,
    /// The events that are shared with another process, which may wait for them and then notify
    /// this process.
    shared_events: HashSet<u64>,
    /// For each stream's index, the number of its first kernel that has waited for a value in
    /// memory, and all the work that such waits may have ordered it after.
    acquired: HashMap<usize, (u64, Clock)>,
    /// What the host has waited for.
    host: Clock,
    /// The number of the latest work. The host has waited for all work up to the number
    /// `completed`.
    submitted: u64,
    completed: u64,
}

struct Stream {
    index: usize,
    /// The stream's number in findings. The streams that the program creates are numbered from 1.
    ordinal: u64,
    device: Option<i32>,
    is_blocking: bool,
    /// Whether the stream has waited for a value in memory. Its later work may then be ordered
    /// after anything, and is not followed.
    is_opaque: bool,
    /// The work in other streams that this stream's latest work is ordered after.
    after: Clock,
    last: u64,
}

impl Stream {
    /// Adds all its work to `clock`.
    fn add_to(&self, clock: &mut Clock) {
        if !clock.reaches(self.index, self.last) {
            clock.join(&self.after);
            clock.add(self.index, self.last);
        }
    }
}

impl Streams {
    pub(super) fn create(&mut self, id: StreamId, device: Option<i32>, is_blocking: bool) {
        self.destroy(id);
        let index = self.spare.pop().unwrap_or(self.all.len());
        self.created += u64::from(matches!(id, StreamId::Created(_)));
        let (is_opaque, after, last) = Default::default();
        self.all.insert(
            id,
            Stream { index, ordinal: self.created, device, is_blocking, is_opaque, after, last },
        );
    }

    /// Destroying a stream counts as a wait for it, because HIP waits.
    pub(super) fn destroy(&mut self, id: StreamId) {
        if let Some(stream) = self.all.remove(&id) {
            stream.add_to(&mut self.host);
            self.spare.push(stream.index);
        }
    }

    /// Finds a stream. Implicit streams, such as the null stream, are created on first use.
    fn find(&mut self, id: StreamId) -> Option<&Stream> {
        match id {
            _ if self.all.contains_key(&id) => {}
            StreamId::Null { device } => self.create(id, Some(device), false),
            StreamId::PerThread { device, .. } => {
                self.forget_idle_threads();
                self.create(id, Some(device), true);
            }
            StreamId::Queue(_) | StreamId::Task(_) | StreamId::Synchronous => {
                self.create(id, None, false)
            }
            StreamId::Created(_) | StreamId::Unknown => {}
        }
        self.all.get(&id)
    }

    fn forget_idle_threads(&mut self) {
        if self.all.len() > MANY {
            let idle = self.all.extract_if(|id, it| {
                matches!(id, StreamId::PerThread { .. }) && self.host.reaches(it.index, it.last)
            });
            self.spare.extend(idle.map(|(_, it)| it.index));
        }
    }

    /// The work in other streams that new work in this stream would be ordered after.
    fn after(&mut self, id: StreamId) -> Option<Clock> {
        let stream = self.find(id)?;
        let (mut after, device, is_blocking) =
            (stream.after.clone(), stream.device, stream.is_blocking);
        after.join(&self.host);
        if let StreamId::Null { .. } = id {
            let blocking = self.all.values().filter(|it| it.is_blocking && it.device == device);
            blocking.for_each(|it| it.add_to(&mut after));
        } else if let Some(device) = device.filter(|_| is_blocking) {
            self.all.get(&StreamId::Null { device }).inspect(|it| it.add_to(&mut after));
        }
        Some(after)
    }

    /// Adds work to a stream. `None` if its place in the order cannot be known.
    pub(super) fn submit(&mut self, id: StreamId) -> Option<Position> {
        self.submit_after(id, &Clock::default())
    }

    /// Like `submit`, for work that also waits for the work that `awaited` covers.
    pub(super) fn submit_after(&mut self, id: StreamId, awaited: &Clock) -> Option<Position> {
        let Some(mut after) = self.after(id) else {
            self.host_waited_for(&self.of_device(None));
            return None;
        };
        after.join(awaited);
        self.submitted += 1;
        let (stream, number, completed) = (self.all.get_mut(&id)?, self.submitted, self.completed);
        (stream.after, stream.last) = (after.clone(), number);
        (!stream.is_opaque).then_some(Position { stream: stream.index, number, after, completed })
    }

    /// All that a wait for the stream waits for.
    pub(super) fn of_stream(&mut self, id: StreamId) -> Clock {
        match self.after(id).zip(self.all.get(&id).filter(|it| !it.is_opaque)) {
            Some((mut clock, stream)) => {
                clock.add(stream.index, stream.last);
                clock
            }
            None => self.of_device(None),
        }
    }

    /// All the work of one device, or of all.
    pub(super) fn of_device(&self, device: Option<i32>) -> Clock {
        let mut clock = self.host.clone();
        let streams = self.all.values().filter(|it| device.is_none() || it.device == device);
        streams.for_each(|it| it.add_to(&mut clock));
        clock
    }

    /// All the work of OpenACC and OpenMP.
    pub(super) fn of_directives(&self) -> Clock {
        let mut clock = Clock::default();
        self.all.values().filter(|it| it.device.is_none()).for_each(|it| it.add_to(&mut clock));
        clock
    }

    /// The work that a wait for `event` waits for, which is none if the event has never been
    /// recorded.
    pub(super) fn of_event(&self, event: u64) -> Clock {
        self.events.get(&event).cloned().unwrap_or_default()
    }

    pub(super) fn record(&mut self, event: u64, id: StreamId) {
        self.submit(id);
        let clock = self.of_stream(id);
        if self.shared_events.contains(&event) {
            self.host_waited_for(&clock);
        }
        self.events.insert(event, clock);
    }

    pub(super) fn share_event(&mut self, event: u64) {
        self.shared_events.insert(event);
        self.host_waited_for(&self.of_event(event));
    }

    pub(super) fn destroy_event(&mut self, event: u64) {
        self.events.remove(&event);
        self.shared_events.remove(&event);
    }

    pub(super) fn make_opaque(&mut self, id: StreamId) {
        self.submit(id);
        self.all.get_mut(&id).into_iter().for_each(|it| it.is_opaque = true);
    }

    /// Whether a stream may be waiting for the host to write a value.
    pub(super) fn may_be_blocked(&self) -> bool {
        self.all.values().any(|it| it.is_opaque && !self.host.reaches(it.index, it.last))
    }

    /// Records that the host has waited for the work that `clock` covers.
    pub(super) fn host_waited_for(&mut self, clock: &Clock) {
        self.host.join(clock);
        if !self.acquired.is_empty() {
            self.host = self.with_acquired(self.host.clone());
        }
        if self.all.values().all(|it| self.host.reaches(it.index, it.last)) {
            self.completed = self.submitted;
        }
    }

    /// Records that a kernel of `work` has ended, and may have waited for a value in memory.
    pub(super) fn acquire(&mut self, work: &Work) {
        let clock = match work.has_polled_other_work.load(Relaxed) {
            true => self.of_device(None),
            false => self.host.clone(),
        };
        let Position { stream, number, .. } = work.position;
        self.acquired.entry(stream).or_insert((number, Clock::default())).1.join(&clock);
    }

    /// Extends `clock` by all the work that its kernels may have waited for through values in
    /// memory.
    pub(super) fn with_acquired(&self, mut clock: Clock) -> Clock {
        let mut rest = Vec::from_iter(&self.acquired);
        while let Some(next) =
            rest.iter().position(|(stream, (first, _))| clock.reaches(**stream, *first))
        {
            clock.join(&rest.swap_remove(next).1.1);
        }
        clock
    }

    pub(super) fn ordinal(&self, id: StreamId) -> u64 {
        self.all.get(&id).map_or(0, |it| it.ordinal)
    }

    pub(super) fn host(&self) -> Clock {
        self.host.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::StreamId::{Created, Null};
    use super::*;

    const NULL: StreamId = Null { device: 0 };

    /// Streams 1 and 2 block, 3 does not, and 4 is another device's.
    fn streams() -> Streams {
        let mut streams = Streams::default();
        for (handle, device, is_blocking) in
            [(1, 0, true), (2, 0, true), (3, 0, false), (4, 1, true)]
        {
            streams.create(Created(handle), Some(device), is_blocking);
        }
        streams
    }

    /// Whether work in `second` follows that in `first`, if `between` happens in between.
    fn is_ordered(first: StreamId, between: impl FnOnce(&mut Streams), second: StreamId) -> bool {
        let mut streams = streams();
        let first = streams.submit(first).unwrap();
        between(&mut streams);
        streams.submit(second).unwrap().after.reaches(first.stream, first.number)
    }

    #[test]
    fn the_null_stream_orders_only_the_blocking_streams_of_its_device() {
        for (other, expected) in [(1, true), (3, false), (4, false)] {
            assert_eq!(is_ordered(NULL, |_| {}, Created(other)), expected, "{other}");
            assert_eq!(is_ordered(Created(other), |_| {}, NULL), expected, "{other}");
        }
        assert!(!is_ordered(Created(1), |_| {}, Created(2)));
        assert!(is_ordered(Created(1), |it| _ = it.submit(NULL), Created(2)));
    }

    #[test]
    fn an_event_passes_on_what_came_before_its_recording() {
        let pass = |from, to| {
            move |it: &mut Streams| {
                it.record(9, Created(from));
                it.submit_after(Created(to), &it.of_event(9));
            }
        };
        assert!(is_ordered(Created(1), pass(1, 4), Created(4)));
        assert!(!is_ordered(Created(1), pass(2, 4), Created(4)));
        assert!(is_ordered(
            Created(1),
            |it| [pass(1, 3), pass(3, 4)].iter().for_each(|f| f(it)),
            Created(4)
        ));
    }

    #[test]
    fn a_wait_of_the_host_orders_all_that_it_submits_later() {
        let device =
            |device| move |it: &mut Streams| it.host_waited_for(&it.of_device(Some(device)));
        assert!(is_ordered(Created(3), device(0), Created(4)));
        assert!(!is_ordered(Created(3), device(1), Created(4)));
        assert!(is_ordered(Created(3), |it| it.destroy(Created(3)), Created(4)));
        assert!(is_ordered(Created(3), |it| _ = it.submit(StreamId::Unknown), Created(4)));
    }
}
