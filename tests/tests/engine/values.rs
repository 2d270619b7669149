//! Values that travel as bytes, results of I/O, paths, and optional slices.

use std::collections::VecDeque;
use std::ffi::{CStr, OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use offlane_tests::assert_fails;
use offload_engine::{Error, Handle, kernel};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::device;

/// Plain data that serde does not know, so that it can travel only as bytes.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
struct Pixel([f32; 3]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Picture {
    width: u32,
    planes: Vec<Vec<u8>>,
    profile: Box<[u8]>,
    title: String,
    height: i16,
}

fn picture(lengths: &[usize]) -> Picture {
    let plane =
        |&length: &usize| (0..251).collect::<Vec<u8>>().repeat(length / 251 + 1)[..length].to_vec();
    let planes = Vec::from_iter(lengths.iter().map(plane));
    Picture {
        width: 300,
        profile: planes[0].clone().into(),
        title: "é".repeat(lengths[0]),
        planes,
        height: -2,
    }
}

#[test]
fn vectors_of_plain_data_need_no_serde_in_a_box_a_result_or_an_option() {
    #[kernel]
    fn reverse(pixels: Box<[Pixel]>) -> Result<Vec<Pixel>, String> {
        if pixels.is_empty() { Err("empty".into()) } else { Ok(pixels.into_iter().rev().collect()) }
    }
    #[kernel]
    fn boxed(pixels: Option<Vec<Pixel>>) -> Option<Box<[Pixel]>> {
        pixels.map(Into::into)
    }
    let device = device();
    for count in [1, 1000, 100_000] {
        let pixels = Vec::from_iter((0..count).map(|n| Pixel([n as f32, 1.0, 2.0])));
        let reversed = device.run(reverse(pixels.clone().into())).unwrap().unwrap();
        assert!(reversed.iter().eq(pixels.iter().rev()));
        assert_eq!(device.run(boxed(Some(pixels.clone()))).unwrap(), Some(pixels.into()));
    }
    assert_eq!(device.run(reverse([].into())).unwrap(), Err("empty".into()));
    assert_eq!(device.run(boxed(Some(vec![]))).unwrap(), Some([].into()));
    assert_eq!(device.run(boxed(None)).unwrap(), None);
}

#[test]
fn byte_vectors_of_any_size_and_number_arrive_whole_inside_a_struct() {
    #[kernel]
    fn echo(picture: Picture) -> io::Result<Picture> {
        Ok(picture)
    }
    let device = device();
    let stream = device.stream().unwrap();
    let shapes: [&[usize]; 5] =
        [&[0], &[65_535, 65_536], &[3 << 20], &[70_000; 40], &[5, 1 << 20, 9, 4 << 20]];
    let pictures = shapes.map(picture);
    let pending = pictures.clone().map(|picture| stream.submit(echo(picture)).unwrap());
    for (picture, pending) in pictures.iter().zip(pending).rev() {
        assert!(pending.wait().unwrap().unwrap() == *picture);
        assert!(device.run(echo(picture.clone())).unwrap().unwrap() == *picture);
        assert!(echo(picture.clone()).run_on_host().unwrap().unwrap() == *picture);
    }
}

#[test]
fn a_type_with_its_own_way_to_read_or_write_bytes_keeps_it() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Odd {
        #[serde(deserialize_with = "doubled")]
        visited: Vec<u8>,
        #[serde(serialize_with = "as_a_queue")]
        queued: Vec<u8>,
    }
    fn doubled<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<u8>, D::Error> {
        struct VecVisitor;
        impl<'de> serde::de::Visitor<'de> for VecVisitor {
            type Value = Vec<u8>;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("bytes")
            }

            fn visit_seq<A: serde::de::SeqAccess<'de>>(
                self,
                mut all: A,
            ) -> Result<Vec<u8>, A::Error> {
                std::iter::from_fn(|| all.next_element::<u8>().transpose())
                    .map(|it| Ok(2 * it?))
                    .collect()
            }
        }
        source.deserialize_seq(VecVisitor)
    }
    fn as_a_queue<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        VecDeque::from(bytes.to_vec()).serialize(to)
    }
    #[kernel]
    fn odd() -> Odd {
        Odd { visited: vec![1, 2], queued: vec![3, 200] }
    }
    assert_eq!(device().run(odd()).unwrap(), Odd { visited: vec![2, 4], queued: vec![3, 200] });
}

