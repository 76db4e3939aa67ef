//! The vector instructions, each in its AVX2 and its AVX-512 form.

use iced_x86::Code::{self, *};

use super::Isa;
use crate::ir::Scalar;

/// An instruction of AVX2 and of AVX-512. `INVALID` stands where one lacks it.
#[derive(Clone, Copy)]
pub struct Op(pub Code, pub Code);

impl Op {
    pub fn code(self, isa: Isa) -> Code {
        if isa == Isa::Avx2 { self.0 } else { self.1 }
    }

    pub fn is_in(self, isa: Isa) -> bool {
        self.code(isa) != INVALID
    }
}

/// An instruction for lanes of 32 bits and of 64.
#[derive(Clone, Copy)]
pub struct BySize([Op; 2]);

impl BySize {
    pub fn of(self, ty: Scalar) -> Op {
        self.0[usize::from(ty.bytes() == 8)]
    }
}

// Moves.
pub const LOAD: Op = Op(VEX_Vmovups_ymm_ymmm256, EVEX_Vmovups_zmm_k1z_zmmm512);
pub const STORE: Op = Op(VEX_Vmovups_ymmm256_ymm, EVEX_Vmovups_zmmm512_k1z_zmm);
pub const STREAM: Op = Op(VEX_Vmovntps_m256_ymm, EVEX_Vmovntps_m512_zmm);
pub const EXTRACT_HALF: Op = Op(VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8);
pub const LOAD_HALF: Op = Op(INVALID, EVEX_Vmovups_ymm_k1z_ymmm256);
pub const SHUFFLE_BLOCKS: Op = Op(INVALID, EVEX_Vshuff32x4_zmm_k1z_zmm_zmmm512b32_imm8);
pub const F32_TO_F16: Op = Op(VEX_Vcvtps2ph_xmmm128_ymm_imm8, EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae);
/// The low 1, 2, 4, 8 or 16 bytes. The first two take a register to insert into, and a position.
pub const LOAD_LOW: [Op; 5] = [
    Op(VEX_Vpinsrb_xmm_xmm_r32m8_imm8, EVEX_Vpinsrb_xmm_xmm_r32m8_imm8),
    Op(VEX_Vpinsrw_xmm_xmm_r32m16_imm8, EVEX_Vpinsrw_xmm_xmm_r32m16_imm8),
    Op(VEX_Vmovd_xmm_rm32, EVEX_Vmovd_xmm_rm32),
    Op(VEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64),
    Op(VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_xmm_k1z_xmmm128),
];
/// As [`LOAD_LOW`]. The first two take a position.
pub const STORE_LOW: [Op; 5] = [
    Op(VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8),
    Op(VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8),
    Op(VEX_Vmovd_rm32_xmm, EVEX_Vmovd_rm32_xmm),
    Op(VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm),
    Op(VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_xmmm128_k1z_xmm),
];

