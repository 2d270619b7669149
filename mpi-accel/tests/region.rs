//! Regions that are wrong, full, damaged or not really shared.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

use mpi_accel::{Connection, Reason, Region};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tempfile::NamedTempFile;

const TABLE: u64 = 132 << 10;
const SLOT: u64 = 516 << 10;

fn blank(slots: u64) -> NamedTempFile {
    let file = NamedTempFile::new_in("/dev/shm").unwrap();
    file.as_file().set_len(TABLE + slots * SLOT).unwrap();
    file
}

fn open(path: impl AsRef<Path>) -> &'static Region {
    Box::leak(Box::new(Region::open(path).unwrap()))
}

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

fn greet(ends: &[Connection; 2]) {
    for [mut from, mut to] in [[&ends[0], &ends[1]], [&ends[1], &ends[0]]].repeat(4) {
        let mut word = [0; 5];
        from.write_all(b"hello").unwrap();
        to.read_exact(&mut word).unwrap();
        assert_eq!(&word, b"hello");
    }
}

/// Two ends that have talked for long enough to agree.
fn pair(region: &'static Region) -> [Connection; 2] {
    let listener = listener();
    let client = Connection::connect(region, listener.local_addr().unwrap()).unwrap();
    let ends = [client, Connection::accept(region, &listener).unwrap()];
    greet(&ends);
    ends
}

fn reasons(ends: &[Connection; 2]) -> [Option<Reason>; 2] {
    ends.each_ref().map(Connection::why_on_tcp)
}

#[track_caller]
fn assert_refused(path: impl AsRef<Path>, words: &str, is_mistake: bool) {
    let error = Region::open(&path).unwrap_err();
    let (message, path) = (error.to_string(), path.as_ref().to_str().unwrap());
    assert!(message.contains(words) && message.contains(path), "{message}");
    assert_eq!(error.is_mistake(), is_mistake, "{message}");
}

#[test]
fn what_cannot_be_a_region_is_refused_and_left_as_it_was() {
    assert_refused("/dev/null", "not a regular file", true);
    assert_refused("/dev/shm", "directory", true);
    assert_refused("/dev/shm/no such folder/region", "No such file", true);
    assert_refused(blank(0), "one stream needs 648 KiB", false);
    let state =
        |file: &File| file.metadata().map(|it| (it.mode(), it.blocks(), it.modified().ok())).ok();
    // The last is beyond the most that a region uses.
    for offset in [0, 8, 40_000, TABLE, TABLE + SLOT - 8, 3 << 30] {
        let (file, mut kept) = (blank(1), [0; 8]);
        rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(0o644)).unwrap();
        file.as_file().write_all_at(b"precious", offset).unwrap();
        let before = state(file.as_file());
        assert_refused(&file, "holds something else", false);
        file.as_file().read_exact_at(&mut kept, offset).unwrap();
        assert_eq!((&kept, state(file.as_file())), (b"precious", before));
    }
    let file = blank(3);
    assert_eq!(Region::open(&file).unwrap().capacity(), 3);
    file.as_file().set_len(TABLE + SLOT).unwrap();
    assert_refused(&file, "and now has 648 KiB", false);
}

#[test]
fn written_zeros_and_a_used_region_of_layout_1_both_serve() {
    let (file, size) = (blank(1), TABLE + SLOT);
    file.as_file().write_all_at(&vec![0; size as usize], 0).unwrap();
    assert_eq!(reasons(&pair(open(&file))), [None, None]);

    // As a killed job leaves it: its first row and its slot are held, and the slot is full.
    let (file, dead) = (blank(1), 0x12_3456_789b_u64.to_le_bytes());
    let write = |bytes: &[u8], offset| file.as_file().write_all_at(bytes, offset).unwrap();
    write(&[*b"offlane\x01", size.to_le_bytes()].concat(), 0);
    write(&dead, 64);
    write(&[dead; 2].concat(), 64 + 1024 * 64);
    write(&vec![0xa5; SLOT as usize], TABLE);
    assert_eq!(reasons(&pair(open(&file))), [None, None]);
}

#[test]
fn those_who_could_only_eavesdrop_are_shut_out() {
    for (before, after) in [(0o644, 0o600), (0o664, 0o660)] {
        let file = blank(1);
        rustix::fs::fchmod(&file, rustix::fs::Mode::from_raw_mode(before)).unwrap();
        Region::open(&file).unwrap();
        assert_eq!(file.as_file().metadata().unwrap().mode() & 0o777, after);
    }
}

#[test]
fn racing_creators_all_get_the_same_region() {
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    for round in 0..20 {
        let (path, start) = (folder.path().join(round.to_string()), std::sync::Barrier::new(4));
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    start.wait();
                    assert_eq!(Region::open(&path).unwrap().capacity(), 2031);
                });
            }
        });
    }
}

#[test]
fn a_full_table_means_tcp_until_a_row_is_free() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
    let (file, silent) = (blank(1), listener());
    let region = open(&file);
    let offer = |_| {
        let client = Connection::connect(region, silent.local_addr().unwrap()).unwrap();
        silent.accept().unwrap();
        client
    };
    let mut offers: Vec<_> = (0..1024).map(offer).collect();
    assert_eq!(reasons(&pair(region)), [Some(Reason::TableFull), Some(Reason::NoPeer)]);
    offers.pop();
    assert_eq!(reasons(&pair(region)), [None, None]);
}

