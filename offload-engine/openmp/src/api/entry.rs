//! What every exported function does around its body.

use offlane_report::findings::FAILED;

use crate::error::Result;
use crate::source::Site;
use crate::{check, fatal};

/// Runs `body`, and ends the program if it fails or panics. Under `offlane check`, an error in the
/// program's mappings is reported as a finding.
#[inline]
pub(super) fn guard<T>(site: Site, body: impl FnOnce() -> Result<T>) -> T {
    let _inside = check::Inside::call();
    fatal::guard(site, || {
        body().inspect_err(|error| {
            fatal::claim();
            if check::record_refusal(site, error) {
                fatal::end(FAILED.into());
            }
        })
    })
}
