//! 200,000 records, of which another process either reads all or changes one in a hundred.
//!
//! In the shared heap they are 2,000 linked lists. The serialisers get the form that suits them, a
//! vector for each list, and buffers that are already warm. Every side computes the same checksum
//! of every field.

use std::io::{Read, Write};

use anyhow::{Context, Result, ensure};
use myo_shim::{Arena, Shareable, Shared};
use offload_engine::{Device, kernel};
use rkyv::rancor::Failure;

use super::{Bytes, arena};
use crate::measure::{interleave, mean};
use crate::partner::Partner;
use crate::table::Table;
use crate::table::Target::{self, SpeedAtLeast};

const LISTS: u64 = 2000;
const LENGTH: u64 = 100;

/// 75 bytes of data, on average.
#[derive(serde::Serialize, serde::Deserialize, rkyv::Archive, rkyv::Serialize)]
struct Record {
    id: u64,
    version: u64,
    position: [f64; 4],
    name: String,
}

impl Record {
    fn new(id: u64) -> Self {
        let position = [1.0, 0.5, 0.25, 2.0].map(|scale| scale * id as f64);
        Self { id, version: 0, position, name: format!("sensor {id} of the plant {}", id % 7) }
    }
}

#[derive(Shareable)]
struct Node {
    id: u64,
    version: u64,
    position: [f64; 4],
    name: myo_shim::String,
    next: Link,
}

type Link = Option<myo_shim::Box<Node>>;
type Lists = Shared<myo_shim::Vec<Link>>;
type Vectors = Vec<Vec<Record>>;

fn list(index: u64) -> impl DoubleEndedIterator<Item = Record> {
    (index * LENGTH..(index + 1) * LENGTH).map(Record::new)
}

fn link_up(arena: Arena) -> Result<Lists> {
    let mut lists = myo_shim::Vec::new_in(arena);
    for index in 0..LISTS {
        let mut head = None;
        let mut end = &mut head;
        for Record { id, version, position, name } in list(index) {
            let name = myo_shim::String::from_str_in(&name, arena)?;
            let node = Node { id, version, position, name, next: None };
            end = &mut end.insert(myo_shim::Box::new_in(node, arena)?).next;
        }
        lists.push(head)?;
    }
    Ok(Shared::new_in(lists, arena)?)
}

/// Turns each list round, so that its links run against the order of allocation.
fn reversed(lists: Lists) -> Result<Lists> {
    for head in lists.write()?.iter_mut() {
        let mut rest = head.take();
        while let Some(mut node) = rest {
            rest = std::mem::replace(&mut node.next, head.take());
            *head = Some(node);
        }
    }
    Ok(lists)
}

#[inline]
fn digest(id: u64, version: u64, position: [f64; 4], name: &str) -> u64 {
    let text = name.len() as u64 + u64::from(name.as_bytes()[name.len() - 1]);
    id + version + position.iter().sum::<f64>() as u64 + text
}

#[kernel]
fn read_lists(lists: Lists) -> myo_shim::Result<u64> {
    let walk = |head: &Link| -> u64 {
        let nodes = std::iter::successors(head.as_ref(), |node| node.next.as_ref());
        nodes.map(|it| digest(it.id, it.version, it.position, &it.name)).sum()
    };
    Ok(lists.read()?.iter().map(walk).sum())
}

#[kernel]
fn change_lists(lists: Lists) -> myo_shim::Result<()> {
    lists.write().map(|mut lists| lists.iter_mut().flatten().for_each(|head| head.version += 1))
}

fn read_vectors(vectors: &Vectors) -> u64 {
    vectors.iter().flatten().map(|it| digest(it.id, it.version, it.position, &it.name)).sum()
}

#[kernel]
fn read_archive(bytes: Bytes, length: usize) -> Option<u64> {
    let bytes = bytes.read().ok()?;
    let vectors = rkyv::access::<rkyv::Archived<Vectors>, Failure>(&bytes[..length]).ok()?;
    let each = |it: &ArchivedRecord| {
        digest(it.id.into(), it.version.into(), it.position.map(f64::from), &it.name)
    };
    Some(vectors.iter().flat_map(|vector| vector.iter()).map(each).sum())
}

/// Values in bincode, each after its length.
struct Wire<R, W>(R, W, Vec<u8>);

impl<R: Read, W: Write> Wire<R, W> {
    fn send(&mut self, value: &impl serde::Serialize) -> Result<()> {
        self.2.clear();
        let length =
            bincode::serde::encode_into_std_write(value, &mut self.2, bincode::config::legacy())?;
        self.1.write_all(&length.to_ne_bytes())?;
        Ok(self.1.write_all(&self.2)?)
    }

    fn receive<T: serde::de::DeserializeOwned>(&mut self) -> Result<T> {
        let mut length = [0; 8];
        self.0.read_exact(&mut length)?;
        self.2.resize(usize::from_ne_bytes(length), 0);
        self.0.read_exact(&mut self.2)?;
        Ok(bincode::serde::decode_from_slice(&self.2, bincode::config::legacy())?.0)
    }

    /// Times one exchange. Neither side's dropping of its copy is counted.
    fn time<T: serde::de::DeserializeOwned>(
        &mut self,
        change: bool,
        vectors: &Vectors,
        check: impl Fn(&T) -> bool,
    ) -> Result<f64> {
        let mut answer = None;
        let time = mean(1, || {
            self.send(&(change, vectors))?;
            ensure!(check(answer.insert(self.receive()?)), "bincode's answer is wrong");
            Ok(())
        });
        self.receive::<()>().and(time)
    }
}