// Floats.
pub const ADD_FLOAT: BySize = BySize([
    Op(VEX_Vaddps_ymm_ymm_ymmm256, EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er),
    Op(VEX_Vaddpd_ymm_ymm_ymmm256, EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er),
]);
pub const SUB_FLOAT: BySize = BySize([
    Op(VEX_Vsubps_ymm_ymm_ymmm256, EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er),
    Op(VEX_Vsubpd_ymm_ymm_ymmm256, EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er),
]);
pub const MUL_FLOAT: BySize = BySize([
    Op(VEX_Vmulps_ymm_ymm_ymmm256, EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er),
    Op(VEX_Vmulpd_ymm_ymm_ymmm256, EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er),
]);
pub const DIV_FLOAT: BySize = BySize([
    Op(VEX_Vdivps_ymm_ymm_ymmm256, EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er),
    Op(VEX_Vdivpd_ymm_ymm_ymmm256, EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er),
]);
pub const MIN_FLOAT: BySize = BySize([
    Op(VEX_Vminps_ymm_ymm_ymmm256, EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae),
    Op(VEX_Vminpd_ymm_ymm_ymmm256, EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae),
]);
pub const MAX_FLOAT: BySize = BySize([
    Op(VEX_Vmaxps_ymm_ymm_ymmm256, EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae),
    Op(VEX_Vmaxpd_ymm_ymm_ymmm256, EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae),
]);
pub const SCALE: BySize = BySize([
    Op(INVALID, EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er),
    Op(INVALID, EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er),
]);
pub const SQRT: BySize = BySize([
    Op(VEX_Vsqrtps_ymm_ymmm256, EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er),
    Op(VEX_Vsqrtpd_ymm_ymmm256, EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er),
]);
pub const ROUND: BySize = BySize([
    Op(VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae),
    Op(VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae),
]);
pub const COMPARE_FLOAT: BySize = BySize([
    Op(VEX_Vcmpps_ymm_ymm_ymmm256_imm8, EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae),
    Op(VEX_Vcmppd_ymm_ymm_ymmm256_imm8, EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae),
]);

