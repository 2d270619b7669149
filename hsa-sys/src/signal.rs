//! Signals: the 64-bit values that agents wait on.

use crate::*;

/// A signal. On AMD's runtime, the handle is the address of an [`amd_signal_t`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct hsa_signal_t {
    pub handle: u64,
}

/// Signals that are waited for together.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct hsa_signal_group_t {
    pub handle: u64,
}

/// What a signal holds.
pub type hsa_signal_value_t = i64;

/// A signal as device code sees it. In a doorbell, `value` holds the address of a register.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug, Default)]
pub struct amd_signal_t {
    pub kind: amd_signal_kind_t,
    pub value: i64,
    pub event_mailbox_ptr: u64,
    pub event_id: u32,
    pub reserved1: u32,
    pub start_ts: u64,
    pub end_ts: u64,
    pub queue_ptr: *mut amd_queue_t,
    pub reserved3: [u32; 2],
}

/// What an [`amd_signal_t`] is used for.
pub type amd_signal_kind_t = i64;
pub const AMD_SIGNAL_KIND_INVALID: amd_signal_kind_t = 0;
pub const AMD_SIGNAL_KIND_USER: amd_signal_kind_t = 1;
pub const AMD_SIGNAL_KIND_DOORBELL: amd_signal_kind_t = -1;
pub const AMD_SIGNAL_KIND_LEGACY_DOORBELL: amd_signal_kind_t = -2;

/// How a wait compares a signal with its operand.
pub type hsa_signal_condition_t = u32;
pub const HSA_SIGNAL_CONDITION_EQ: hsa_signal_condition_t = 0;
pub const HSA_SIGNAL_CONDITION_NE: hsa_signal_condition_t = 1;
pub const HSA_SIGNAL_CONDITION_LT: hsa_signal_condition_t = 2;
pub const HSA_SIGNAL_CONDITION_GTE: hsa_signal_condition_t = 3;

/// Whether a waiter would rather sleep or spin.
pub type hsa_wait_state_t = u32;
pub const HSA_WAIT_STATE_BLOCKED: hsa_wait_state_t = 0;
pub const HSA_WAIT_STATE_ACTIVE: hsa_wait_state_t = 1;

/// Bits for `hsa_amd_signal_create`.
pub type hsa_amd_signal_attribute_t = u64;
pub const HSA_AMD_SIGNAL_AMD_GPU_ONLY: hsa_amd_signal_attribute_t = 1;
pub const HSA_AMD_SIGNAL_IPC: hsa_amd_signal_attribute_t = 2;

/// Called when a signal meets a condition. It returns whether to go on watching.
pub type hsa_amd_signal_handler =
    Option<unsafe extern "C" fn(hsa_signal_value_t, *mut c_void) -> bool>;

/// When a kernel ran, in ticks of the system's clock.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct hsa_amd_profiling_dispatch_time_t {
    pub start: u64,
    pub end: u64,
}

/// When a copy ran, in ticks of the system's clock.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct hsa_amd_profiling_async_copy_time_t {
    pub start: u64,
    pub end: u64,
}
