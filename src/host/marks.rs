//! What is wrong with each byte of the host's memory. `--sanitize` keeps one mark for each, and
//! nearly all are 0.
//!
//! Like a device's marks, they are handled eight to a word, so each constant has its bit in all
//! eight bytes.

use crate::device::marks::{self as device, EVERY_BYTE, any_bit};
use crate::shadow::PATTERN;

/// A kernel has written another value to its device copy. Without [`UNFETCHED`], that copy is gone.
pub const OUTDATED: u64 = EVERY_BYTE;
/// A kernel has written its device copy, and neither a copy nor the host's own write has followed.
pub const UNFETCHED: u64 = EVERY_BYTE << 1;
/// It was copied from device memory that nothing had written.
pub const UNSET: u64 = EVERY_BYTE << 2;
/// A copy has put the device's old value in place of the host's newer one.
pub const UNDONE: u64 = EVERY_BYTE << 3;
/// An unfinished `nowait` construct reads it.
pub const IN_USE: u64 = EVERY_BYTE << 4;
/// One writes it.
pub const IN_FLUX: u64 = EVERY_BYTE << 5;
/// Its page has not been looked at since the last kernel. Each live byte of a device block has this
/// bit in its own mark, so the host's accesses to those trap too.
pub const ARMED: u64 = device::VALID;
/// It has been fetched and not read. That is no fault, and only tells `history` who reads it.
pub const FETCHED: u64 = EVERY_BYTE << 7;

/// Reading it gives another value than one memory would.
pub const WRONG: u64 = OUTDATED | UNSET | UNDONE;
pub const BUSY: u64 = IN_USE | IN_FLUX;
/// These end with any write.
pub const OF_VALUE: u64 = WRONG | UNFETCHED | FETCHED;

pub const TRAPS_READ: u64 = ARMED | WRONG | IN_FLUX | FETCHED;
pub const TRAPS_WRITE: u64 = ARMED | BUSY;

/// All bits of each byte that has any.
pub fn whole_bytes(word: u64) -> u64 {
    any_bit(word) * u64::from(u8::MAX)
}

/// A bit in each byte whose newer value went with its mapping.
pub fn lost(word: u64) -> u64 {
    word & OUTDATED & !whole_bytes(word & UNFETCHED)
}

/// One word of a mapping, on both sides.
#[derive(Clone, Copy)]
pub struct Sides {
    pub host: u64,
    pub device: u64,
    pub device_marks: u64,
    /// The device's word is an address there, so it has to differ from the host's.
    pub is_device_address: bool,
}

impl Sides {
    fn differing(self) -> u64 {
        if self.is_device_address {
            0
        } else {
            whole_bytes(self.host ^ self.device)
        }
    }

    /// The host's marks, if it has not written the word since kernels have.
    pub fn after_kernels(self) -> u64 {
        let written = whole_bytes(self.device_marks & device::WRITTEN);
        written & (UNFETCHED | (OUTDATED & self.differing()))
    }

    /// The host's marks after a copy to it. `pattern` is what the word held when it was allocated. If
    /// `is_trusted`, nothing but kernels and this mapping's own copies have written the device's word.
    pub fn after_fetch(self, pattern: u64, is_trusted: bool) -> u64 {
        let is_valid = whole_bytes(self.device_marks & device::VALID);
        let mut unset = whole_bytes(device::unset(self.device_marks)) & is_valid;
        if (self.device ^ pattern) & unset != 0 {
            unset = 0;
        }
        let mut undone = 0;
        if is_trusted {
            undone = whole_bytes(self.device_marks & device::SENT) & self.differing();
        }
        (unset & UNSET) | (undone & UNDONE)
    }
}

/// What fresh device memory holds in the word at an address.
pub fn pattern_at(address: u64) -> u64 {
    let skipped = (address % PATTERN.len() as u64) as u32;
    u64::from_le_bytes(PATTERN).rotate_right(skipped * u8::BITS)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SENT: u64 = device::VALID | device::USABLE | device::SENT;
    const LOW_HALF: u64 = u32::MAX as u64;

    fn sides(host: u64, device: u64, device_marks: u64) -> Sides {
        Sides {
            host,
            device,
            device_marks,
            is_device_address: false,
        }
    }

    #[test]
    fn only_bytes_that_a_kernel_wrote_and_that_differ_are_outdated() {
        let low_half_written = device::after_write(SENT) & LOW_HALF | SENT & !LOW_HALF;
        let marks = sides(0, 0x0700_0000_0000_0700, low_half_written).after_kernels();
        assert_eq!(marks, UNFETCHED & LOW_HALF | OUTDATED & 0xff00);
        assert_eq!(lost(marks), 0);
        assert_eq!(lost(marks & !UNFETCHED), OUTDATED & 0xff00);
    }

    #[test]
    fn a_device_address_never_outdates_the_hosts_pointer() {
        let pointer = Sides {
            is_device_address: true,
            ..sides(1, 2, device::after_write(SENT))
        };
        assert_eq!(pointer.after_kernels(), UNFETCHED);
    }

    #[test]
    fn a_fetch_is_wrong_where_it_brings_nothing_or_the_hosts_own_past() {
        let pattern = pattern_at(3);
        assert_eq!(
            sides(0, pattern, device::VALID).after_fetch(pattern, true),
            UNSET
        );
        // A library has written it, and left no mark.
        assert_eq!(sides(0, 5, device::VALID).after_fetch(pattern, true), 0);
        assert_eq!(sides(6, 5, SENT).after_fetch(pattern, true), UNDONE & 0xff);
        assert_eq!(sides(6, 5, SENT).after_fetch(pattern, false), 0);
        assert_eq!(
            sides(6, 5, device::after_write(SENT)).after_fetch(pattern, true),
            0
        );
    }
}
