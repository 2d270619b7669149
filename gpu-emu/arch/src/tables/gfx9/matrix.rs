//! CDNA's matrix instructions. The scaled forms, which follow a prefix that gives their scales, are
//! listed under their number plus 128.

use crate::number::NumberFormat::{self, *};
use crate::op::MatrixOp;
use crate::opcode::Opcode;
use crate::tables::row::rows;

const fn product(size: u8, k: u8, format: NumberFormat) -> MatrixOp {
    MatrixOp::new(size, k, format, format)
}

pub(super) const VOP3P: &[Opcode] = rows! { Vop3p:
    64 v_mfma_f32_32x32x1f32 if CDNA unless CDNA3 = product(32, 1, F32).blocks(2);
    65 v_mfma_f32_16x16x1f32 if CDNA unless CDNA3 = product(16, 1, F32).blocks(4);
    66 v_mfma_f32_4x4x1f32 if CDNA unless CDNA3 = product(4, 1, F32).blocks(16);
    68 v_mfma_f32_32x32x2f32 if CDNA unless CDNA3 = product(32, 2, F32);
    69 v_mfma_f32_16x16x4f32 if CDNA unless CDNA3 = product(16, 4, F32);
    72 v_mfma_f32_32x32x4f16 if CDNA unless CDNA3 = product(32, 4, F16).blocks(2);
    73 v_mfma_f32_16x16x4f16 if CDNA unless CDNA3 = product(16, 4, F16).blocks(4);
    74 v_mfma_f32_4x4x4f16 if CDNA unless CDNA3 = product(4, 4, F16).blocks(16);
    76 v_mfma_f32_32x32x8f16 if CDNA unless CDNA3 = product(32, 8, F16);
    77 v_mfma_f32_16x16x16f16 if CDNA unless CDNA3 = product(16, 16, F16);
    80 v_mfma_i32_32x32x4i8 if CDNA unless CDNA3 = product(32, 4, I8).blocks(2);
    81 v_mfma_i32_16x16x4i8 if CDNA unless CDNA3 = product(16, 4, I8).blocks(4);
    82 v_mfma_i32_4x4x4i8 if CDNA unless CDNA3 = product(4, 4, I8).blocks(16);
    84 v_mfma_i32_32x32x8i8 if CDNA unless CDNA3 = product(32, 8, I8);
    85 v_mfma_i32_16x16x16i8 if CDNA unless CDNA3 = product(16, 16, I8);
    104 v_mfma_f32_32x32x2bf16 if CDNA unless CDNA3 = product(32, 2, Bf16).blocks(2);
    105 v_mfma_f32_16x16x2bf16 if CDNA unless CDNA3 = product(16, 2, Bf16).blocks(4);
    107 v_mfma_f32_4x4x2bf16 if CDNA unless CDNA3 = product(4, 2, Bf16).blocks(16);
    108 v_mfma_f32_32x32x4bf16 if CDNA unless CDNA3 = product(32, 4, Bf16);
    109 v_mfma_f32_16x16x8bf16 if CDNA unless CDNA3 = product(16, 8, Bf16);

    99 v_mfma_f32_32x32x4bf16_1k if CDNA2 unless CDNA3 = product(32, 4, Bf16).blocks(2);
    100 v_mfma_f32_16x16x4bf16_1k if CDNA2 unless CDNA3 = product(16, 4, Bf16).blocks(4);
    101 v_mfma_f32_4x4x4bf16_1k if CDNA2 unless CDNA3 = product(4, 4, Bf16).blocks(16);
    102 v_mfma_f32_32x32x8bf16_1k if CDNA2 unless CDNA3 = product(32, 8, Bf16);
    103 v_mfma_f32_16x16x16bf16_1k if CDNA2 unless CDNA3 = product(16, 16, Bf16);
    110 v_mfma_f64_16x16x4f64 if CDNA2 unless CDNA3 = product(16, 4, F64);
    111 v_mfma_f64_4x4x4f64 if CDNA2 unless CDNA3 = product(4, 4, F64).blocks(4);

    64 v_mfma_f32_32x32x1_2b_f32 if CDNA3 = product(32, 1, F32).blocks(2);
    65 v_mfma_f32_16x16x1_4b_f32 if CDNA3 = product(16, 1, F32).blocks(4);
    66 v_mfma_f32_4x4x1_16b_f32 if CDNA3 = product(4, 1, F32).blocks(16);
    68 v_mfma_f32_32x32x2_f32 if CDNA3 = product(32, 2, F32);
    69 v_mfma_f32_16x16x4_f32 if CDNA3 = product(16, 4, F32);
    72 v_mfma_f32_32x32x4_2b_f16 if CDNA3 = product(32, 4, F16).blocks(2);
    73 v_mfma_f32_16x16x4_4b_f16 if CDNA3 = product(16, 4, F16).blocks(4);
    74 v_mfma_f32_4x4x4_16b_f16 if CDNA3 = product(4, 4, F16).blocks(16);
    76 v_mfma_f32_32x32x8_f16 if CDNA3 = product(32, 8, F16);
    77 v_mfma_f32_16x16x16_f16 if CDNA3 = product(16, 16, F16);
    80 v_mfma_i32_32x32x4_2b_i8 if CDNA3 = product(32, 4, I8).blocks(2);
    81 v_mfma_i32_16x16x4_4b_i8 if CDNA3 = product(16, 4, I8).blocks(4);
    82 v_mfma_i32_4x4x4_16b_i8 if CDNA3 = product(4, 4, I8).blocks(16);
    86 v_mfma_i32_32x32x16_i8 if CDNA3 = product(32, 16, I8);
    87 v_mfma_i32_16x16x32_i8 if CDNA3 = product(16, 32, I8);
    93 v_mfma_f32_32x32x4_2b_bf16 if CDNA3 = product(32, 4, Bf16).blocks(2);
    94 v_mfma_f32_16x16x4_4b_bf16 if CDNA3 = product(16, 4, Bf16).blocks(4);
    95 v_mfma_f32_4x4x4_16b_bf16 if CDNA3 = product(4, 4, Bf16).blocks(16);
    96 v_mfma_f32_32x32x8_bf16 if CDNA3 = product(32, 8, Bf16);
    97 v_mfma_f32_16x16x16_bf16 if CDNA3 = product(16, 16, Bf16);
    98 v_smfmac_f32_16x16x32_f16 if CDNA3 = product(16, 32, F16).sparse();
    100 v_smfmac_f32_32x32x16_f16 if CDNA3 = product(32, 16, F16).sparse();
    102 v_smfmac_f32_16x16x32_bf16 if CDNA3 = product(16, 32, Bf16).sparse();
    104 v_smfmac_f32_32x32x16_bf16 if CDNA3 = product(32, 16, Bf16).sparse();
    106 v_smfmac_i32_16x16x64_i8 if CDNA3 = product(16, 64, I8).sparse();
    108 v_smfmac_i32_32x32x32_i8 if CDNA3 = product(32, 32, I8).sparse();
    110 v_mfma_f64_16x16x4_f64 if CDNA3 = product(16, 4, F64);
    111 v_mfma_f64_4x4x4_4b_f64 if CDNA3 = product(4, 4, F64).blocks(4);

    62 v_mfma_f32_16x16x8_xf32 if XF32 = product(16, 8, Xf32);
    63 v_mfma_f32_32x32x4_xf32 if XF32 = product(32, 4, Xf32);

    112 v_mfma_f32_16x16x32_bf8_bf8 if FP8 = MatrixOp::new(16, 32, Bf8, Bf8);
    113 v_mfma_f32_16x16x32_bf8_fp8 if FP8 = MatrixOp::new(16, 32, Bf8, Fp8);
    114 v_mfma_f32_16x16x32_fp8_bf8 if FP8 = MatrixOp::new(16, 32, Fp8, Bf8);
    115 v_mfma_f32_16x16x32_fp8_fp8 if FP8 = MatrixOp::new(16, 32, Fp8, Fp8);
    116 v_mfma_f32_32x32x16_bf8_bf8 if FP8 = MatrixOp::new(32, 16, Bf8, Bf8);
    117 v_mfma_f32_32x32x16_bf8_fp8 if FP8 = MatrixOp::new(32, 16, Bf8, Fp8);
    118 v_mfma_f32_32x32x16_fp8_bf8 if FP8 = MatrixOp::new(32, 16, Fp8, Bf8);
    119 v_mfma_f32_32x32x16_fp8_fp8 if FP8 = MatrixOp::new(32, 16, Fp8, Fp8);
    120 v_smfmac_f32_16x16x64_bf8_bf8 if FP8 = MatrixOp::new(16, 64, Bf8, Bf8).sparse();
    121 v_smfmac_f32_16x16x64_bf8_fp8 if FP8 = MatrixOp::new(16, 64, Bf8, Fp8).sparse();
    122 v_smfmac_f32_16x16x64_fp8_bf8 if FP8 = MatrixOp::new(16, 64, Fp8, Bf8).sparse();
    123 v_smfmac_f32_16x16x64_fp8_fp8 if FP8 = MatrixOp::new(16, 64, Fp8, Fp8).sparse();
    124 v_smfmac_f32_32x32x32_bf8_bf8 if FP8 = MatrixOp::new(32, 32, Bf8, Bf8).sparse();
    125 v_smfmac_f32_32x32x32_bf8_fp8 if FP8 = MatrixOp::new(32, 32, Bf8, Fp8).sparse();
    126 v_smfmac_f32_32x32x32_fp8_bf8 if FP8 = MatrixOp::new(32, 32, Fp8, Bf8).sparse();
    127 v_smfmac_f32_32x32x32_fp8_fp8 if FP8 = MatrixOp::new(32, 32, Fp8, Fp8).sparse();

    45 v_mfma_f32_16x16x128_f8f6f4 [CHOOSES_FORMATS] if CDNA4 = product(16, 128, Fp8);
    173 v_mfma_scale_f32_16x16x128_f8f6f4 [CHOOSES_FORMATS] if CDNA4 = product(16, 128, Fp8);
    46 v_mfma_f32_32x32x64_f8f6f4 [CHOOSES_FORMATS] if CDNA4 = product(32, 64, Fp8);
    174 v_mfma_scale_f32_32x32x64_f8f6f4 [CHOOSES_FORMATS] if CDNA4 = product(32, 64, Fp8);
    53 v_mfma_f32_16x16x32_bf16 if CDNA4 = product(16, 32, Bf16);
    54 v_mfma_i32_16x16x64_i8 if CDNA4 = product(16, 64, I8);
    55 v_mfma_f32_32x32x16_bf16 if CDNA4 = product(32, 16, Bf16);
    56 v_mfma_i32_32x32x32_i8 if CDNA4 = product(32, 32, I8);
    57 v_smfmac_f32_16x16x64_bf16 if CDNA4 = product(16, 64, Bf16).sparse();
    58 v_smfmac_i32_16x16x128_i8 if CDNA4 = product(16, 128, I8).sparse();
    59 v_smfmac_f32_16x16x128_bf8_bf8 if CDNA4 = MatrixOp::new(16, 128, Bf8, Bf8).sparse();
    60 v_smfmac_f32_16x16x128_bf8_fp8 if CDNA4 = MatrixOp::new(16, 128, Bf8, Fp8).sparse();
    61 v_smfmac_f32_16x16x128_fp8_bf8 if CDNA4 = MatrixOp::new(16, 128, Fp8, Bf8).sparse();
    67 v_smfmac_f32_16x16x128_fp8_fp8 if CDNA4 = MatrixOp::new(16, 128, Fp8, Fp8).sparse();
    70 v_smfmac_f32_32x32x32_bf16 if CDNA4 = product(32, 32, Bf16).sparse();
    71 v_smfmac_i32_32x32x64_i8 if CDNA4 = product(32, 64, I8).sparse();
    75 v_smfmac_f32_32x32x64_bf8_bf8 if CDNA4 = MatrixOp::new(32, 64, Bf8, Bf8).sparse();
    78 v_smfmac_f32_32x32x64_bf8_fp8 if CDNA4 = MatrixOp::new(32, 64, Bf8, Fp8).sparse();
    79 v_smfmac_f32_32x32x64_fp8_bf8 if CDNA4 = MatrixOp::new(32, 64, Fp8, Bf8).sparse();
    83 v_smfmac_f32_32x32x64_fp8_fp8 if CDNA4 = MatrixOp::new(32, 64, Fp8, Fp8).sparse();
    84 v_mfma_f32_16x16x32_f16 if CDNA4 = product(16, 32, F16);
    85 v_mfma_f32_32x32x16_f16 if CDNA4 = product(32, 16, F16);
    90 v_smfmac_f32_16x16x64_f16 if CDNA4 = product(16, 64, F16).sparse();
    91 v_smfmac_f32_32x32x32_f16 if CDNA4 = product(32, 32, F16).sparse();
};