// Integers and bits.
pub const ADD: BySize = BySize([
    Op(VEX_Vpaddd_ymm_ymm_ymmm256, EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32),
    Op(VEX_Vpaddq_ymm_ymm_ymmm256, EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64),
]);
pub const SUB: BySize = BySize([
    Op(VEX_Vpsubd_ymm_ymm_ymmm256, EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32),
    Op(VEX_Vpsubq_ymm_ymm_ymmm256, EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64),
]);
pub const MUL: BySize = BySize([
    Op(VEX_Vpmulld_ymm_ymm_ymmm256, EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32),
    Op(INVALID, EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64),
]);
pub const MUL_LOW_HALVES: Op = Op(VEX_Vpmuludq_ymm_ymm_ymmm256, EVEX_Vpmuludq_zmm_k1z_zmm_zmmm512b64);
pub const ABS: BySize = BySize([
    Op(VEX_Vpabsd_ymm_ymmm256, EVEX_Vpabsd_zmm_k1z_zmmm512b32),
    Op(INVALID, EVEX_Vpabsq_zmm_k1z_zmmm512b64),
]);
pub const LEADING_ZEROS: BySize = BySize([
    Op(INVALID, EVEX_Vplzcntd_zmm_k1z_zmmm512b32),
    Op(INVALID, EVEX_Vplzcntq_zmm_k1z_zmmm512b64),
]);
pub const MIN_SIGNED: BySize = BySize([
    Op(VEX_Vpminsd_ymm_ymm_ymmm256, EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32),
    Op(INVALID, EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64),
]);
pub const MAX_SIGNED: BySize = BySize([
    Op(VEX_Vpmaxsd_ymm_ymm_ymmm256, EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32),
    Op(INVALID, EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64),
]);
pub const MIN_UNSIGNED: BySize = BySize([
    Op(VEX_Vpminud_ymm_ymm_ymmm256, EVEX_Vpminud_zmm_k1z_zmm_zmmm512b32),
    Op(INVALID, EVEX_Vpminuq_zmm_k1z_zmm_zmmm512b64),
]);
pub const MAX_UNSIGNED: BySize = BySize([
    Op(VEX_Vpmaxud_ymm_ymm_ymmm256, EVEX_Vpmaxud_zmm_k1z_zmm_zmmm512b32),
    Op(INVALID, EVEX_Vpmaxuq_zmm_k1z_zmm_zmmm512b64),
]);
pub const AND: Op = Op(VEX_Vpand_ymm_ymm_ymmm256, EVEX_Vpandd_zmm_k1z_zmm_zmmm512b32);
pub const OR: Op = Op(VEX_Vpor_ymm_ymm_ymmm256, EVEX_Vpord_zmm_k1z_zmm_zmmm512b32);
pub const XOR: Op = Op(VEX_Vpxor_ymm_ymm_ymmm256, EVEX_Vpxord_zmm_k1z_zmm_zmmm512b32);
pub const SHL: BySize = BySize([
    Op(VEX_Vpsllvd_ymm_ymm_ymmm256, EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32),
    Op(VEX_Vpsllvq_ymm_ymm_ymmm256, EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64),
]);
pub const SHR: BySize = BySize([
    Op(VEX_Vpsrlvd_ymm_ymm_ymmm256, EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32),
    Op(VEX_Vpsrlvq_ymm_ymm_ymmm256, EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64),
]);
pub const SAR: BySize = BySize([
    Op(VEX_Vpsravd_ymm_ymm_ymmm256, EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32),
    Op(INVALID, EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64),
]);
pub const SHL_BY: BySize = BySize([
    Op(VEX_Vpslld_ymm_ymm_imm8, EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8),
    Op(VEX_Vpsllq_ymm_ymm_imm8, EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8),
]);
pub const SHR_BY: BySize = BySize([
    Op(VEX_Vpsrld_ymm_ymm_imm8, EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8),
    Op(VEX_Vpsrlq_ymm_ymm_imm8, EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8),
]);
pub const SAR_BY: BySize = BySize([
    Op(VEX_Vpsrad_ymm_ymm_imm8, EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8),
    Op(INVALID, EVEX_Vpsraq_zmm_k1z_zmmm512b64_imm8),
]);
pub const EQUAL: BySize = BySize([
    Op(VEX_Vpcmpeqd_ymm_ymm_ymmm256, EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32),
    Op(VEX_Vpcmpeqq_ymm_ymm_ymmm256, EVEX_Vpcmpeqq_kr_k1_zmm_zmmm512b64),
]);
pub const GREATER: BySize = BySize([
    Op(VEX_Vpcmpgtd_ymm_ymm_ymmm256, EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32),
    Op(VEX_Vpcmpgtq_ymm_ymm_ymmm256, EVEX_Vpcmpgtq_kr_k1_zmm_zmmm512b64),
]);
pub const COMPARE_SIGNED: BySize = BySize([
    Op(INVALID, EVEX_Vpcmpd_kr_k1_zmm_zmmm512b32_imm8),
    Op(INVALID, EVEX_Vpcmpq_kr_k1_zmm_zmmm512b64_imm8),
]);
pub const COMPARE_UNSIGNED: BySize = BySize([
    Op(INVALID, EVEX_Vpcmpud_kr_k1_zmm_zmmm512b32_imm8),
    Op(INVALID, EVEX_Vpcmpuq_kr_k1_zmm_zmmm512b64_imm8),
]);
pub const BLEND: BySize = BySize([
    Op(VEX_Vblendvps_ymm_ymm_ymmm256_ymm, EVEX_Vblendmps_zmm_k1z_zmm_zmmm512b32),
    Op(VEX_Vblendvpd_ymm_ymm_ymmm256_ymm, EVEX_Vblendmpd_zmm_k1z_zmm_zmmm512b64),
]);

