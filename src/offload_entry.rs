//! The table in which a module lists its kernels, globals and requirements.

use crate::little_endian::{u16_at, u32_at, u64_at};
use crate::requires::Requirements;

/// How the symbol of every kernel begins.
pub const KERNEL_PREFIX: &str = "__omp_offloading_";

const LINK: u32 = 0x1;
const INDIRECT: u32 = 0x8;
const REQUIRES: u32 = 0x10;
/// It is there for the table by which kernels translate virtual calls, and is no variable.
const VTABLE: u32 = 0x20;

/// Each `name` is the address of a C string.
#[derive(Debug, PartialEq)]
pub enum OffloadEntry {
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
    /// A `declare target indirect` function, which a kernel may call by its host address.
    Indirect {
        address: u64,
    },
}

impl OffloadEntry {
    pub fn name_address(&self) -> Option<u64> {
        match *self {
            Self::Kernel { name, .. } | Self::Global { name, .. } => Some(name),
            Self::Requires(_) | Self::Indirect { .. } => None,
        }
    }
}

/// The size of an entry, and the offsets of its fields.
struct Layout {
    entry_size: usize,
    address: usize,
    name: usize,
    size: usize,
    flags: usize,
    /// Only its low half is read, which is all that the older layout has.
    data: usize,
    kind: Option<usize>,
}

/// Up to LLVM 19.
const PLAIN: Layout = Layout {
    entry_size: 32,
    address: 0,
    name: 8,
    size: 16,
    flags: 24,
    data: 28,
    kind: None,
};

const VERSIONED: Layout = Layout {
    entry_size: 56,
    kind: Some(10),
    flags: 12,
    address: 16,
    name: 24,
    size: 32,
    data: 40,
};

/// A versioned entry starts with a zero word and version 1. The zero word alone could also be the
/// null address of a plain `requires` entry.
const VERSIONED_START: [u8; 10] = [0, 0, 0, 0, 0, 0, 0, 0, 1, 0];
const KIND_OPENMP: u16 = 1;

/// Reads a table in either layout.
pub fn parse(table: &[u8]) -> impl Iterator<Item = OffloadEntry> {
    let is_versioned = table.len() >= VERSIONED.entry_size && table.starts_with(&VERSIONED_START);
    let layout = if is_versioned { &VERSIONED } else { &PLAIN };
    table
        .chunks_exact(layout.entry_size)
        .filter_map(|entry| layout.read(entry))
}

impl Layout {
    fn read(&self, entry: &[u8]) -> Option<OffloadEntry> {
        if let Some(kind) = self.kind
            && u16_at(entry, kind)? != KIND_OPENMP
        {
            return None;
        }
        let flags = u32_at(entry, self.flags)?;

        if flags & REQUIRES != 0 {
            let bits = u32_at(entry, self.data)?;
            return Some(OffloadEntry::Requires(Requirements(bits.into())));
        }
        if flags & VTABLE != 0 {
            return None;
        }
        let address = u64_at(entry, self.address)?;
        if flags & INDIRECT != 0 {
            return Some(OffloadEntry::Indirect { address });
        }
        let name = u64_at(entry, self.name)?;
        Some(match u64_at(entry, self.size)? {
            0 => OffloadEntry::Kernel {
                region: address,
                name,
            },
            size => OffloadEntry::Global {
                address,
                size,
                name,
                link: flags & LINK != 0,
            },
        })
    }
}
