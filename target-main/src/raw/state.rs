//! The values that stay on the device between calls.
//!
//! Two invariants make it sound to keep values of any type here:
//! - A value that is not `Send` is only ever in the table of the thread that made it.
//! - A value is borrowed by several threads at once only if its type is `Sync`.

#![allow(unsafe_code)]

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use once_cell::sync::Lazy;
use parking_lot::{ArcRwLockReadGuard, ArcRwLockWriteGuard, Mutex, RawRwLock, RwLock};

/// The name of a value. No two in a process are the same, even in different images.
pub type Key = u128;

struct Value(Box<dyn Any>);

// SAFETY: the first invariant. The guards that keep one alive outside its table are not `Send`.
unsafe impl Send for Value {}
// SAFETY: the second invariant.
unsafe impl Sync for Value {}

type SharedValue = Arc<RwLock<Value>>;

/// Drops the newest value first, as a scope would.
struct Table(BTreeMap<Key, SharedValue>);

impl Drop for Table {
    fn drop(&mut self) {
        while let Some((_, slot)) = self.0.pop_last() {
            // The hook has printed the panic, and there is no call left to fail.
            std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(slot))));
        }
    }
}

static SHARED: Mutex<Table> = Mutex::new(Table(BTreeMap::new()));

/// Pinned values that other threads have released, for their own threads to drop.
static UNWANTED: Mutex<BTreeSet<Key>> = Mutex::new(BTreeSet::new());

thread_local! {
    static PINNED: RefCell<Table> = const { RefCell::new(Table(BTreeMap::new())) };
}

fn new_entry(value: impl Any) -> (Key, SharedValue) {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    // The time of first use makes this module's keys unique. Its address would not, since a later
    // image could be loaded there.
    static FIRST_USE: Lazy<Key> = Lazy::new(|| offlane_os::clock::nanoseconds().into());
    (
        *FIRST_USE << 64 | Key::from(NEXT.fetch_add(1, Ordering::Relaxed)),
        Arc::new(RwLock::new(Value(Box::new(value)))),
    )
}

/// Keeps `value` for any thread, until it is released or the device shuts down.
pub fn keep(value: impl Any + Send) -> Key {
    let (key, slot) = new_entry(value);
    SHARED.lock().0.insert(key, slot);
    key
}

/// Keeps `value` for this thread alone, until it is released or this thread ends.
pub fn keep_pinned(value: impl Any) -> Key {
    let (key, slot) = new_entry(value);
    let _dropped_unborrowed = PINNED.try_with(|table| {
        let Table(values) = &mut *table.borrow_mut();
        values.insert(key, slot);
        let own: Vec<_> = UNWANTED.lock().extract_if(.., |key| values.contains_key(key)).collect();
        own.iter().filter_map(|key| values.remove(key)).collect::<Vec<_>>()
    });
    key
}

fn look_up(
    mut look: impl FnMut(&mut BTreeMap<Key, SharedValue>) -> Option<SharedValue>,
) -> Option<SharedValue> {
    let shared = look(&mut SHARED.lock().0);
    shared.or_else(|| PINNED.try_with(|table| look(&mut table.borrow_mut().0)).ok()?)
}

/// Drops a value. One that is pinned to another thread is dropped when that next pins one, or ends.
pub fn release(key: Key) {
    if look_up(|table| table.remove(&key)).is_none() {
        UNWANTED.lock().insert(key);
    }
}

/// Takes a value out, if this thread can reach it and it is not borrowed. Otherwise it is released.
pub fn take<T: Any>(key: Key) -> Option<T> {
    let Value(value) = Arc::into_inner(look_up(|table| table.remove(&key))?)?.into_inner();
    value.downcast().ok().map(|value| *value)
}

pub(crate) fn release_all() {
    let _dropped_unlocked = Table(std::mem::take(&mut SHARED.lock().0));
}

fn lock<T: Any, Guard: Deref<Target = Value>>(
    key: Key,
    try_lock: impl FnOnce(&SharedValue) -> Option<Guard>,
) -> Result<Guard, String> {
    let name = type_name::<T>();
    let slot = look_up(|table| table.get(&key).cloned()).ok_or_else(|| {
        format!("the `{name}` is out of this kernel's reach: it was made by another image, or is pinned to another thread (try `single_threaded`)")
    })?;
    let guard = try_lock(&slot).ok_or_else(|| format!("the `{name}` is borrowed twice"))?;
    // Asking for the type reads the box's vtable and not the value, so any reader may.
    if guard.0.is::<T>() { Ok(guard) } else { Err(format!("the handle's value is not a `{name}`")) }
}

/// Borrows a value, perhaps along with other threads.
pub fn borrow<T: Any + Sync>(key: Key) -> Result<impl Deref<Target = T>, String> {
    let guard: ArcRwLockReadGuard<RawRwLock, Value> = lock::<T, _>(key, RwLock::try_read_arc)?;
    Ok(Borrowed(guard, PhantomData))
}

/// Borrows a value alone.
pub fn borrow_mut<T: Any>(key: Key) -> Result<impl DerefMut<Target = T>, String> {
    let guard: ArcRwLockWriteGuard<RawRwLock, Value> = lock::<T, _>(key, RwLock::try_write_arc)?;
    Ok(Borrowed(guard, PhantomData))
}

/// A lock on a value that is known to be a `T`.
struct Borrowed<T, Guard>(Guard, PhantomData<*mut T>);

impl<T: Any, Guard: Deref<Target = Value>> Deref for Borrowed<T, Guard> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.0.downcast_ref().expect("the type was checked when the lock was taken")
    }
}

impl<T: Any, Guard: DerefMut<Target = Value>> DerefMut for Borrowed<T, Guard> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.0.downcast_mut().expect("the type was checked when the lock was taken")
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;

    #[test]
    fn borrows_follow_the_usual_rules() {
        let key = keep(1_u32);
        *borrow_mut::<u32>(key).unwrap() += 1;
        let (first, second) = (borrow::<u32>(key).unwrap(), borrow::<u32>(key).unwrap());
        assert!(borrow_mut::<u32>(key).err().unwrap().contains("borrowed twice"));
        assert!(borrow::<i32>(key).err().unwrap().contains("not a `i32`"));
        drop((first, second));
        assert_eq!(take(key), Some(2_u32));
    }

    #[test]
    fn no_other_thread_can_borrow_or_drop_a_pinned_value() {
        let counted = Rc::new(());
        let key = keep_pinned(counted.clone());
        let elsewhere = std::thread::spawn(move || {
            release(key);
            borrow_mut::<Rc<()>>(key).err()
        });
        assert!(elsewhere.join().unwrap().unwrap().contains("pinned to another thread"));
        assert_eq!(Rc::strong_count(&counted), 2);
        keep_pinned(());
        assert_eq!(Rc::strong_count(&counted), 1);
    }
}