#[test]
fn a_result_that_fails_after_its_first_part_gives_that_failure() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Late(Vec<u8>, #[serde(serialize_with = "fail")] bool);

    fn fail<S: Serializer>(&panics: &bool, _: S) -> Result<S::Ok, S::Error> {
        assert!(!panics, "too late");
        Err(serde::ser::Error::custom("refused"))
    }
    #[kernel]
    fn late(panics: bool) -> Late {
        Late(vec![1; 1 << 20], panics)
    }
    let device = device();
    assert_fails(device.run(late(false)), &["its `Serialize` refused"]);
    assert!(
        matches!(device.run(late(true)), Err(Error::Panicked(it)) if it.message() == "too late")
    );
    assert_eq!(device.run(crate::kernels::bytes(5000)).unwrap(), [7; 5000]);
}

#[test]
fn an_io_result_keeps_its_number_or_its_kind_and_message() {
    #[kernel]
    fn read(path: &Path) -> io::Result<Vec<u8>> {
        std::fs::read(path)
    }
    #[kernel]
    fn open(path: &Path) -> io::Result<Handle<std::fs::File>> {
        std::fs::File::open(path).map(Handle::new)
    }
    #[kernel]
    fn pixel(is_good: bool) -> io::Result<Pixel> {
        if is_good {
            Ok(Pixel([1.0; 3]))
        } else {
            Err(io::Error::new(ErrorKind::InvalidData, "bad pixel"))
        }
    }
    #[kernel]
    fn nothing() -> io::Result<()> {
        Ok(())
    }
    let (device, folder) = (device(), tempfile::tempdir().unwrap());
    let path = folder.path().join(OsStr::from_bytes(b"caf\xe9"));
    let missing = device.run(read(&path)).unwrap().unwrap_err();
    assert_eq!((missing.kind(), missing.raw_os_error()), (ErrorKind::NotFound, Some(libc::ENOENT)));
    std::fs::write(&path, "text").unwrap();
    assert_eq!(device.run(read(&path)).unwrap().unwrap(), b"text");
    assert!(device.run(open(&path)).unwrap().is_ok() && device.run(open("")).unwrap().is_err());
    assert_eq!(device.run(pixel(true)).unwrap().unwrap(), Pixel([1.0; 3]));
    let bad = device.run(pixel(false)).unwrap().unwrap_err();
    assert_eq!((bad.kind(), bad.to_string()), (ErrorKind::InvalidData, "bad pixel".into()));
    device.run(nothing()).unwrap().unwrap();
}

#[test]
fn text_and_slices_can_be_optional() {
    #[kernel]
    fn describe(
        from: Option<&[u16]>,
        scale: u16,
        to: Option<&mut [u16]>,
        label: Option<&str>,
        path: Option<&Path>,
    ) -> String {
        to.into_iter().flatten().for_each(|value| *value *= scale);
        format!("{from:?} {label:?} {path:?}")
    }
    #[kernel]
    fn own(name: &OsStr, text: &CStr) -> (OsString, Vec<u8>) {
        (name.into(), text.to_bytes().into())
    }
    let (device, from, mut to, path) = (device(), vec![1, 2], [3, 4], PathBuf::from("a/b"));
    let all = describe(Some(&from), 2, Some(&mut to), Some(""), Some(&path));
    assert_eq!(device.run(all).unwrap(), r#"Some([1, 2]) Some("") Some("a/b")"#);
    assert_eq!(to, [6, 8]);
    assert_eq!(device.run(describe(None, 2, None, None, None)).unwrap(), "None None None");
    assert_eq!(
        describe(Some(&[]), 2, None, Some("x"), None).run_on_host().unwrap(),
        r#"Some([]) Some("x") None"#
    );
    assert_eq!(device.run(own("name", c"text")).unwrap(), ("name".into(), b"text".into()));
}
