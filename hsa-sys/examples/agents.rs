//! Loads an HSA runtime, the system's or the library that is named, and prints its agents' names.

#![allow(unsafe_code)]

use std::ffi::CStr;

use hsa_sys::*;

unsafe extern "C" fn print_name(agent: hsa_agent_t, api: *mut c_void) -> hsa_status_t {
    let mut name = [0_u8; 65];
    // SAFETY: the data is the table, and a name has at most 64 bytes.
    let status = unsafe {
        ((*api.cast::<Api>()).hsa_agent_get_info)(
            agent,
            HSA_AGENT_INFO_NAME,
            name.as_mut_ptr().cast(),
        )
    };
    println!("{}", CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy());
    status
}

fn main() -> Result<(), String> {
    let library = std::env::args_os().nth(1).unwrap_or(LIBRARY.into());
    let check = |function, status| match status {
        HSA_STATUS_SUCCESS => Ok(()),
        _ => Err(format!("{function} returned {status:#x}")),
    };
    // SAFETY: the user has named an HSA runtime, and the callback gets the data that it expects.
    unsafe {
        let mut api = Api::load(library).map_err(|error| error.to_string())?;
        check("hsa_init", (api.hsa_init)())?;
        check(
            "hsa_iterate_agents",
            (api.hsa_iterate_agents)(Some(print_name), (&raw mut api).cast()),
        )?;
        check("hsa_shut_down", (api.hsa_shut_down)())
    }
}
