//! Any file: code objects, bundles, programs and archives. Seed it with real ones.

#![cfg_attr(fuzzing, no_main)]

offlane_fuzz::target!(offlane_fuzz::file);
