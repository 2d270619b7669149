//! A device image: a `cdylib` of kernels, with nothing else to declare. The `image` example uses it.

use offload_engine::kernel;

/// Replaces each sample with the median of the `window` that ends at it.
#[kernel]
pub fn median(window: usize, samples: &mut [i32]) {
    for end in (1..=samples.len()).rev() {
        let mut recent = samples[end.saturating_sub(window)..end].to_vec();
        recent.sort_unstable();
        samples[end - 1] = recent[recent.len() / 2];
    }
}

/// The smallest and the largest sample.
#[kernel]
pub fn range(samples: &[i32]) -> Option<(i32, i32)> {
    Some((*samples.iter().min()?, *samples.iter().max()?))
}
