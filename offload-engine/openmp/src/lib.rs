//! A libomptarget whose devices are processes, for programs that clang builds with
//! `-fopenmp-targets=x86_64-pc-linux-gnu`.
//!
//! The compiler's calls arrive in `api`. Each becomes a list of `item`s for a `device`, which maps
//! them in its `data` environment and runs a kernel from an `image` in its `target` process. The
//! same code is also linked as that process's executable, which starts in `serve`.

mod api;
mod bindings;
mod block;
mod check;
mod data;
mod descriptors;
mod device;
mod error;
mod fatal;
mod identity;
mod image;
mod indirect;
mod info;
mod input_and_directory;
mod item;
mod libomp;
mod mapper;
mod observer;
mod registration;
mod runtime;
mod serve;
mod shared;
mod source;
mod target;
mod teams;
mod transfer;
mod unified;
