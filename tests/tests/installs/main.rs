//! Every way to install Offlane, each used from outside the checkout.
//!
//! All build without optimisations, which halves the time. They have a binary to themselves, since
//! they keep every core busy.

mod from_git;
mod jobs;
mod packages;

use offlane_tests::cargo;

const VERSION: &str = env!("CARGO_PKG_VERSION");

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
