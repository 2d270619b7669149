//! Every kind of argument and result, and every form of kernel.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};
use offlane_tests::assert_fails;
use offload_engine::{Error, kernel};
use serde::{Deserialize, Serialize};

use crate::device;
use crate::kernels::{add_body, bytes, fill, saxpy};

#[test]
fn host_slices_come_in_every_container() {
    let device = device();
    let (mut vector, mut array, mut boxed) = (vec![1.0; 3], [2.0; 3], Box::<[f32]>::from([3.0; 3]));
    device.run(saxpy(1.0, &array, &mut vector)).unwrap();
    device.run(saxpy(1.0, &boxed, &mut array)).unwrap();
    device.run(saxpy(1.0, &vector[1..], &mut boxed[..2])).unwrap();
    device.run(saxpy(1.0, &[], &mut [])).unwrap();
    assert_eq!((&*vector, array, &*boxed), (&[3.0; 3][..], [5.0; 3], &[6.0, 6.0, 3.0][..]));
}

#[test]
fn slices_of_every_size_are_copied_exactly() {
    let device = device();
    for size in (0..26).flat_map(|power| [(1 << power) - 1, 1 << power, (1 << power) + 1]) {
        let mut values = vec![0; size + 2];
        device.run(fill(&mut values[1..=size], 9)).unwrap();
        assert!(values[0] == 0 && values[size + 1] == 0 && values[1..=size] == vec![9; size]);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(256))]
struct Wide([u8; 256]);

#[test]
fn elements_that_need_more_than_a_pages_alignment_are_always_refused() {
    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C, align(8192))]
    struct TwoPages([u8; 8192]);

    #[kernel]
    fn count(elements: &[TwoPages]) -> usize {
        elements.len()
    }
    let device = device();
    for length in 0..4 {
        let elements = vec![TwoPages::zeroed(); length];
        assert_fails(device.run(count(&elements)), &["TwoPages", "limit of 4096 bytes"]);
    }
}

#[test]
fn plain_data_of_any_size_and_alignment_passes() {
    #[kernel]
    fn mixed(
        flag: bool,
        wide: Wide,
        letter: char,
        _: &[u8],
        list: &mut [Wide],
        big: [u64; 1000],
        last: i8,
    ) -> [u64; 1000] {
        assert!(flag && letter == 'é' && last == -1);
        list.fill(wide);
        big.map(|number| number + 1)
    }
    let (device, mut list) = (device(), [Wide([0; 256]); 3]);
    assert_eq!(
        device.run(mixed(true, Wide([1; 256]), 'é', b"x", &mut list, [5; 1000], -1)).unwrap(),
        [6; 1000]
    );
    assert_eq!(list, [Wide([1; 256]); 3]);
    let mut resident = device.zeros::<Wide>(1).unwrap();
    device.run(mixed(true, Wide([2; 256]), 'é', b"x", &mut resident, [0; 1000], -1)).unwrap();
    resident.read(&mut list[..1]).unwrap();
    assert_eq!(list[0], Wide([2; 256]));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Dot,
    Label(String),
    Group { parts: Vec<Shape>, note: Option<Option<u8>> },
}

#[test]
fn other_values_go_through_serde_both_ways() {
    #[kernel]
    fn label(
        text: &str,
        shape: Shape,
        counts: BTreeMap<String, (u8, bool)>,
    ) -> Result<(Shape, Vec<String>), String> {
        if text.is_empty() {
            Err("no text".into())
        } else {
            Ok((shape, counts.into_keys().chain([text.into()]).collect()))
        }
    }
    let device = device();
    let shape = Shape::Group {
        parts: vec![Shape::Dot, Shape::Label("é".repeat(100_000))],
        note: Some(None),
    };
    let labelled = device.run(label("b", shape.clone(), [("a".into(), (1, true))].into())).unwrap();
    assert_eq!(labelled, Ok((shape, vec!["a".into(), "b".into()])));
    assert_eq!(device.run(label("", Shape::Dot, BTreeMap::new())).unwrap(), Err("no text".into()));
}

#[test]
fn long_results_reuse_their_space_whether_or_not_they_are_read() {
    let device = device();
    let stream = device.stream().unwrap();
    for _ in 0..50 {
        assert!(device.run(bytes(1 << 20)).unwrap() == vec![7; 1 << 20]);
        drop(stream.submit(bytes(1 << 20)).unwrap());
        stream.synchronize().unwrap();
    }
    let files = std::fs::read_dir(format!("/proc/{}/fd", device.pid().unwrap()))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let outbox = files
        .into_iter()
        .find(|path| path.read_link().unwrap().to_string_lossy().contains("outbox"))
        .unwrap();
    assert!(outbox.metadata().unwrap().len() <= 2 << 20);
}

