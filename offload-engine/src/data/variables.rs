//! Matching the host's variables with the device's, by name.

use std::ops::Range;

use target_main::raw::variables::Listed;

use crate::{Error, Result};

/// For each variable that both sides have: its range in the host, and its address on the device.
pub fn merge(
    mut host: Vec<Listed<'_>>,
    mut device: Vec<Listed<'_>>,
) -> Result<Vec<(Range<usize>, usize)>> {
    sort_unique(&mut host, "in the host")?;
    sort_unique(&mut device, "on the device")?;
    let (mut merged, mut device) = (Vec::new(), device.into_iter().peekable());
    for (name, address, size) in host {
        while device.next_if(|other| other.0 < name).is_some() {}
        match device.next_if(|other| other.0 == name) {
            Some((_, there, same)) if same == size => merged.push((address..address + size, there)),
            Some((_, _, other)) => {
                return Err(Error::Variable(format!(
                    "`{name}` has {size} bytes in the host but {other} on the device; build both from the same source"
                )));
            }
            None => {}
        }
    }
    Ok(merged)
}

fn sort_unique(list: &mut [Listed<'_>], side: &str) -> Result<()> {
    list.sort_unstable_by_key(|(name, ..)| *name);
    match list.array_windows().find(|[first, second]| first.0 == second.0) {
        Some([(name, ..), _]) => {
            Err(Error::Variable(format!("`{name}` is defined twice {side}; rename one")))
        }
        None => Ok(()),
    }
}

#[test]
fn variables_on_one_side_are_skipped_and_conflicts_are_named() {
    let host = vec![("c", 30, 4), ("host only", 50, 1), ("a", 10, 2)];
    let merged =
        merge(host.clone(), vec![("b", 200, 8), ("a", 100, 2), ("c", 300, 4), ("z", 0, 1)]);
    assert_eq!(merged.unwrap(), [(10..12, 100), (30..34, 300)]);
    let complaint = |device| merge(host.clone(), device).unwrap_err().to_string();
    assert!(
        complaint(vec![("c", 0, 8)]).contains("`c` has 4 bytes in the host but 8 on the device")
    );
    assert!(
        complaint(vec![("b", 0, 1), ("b", 1, 1)]).contains("`b` is defined twice on the device")
    );
}
