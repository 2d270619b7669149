//! Data regions.

use offlane_tests::assert_fails;
use offload_engine::{Error, Map, kernel};

use crate::device;
use crate::kernels::{fill, segfault};

#[kernel]
fn seen(values: &[u8]) -> Vec<u8> {
    values.into()
}

#[test]
fn each_kind_copies_only_what_it_says() {
    let device = device();
    for (map, on_device, afterwards) in
        [(Map::ALLOC, 0, 1), (Map::TO, 1, 1), (Map::FROM, 0, 2), (Map::TO_FROM, 1, 2)]
    {
        let mut host = [1; 4];
        let mut region = device.map(&mut host[..], map).unwrap();
        assert_eq!(device.run(seen(&region)).unwrap(), [on_device; 4]);
        device.run(fill(&mut region, 2)).unwrap();
        assert_eq!(region.host(), [1; 4]);
        drop(region);
        assert_eq!(host, [afterwards; 4], "{map:?}");
    }
    assert_fails(device.map(&[1_u8][..], Map::FROM), &["`&mut` slice"]);
    assert_eq!(device.run(seen(&device.map(&[][..], Map::TO).unwrap())).unwrap(), b"");
}

#[test]
fn an_inner_region_shares_the_copy_and_moves_data_only_if_told_always() {
    let (device, mut host) = (device(), [1; 4]);
    let mut outer = device.map(&mut host[..], Map::TO).unwrap();
    outer.host_mut().fill(9);
    for (map, before, after) in [(Map::TO_FROM, 1, 9), (Map::TO_FROM.always(), 9, 2)] {
        let mut inner = device.map(&mut outer.host_mut()[1..3], map).unwrap();
        assert_eq!(device.run(seen(&inner)).unwrap(), [before; 2]);
        device.run(fill(&mut inner, 2)).unwrap();
        inner.unmap().unwrap();
        assert_eq!(outer.host(), [9, after, after, 9]);
        assert_eq!(device.run(seen(&outer)).unwrap(), [1, 2, 2, 1]);
    }
}

#[test]
fn parts_are_updated_either_way() {
    let (device, mut host) = (device(), [1, 2, 3, 4]);
    let mut region = device.map(&mut host[..], Map::ALLOC).unwrap();
    region.update_device(1..3).unwrap();
    assert_eq!(device.run(seen(&region)).unwrap(), [0, 2, 3, 0]);
    region.update_host(2..).unwrap();
    assert_eq!(region.host(), [1, 2, 3, 0]);
    assert!(matches!(region.update_device(3..5), Err(Error::OutOfRange { .. })));
}

#[test]
fn a_partial_overlap_is_refused_until_the_mapping_is_deleted() {
    let (device, host) = (device(), [1_u8; 8]);
    let [first, second] = [(); 2].map(|()| device.map(&host[2..6], Map::TO).unwrap());
    for range in [0..3, 5..8, 0..8] {
        assert_fails(device.map(&host[range], Map::TO), &["only in part", "map the whole"]);
    }
    first.delete().unwrap();
    let whole = device.map(&host[..], Map::TO).unwrap();
    second.unmap().unwrap();
    assert_eq!(device.run(seen(&device.map(&host[4..], Map::ALLOC).unwrap())).unwrap(), [1; 4]);
    whole.unmap().unwrap();
}

#[test]
fn a_crash_inside_a_region_leaves_the_host_as_it_was() {
    let (device, mut host) = (device(), [1; 4]);
    let mut region = device.map(&mut host[..], Map::TO_FROM).unwrap();
    crate::crash_of(device.run(segfault(&mut region)));
    crate::crash_of(region.unmap());
    device.restart().unwrap();
    assert_eq!(device.run(seen(&device.map(&host[..], Map::TO).unwrap())).unwrap(), [1; 4]);
}