#[test]
fn memory_that_is_only_copied_now_and_then_fails_the_challenge() {
    let files = [blank(1), blank(1)];
    let write_back = |from: usize| {
        files[1 - from].as_file().write_all_at(&fs::read(&files[from]).unwrap(), 0).unwrap();
    };
    let ([near, far], listener) = (files.each_ref().map(open), listener());
    let client = Connection::connect(near, listener.local_addr().unwrap()).unwrap();
    write_back(0);
    // Overwrite the owner of the client's side, as if it were in another guest.
    files[1].as_file().write_all_at(&[0xff], 64 + 7).unwrap();
    let server = Connection::accept(far, &listener).unwrap();
    write_back(1);
    assert_eq!(client.why_on_tcp(), Some(Reason::Undecided));
    while server.why_on_tcp() == Some(Reason::Undecided) {
        std::thread::sleep(Duration::from_millis(1));
    }
    write_back(1);
    let ends = [client, server];
    greet(&ends);
    assert_eq!(reasons(&ends), [Some(Reason::Unproven); 2]);
}

#[test]
fn a_region_that_is_wiped_resets_its_streams_and_takes_no_more() {
    let file = blank(2);
    let region = open(&file);
    let [client, server] = pair(region);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| (&server).read(&mut [0]).unwrap_err().kind());
        file.as_file().write_all_at(&vec![0; (TABLE + SLOT) as usize], 0).unwrap();
        assert_eq!(reader.join().unwrap(), std::io::ErrorKind::ConnectionReset);
    });
    assert!((&client).write(b"x").is_err());
    assert_eq!(reasons(&pair(region)), [Some(Reason::NoRegion); 2]);
}

#[test]
fn a_region_that_is_cut_short_takes_no_more_streams() {
    let file = blank(1);
    let region = open(&file);
    file.as_file().set_len(0).unwrap();
    assert_eq!(reasons(&pair(region)), [Some(Reason::NoRegion); 2]);
}

fn corrupt(file: &File, random: &mut fastrand::Rng, start: u64, words: u64) {
    for _ in 0..random.u32(1..40) {
        let word = random.u64(..) >> random.u32(..64);
        file.write_all_at(&word.to_le_bytes(), start + 8 * random.u64(..words)).unwrap();
    }
}

/// What the server reads of 1,000 sevens, if the slot is damaged after the client has sent them.
fn read_after(damage: impl FnOnce(&File)) -> std::io::Result<Vec<u8>> {
    let (file, mut bytes) = (blank(1), Vec::new());
    let [client, server] = pair(open(&file));
    (&client).write_all(&[7; 1000]).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    damage(file.as_file());
    drop(client);
    (&server).read_to_end(&mut bytes).map(|_| bytes)
}

/// The slot's control words, and the start of the client's ring.
const DAMAGEABLE: u64 = 300;

#[test]
fn damage_to_one_word_changes_only_the_payload_that_is_there_or_is_noticed() {
    let (mut noticed, mut changed) = (Vec::new(), 0);
    for word in 0..DAMAGEABLE {
        match read_after(|file| file.write_all_at(&[0x55; 8], TABLE + 8 * word).unwrap()) {
            Ok(bytes) => {
                assert_eq!(bytes.len(), 1000, "word {word}");
                changed += bytes.iter().filter(|&&byte| byte != 7).count();
            }
            Err(_) => noticed.push(word),
        }
    }
    // The ticket, the client's endings and its total. Then come the headers of its records.
    assert!(noticed.starts_with(&[0, 17, 48]) && noticed.len() > 3, "{noticed:?}");
    assert_eq!(changed, 1000);
}

#[test]
fn damage_to_many_words_ends_in_the_whole_length_or_an_error() {
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let read = read_after(|file| corrupt(file, &mut random, TABLE, DAMAGEABLE));
        assert_eq!(read.map_or(1000, |bytes| bytes.len()), 1000, "seed {seed}");
    }
}

#[test]
fn damage_to_a_handshake_ends_in_tcp_or_a_working_stream() {
    let mut on_tcp = 0;
    for seed in 0..100 {
        let (file, mut random, listener) = (blank(2), fastrand::Rng::with_seed(seed), listener());
        let region = open(&file);
        let client = Connection::connect(region, listener.local_addr().unwrap()).unwrap();
        let ends = [client, Connection::accept(region, &listener).unwrap()];
        // The first row, but for the port: the answer must go to no stranger's socket.
        let mut port = [0; 4];
        file.as_file().read_exact_at(&mut port, 64 + 52).unwrap();
        corrupt(file.as_file(), &mut random, 64, 24);
        file.as_file().write_all_at(&port, 64 + 52).unwrap();
        greet(&ends);
        on_tcp += usize::from(ends[0].why_on_tcp().is_some());
    }
    assert!((20..100).contains(&on_tcp), "{on_tcp} streams stayed on TCP");
}
