//! What an instruction does with its sources.

use iced_x86::Mnemonic::*;
use iced_x86::{Instruction, Mnemonic, OpKind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// Passes them on as they are.
    Moves,
    /// Passes on some of their parts, or joins them.
    Rearranges,
    /// Passes on one of them, or some of their bits, depending on other data.
    Selects,
    Computes,
}

/// A smaller left shift multiplies, and a larger one puts a member in its place.
const SMALLEST_PLACING_SHIFT: u64 = 8;

impl Role {
    pub fn of(instruction: &Instruction) -> Self {
        match instruction.mnemonic() {
            Pslld | Pslldq | Psllq | Psllw | Shl | Vpslld | Vpslldq | Vpsllq | Vpsllvd
            | Vpsllvq | Vpsllvw | Vpsllw => of_left_shift(instruction),
            // This is how an absolute value is taken.
            Andpd | Andps | Vandpd | Vandps if instruction.is_ip_rel_memory_operand() => {
                Self::Computes
            }
            _ if instruction.is_vsib() => Self::Moves,
            mnemonic if moves(mnemonic) || moves_what_a_mask_picks(mnemonic) => Self::Moves,
            mnemonic if selects(mnemonic) => Self::Selects,
            mnemonic if rearranges(mnemonic) => Self::Rearranges,
            _ => Self::Computes,
        }
    }
}

fn of_left_shift(shift: &Instruction) -> Role {
    let last = shift.op_count() - 1;
    if shift.op_kind(last) == OpKind::Immediate8 && shift.immediate(last) >= SMALLEST_PLACING_SHIFT
    {
        Role::Rearranges
    } else {
        Role::Computes
    }
}

/// Whether it treats every element of a vector alike.
pub fn is_elementwise(instruction: &Instruction) -> bool {
    let size = instruction.memory_size();
    size.is_packed() || size.is_broadcast()
}

/// These take the rest of their result from another register only because they have to.
#[rustfmt::skip]
pub fn takes_only_its_last_operand(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(),
        Cvtsd2ss | Cvtsi2sd | Cvtsi2ss | Cvtss2sd | Movhlps | Movsd | Movss | Rcpss | Roundsd
        | Roundss | Rsqrtss | Sqrtsd | Sqrtss | Vcvtsd2ss | Vcvtsi2sd | Vcvtsi2ss | Vcvtss2sd
        | Vcvtusi2sd | Vcvtusi2ss | Vmovhlps | Vmovsd | Vmovss | Vrcpss | Vrndscalesd | Vrndscaless
        | Vroundsd | Vroundss | Vrsqrtss | Vsqrtsd | Vsqrtss | Vcvtsi2sh | Vcvtusi2sh | Vrcpsh
        | Vrndscalesh | Vrsqrtsh | Vsqrtsh)
}

#[rustfmt::skip]
fn moves(mnemonic: Mnemonic) -> bool {
    matches!(mnemonic,
        Cdqe | Cwde | Fld | Fst | Fstp | Kmovb | Kmovd | Kmovq | Kmovw | Lddqu | Mov | Movapd
        | Movaps | Movbe | Movd | Movdqa | Movdqu | Movmskpd | Movmskps | Movntdq | Movntdqa
        | Movnti | Movntpd | Movntps | Movq | Movsb | Movsd | Movsq | Movss | Movsw | Movsx | Movsxd
        | Movupd | Movups | Movzx | Pop | Push | Vlddqu | Vmovapd | Vmovaps | Vmovd | Vmovdqa
        | Vmovdqa32 | Vmovdqa64 | Vmovdqu | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 | Vmovdqu8 | Vmovmskpd
        | Vmovmskps | Vmovntdq | Vmovntdqa | Vmovntpd | Vmovntps | Vmovq | Vmovsd | Vmovss | Vmovupd
        | Vmovups | Xchg | Vmovsh | Vmovw)
}

#[rustfmt::skip]
fn moves_what_a_mask_picks(mnemonic: Mnemonic) -> bool {
    matches!(mnemonic,
        Maskmovdqu | Vcompresspd | Vcompressps | Vexpandpd | Vexpandps | Vmaskmovdqu | Vmaskmovpd
        | Vmaskmovps | Vpcompressb | Vpcompressd | Vpcompressq | Vpcompressw | Vpexpandb | Vpexpandd
        | Vpexpandq | Vpexpandw | Vpmaskmovd | Vpmaskmovq)
}

#[rustfmt::skip]
fn selects(mnemonic: Mnemonic) -> bool {
    matches!(mnemonic,
        And | Andn | Andnpd | Andnps | Andpd | Andps | Blendpd | Blendps | Blendvpd | Blendvps
        | Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovg | Cmovge | Cmovl | Cmovle | Cmovne
        | Cmovno | Cmovnp | Cmovns | Cmovo | Cmovp | Cmovs | Fcmovb | Fcmovbe | Fcmove | Fcmovnb
        | Fcmovnbe | Fcmovne | Fcmovnu | Fcmovu | Kandb | Kandd | Kandnb | Kandnd | Kandnq | Kandnw
        | Kandq | Kandw | Pand | Pandn | Pblendvb | Pblendw | Vandnpd | Vandnps | Vandpd | Vandps
        | Vblendmpd | Vblendmps | Vblendpd | Vblendps | Vblendvpd | Vblendvps | Vpand | Vpandd
        | Vpandn | Vpandnd | Vpandnq | Vpandq | Vpblendd | Vpblendmb | Vpblendmd | Vpblendmq
        | Vpblendmw | Vpblendvb | Vpblendw | Vpternlogd | Vpternlogq)
}

