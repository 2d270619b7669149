//! Notes, by which processes tell the `offlane` command which runtimes they have loaded.
//!
//! A note is one write to the end of a file: four bytes of length, a byte for the event, and then
//! the subject and each word of the command line, with a zero byte between them.

use alloc::vec::Vec;

/// What has happened in a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// It has loaded our HSA runtime.
    OurHsa,
    /// It has loaded our `libomptarget`.
    OurOpenmp,
    /// The subject is an HSA runtime that is not ours, under a name that we do not know.
    OtherHsa,
    /// The subject has OpenMP code for the host, which a `libomptarget` that is not ours will run.
    OtherOpenmp,
    /// The subject has GCC's target regions or OpenACC constructs, and no code for an AMD GPU.
    GccOnHost,
    /// It has an OpenMP runtime, and `OMP_TARGET_OFFLOAD` turns that off. The subject is the value.
    OffloadDisabled,
}

const EVENTS: [Event; 6] = [
    Event::OurHsa,
    Event::OurOpenmp,
    Event::OtherHsa,
    Event::OtherOpenmp,
    Event::GccOnHost,
    Event::OffloadDisabled,
];

/// An event in one process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note<'a> {
    /// What has happened.
    pub event: Event,
    /// What the event is about, which is most often a file. Each [`Event`] says what its subject
    /// is.
    pub subject: &'a [u8],
    /// The process's arguments.
    pub command: Vec<&'a [u8]>,
}

pub(crate) fn encode<'a>(
    event: Event,
    subject: &[u8],
    command: impl Iterator<Item = &'a [u8]>,
) -> Vec<u8> {
    let mut body = [&[event as u8], subject].concat();
    for word in command {
        body.push(0);
        body.extend_from_slice(word);
    }
    [&(body.len() as u32).to_le_bytes()[..], &body].concat()
}

impl<'a> Note<'a> {
    /// The notes in the contents of a file, up to the first that is not whole.
    pub fn parse_all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        core::iter::from_fn(move || {
            let (length, rest) = bytes.split_first_chunk()?;
            let body;
            (body, bytes) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            let (&number, strings) = body.split_first()?;
            let event = EVENTS.into_iter().find(|&event| event as u8 == number)?;
            let mut strings = strings.split(|&byte| byte == 0);
            Some(Self { event, subject: strings.next()?, command: strings.collect() })
        })
    }
}
