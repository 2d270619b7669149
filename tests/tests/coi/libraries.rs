//! C libraries: loading, calling by both conventions, crashing in, and unloading.

use coi::{Access, Convention, DeviceAddress, Error, Function, Launch, Placement, UserEvent};
use offlane_tests::{MOMENT, assert_fails, c_library, line_ending_with};
use tempfile::tempdir;

use crate::{Sink, contents, number};

fn word(sink: &mut Sink, function: &Function, launch: &mut Launch<'_>) -> u64 {
    u64::from_ne_bytes(sink.pipeline.run(function, launch).unwrap().try_into().unwrap())
}

#[test]
fn a_run_function_gets_buffers_data_and_room_for_its_reply() {
    let (mut sink, folder) = (Sink::start(), tempdir().unwrap());
    sink.process.load_library(c_library(folder.path(), &[])).unwrap();
    let (add, buffer, mut slice) =
        (sink.function("add"), sink.process.buffer_from(&[1, 2]).unwrap(), [7; 3]);
    let total = word(
        &mut sink,
        &add,
        Launch::new()
            .buffer(&buffer, Access::Write)
            .slice_mut(&mut slice)
            .data(&[10])
            .reply_room(8),
    );
    assert_eq!((total, contents(&buffer), slice), (5, vec![11, 12], [17; 3]));
    assert_fails(sink.pipeline.run(&add, Launch::new().data(&[0; 65_536])), &["65,535"]);
}

#[test]
fn a_function_of_words_gets_them_in_order_and_can_share_its_memory() {
    let (mut sink, folder) = (Sink::start(), tempdir().unwrap());
    let library = sink.process.load_library(c_library(folder.path(), &[])).unwrap();
    let find = |name| library.function(name, Convention::Words).unwrap();
    let rest = [2_u64, 3, 4, 5, 6, 7, 8, 9].map(u64::to_ne_bytes).concat();
    assert_eq!(
        word(&mut sink, &find("digits"), Launch::new().slice(&[1]).data(&rest)),
        123_456_789
    );

    let address =
        DeviceAddress::new(word(&mut sink, &find("greeting_address"), &mut Launch::new()));
    let greeting = sink.process.wrap_device(address, 12).unwrap();
    greeting.write(0, b"HELLO").unwrap();
    sink.run(
        "add",
        Launch::new().buffer(&greeting.sub_buffer(11, 1).unwrap(), Access::Write).data(&[1]),
    )
    .unwrap();
    assert_eq!(contents(&greeting), b"HELLO from D");
}

#[test]
fn each_image_is_itself_even_after_one_that_would_not_unload() {
    let (mut sink, folder) = (Sink::start(), tempdir().unwrap());
    for (version, flags) in
        [(1, &["-Wl,-z,nodelete"][..]), (2, &["-DVERSION=2"]), (3, &["-DVERSION=3"])]
    {
        let image = std::fs::read(c_library(folder.path(), flags)).unwrap();
        let library = sink.process.load_library_from_memory("same-name.so", &image).unwrap();
        let function = sink.process.function("version", Convention::Words).unwrap();
        assert_eq!(word(&mut sink, &function, &mut Launch::new()), version);
        library.unload().unwrap();
        assert_fails(sink.pipeline.run(&function, Launch::new()), &["unloaded"]);
        assert_fails(library.unload(), &["unloaded"]);
        assert_fails(sink.process.function("version", Convention::Words), &["no function"]);
    }
}

#[test]
fn unloading_waits_for_queued_calls() {
    let (mut sink, folder, go) = (Sink::start(), tempdir().unwrap(), UserEvent::new());
    let path = c_library(folder.path(), &[]);
    let library = sink.process.load_library(&path).unwrap();
    let version = library.function("version", Convention::Words).unwrap();
    let queued = sink.pipeline.submit(&version, Launch::new().after(&go.event())).unwrap();
    let unloading = std::thread::spawn(move || library.unload());
    std::thread::sleep(MOMENT);
    go.signal();
    assert_eq!(queued.wait().unwrap(), 1_u64.to_ne_bytes());
    unloading.join().unwrap().unwrap();
    assert!(
        !std::fs::read_to_string(format!("/proc/{}/maps", sink.process.id()))
            .unwrap()
            .contains(path.to_str().unwrap())
    );
}

#[test]
fn a_bad_library_is_refused_with_the_reason() {
    let (mut sink, folder) = (Sink::start(), tempdir().unwrap());
    let image = std::fs::read(c_library(folder.path(), &[])).unwrap();
    let unresolved = c_library(folder.path(), &["-Dmemcpy=no_such_symbol"]);
    assert_fails(sink.process.load_library("/no/such.so"), &["/no/such.so", "No such file"]);
    assert_fails(sink.process.load_library("libno-such.so"), &["libno-such.so", "No such file"]);
    assert_fails(sink.process.load_library(unresolved), &["no_such_symbol"]);
    assert_fails(
        sink.process.load_library_from_memory("half.so", &image[..5000]),
        &["half.so", "cut short"],
    );
    sink.process.load_library("libm.so.6").unwrap();
    assert_eq!(sink.text("echo", "alive"), "alive");
}

#[test]
fn overrunning_a_guarded_buffer_by_one_byte_names_the_line_even_from_memory() {
    let (mut sink, folder) = (Sink::start(), tempdir().unwrap());
    let image = std::fs::read(c_library(folder.path(), &[])).unwrap();
    let poke = sink
        .process
        .load_library_from_memory("poker.so", &image)
        .unwrap()
        .function("poke", Convention::Words)
        .unwrap();
    let buffer = sink.process.placed_buffer(100, Placement::Guarded).unwrap();
    sink.pipeline.run(&poke, number(99).buffer(&buffer, Access::Write)).unwrap();
    let Err(Error::Crashed(crash)) =
        sink.pipeline.run(&poke, number(100).buffer(&buffer, Access::Write))
    else {
        panic!("no crash")
    };
    assert_eq!(crash.address().unwrap().get(), buffer.address().get() + 100);
    let frame = &crash.frames()[0];
    assert_eq!(
        (frame.function.as_deref(), frame.module.as_deref()),
        (Some("poke"), Some("poker.so"))
    );
    assert_eq!(frame.line, Some(line_ending_with("tests/c/library.c", "the faulting line */")));
}
