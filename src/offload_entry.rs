//! The table in which a module lists its kernels, globals and requirements.

use crate::requires::Requirements;

const LINK: u32 = 0x1;
const INDIRECT: u32 = 0x8;
const REQUIRES: u32 = 0x10;
const KIND_OPENMP: u64 = 1;

#[derive(Debug, PartialEq)]
pub enum OffloadEntry {
    /// `name` is the address of a C string.
    Kernel {
        region: u64,
        name: u64,
    },
    Global {
        address: u64,
        size: u64,
        name: u64,
        link: bool,
    },
    Requires(Requirements),
}

/// Reads a table in either layout: 32-byte entries up to LLVM 19, 56-byte entries since.
pub fn parse(table: &[u8]) -> impl Iterator<Item = OffloadEntry> {
    let versioned = table.len() >= 56 && field(table, 0, 8) == 0 && field(table, 8, 2) == 1;
    table
        .chunks_exact(if versioned { 56 } else { 32 })
        .filter_map(move |entry| {
            let read = |offset, size| field(entry, offset, size);
            let (address, name, size, flags, data) = match versioned {
                true if read(10, 2) != KIND_OPENMP => return None,
                true => (
                    read(16, 8),
                    read(24, 8),
                    read(32, 8),
                    read(12, 4) as u32,
                    read(40, 8),
                ),
                false => (
                    read(0, 8),
                    read(8, 8),
                    read(16, 8),
                    read(24, 4) as u32,
                    read(28, 4),
                ),
            };
            match size {
                _ if flags & INDIRECT != 0 => None,
                _ if flags & REQUIRES != 0 => Some(OffloadEntry::Requires(Requirements(data))),
                0 => Some(OffloadEntry::Kernel {
                    region: address,
                    name,
                }),
                _ => Some(OffloadEntry::Global {
                    address,
                    size,
                    name,
                    link: flags & LINK != 0,
                }),
            }
        })
}

fn field(entry: &[u8], offset: usize, size: usize) -> u64 {
    entry[offset..offset + size]
        .iter()
        .rev()
        .fold(0, |value, byte| value << 8 | u64::from(*byte))
}
