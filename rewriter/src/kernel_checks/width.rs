//! Marks are handled in the widest pieces that an operand divides into.

use iced_x86::Code;
use iced_x86::Register::{self, AL, AX, EAX, SPL};

/// The forms of each instruction for one width.
pub struct Width {
    pub bytes: u64,
    pub register: Register,
    pub load: Code,
    pub loaded: Register,
    pub and: Code,
    pub store: Code,
    pub or: Code,
    pub or_into: Code,
    pub compare: Code,
    pub increment: Code,
}

impl Width {
    pub fn of(size: u64, full: Register) -> Self {
        let number = full.number() as u32;
        // The high bytes of the first four registers come between the low ones.
        let low_byte = if number < 4 {
            AL + number
        } else {
            SPL + (number - 4)
        };
        match size.trailing_zeros() {
            0 => Self {
                bytes: 1,
                register: low_byte,
                load: Code::Movzx_r32_rm8,
                loaded: EAX + number,
                and: Code::And_r8_rm8,
                or: Code::Or_r8_rm8,
                or_into: Code::Or_rm8_r8,
                compare: Code::Cmp_r8_rm8,
                increment: Code::Inc_rm8,
                store: Code::Mov_rm8_r8,
            },
            1 => Self {
                bytes: 2,
                register: AX + number,
                load: Code::Movzx_r32_rm16,
                loaded: EAX + number,
                and: Code::And_r16_rm16,
                or: Code::Or_r16_rm16,
                or_into: Code::Or_rm16_r16,
                compare: Code::Cmp_r16_rm16,
                increment: Code::Inc_rm16,
                store: Code::Mov_rm16_r16,
            },
            2 => Self {
                bytes: 4,
                register: EAX + number,
                load: Code::Mov_r32_rm32,
                loaded: EAX + number,
                and: Code::And_r32_rm32,
                or: Code::Or_r32_rm32,
                or_into: Code::Or_rm32_r32,
                compare: Code::Cmp_r32_rm32,
                increment: Code::Inc_rm32,
                store: Code::Mov_rm32_r32,
            },
            _ => Self {
                bytes: 8,
                register: full,
                load: Code::Mov_r64_rm64,
                loaded: full,
                and: Code::And_r64_rm64,
                or: Code::Or_r64_rm64,
                or_into: Code::Or_rm64_r64,
                compare: Code::Cmp_r64_rm64,
                increment: Code::Inc_rm64,
                store: Code::Mov_rm64_r64,
            },
        }
    }
}