// Conversions.
pub const FROM_SIGNED: BySize = BySize([
    Op(VEX_Vcvtdq2ps_ymm_ymmm256, EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er),
    Op(INVALID, EVEX_Vcvtqq2pd_zmm_k1z_zmmm512b64_er),
]);
pub const FROM_UNSIGNED: BySize = BySize([
    Op(INVALID, EVEX_Vcvtudq2ps_zmm_k1z_zmmm512b32_er),
    Op(INVALID, EVEX_Vcvtuqq2pd_zmm_k1z_zmmm512b64_er),
]);
pub const TO_SIGNED: BySize = BySize([
    Op(VEX_Vcvttps2dq_ymm_ymmm256, EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae),
    Op(INVALID, EVEX_Vcvttpd2qq_zmm_k1z_zmmm512b64_sae),
]);
pub const TO_UNSIGNED: BySize = BySize([
    Op(INVALID, EVEX_Vcvttps2udq_zmm_k1z_zmmm512b32_sae),
    Op(INVALID, EVEX_Vcvttpd2uqq_zmm_k1z_zmmm512b64_sae),
]);
pub const I32_TO_F64: Op = Op(VEX_Vcvtdq2pd_ymm_xmmm128, EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er);
pub const F32_TO_F64: Op = Op(VEX_Vcvtps2pd_ymm_xmmm128, EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae);
pub const F16_TO_F32: Op = Op(VEX_Vcvtph2ps_ymm_xmmm128, EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae);
pub const F64_TO_F32: Op = Op(VEX_Vcvtpd2ps_xmm_ymmm256, EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er);
pub const I64_TO_F32: Op = Op(INVALID, EVEX_Vcvtqq2ps_ymm_k1z_zmmm512b64_er);
pub const U64_TO_F32: Op = Op(INVALID, EVEX_Vcvtuqq2ps_ymm_k1z_zmmm512b64_er);
pub const I32_TO_I64: Op = Op(VEX_Vpmovsxdq_ymm_xmmm128, EVEX_Vpmovsxdq_zmm_k1z_ymmm256);
pub const U32_TO_U64: Op = Op(VEX_Vpmovzxdq_ymm_xmmm128, EVEX_Vpmovzxdq_zmm_k1z_ymmm256);
pub const U16_TO_U32: Op = Op(VEX_Vpmovzxwd_ymm_xmmm128, EVEX_Vpmovzxwd_zmm_k1z_ymmm256);
pub const U8_TO_U32: Op = Op(VEX_Vpmovzxbd_ymm_xmmm64, EVEX_Vpmovzxbd_zmm_k1z_xmmm128);

// Shuffles.
pub const BROADCAST: BySize = BySize([
    Op(VEX_Vpbroadcastd_ymm_xmmm32, EVEX_Vpbroadcastd_zmm_k1z_xmmm32),
    Op(VEX_Vpbroadcastq_ymm_xmmm64, EVEX_Vpbroadcastq_zmm_k1z_xmmm64),
]);
pub const BROADCAST_GENERAL: BySize = BySize([
    Op(INVALID, EVEX_Vpbroadcastd_zmm_k1z_r32),
    Op(INVALID, EVEX_Vpbroadcastq_zmm_k1z_r64),
]);
pub const PERMUTE: Op = Op(VEX_Vpermd_ymm_ymm_ymmm256, EVEX_Vpermd_zmm_k1z_zmm_zmmm512b32);
pub const PERMUTE_TWO: Op = Op(INVALID, EVEX_Vpermi2d_zmm_k1z_zmm_zmmm512b32);
pub const BLEND_BY: Op = Op(VEX_Vpblendd_ymm_ymm_ymmm256_imm8, INVALID);
pub const INSERT_BLOCK: Op = Op(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8);
pub const INSERT_HALF: Op = Op(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8);
pub const ZIP_LOW: BySize = BySize([
    Op(VEX_Vunpcklps_ymm_ymm_ymmm256, EVEX_Vunpcklps_zmm_k1z_zmm_zmmm512b32),
    Op(VEX_Vunpcklpd_ymm_ymm_ymmm256, EVEX_Vunpcklpd_zmm_k1z_zmm_zmmm512b64),
]);
pub const ZIP_HIGH: BySize = BySize([
    Op(VEX_Vunpckhps_ymm_ymm_ymmm256, EVEX_Vunpckhps_zmm_k1z_zmm_zmmm512b32),
    Op(VEX_Vunpckhpd_ymm_ymm_ymmm256, EVEX_Vunpckhpd_zmm_k1z_zmm_zmmm512b64),
]);

