//! Byte counts in messages.

use std::fmt;

/// Displays a number of bytes in the largest binary unit that fits: `1.5 GiB`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = self.0.max(1).ilog(1024);
        let unit = ["bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize];
        match 1024_u64.pow(power) {
            scale if self.0.is_multiple_of(scale) => write!(f, "{} {unit}", self.0 / scale),
            scale => write!(f, "{:.1} {unit}", self.0 as f64 / scale as f64),
        }
    }
}

#[test]
fn only_inexact_sizes_get_a_decimal() {
    let shown = [0, 1023, 64 << 20, 3 << 29, u64::MAX].map(|bytes| Size(bytes).to_string());
    assert_eq!(shown, ["0 bytes", "1023 bytes", "64 MiB", "1.5 GiB", "16.0 EiB"]);
}