/// The partner's side of the pipe.
pub(crate) fn serve_bincode() -> Result<()> {
    let output = std::fs::File::options().write(true).open("/dev/stdout")?;
    let mut wire = Wire(std::io::stdin(), output, Vec::new());
    while let Ok((change, mut vectors)) = wire.receive::<(bool, Vectors)>() {
        if change {
            vectors.iter_mut().for_each(|vector| vector[0].version += 1);
            wire.send(&vectors)?;
        } else {
            wire.send(&read_vectors(&vectors))?;
        }
        drop(vectors);
        wire.send(&())?;
    }
    Ok(())
}

pub(crate) fn read_and_change(table: &mut Table) -> Result<()> {
    let (device, mut partner) = (Device::spawn()?, Partner::start(&["bincode"])?);
    let (output, input) = partner.pipes()?;
    let mut wire = Wire(output, input, Vec::new());
    let vectors: Vectors = (0..LISTS).map(|index| list(index).collect()).collect();
    let (lists, sum, arena) = (link_up(arena()?)?, read_vectors(&vectors), arena()?);
    let archive = Shared::new_in(myo_shim::Vec::from_iter_in(vec![0; 32 << 20], arena)?, arena)?;
    let check = |right: bool| right.then_some(()).context("a checksum is wrong");

    let by_rkyv = || {
        let mut bytes = archive.write()?;
        let place = rkyv::ser::writer::Buffer::from(&mut bytes[..]);
        let length = rkyv::api::high::to_bytes_in::<_, Failure>(&vectors, place)?.len();
        drop(bytes);
        check(device.run(read_archive(archive.clone(), length))? == Some(sum))
    };
    let backwards = reversed(link_up(arena)?)?;
    let [against, ours, bincode, rkyv] = interleave([
        &mut || mean(1, || check(device.run(read_lists(backwards.clone()))?? == sum)),
        &mut || mean(1, || check(device.run(read_lists(lists.clone()))?? == sum)),
        &mut || wire.time(false, &vectors, |&answer: &u64| answer == sum),
        &mut || mean(1, by_rkyv),
    ])?;
    for (work, ours) in [
        ("a device reads 200,000 linked records", ours),
        ("the same, linked against the order of allocation", against),
    ] {
        table.compare(work, &ours, "bincode over a pipe", &bincode, SpeedAtLeast(15.0));
        table.compare(work, &ours, "rkyv with validation", &rkyv, SpeedAtLeast(3.0));
    }

    let version = std::cell::Cell::new(0);
    let change = || {
        version.set(version.get() + 1);
        anyhow::Ok(device.run(change_lists(lists.clone()))??)
    };
    let see_changed =
        || Ok(lists.read()?.iter().flatten().all(|head| head.version == version.get()));
    let see_all = || Ok(read_lists_body(lists.clone())? == sum + LISTS * version.get());
    let [ours, rereading, bincode] = interleave([
        &mut || mean(1, || change().and_then(|()| see_changed()).and_then(check)),
        &mut || mean(1, || change().and_then(|()| see_all()).and_then(check)),
        &mut || {
            wire.time(true, &vectors, |back: &Vectors| back.iter().all(|it| it[0].version == 1))
        },
    ])?;
    let rival = "bincode there and back";
    table.compare(
        "it changes 1%, and the host reads those",
        &ours,
        rival,
        &bincode,
        SpeedAtLeast(50.0),
    );
    table.compare(
        "it changes 1%, and the host reads all",
        &rereading,
        rival,
        &bincode,
        Target::None,
    );
    Ok(())
}

/// A [`Node`] of the standard library's containers.
#[expect(dead_code, reason = "it is only weighed")]
struct PrivateNode(Record, Option<Box<PrivateNode>>);

/// The partner's side: builds the lists in a fresh process, and prints the bytes that it grew by.
pub(crate) fn measure_memory(in_shared_heap: bool) -> Result<()> {
    let resident = || -> Result<u64> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let lines =
            status.lines().filter(|it| it.starts_with("RssAnon") || it.starts_with("RssShmem"));
        Ok(lines
            .filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok())
            .sum::<u64>()
            << 10)
    };
    let before = resident()?;
    if in_shared_heap {
        std::mem::forget(link_up(arena()?)?);
    } else {
        let exact = |record: Record| Record { name: record.name.as_str().into(), ..record };
        let link = |next, record| Some(Box::new(PrivateNode(exact(record), next)));
        std::hint::black_box(
            (0..LISTS).map(|it| list(it).rfold(None, link)).collect::<Vec<_>>().leak(),
        );
    }
    println!("{}", resident()? - before);
    Ok(())
}

pub(crate) fn memory(table: &mut Table) -> Result<()> {
    let megabytes = |heap| -> Result<f64> {
        let output = Partner::command(&["weigh", heap])?.output()?;
        Ok(String::from_utf8(output.stdout)?.trim().parse::<f64>()? / 1e6)
    };
    let (ours, system) = (megabytes("shared")?, megabytes("system")?);
    let measured =
        format!("{ours:.1} MB, {:.2}× the system allocator's {system:.1} MB", ours / system);
    table.absolute(
        "memory for 200,000 linked records",
        &measured,
        "≤ 1.25×",
        ours <= 1.25 * system,
    );
    Ok(())
}