// The low 16 bytes.
pub const ADD_BLOCK_FLOAT: BySize = BySize([
    Op(VEX_Vaddps_xmm_xmm_xmmm128, EVEX_Vaddps_xmm_k1z_xmm_xmmm128b32),
    Op(VEX_Vaddpd_xmm_xmm_xmmm128, EVEX_Vaddpd_xmm_k1z_xmm_xmmm128b64),
]);
/// For lanes of 1, 2, 4 and 8 bytes.
pub const ADD_BLOCK: [Op; 4] = [
    Op(VEX_Vpaddb_xmm_xmm_xmmm128, EVEX_Vpaddb_xmm_k1z_xmm_xmmm128),
    Op(VEX_Vpaddw_xmm_xmm_xmmm128, EVEX_Vpaddw_xmm_k1z_xmm_xmmm128),
    Op(VEX_Vpaddd_xmm_xmm_xmmm128, EVEX_Vpaddd_xmm_k1z_xmm_xmmm128b32),
    Op(VEX_Vpaddq_xmm_xmm_xmmm128, EVEX_Vpaddq_xmm_k1z_xmm_xmmm128b64),
];

/// `ab + c`, `-ab + c`, `ab - c` and `-ab - c`, each with its operands in the orders 132, 213, 231.
pub const FUSED: [[BySize; 3]; 4] = [
    [
        BySize([
            Op(VEX_Vfmadd132ps_ymm_ymm_ymmm256, EVEX_Vfmadd132ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfmadd132pd_ymm_ymm_ymmm256, EVEX_Vfmadd132pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
        BySize([
            Op(VEX_Vfmadd213ps_ymm_ymm_ymmm256, EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfmadd213pd_ymm_ymm_ymmm256, EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
        BySize([
            Op(VEX_Vfmadd231ps_ymm_ymm_ymmm256, EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfmadd231pd_ymm_ymm_ymmm256, EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
    ],
    [
        BySize([
            Op(VEX_Vfnmadd132ps_ymm_ymm_ymmm256, EVEX_Vfnmadd132ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfnmadd132pd_ymm_ymm_ymmm256, EVEX_Vfnmadd132pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
        BySize([
            Op(VEX_Vfnmadd213ps_ymm_ymm_ymmm256, EVEX_Vfnmadd213ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfnmadd213pd_ymm_ymm_ymmm256, EVEX_Vfnmadd213pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
        BySize([
            Op(VEX_Vfnmadd231ps_ymm_ymm_ymmm256, EVEX_Vfnmadd231ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfnmadd231pd_ymm_ymm_ymmm256, EVEX_Vfnmadd231pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
    ],
    [
        BySize([
            Op(VEX_Vfmsub132ps_ymm_ymm_ymmm256, EVEX_Vfmsub132ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfmsub132pd_ymm_ymm_ymmm256, EVEX_Vfmsub132pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
        BySize([
            Op(VEX_Vfmsub213ps_ymm_ymm_ymmm256, EVEX_Vfmsub213ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfmsub213pd_ymm_ymm_ymmm256, EVEX_Vfmsub213pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
        BySize([
            Op(VEX_Vfmsub231ps_ymm_ymm_ymmm256, EVEX_Vfmsub231ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfmsub231pd_ymm_ymm_ymmm256, EVEX_Vfmsub231pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
    ],
    [
        BySize([
            Op(VEX_Vfnmsub132ps_ymm_ymm_ymmm256, EVEX_Vfnmsub132ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfnmsub132pd_ymm_ymm_ymmm256, EVEX_Vfnmsub132pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
        BySize([
            Op(VEX_Vfnmsub213ps_ymm_ymm_ymmm256, EVEX_Vfnmsub213ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfnmsub213pd_ymm_ymm_ymmm256, EVEX_Vfnmsub213pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
        BySize([
            Op(VEX_Vfnmsub231ps_ymm_ymm_ymmm256, EVEX_Vfnmsub231ps_zmm_k1z_zmm_zmmm512b32_er),
            Op(VEX_Vfnmsub231pd_ymm_ymm_ymmm256, EVEX_Vfnmsub231pd_zmm_k1z_zmm_zmmm512b64_er),
        ]),
    ],
];
