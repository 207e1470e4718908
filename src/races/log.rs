//! What a kernel's code writes down about each of its accesses.

use crate::span::Span;
use crate::trace::Operation;

/// The rewriter's code stores these fields.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Logged {
    pub address: u64,
    /// What the first bytes held before, up to eight of them.
    pub previous: u64,
    /// From the start of the image's code.
    pub instruction: u32,
    pub shape: Shape,
}

/// An access's size, above a byte of flags.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(transparent)]
pub struct Shape(pub u32);

impl Shape {
    pub const READS: u8 = 1;
    pub const WRITES: u8 = 1 << 1;
    pub const ATOMIC: u8 = 1 << 2;
    /// It stores a value that the compiler knew.
    pub const CONSTANT: u8 = 1 << 3;
    /// It is an atomic whose old value the thread gets to see.
    pub const ACQUIRES: u8 = 1 << 4;
    /// It is a library's or a string instruction's, so its previous value is not known.
    pub const BULK: u8 = 1 << 5;
    const LARGEST: u64 = (u32::MAX >> u8::BITS) as u64;

    pub fn new(operation: Operation, size: u64) -> Self {
        Self((size.min(Self::LARGEST) as u32) << u8::BITS)
            .with(Self::READS, operation.reads())
            .with(Self::WRITES, operation.writes())
    }

    pub fn with(self, flag: u8, is_set: bool) -> Self {
        Self(self.0 | u32::from(if is_set { flag } else { 0 }))
    }

    pub fn flags(self) -> u8 {
        self.0 as u8
    }

    pub fn has(self, flag: u8) -> bool {
        self.flags() & flag != 0
    }

    pub fn size(self) -> u64 {
        (self.0 >> u8::BITS).into()
    }
}

impl Logged {
    pub fn span(&self) -> Span {
        Span::sized(self.address, self.shape.size())
    }
}

/// Whether a thread only looks at the same few values over and over, and so waits for another.
pub fn is_spinning(batch: &[Logged]) -> bool {
    const MOST_ADDRESSES: usize = 16;
    let mut seen: Vec<&Logged> = Vec::new();
    for access in batch {
        match seen.iter().find(|it| it.address == access.address) {
            // A waiter may count its turns, but not with an atomic.
            Some(earlier)
                if earlier.previous == access.previous || !access.shape.has(Shape::ATOMIC) => {}
            None if seen.len() < MOST_ADDRESSES => seen.push(access),
            _ => return false,
        }
    }
    true
}
