//! The processor's flags, as a [`Machine`](super::machine::Machine) works them out.

use super::machine::{low_bytes, signed};
use iced_x86::ConditionCode;
use std::cmp::Ordering;

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Flags {
    zero: bool,
    sign: bool,
    carry: bool,
    overflow: bool,
    parity: bool,
}

impl Flags {
    pub fn of_value(value: u64, size: usize) -> Self {
        Self {
            zero: low_bytes(value, size) == 0,
            sign: signed(value, size) < 0,
            carry: false,
            overflow: false,
            parity: (value as u8).count_ones().is_multiple_of(2),
        }
    }

    /// With the sum or difference itself.
    pub fn of_sum(left: u64, right: u64, subtracts: bool, size: usize) -> (u64, Self) {
        let sign = if subtracts { -1 } else { 1 };
        let unsigned =
            i128::from(low_bytes(left, size)) + sign * i128::from(low_bytes(right, size));
        let with_sign = i128::from(signed(left, size)) + sign * i128::from(signed(right, size));
        let value = low_bytes(unsigned as u64, size);
        let flags = Self {
            carry: unsigned != value.into(),
            overflow: with_sign != signed(value, size).into(),
            ..Self::of_value(value, size)
        };
        (value, flags)
    }

    /// Of two real numbers.
    pub fn of_comparison(order: Option<Ordering>) -> Self {
        Self {
            zero: order.is_none_or(Ordering::is_eq),
            sign: false,
            carry: order.is_none_or(Ordering::is_lt),
            overflow: false,
            parity: order.is_none(),
        }
    }

    pub fn meet(self, condition: ConditionCode) -> Option<bool> {
        let is_less = self.sign != self.overflow;
        Some(match condition {
            ConditionCode::None => return None,
            ConditionCode::o => self.overflow,
            ConditionCode::no => !self.overflow,
            ConditionCode::b => self.carry,
            ConditionCode::ae => !self.carry,
            ConditionCode::e => self.zero,
            ConditionCode::ne => !self.zero,
            ConditionCode::be => self.carry || self.zero,
            ConditionCode::a => !self.carry && !self.zero,
            ConditionCode::s => self.sign,
            ConditionCode::ns => !self.sign,
            ConditionCode::p => self.parity,
            ConditionCode::np => !self.parity,
            ConditionCode::l => is_less,
            ConditionCode::ge => !is_less,
            ConditionCode::le => is_less || self.zero,
            ConditionCode::g => !is_less && !self.zero,
        })
    }
}
