//! Uses of shared data that would outlast a release.

use myo_shim::Shared;

fn after_release(number: &Shared<u32>) -> u32 {
    let guard = number.read().unwrap();
    let value = &*guard;
    drop(guard);
    *value
}

fn under_a_read_guard(number: &Shared<u32>) {
    *number.read().unwrap() += 1;
}

fn twice_at_once(number: &Shared<u32>) {
    let mut guard = number.arena().acquire().unwrap();
    std::mem::swap(guard.get_mut(number).unwrap(), guard.get_mut(number).unwrap());
}

fn main() {}
