//! Saying, once for each feature, that the emulated GPU lacks it.

use crate::status::tell_once;

/// For each feature: substrings of the names of its functions, and the name that its users know.
const FEATURES: [(&[&str], &str); 8] = [
    (&["_ext_image_"], "mipmaps"),
    (&["_interop_", "_amd_image_"], "memory shared with OpenGL or Vulkan"),
    (&["_dmabuf"], "exporting memory as a dma-buf"),
    (&["_ipc_signal_"], "HSA signals shared between processes"),
    (&["_ais_"], "direct transfers between files and GPU memory"),
    (&["_spm_"], "performance counters"),
    (&["_pcs_"], "PC sampling"),
    (&["_ext_program_"], "compiling HSAIL"),
];

/// Tells the user why a call of the HSA function with this name is about to fail.
pub fn tell_unsupported(function: &'static str) {
    match FEATURES.iter().find(|(parts, _)| parts.iter().any(|part| function.contains(part))) {
        Some((_, feature)) => tell_once(
            feature,
            format_args!("the emulated GPU does not support {feature}, so {function} fails"),
        ),
        None => tell_once(function, format_args!("the emulated GPU does not support {function}")),
    }
}
