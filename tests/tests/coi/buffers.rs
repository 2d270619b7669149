//! Every kind of buffer, and every operation on one.

use coi::{Access, Contents, DeviceAddress, Error, Launch, Program, State};
use offlane_tests::{assert_fails, isolated};

use crate::{SINK, Sink, contents, mixing, number};

#[test]
fn reads_writes_and_sub_buffers_honour_offsets() {
    let mut sink = Sink::start();
    let buffer = sink.process.buffer(8).unwrap();
    buffer.write(2, &[1, 2, 3, 4]).unwrap();
    let inner = buffer.sub_buffer(2, 5).unwrap().sub_buffer(1, 2).unwrap();
    sink.run("mix", mixing(&inner, 1)).unwrap();
    assert_eq!(inner.address().get(), buffer.address().get() + 3);
    assert_eq!(contents(&buffer), [0, 0, 1, 7, 10, 4, 0, 0]);
}

#[test]
fn a_range_out_of_bounds_changes_nothing() {
    let sink = Sink::start();
    let buffer = sink.process.buffer_from(&[1; 8]).unwrap();
    let part = buffer.sub_buffer(0, 4).unwrap();
    assert_fails(part.write(3, &[9, 9]), &["2 bytes at offset 3", "4 bytes"]);
    assert_fails(buffer.read(usize::MAX, &mut [0; 2]), &["do not fit"]);
    assert_fails(buffer.sub_buffer(1, usize::MAX), &["do not fit"]);
    assert_fails(part.copy_from(0, &buffer), &["do not fit"]);
    assert_eq!(contents(&buffer), [1; 8]);
}

#[test]
fn copies_may_overlap_and_cross_processes() {
    let (first, second) = (Sink::start(), Sink::start());
    let (near, far) =
        (first.process.buffer_from(b"abcdef").unwrap(), second.process.buffer(8).unwrap());
    near.copy_from(2, &near.sub_buffer(0, 4).unwrap()).unwrap();
    far.copy_from(1, &near).unwrap();
    assert_eq!(contents(&far), b"\0ababcd\0");
}

#[test]
fn reused_memory_reads_as_zeros() {
    let sink = Sink::start();
    for size in [1, 100, 4096, 100_000, 3 << 20] {
        drop(sink.process.buffer_from(&vec![0xff; size]).unwrap());
        let buffer = sink.process.buffer(size + 5000).unwrap();
        assert!(
            contents(&buffer).iter().all(|&byte| byte == 0)
                && buffer.address().get().is_multiple_of(4096)
        );
    }
}

#[test]
fn a_dropped_buffer_is_not_reused_while_a_call_has_it() {
    let mut sink = Sink::start();
    let (target, source) =
        (sink.process.buffer(1).unwrap(), sink.process.buffer_from(&[5]).unwrap());
    let go = coi::UserEvent::new();
    drop(sink.submit("mix", mixing(&target, 0).buffer(&source, Access::Read).after(&go.event())));
    drop(source);
    let _others: Vec<_> = (0..100).map(|_| sink.process.buffer_from(&[9]).unwrap()).collect();
    go.signal();
    assert_eq!(contents(&target), [5]);
}

#[test]
fn a_call_refuses_an_alias_of_what_it_writes_and_a_foreign_buffer() {
    let (mut sink, other) = (Sink::start(), Sink::start());
    let buffer = sink.process.buffer_from(&[1; 4]).unwrap();
    let part = |offset, length| buffer.sub_buffer(offset, length).unwrap();
    assert_fails(
        sink.run("mix", mixing(&part(1, 2), 0).buffer(&part(2, 2), Access::Read)),
        &["twice"],
    );
    assert_fails(sink.run("mix", mixing(&part(2, 2), 0).buffer(&buffer, Access::Read)), &["twice"]);
    assert!(matches!(
        sink.run("mix", mixing(&other.process.buffer(1).unwrap(), 0)),
        Err(Error::Foreign(_))
    ));
    sink.run(
        "mix",
        mixing(&part(0, 2), 0).buffer(&part(2, 2), Access::Read).buffer(&part(3, 1), Access::Read),
    )
    .unwrap();
    assert_eq!(contents(&buffer), [6, 6, 1, 1]);
}

