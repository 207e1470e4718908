//! Copies between the host and devices. Every command totals them with this.

use super::replay::{Change, Process};
use omplens_core::model::Action;
use omplens_core::trace::Memcpy;
use serde::Serialize;
use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Traffic {
    pub bytes_to_device: u64,
    pub copies_to_device: u64,
    pub bytes_from_device: u64,
    pub copies_from_device: u64,
}

impl Traffic {
    /// Nothing, unless it is a copy.
    pub fn of(change: &Change) -> Self {
        Self::of_copy(
            change.span.len(),
            change.action == Action::CopiedIn,
            change.action == Action::CopiedOut,
        )
    }

    /// A copy between two devices counts in both directions.
    pub fn of_memcpy(process: &Process, copy: &Memcpy) -> Self {
        Self::of_copy(
            copy.size,
            process.offloads_to(copy.to_device.into()),
            process.offloads_to(copy.from_device.into()),
        )
    }

    fn of_copy(size: u64, is_to_device: bool, is_from_device: bool) -> Self {
        Self {
            bytes_to_device: if is_to_device { size } else { 0 },
            copies_to_device: is_to_device.into(),
            bytes_from_device: if is_from_device { size } else { 0 },
            copies_from_device: is_from_device.into(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes_to_device.saturating_add(self.bytes_from_device)
    }

    pub fn copies(&self) -> u64 {
        self.copies_to_device + self.copies_from_device
    }
}

/// A damaged trace can give any size, so the bytes saturate.
impl AddAssign for Traffic {
    fn add_assign(&mut self, other: Self) {
        self.bytes_to_device = self.bytes_to_device.saturating_add(other.bytes_to_device);
        self.bytes_from_device = self
            .bytes_from_device
            .saturating_add(other.bytes_from_device);
        self.copies_to_device += other.copies_to_device;
        self.copies_from_device += other.copies_from_device;
    }
}
