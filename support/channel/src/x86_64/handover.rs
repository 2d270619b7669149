//! Copying bytes that another core is about to read.
//!
//! AMD's cores come in groups with a cache each. Between two groups, a line passes faster through memory
//! than from cache to cache, and within one it is hardly slower. So there, long copies bypass the cache.

#![allow(unsafe_code)]

use std::arch::x86_64::{__cpuid, __m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::CACHE_LINE;

/// A shorter copy would mostly wait for the memory's latency.
const LONG: usize = 8 << 10;

/// # Safety
/// `to` can take the bytes, and does not overlap them.
#[inline]
pub(crate) unsafe fn hand_over(to: *mut u8, bytes: &[u8]) {
    // SAFETY: the caller's promise.
    unsafe {
        if bytes.len() >= LONG && has_split_caches() {
            bypass_cache(to, bytes);
        } else {
            to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        }
    }
}

/// Whether the CPU's cores come in groups with separate caches. The answer is cached, since `cpuid`
/// is slow in a virtual machine. There is no lock, because a signal handler may call this.
fn has_split_caches() -> bool {
    const YES: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(0);
    if ANSWER.load(Relaxed) == 0 {
        // The vendor's name is "AuthenticAMD".
        ANSWER.store(1 + u8::from(__cpuid(0).ecx.to_le_bytes() == *b"cAMD"), Relaxed);
    }
    ANSWER.load(Relaxed) == YES
}

/// # Safety
/// As for [`hand_over`].
unsafe fn bypass_cache(to: *mut u8, bytes: &[u8]) {
    let (head, rest) = bytes.split_at(bytes.len().min(to.addr().wrapping_neg() % CACHE_LINE));
    let (lines, tail) = rest.as_chunks::<CACHE_LINE>();
    // SAFETY: the three parts make up `bytes`, and the lines are aligned at `to`. The fence comes
    // before any other access to them.
    unsafe {
        let vectors = to.add(head.len()).cast::<__m128i>();
        for (index, vector) in lines.as_flattened().as_chunks::<16>().0.iter().enumerate() {
            _mm_stream_si128(vectors.add(index), _mm_loadu_si128(vector.as_ptr().cast()));
        }
        to.copy_from_nonoverlapping(head.as_ptr(), head.len());
        to.add(bytes.len() - tail.len()).copy_from_nonoverlapping(tail.as_ptr(), tail.len());
        _mm_sfence();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_past_the_cache_is_exact_at_any_alignment() {
        let bytes: Vec<_> = (1..=200).collect();
        for (start, length) in (0..CACHE_LINE).flat_map(|at| (0..=200).map(move |it| (at, it))) {
            let (mut found, mut expected) = ([0; 300], [0; 300]);
            // SAFETY: the array has room, and is another one.
            unsafe { bypass_cache(found[start..].as_mut_ptr(), &bytes[..length]) };
            expected[start..][..length].copy_from_slice(&bytes[..length]);
            assert_eq!(found, expected);
        }
    }
}
