// A kernel that loads a wave's state (`Wave` in wave.rs), calls one case, and stores it again.
// The cases follow this text, CASE_SIZE bytes apart. They may use these registers, and keep them:
//   s[32:35] scratch descriptor    s[40:41] the state    s[42:43] its memory    v31 4 * lane
// Besides the state, they may change s[48:63] and v[20:29].

// On RDNA, no case has its memory in scratch.
IS_RDNA = .amdgcn.gfx_generation_number >= 10

.macro each_vector operation
  .irp r, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
    \operation v\r, 256*\r
  .endr
.endm
.macro load_vector register, place
  v_or_b32 v41, \place, v31
  global_load_dword \register, v41, s[40:41]
.endm
.macro store_vector register, place
  v_or_b32 v41, \place, v31
  global_store_dword v41, \register, s[40:41]
.endm

// Each lane's 32 bytes of memory lie at the same place in LDS, or at the start of its scratch.
.macro if_space space, otherwise
  s_cmp_eq_u32 s39, \space
  s_cbranch_scc0 \otherwise
.endm
.macro load_memory
  global_load_dwordx4 v[32:35], v40, s[42:43]
  global_load_dwordx4 v[36:39], v40, s[42:43] offset:16
  s_waitcnt 0
.endm
.macro store_memory
  s_waitcnt 0
  global_store_dwordx4 v40, v[32:35], s[42:43]
  global_store_dwordx4 v40, v[36:39], s[42:43] offset:16
.endm

.rodata
.p2align 6
.if IS_RDNA
.amdhsa_kernel harness
  .amdhsa_group_segment_fixed_size 2048
  .amdhsa_private_segment_fixed_size 32
  .amdhsa_kernarg_size 16
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_wavefront_size32 0
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_vgpr 42
  .amdhsa_next_free_sgpr 64
.end_amdhsa_kernel
.else
.amdhsa_kernel harness
  .amdhsa_group_segment_fixed_size 2048
  .amdhsa_private_segment_fixed_size 32
  .amdhsa_kernarg_size 16
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_user_sgpr_private_segment_buffer 1
  .amdhsa_user_sgpr_flat_scratch_init 1
  .amdhsa_system_sgpr_private_segment_wavefront_offset 1
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_next_free_vgpr 42
  .amdhsa_next_free_sgpr 64
.end_amdhsa_kernel
.endif

.amdgpu_metadata
amdhsa.version: [1, 1]
amdhsa.kernels:
  - .name: harness
    .symbol: harness.kd
    .kernarg_segment_size: 16
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 2048
    .private_segment_fixed_size: 32
    .wavefront_size: 64
    .sgpr_count: 70
    .vgpr_count: 42
    .max_flat_workgroup_size: 64
    .args:
      - { .name: waves, .offset: 0, .size: 8, .value_kind: global_buffer, .address_space: global }
      - { .name: case, .offset: 8, .size: 4, .value_kind: by_value }
      - { .name: space, .offset: 12, .size: 4, .value_kind: by_value }
.end_amdgpu_metadata

.text
.globl harness
.type harness, @function
.p2align 8
harness:
  .if IS_RDNA
    s_load_dwordx4 s[36:39], s[0:1], 0
    .if .amdgcn.gfx_generation_number >= 12
        s_mov_b32 s8, ttmp9
    .else
        s_mov_b32 s8, s2
    .endif
.else
    s_load_dwordx4 s[36:39], s[4:5], 0
  s_add_u32 flat_scratch_lo, s6, s9
  s_addc_u32 flat_scratch_hi, s7, 0
  s_add_u32 s32, s0, s9
  s_addc_u32 s33, s1, 0
  s_mov_b64 s[34:35], s[2:3]
.endif
  s_mul_i32 s8, s8, WAVE_SIZE
  s_waitcnt 0
  s_add_u32 s40, s36, s8
  s_addc_u32 s41, s37, 0
  s_add_u32 s42, s40, 11 * 256
  s_addc_u32 s43, s41, 0
  v_lshlrev_b32 v31, 2, v0
  v_lshlrev_b32 v40, 5, v0

  if_space 1, 1f
  load_memory
  ds_write_b128 v40, v[32:35]
  ds_write_b128 v40, v[36:39] offset:16
1:
  if_space 2, 2f
  load_memory
.if !IS_RDNA
  .irp r, 32, 33, 34, 35, 36, 37, 38, 39
    buffer_store_dword v\r, off, s[32:35], 0 offset:4*(\r-32)
  .endr
.endif
2:
  s_getpc_b64 s[44:45]
3:
  s_mul_i32 s38, s38, CASE_SIZE
  s_add_u32 s38, s38, cases - 3b
  s_add_u32 s44, s44, s38
  s_addc_u32 s45, s45, 0

  // The scalars travel as the lanes of v30.
  each_vector load_vector
  load_vector v30, 10*256
  s_waitcnt 0
  .irp r, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    v_readlane_b32 s\r, v30, \r
  .endr
  v_readlane_b32 vcc_lo, v30, 16
  v_readlane_b32 vcc_hi, v30, 17
  v_readlane_b32 s20, v30, 18
  v_readlane_b32 s21, v30, 19
  v_readlane_b32 s22, v30, 20
  v_readlane_b32 s23, v30, 21
  s_mov_b64 exec, s[20:21]
  s_mov_b32 m0, s22
  s_cmp_lg_u32 s23, 0

  s_swappc_b64 s[46:47], s[44:45]

  s_waitcnt 0
  s_cselect_b32 s23, 1, 0
  s_mov_b32 s22, m0
  s_mov_b64 s[20:21], exec
  s_mov_b64 exec, -1
  .irp r, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    v_writelane_b32 v30, s\r, \r
  .endr
  v_writelane_b32 v30, vcc_lo, 16
  v_writelane_b32 v30, vcc_hi, 17
  v_writelane_b32 v30, s20, 18
  v_writelane_b32 v30, s21, 19
  v_writelane_b32 v30, s22, 20
  v_writelane_b32 v30, s23, 21
  each_vector store_vector
  store_vector v30, 10*256

  if_space 1, 1f
  ds_read_b128 v[32:35], v40
  ds_read_b128 v[36:39], v40 offset:16
  store_memory
1:
  if_space 2, 2f
.if !IS_RDNA
  .irp r, 32, 33, 34, 35, 36, 37, 38, 39
    buffer_load_dword v\r, off, s[32:35], 0 offset:4*(\r-32)
  .endr
.endif
  store_memory
2:
  s_endpgm

cases:
