//! What kernels did. A record with a `thread` belongs to that thread's current construct.

use super::Code;
use crate::bounds::ArrayBounds;
use crate::is_default;
use crate::span::Span;
use serde::{Deserialize, Serialize};

format_types! {
    /// From here on, the device's blocks are placed as on a GPU and its kernels are checked.
    pub struct Checked {
        pub device: i32,
    }

    /// From here on, `--realign` gives the device's new mappings their host addresses modulo 256.
    pub struct Realigned {
        pub device: i32,
    }

    /// A bad access by a kernel, written before it happens. Repeats are left out.
    pub struct Access {
        /// The thread that launched the kernel.
        pub thread: u32,
        pub fault: Fault,
        pub operation: Operation,
        /// From its first bad byte on.
        pub span: Span,
        /// It is a read whose result the code may throw away.
        #[serde(default, skip_serializing_if = "is_default")]
        pub may_be_ignored: bool,
        /// The instruction and its callers in the device image, each as if it were a call.
        pub stack: Vec<Code>,
        /// The library function that makes the access for the kernel.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub function: Option<String>,
        /// The device block that it touches, or the nearest one.
        pub block: Option<DeviceBlock>,
        /// The host's heap block that it touches, or of which `block` is a copy.
        pub heap_block: Option<Span>,
        /// The host has freed the heap block that it touches.
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_freed: bool,
        /// The instruction itself does arithmetic with the one number that it touches.
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_arithmetic: bool,
        /// The unset bytes of which a kernel has made those that it reads a copy.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub source: Option<Box<UnsetSource>>,
        /// The variable that it leaves, if that is no device block.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub variable: Option<Box<KernelVariable>>,
        /// The pointer that led there.
        pub pointer: Option<Provenance>,
        /// The array's bounds, if the launch has a Fortran descriptor for it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub array: Option<ArrayBounds>,
    }

    #[derive(Copy)]
    pub struct UnsetSource {
        pub block: DeviceBlock,
        /// The first of them that was seen to be copied.
        pub address: u64,
        pub copied_by: Code,
    }

    /// For the first time, a kernel has copied unset bytes to a block.
    pub struct UnsetCopied {
        pub thread: u32,
        pub block: DeviceBlock,
        /// They lie within this part of it.
        pub span: Span,
        pub source: UnsetSource,
    }

    /// A local array of a kernel, or a variable of its image that the runtime does not know.
    pub struct KernelVariable {
        /// A symbol's is mangled.
        pub name: String,
        pub span: Span,
        pub is_local: bool,
    }

    /// A heap block that the program has freed, and of which an entry names bytes.
    pub struct FreedMemory {
        pub thread: u32,
        pub span: Span,
    }

    #[derive(Copy, Eq, Hash)]
    #[serde(rename_all = "kebab-case")]
    pub enum Fault {
        OutOfBounds,
        HostMemory,
        Freed,
        OtherDevice,
        /// It uses bytes that nothing has copied or written.
        Unset,
        /// It reads bytes that the host has changed since their last copy.
        Stale,
        /// Its address is no multiple of its size, or of 8 for a vector. That may be meant.
        Misaligned,
        #[serde(other)]
        Other,
    }

    #[derive(Copy, Eq, Hash, Ord, PartialOrd)]
    #[serde(rename_all = "kebab-case")]
    pub enum Operation {
        Read,
        Write,
        /// A read and a write by one instruction.
        Update,
        Call,
    }

    #[derive(Copy)]
    pub struct DeviceBlock {
        pub device: i32,
        pub span: Span,
        /// The host address that corresponds to its start, if it is a mapping's.
        pub origin: Option<u64>,
    }

    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum Provenance {
        /// The index of an entry in the launch's list.
        Argument(u32),
        /// The host address of the word whose device copy holds it.
        HeldAt(u64),
    }

    /// What kernels did with a mapping, when it ends.
    #[derive(Default)]
    pub struct Usage {
        /// 0 for a mapping that outlives the program.
        pub thread: u32,
        pub device: i32,
        /// The mapping's first host address.
        pub begin: u64,
        /// A kernel read a byte that had been copied in.
        pub read_input: bool,
        /// A kernel wrote to it.
        pub wrote: bool,
        /// A kernel read back what a kernel had written.
        pub reread: bool,
        /// A copy fetched bytes that a kernel had written.
        pub returned_results: bool,
        /// A copy fetched bytes that were still as they had been sent.
        pub returned_input: bool,
        /// A copy fetched bytes that had no value.
        pub returned_unset: bool,
        /// Some bytes never got a value.
        #[serde(default, skip_serializing_if = "is_default")]
        pub left_unset: bool,
        /// At some launch, the host had changed bytes and not sent them.
        #[serde(default, skip_serializing_if = "is_default")]
        pub host_changed: bool,
        /// Code that is not checked may have used it too.
        #[serde(default, skip_serializing_if = "is_default")]
        pub lent: bool,
        /// The latest write, if some written bytes were neither read nor fetched afterwards.
        pub writer: Option<Writer>,
    }

    #[derive(Copy)]
    pub struct Writer {
        /// The launch's site.
        pub site: u32,
        pub code: Code,
    }

    /// An argument that a kernel takes as it is, and that is an address which its device cannot use.
    pub struct Argument {
        pub thread: u32,
        /// Its index in the launch's list.
        pub entry: u32,
        pub points_to: Whereabouts,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum Whereabouts {
        /// Host memory of which the device has a copy.
        MappedHost,
        Host,
        OtherDevice,
        #[serde(other)]
        Other,
    }

    /// The CUDA driver has told the runtime that a kernel faulted. Every later call fails too.
    pub struct DeviceFault {
        pub thread: u32,
        /// The driver's number and words for it.
        pub status: i32,
        pub text: String,
    }

    /// An entry that may be copied to the host lies in memory that cannot be written.
    #[derive(Copy)]
    pub struct ReadOnly {
        pub thread: u32,
        /// Its index in the construct's own list.
        pub entry: u32,
    }

    /// The process is dying, or has died, of a signal that stands for a fault.
    #[derive(Copy)]
    pub struct Crash {
        pub signal: i32,
        pub cause: Cause,
        /// The thread that got the signal, or 0.
        pub thread: u32,
        /// The innermost frame in a device image, as if it were a call.
        pub code: Option<Code>,
        /// The address that could not be used.
        pub address: Option<u64>,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "kebab-case")]
    pub enum Cause {
        Kernel,
        Host,
        /// Another process sent the signal.
        Sent,
        /// `omplens run` added the record, from the exit status.
        #[serde(other)]
        Unknown,
    }
}

impl Operation {
    pub fn reads(self) -> bool {
        matches!(self, Self::Read | Self::Update)
    }

    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Update)
    }
}

impl DeviceBlock {
    /// The host address that corresponds to a device address in or near it.
    pub fn to_host(&self, address: u64) -> Option<u64> {
        Some(
            address
                .wrapping_sub(self.span.begin)
                .wrapping_add(self.origin?),
        )
    }
}

impl ArrayBounds {
    /// The host bytes that its elements take.
    pub fn span(&self) -> Span {
        let extents = self.axes.iter().map(|axis| axis.extent);
        let size = extents.fold(self.element_size, u64::saturating_mul);
        Span::sized(self.first, size)
    }
}

impl Usage {
    /// Whether the copy in was needed. Bytes that go back as they came must be sent, unless one
    /// clause makes both copies and can stop fetching them.
    pub fn needs_input(&self, is_one_clause: bool) -> bool {
        let passes_through = self.returned_input && (self.wrote || !is_one_clause);
        self.read_input || passes_through
    }
}
