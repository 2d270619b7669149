//! Carries TCP streams between processes on one host over a shared region.
