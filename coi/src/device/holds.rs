//! Reference counts by which a device says that it still uses a buffer after a call has returned.
//!
//! The counts keep nothing alive by themselves. The host must [ask](crate::raw::ProcessExt::hold)
//! for them before it frees a buffer.

use std::cell::RefCell;
use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::DeviceAddress;

static COUNTS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The buffers of the C run function that this thread is in.
    static OPERANDS: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn set_operands(addresses: &[u64]) {
    OPERANDS.with_borrow_mut(|operands| addresses.clone_into(operands));
}

/// Adds a hold on the buffer that starts at `address`.
///
/// Returns `false` unless it is held already, or was passed to the C run function on this thread.
pub fn hold(address: DeviceAddress) -> bool {
    let passed = OPERANDS.try_with(|operands| operands.borrow().contains(&address.get()));
    (passed == Ok(true) || is_held(address.get())) && change(address.get(), 1)
}

/// Takes a hold away. Returns `false` if there is none.
pub fn release(address: DeviceAddress) -> bool {
    change(address.get(), -1)
}

/// Returns `false`, and changes nothing, if the count would leave its range.
pub(super) fn change(address: u64, by: i64) -> bool {
    let mut counts = COUNTS.lock();
    match counts.get(&address).unwrap_or(&0).checked_add_signed(by) {
        None => return false,
        Some(0) => counts.remove(&address),
        Some(count) => counts.insert(address, count),
    };
    true
}

pub(super) fn is_held(address: u64) -> bool {
    COUNTS.lock().contains_key(&address)
}
