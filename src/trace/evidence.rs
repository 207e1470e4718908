//! The evidence of deep mode. A record with a `thread` belongs to that thread's current construct.

use super::Code;
use crate::is_default;
use crate::span::Span;
use serde::{Deserialize, Serialize};

format_types! {
    /// A heap block that a construct is about to use for the first time.
    pub struct Block {
        pub span: Span,
    }

    /// The end of such a block.
    pub struct Freed {
        pub span: Span,
        /// The callers of `free`, innermost first; null if the block was only resized or lost sight of.
        pub stack: Option<Vec<Code>>,
    }

    /// The result of comparing a mapped range with its state at its last copy.
    pub struct Difference {
        /// 0 for the comparison at exit.
        pub thread: u32,
        pub device: i64,
        pub kind: DifferenceKind,
        /// The host range that was compared.
        pub span: Span,
        /// The number of bytes of that kind.
        pub bytes: u64,
        /// Their first and their longest runs.
        pub runs: Vec<Span>,
        /// For a `declare target` variable at exit: the launch after which they first differed.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub site: Option<u32>,
        /// For `host-newer` under `--sanitize`: a hash of where those bytes are, and of their values.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub hash: Option<u64>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum DifferenceKind {
        /// On entry: the host changed them, and the device does not have the change.
        HostNewer,
        /// On entry: nothing has ever been copied or written to them on the device.
        Unwritten,
        /// At the mapping's end: the device changed them, and the host does not have the change.
        DeviceNewer,
        /// At the mapping's end: the device never had any data in them, and the host has some.
        NeverSent,
        /// They reached the host still holding the fill pattern.
        UnwrittenCopied,
        /// Read as 32-bit numbers, they reached the host holding the fill pattern plus something small.
        Derived32Copied,
        /// The same, read as 64-bit numbers.
        Derived64Copied,
        /// After a kernel that uses this `declare target` variable, or on a GPU after any: the host
        /// has changed them, and the device still has what it had.
        Unsent,
        /// The same before the kernel, where the first of them belongs to a host address.
        UnsentPointer,
        /// After a kernel: it overwrote this sample of what was `host-newer` or `unwritten`.
        Overwritten,
        /// Before a data exit, under `--sanitize`: the host has changed none of them
        /// since their last copy.
        HostIntact,
        /// The same before a data exit of a mapping that was made without a copy: the host's bytes
        /// are as they were then.
        HostAsAtStart,
        #[serde(other)]
        Other,
    }

    /// A host address that a kernel receives and its device cannot reach.
    pub struct Pointer {
        pub thread: u32,
        /// The host address of the word that holds it; null for a kernel's argument.
        pub held_at: Option<u64>,
        pub value: u64,
        /// The word is attached, to what the host's pointer pointed to before it became `value`.
        pub moved: bool,
        /// The kernel changed the host's memory there.
        pub written: bool,
        /// `--sanitize` records an `access` if the kernel follows it.
        #[serde(default, skip_serializing_if = "is_default")]
        pub watched: bool,
    }

    /// The copies that a construct made in each direction.
    #[derive(Default)]
    pub struct Hashes {
        pub thread: u32,
        pub to: Vec<HashedCopy>,
        pub from: Vec<HashedCopy>,
    }

    /// A copy's host address, its size, and a 52-bit hash of its bytes.
    #[derive(Copy)]
    #[serde(from = "[u64; 3]", into = "[u64; 3]")]
    pub struct HashedCopy {
        pub span: Span,
        pub hash: u64,
    }
}

impl From<[u64; 3]> for HashedCopy {
    fn from([begin, size, hash]: [u64; 3]) -> Self {
        let span = Span::sized(begin, size);
        Self { span, hash }
    }
}

impl From<HashedCopy> for [u64; 3] {
    fn from(copy: HashedCopy) -> Self {
        [copy.span.begin, copy.span.len(), copy.hash]
    }
}

impl DifferenceKind {
    pub fn is_unsent(self) -> bool {
        matches!(self, Self::Unsent | Self::UnsentPointer)
    }
}

impl Pointer {
    /// Of each item, this many bytes are searched for pointers.
    pub const SEARCHED: u64 = 4096;
    /// For one launch.
    pub const MOST_FOLLOWED: usize = 32;
    /// So many mappings are searched for one launch.
    pub const MOST_MAPPINGS: usize = 1024;
}

impl Hashes {
    /// In each direction.
    pub const MOST: usize = 4096;
}

impl Difference {
    /// The `thread` of a comparison that belongs to no construct.
    pub const AT_EXIT: u32 = 0;
}