#[test]
fn a_vector_of_elements_without_bytes_keeps_its_length() {
    #[kernel]
    fn check_all(numbers: Vec<u8>) -> Result<Vec<()>, String> {
        numbers.iter().map(|&it| if it > 0 { Ok(()) } else { Err("zero".into()) }).collect()
    }
    let device = device();
    assert_eq!(device.run(check_all(vec![1, 2, 3])).unwrap(), Ok(vec![(); 3]));
    assert_eq!(device.run(check_all(vec![])).unwrap(), Ok(vec![]));
    assert_eq!(device.run(check_all(vec![1, 0])).unwrap(), Err("zero".into()));
}

#[test]
fn values_past_the_limit_are_refused_both_ways() {
    #[kernel]
    fn zeros(input: Vec<u8>, length: usize) -> Vec<u8> {
        vec![0; input.len() + length]
    }
    let (device, too_many) = (device(), coi::limits::MESSAGE_BYTES + 1);
    assert_fails(
        device.run(zeros(vec![0; too_many], 0)),
        &["an argument", "zeros", "limit is 1073741824"],
    );
    assert_fails(device.run(zeros(vec![], too_many)), &["result", "limit is 1073741824"]);
    assert_eq!(device.run(zeros(vec![1], 1)).unwrap(), [0, 0]);
}

#[test]
fn a_result_that_cannot_be_decoded_leaves_slices_alone() {
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Vague {
        Number(u8),
    }
    #[kernel]
    fn vague(values: &mut [u8]) -> Vague {
        values.fill(1);
        Vague::Number(1)
    }
    let mut values = [0];
    assert_fails(device().run(vague(&mut values)), &["Vague", "untagged"]);
    assert_eq!(values, [0]);
}

#[test]
fn kernels_may_recurse_destructure_and_share_a_short_name() {
    #[kernel]
    fn add(mut add: u64, (low, _): (u8, String)) -> u64 {
        add += u64::from(low);
        add
    }
    #[kernel]
    fn factorial(n: u64) -> u64 {
        if n == 0 { 1 } else { n * factorial(n - 1) }
    }
    macro_rules! summing {
        ($name:ident, $type:ty) => {
            #[kernel]
            fn $name(values: $type) -> u32 {
                values.iter().sum()
            }
        };
    }
    summing!(sum, &[u32]);
    let device = device();
    assert_eq!(device.run(add(1, (2, String::new()))).unwrap(), 3);
    assert_eq!(device.run(crate::kernels::add(1, 9)).unwrap(), 10);
    assert_eq!(device.run(factorial(5)).unwrap(), 120);
    assert_eq!(device.run(sum(&[1, 2])).unwrap(), 3);
}

#[test]
fn two_kernels_with_one_name_are_refused() {
    #[kernel(name = "twin")]
    fn first() {}
    #[kernel(name = "twin")]
    fn second() {}
    let device = device();
    assert_fails(device.run(first()), &["two kernels are named `twin`", "arguments.rs"]);
    assert!(device.run(second()).is_err());
}

#[test]
fn a_body_runs_on_the_host_and_a_kernel_elsewhere() {
    #[kernel]
    fn pid() -> u32 {
        std::process::id()
    }
    let device = device();
    assert_eq!((add_body(1, 2), pid_body()), (3, std::process::id()));
    assert_eq!(device.run(pid()).unwrap(), device.pid().unwrap());
    assert_ne!(device.pid().unwrap(), std::process::id());
}

#[test]
fn buffers_check_ranges_lengths_sizes_and_owners() {
    let (device, other) = (device(), device());
    let mut buffer = device.upload(&[1_u8, 2, 3, 4]).unwrap();
    device.run(fill(buffer.slice_mut(1..=2).unwrap(), 9)).unwrap();
    buffer.write_at(3, &[8]).unwrap();
    assert_fails(buffer.write_at(3, &[0, 0]), &["3..5", "buffer of 4"]);
    assert_fails(buffer.read_at(usize::MAX, &mut [0]), &["not inside"]);
    assert_fails(buffer.slice(5..), &["5..4"]);
    assert_fails(buffer.write(&[0; 3]), &["4 elements", "slice 3"]);
    assert!(matches!(other.run(fill(&mut buffer, 0)), Err(Error::Foreign)));
    assert_fails(device.zeros::<u64>(usize::MAX / 4), &["too many bytes"]);
    let mut values = [0; 4];
    buffer.read(&mut values).unwrap();
    assert_eq!(values, [1, 9, 9, 8]);
    device.run(fill(&mut device.zeros(0).unwrap(), 0)).unwrap();
}