#[rustfmt::skip]
fn rearranges(mnemonic: Mnemonic) -> bool {
    matches!(mnemonic,
        Bextr | Bswap | Extractps | Insertps | Kunpckbw | Kunpckdq | Kunpckwd | Movddup | Movhlps
        | Movhpd | Movhps | Movlhps | Movlpd | Movlps | Movshdup | Movsldup | Or | Orpd | Orps
        | Packssdw | Packsswb | Packusdw | Packuswb | Palignr | Pextrb | Pextrd | Pextrq | Pextrw
        | Pinsrb | Pinsrd | Pinsrq | Pinsrw | Pmovmskb | Pmovsxbd | Pmovsxbq | Pmovsxbw | Pmovsxdq
        | Pmovsxwd | Pmovsxwq | Pmovzxbd | Pmovzxbq | Pmovzxbw | Pmovzxdq | Pmovzxwd | Pmovzxwq
        | Por | Pshufb | Pshufd | Pshufhw | Pshuflw | Psrld | Psrldq | Psrlq | Psrlw | Punpckhbw
        | Punpckhdq | Punpckhqdq | Punpckhwd | Punpcklbw | Punpckldq | Punpcklqdq | Punpcklwd | Rol
        | Ror | Rorx | Sar | Sarx | Shr | Shrd | Shrx | Shufpd | Shufps | Unpckhpd | Unpckhps
        | Unpcklpd | Unpcklps | Valignd | Valignq | Vbroadcastf128 | Vbroadcastf32x2
        | Vbroadcastf32x4 | Vbroadcastf32x8 | Vbroadcastf64x2 | Vbroadcastf64x4 | Vbroadcasti128
        | Vbroadcasti32x2 | Vbroadcasti32x4 | Vbroadcasti32x8 | Vbroadcasti64x2 | Vbroadcasti64x4
        | Vbroadcastsd | Vbroadcastss | Vextractf128 | Vextractf32x4 | Vextractf32x8 | Vextractf64x2
        | Vextractf64x4 | Vextracti128 | Vextracti32x4 | Vextracti32x8 | Vextracti64x2
        | Vextracti64x4 | Vextractps | Vinsertf128 | Vinsertf32x4 | Vinsertf32x8 | Vinsertf64x2
        | Vinsertf64x4 | Vinserti128 | Vinserti32x4 | Vinserti32x8 | Vinserti64x2 | Vinserti64x4
        | Vinsertps | Vmovddup | Vmovhlps | Vmovhpd | Vmovhps | Vmovlhps | Vmovlpd | Vmovlps
        | Vmovshdup | Vmovsldup | Vorpd | Vorps | Vpackssdw | Vpacksswb | Vpackusdw | Vpackuswb
        | Vpalignr | Vpbroadcastb | Vpbroadcastd | Vpbroadcastmb2q | Vpbroadcastmw2d | Vpbroadcastq
        | Vpbroadcastw | Vperm2f128 | Vperm2i128 | Vpermb | Vpermd | Vpermi2b | Vpermi2d | Vpermi2pd
        | Vpermi2ps | Vpermi2q | Vpermi2w | Vpermilpd | Vpermilps | Vpermpd | Vpermps | Vpermq
        | Vpermt2b | Vpermt2d | Vpermt2pd | Vpermt2ps | Vpermt2q | Vpermt2w | Vpermw | Vpextrb
        | Vpextrd | Vpextrq | Vpextrw | Vpinsrb | Vpinsrd | Vpinsrq | Vpinsrw | Vpmovb2m | Vpmovd2m
        | Vpmovdb | Vpmovdw | Vpmovm2b | Vpmovm2d | Vpmovm2q | Vpmovm2w | Vpmovmskb | Vpmovq2m
        | Vpmovqb | Vpmovqd | Vpmovqw | Vpmovsdb | Vpmovsdw | Vpmovsqb | Vpmovsqd | Vpmovsqw
        | Vpmovswb | Vpmovsxbd | Vpmovsxbq | Vpmovsxbw | Vpmovsxdq | Vpmovsxwd | Vpmovsxwq
        | Vpmovusdb | Vpmovusdw | Vpmovusqb | Vpmovusqd | Vpmovusqw | Vpmovuswb | Vpmovw2m | Vpmovwb
        | Vpmovzxbd | Vpmovzxbq | Vpmovzxbw | Vpmovzxdq | Vpmovzxwd | Vpmovzxwq | Vpor | Vpord
        | Vporq | Vprold | Vprolq | Vprolvd | Vprolvq | Vprord | Vprorq | Vprorvd | Vprorvq
        | Vpshrdd | Vpshrdq | Vpshrdvd | Vpshrdvq | Vpshrdvw | Vpshrdw | Vpshufb | Vpshufbitqmb
        | Vpshufd | Vpshufhw | Vpshuflw | Vpsrld | Vpsrldq | Vpsrlq | Vpsrlvd | Vpsrlvq | Vpsrlvw
        | Vpsrlw | Vpunpckhbw | Vpunpckhdq | Vpunpckhqdq | Vpunpckhwd | Vpunpcklbw | Vpunpckldq
        | Vpunpcklqdq | Vpunpcklwd | Vshuff32x4 | Vshuff64x2 | Vshufi32x4 | Vshufi64x2 | Vshufpd
        | Vshufps | Vunpckhpd | Vunpckhps | Vunpcklpd | Vunpcklps)
}