#[test]
#[allow(unsafe_code)]
fn a_mapping_waits_for_calls_and_keeps_new_ones_out() {
    let mut sink = Sink::start();
    let buffer = sink.process.buffer_from(&[1, 2, 3, 4]).unwrap();
    drop(sink.submit("sleep", number(20_000)));
    drop(sink.submit("mix", mixing(&buffer, 0)));
    // SAFETY: the sink is ours, and nothing else touches the bytes while they are mapped.
    let mut mapping = unsafe { buffer.map(1, 2, Access::Write) }.unwrap();
    assert_eq!(*mapping, [6, 9]);
    mapping[0] = 0;
    assert!(matches!(sink.run("mix", mixing(&buffer, 0)), Err(Error::Mapped)));
    drop(mapping);
    sink.run("mix", mixing(&buffer, 0)).unwrap();
    assert_eq!(contents(&buffer), [9, 0, 27, 36]);
}

#[test]
#[allow(unsafe_code)]
fn wrapped_host_memory_moves_as_its_state_says() {
    let (mut sink, memory) = (Sink::start(), vec![1_u8, 2]);
    let home = memory.as_ptr();
    let buffer = sink.process.wrap_host(memory).unwrap();
    assert_eq!(buffer.state().unwrap(), State::Host);
    sink.run("mix", mixing(&buffer, 0)).unwrap();
    assert_eq!((buffer.state().unwrap(), contents(&buffer)), (State::Device, vec![3, 6]));

    buffer.set_state(State::Host, Contents::Leave).unwrap();
    assert_eq!(contents(&buffer), [1, 2]);
    buffer.set_state(State::Both, Contents::Move).unwrap();
    buffer.write(1, &[5]).unwrap();
    sink.run("mix", mixing(&buffer, 1)).unwrap();

    // SAFETY: it is wrapped memory, which the device cannot reach, and is only read.
    let mapping = unsafe { buffer.map(0, 2, Access::Read) }.unwrap();
    assert_eq!((mapping.as_ptr(), &*mapping), (home, &[4, 16][..]));
    assert_eq!(buffer.state().unwrap(), State::Both);
}

#[test]
fn a_bad_device_address_is_an_error_and_not_a_crash() {
    let mut sink = Sink::start();
    let buffer = sink.process.wrap_device(DeviceAddress::new(0x1000), 16).unwrap();
    assert_fails(buffer.read(0, &mut [0; 16]), &["0x1000", "not all are mapped"]);
    assert_fails(buffer.write(0, &[0; 16]), &["0x1000"]);
    assert_eq!(sink.text("echo", "alive"), "alive");
}

#[test]
fn wrapped_device_memory_is_copied_in_pieces() {
    let sink = Sink::start();
    let bytes: Vec<u8> = (0..9_000_000).map(|index| (index % 251) as u8).collect();
    let real = sink.process.buffer(bytes.len() + 1).unwrap();
    let wrapped = sink.process.wrap_device(real.address(), real.len()).unwrap();
    wrapped.write(1, &bytes).unwrap();
    assert!(contents(&real)[1..] == bytes && contents(&wrapped)[1..] == bytes);
}

#[test]
fn memory_that_cannot_be_had_is_refused() {
    let mut sink = Sink::of(Program::file(SINK).memory_limit(8 << 20));
    let first = sink.process.buffer(6 << 20).unwrap();
    assert_fails(sink.process.buffer(3 << 20), &["3 MiB", "6 MiB of its memory limit of 8 MiB"]);
    let mut slice = vec![0; 3 << 20];
    assert_fails(sink.run("mix", Launch::new().slice_mut(&mut slice)), &["memory limit"]);
    drop(first);
    sink.process.buffer(8 << 20).unwrap();

    let sink = Sink::start();
    assert_fails(sink.process.buffer(coi::limits::BUFFER_BYTES), &["1 TiB", "the machine has"]);
    assert!(matches!(sink.process.buffer(usize::MAX), Err(Error::Limit { .. })));
}

#[test]
fn a_large_buffer_goes_back_to_the_system_on_both_sides() {
    isolated("exec", || {
        let sink = Sink::start();
        let arenas = |pid| {
            std::fs::read_to_string(format!("/proc/{pid}/maps"))
                .unwrap()
                .matches("offlane-arena")
                .count()
        };
        let both = || [std::process::id(), sink.process.id()].map(|pid| arenas(pid) > 0);
        let buffer = sink.process.buffer(600 << 20).unwrap();
        assert_eq!(both(), [true; 2]);
        drop(buffer);
        sink.function("echo");
        assert_eq!(both(), [false; 2]);
    });
}
