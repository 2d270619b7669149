//! The files in `tests/released`, which release 0.1.0 wrote. Every later release must open them
//! whole, so they are never written again.

use std::fs;
use std::path::Path;

use offlane_tests::output_of;
use serde_json::Value;
use tempfile::TempDir;

use crate::offlane;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released");

fn json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&fs::read(Path::new(FOLDER).join(path)).unwrap()).unwrap()
}

/// Checks that `new` has all that `old` has. Its objects may have gained fields.
#[track_caller]
fn assert_keeps(new: &Value, old: &Value) {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().for_each(|(key, old)| assert_keeps(new.get(key).expect(key), old));
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_keeps(new, old));
        }
        _ => assert_eq!(new, old),
    }
}

#[test]
fn a_trace_gains_the_events_of_a_log_that_a_killed_run_left() {
    let folder = TempDir::new().unwrap();
    let [trace, log] = ["t.json", "t.json.offlane-log"].map(|name| folder.path().join(name));
    fs::copy(format!("{FOLDER}/trace.json"), &trace).unwrap();
    fs::copy(format!("{FOLDER}/left-over.log"), &log).unwrap();
    output_of(offlane(&["run", "true"]).env("OFFLANE_TRACE", &trace));
    assert_keeps(&json(&trace), &json("recovered.json"));
    assert!(!log.exists());
}

#[test]
fn inspect_keeps_every_field_of_its_json() {
    let object = concat!(env!("CARGO_MANIFEST_DIR"), "/../atmi/kernels/saxpy.hsaco");
    let mut inspect = offlane(&["inspect", "--json", "-"]);
    let printed = output_of(inspect.stdin(fs::File::open(object).unwrap()));
    assert_keeps(&serde_json::from_str(&printed).unwrap(), &json("inspect.json"));
}
