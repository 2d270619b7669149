//! Serde's attributes: a value arrives as it was sent, or the call fails.

use std::collections::BTreeMap;

use offlane_tests::assert_fails;
use offload_engine::kernel;
use serde::{Deserialize, Serialize, Serializer};

use crate::device;

macro_rules! types {
    ($($item:item)*) => {$(#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)] $item)*};
}

fn is_zero(number: &u8) -> bool {
    *number == 0
}

fn as_signed<S: Serializer>(number: &u32, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_i32(number.cast_signed())
}

// Each value of these below has bytes that would parse, as another value.
types! {
    struct Packet {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        channel: u8,
        body: Vec<u8>,
    }
    struct Tuple(#[serde(skip_serializing_if = "is_zero")] u8, Vec<u8>);
    struct Unwritten {
        #[serde(skip_serializing)]
        secret: u8,
        body: Vec<u8>,
    }
    struct Unread {
        #[serde(skip_deserializing)]
        cache: u8,
        body: Vec<u8>,
    }
    struct Crossed {
        #[serde(skip_serializing)]
        first: u8,
        #[serde(skip_deserializing)]
        second: u8,
    }
    struct OneSided {
        #[serde(serialize_with = "as_signed")]
        number: u32,
    }
    enum Message {
        #[serde(skip_deserializing)]
        Local,
        Ping,
        Data(#[serde(skip_serializing)] u8, Vec<u8>),
    }
}

types! {
    enum Any {
        Packet(Packet),
        Tuple(Tuple),
        Unwritten(Unwritten),
        Unread(Vec<Unread>),
        Crossed(Crossed),
        OneSided(OneSided),
        Message(Message),
    }
}

#[test]
fn a_value_that_would_be_read_as_another_fails_in_both_directions() {
    fn case(index: usize) -> Option<(Any, &'static str)> {
        let body = || vec![1, 9];
        let cases = [
            (Any::Packet(Packet { note: None, channel: 0, body: vec![2, 7, 9] }), "field `note`"),
            (Any::Tuple(Tuple(0, body())), "`Tuple` is not read"),
            (Any::Unwritten(Unwritten { secret: 5, body: body() }), "`Unwritten` is not read"),
            (Any::Unread(vec![Unread { cache: 3, body: body() }]), "`Unread` is not read"),
            (Any::Crossed(Crossed { first: 1, second: 2 }), "`Crossed` is not read"),
            (Any::OneSided(OneSided { number: 4 }), "`deserialize_with`"),
            (Any::Message(Message::Local), "`Message` is not read"),
            (Any::Message(Message::Data(5, body())), "`Message` is not read"),
        ];
        cases.into_iter().nth(index)
    }
    #[kernel]
    fn take(_value: Any) {}
    #[kernel]
    fn give(index: usize) -> Option<Any> {
        Some(case(index)?.0)
    }
    let device = device();
    for (index, (value, said)) in (0..).map_while(case).enumerate() {
        assert_fails(device.run(take(value)), &[said]);
        assert_fails(device.run(give(index)), &[said]);
    }
}

mod other {
    #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    pub(super) enum Level {
        High,
        Low,
    }
}

types! {
    enum Level {
        #[serde(skip)]
        _Unknown,
        #[serde(alias = "Bottom", alias = "Min")]
        Low,
        High { #[serde(alias = "amount")] by: i64, #[serde(rename = "why")] reason: String },
    }
    #[serde(rename_all(serialize = "camelCase"))]
    struct Record {
        #[serde(alias = "a", alias = "z")]
        first_field: f32,
        #[serde(skip)]
        cache: u8,
        levels: (Vec<Level>, [other::Level; 2]),
        nested: BTreeMap<u16, Result<Option<Box<Record>>, std::net::IpAddr>>,
        whole: (Packet, Tuple, Message),
        standard: (std::time::Duration, std::ops::Range<usize>, std::ffi::OsString),
    }
}

#[test]
fn attributes_that_can_work_deliver_the_right_value() {
    #[kernel]
    fn echo(record: Record) -> (String, Record) {
        (format!("{record:?}"), record)
    }
    let packet = Packet { note: Some("kept".into()), channel: 1, body: vec![] };
    let mut record = Record {
        first_field: 1.5,
        cache: 0,
        levels: (
            vec![Level::Low, Level::High { by: -3, reason: "rain".into() }],
            [other::Level::Low, other::Level::High],
        ),
        nested: [(1, Err([127, 0, 0, 1].into())), (2, Ok(None))].into(),
        whole: (packet, Tuple(1, vec![2]), Message::Ping),
        standard: (std::time::Duration::from_millis(1500), 2..5, "name".into()),
    };
    record.nested.insert(3, Ok(Some(record.clone().into())));
    assert_eq!(device().run(echo(record.clone())).unwrap(), (format!("{record:?}"), record));
}
