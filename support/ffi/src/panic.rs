//! Stopping a panic before it unwinds into C.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `body`, and returns `None` if it panics. The panic hook has printed the message by then.
#[inline(always)]
pub fn catch<T>(body: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(body)).map_err(discard).ok()
}

/// Dropping a panic's payload may panic too. The second payload is leaked.
#[cold]
fn discard(payload: Box<dyn Any + Send>) {
    std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
}

#[test]
fn even_a_payload_that_panics_when_it_is_dropped_is_caught() {
    struct Payload;
    impl Drop for Payload {
        fn drop(&mut self) {
            std::panic::resume_unwind(Box::new(Payload));
        }
    }
    assert_eq!(catch(|| 1), Some(1));
    assert_eq!(catch(|| -> u8 { std::panic::resume_unwind(Box::new(Payload)) }), None);
}
