//! Translation and execution, with a buffer, LDS and private memory to reach for.

#![cfg_attr(fuzzing, no_main)]

offlane_fuzz::target!(offlane_fuzz::kernel);
