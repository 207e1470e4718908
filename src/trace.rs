//! The records of a trace. Each line is an object with one key, the record's kind.
//!
//! This is a released format: add records and optional fields, and change nothing that exists.

use crate::access::{Memory, Reason};
use crate::map::Entry;
use crate::padding::PaddingRule;
use crate::requires::Requirements;
use crate::span::Span;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

/// The major version of the format.
pub const FORMAT: u32 = 1;
/// The longest line that is written or read.
pub const LINE_LIMIT: usize = 16 << 20;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Gives each item the derives of a type that is part of the format.
macro_rules! format_types {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        $item
    )*};
}

macro_rules! records {
    ($($kind:ident),* $(,)?) => {
        /// One line of an omplens trace.
        #[derive(Clone, Debug, PartialEq, Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(rename_all = "snake_case")]
        pub enum Record {
            $($kind($kind),)*
            /// A record that a later version of omplens added.
            #[serde(skip)]
            Unknown,
        }

        $(impl From<$kind> for Record {
            fn from(record: $kind) -> Self {
                Self::$kind(record)
            }
        })*

        #[derive(Deserialize)]
        #[serde(field_identifier, rename_all = "snake_case")]
        enum Key {
            $($kind,)*
            #[serde(other)]
            Unknown,
        }

        impl Key {
            fn value<'de, A: MapAccess<'de>>(self, map: &mut A) -> Result<Option<Record>, A::Error> {
                match self {
                    $(Self::$kind => map.next_value().map(Record::$kind).map(Some),)*
                    Self::Unknown => map.next_value::<IgnoredAny>().map(|_| None),
                }
            }
        }
    };
}

records! {
    Header, Module, Runtime, Untraced, Requires, Global, Unload, Devices, Device,
    Name, Site, List, Begin, Mapper, Padding, Placed, Done, Association, Memcpy,
    Region, Release, Query, Block, Freed, Difference, Pointer, Hashes, Notice, Dropped, End,
}

// By hand, because the derived form rejects unknown kinds and extra keys.
impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Line;
        impl<'de> Visitor<'de> for Line {
            type Value = Record;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a trace record")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Record, A::Error> {
                let mut record = None;
                while let Some(key) = map.next_key::<Key>()? {
                    match key.value(&mut map)? {
                        Some(_) if record.is_some() => {
                            return Err(A::Error::custom("two records on one line"));
                        }
                        Some(known) => record = Some(known),
                        None => {}
                    }
                }
                Ok(record.unwrap_or(Record::Unknown))
            }
        }
        deserializer.deserialize_map(Line)
    }
}

// The process and what it has loaded.
format_types! {
    /// The first record of a process.
    #[derive(Default)]
    pub struct Header {
        /// The major version of the format.
        pub format: u32,
        /// The version of omplens that wrote it.
        pub omplens: String,
        pub program: String,
        pub host: String,
        pub pid: u32,
        pub rank: Option<u32>,
        /// The process that this one was forked from, whose mappings it inherited unseen.
        pub forked_from: Option<u32>,
        /// Microseconds since 1970. Every `at` counts nanoseconds from here.
        pub started: u64,
        pub deep: bool,
    }

    /// An executable or shared library.
    pub struct Module {
        pub id: u32,
        pub path: String,
        pub build_id: Option<String>,
        /// When the file was last changed, in seconds since 1970; it stands in for a missing build id.
        pub modified: Option<i64>,
        /// What the loader added to the file's addresses.
        pub bias: u64,
    }

    /// A return address, as the module's file numbers it.
    #[derive(Copy, Eq, Hash, Ord, PartialOrd)]
    pub struct Code {
        pub module: u32,
        pub address: u64,
    }

    /// The libomptarget whose calls follow.
    pub struct Runtime {
        pub soname: String,
        pub llvm: u32,
    }

    /// Calls that were forwarded untouched and are missing from the trace.
    pub struct Untraced {
        pub reason: String,
    }

    /// The `requires` flags that a module registers.
    pub struct Requires {
        pub code: Code,
        pub flags: Requirements,
        /// The module has kernels but told the runtime nothing.
        pub implied: bool,
    }

    /// A `declare target` variable, which is mapped while its module is loaded.
    pub struct Global {
        pub module: u32,
        pub name: String,
        pub begin: u64,
        pub size: u64,
    }

    /// A module withdrew its device code.
    pub struct Unload {
        pub module: u32,
    }

    /// The number of offload devices from here on.
    pub struct Devices {
        pub count: i32,
    }

    /// What an OpenMP device is. It precedes the device's first use.
    #[derive(Copy)]
    pub struct Device {
        pub number: i32,
        pub kind: DeviceKind,
        /// Its CUDA ordinal.
        pub ordinal: Option<i32>,
        /// Whether a CUDA device reaches ordinary host memory.
        pub pageable: Option<bool>,
    }

    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum DeviceKind {
        HostPlugin,
        Cuda,
        #[serde(other)]
        Other,
    }

    /// Something that limits the evidence, in words.
    pub struct Notice {
        pub text: String,
    }

    /// Recording stopped here.
    pub struct Dropped {
        pub reason: String,
    }

    /// The last record of a process that exited normally.
    pub struct End {
        pub at: u64,
        /// The number of records that were not written.
        pub dropped: u64,
    }
}

// Constructs.
format_types! {
    /// The compiler's text for a mapped item.
    pub struct Name {
        pub id: u32,
        pub text: String,
    }

    /// A call that the compiler made from a directive.
    pub struct Site {
        pub id: u32,
        pub kind: Construct,
        pub code: Option<Code>,
        /// The compiler's text for the directive's place.
        pub location: Option<String>,
        /// The kernel's symbol.
        pub kernel: Option<String>,
        pub nowait: bool,
    }

    #[derive(Copy, Eq, Hash)]
    #[serde(rename_all = "snake_case")]
    pub enum Construct {
        Launch,
        Enter,
        Exit,
        Update,
    }

    /// A map list. It replaces any earlier list with the same id.
    pub struct List {
        pub id: u32,
        pub site: u32,
        pub entries: Vec<Entry>,
        /// Further entries follow in the next `list` record.
        #[serde(default, skip_serializing_if = "is_default")]
        pub more: bool,
    }

    /// A construct is about to be forwarded to the runtime.
    pub struct Begin {
        pub thread: u32,
        pub at: u64,
        pub site: u32,
        pub device: i64,
        pub list: u32,
    }

    /// The components that a mapper gave for one entry of the thread's current construct.
    pub struct Mapper {
        pub thread: u32,
        pub entry: u32,
        pub list: u32,
        /// This is a launch's second call of the mapper, after the kernel.
        #[serde(default, skip_serializing_if = "is_default")]
        pub exit: bool,
    }

    /// The padding decision for a partly mapped struct. Repeats that were not observed are left out.
    pub struct Padding {
        pub site: u32,
        pub base: u64,
        pub begin: u64,
        pub size: i64,
        pub rule: PaddingRule,
        /// The bytes in front of `begin` if this construct allocates the block.
        pub padding: u64,
        /// The device address of `begin`; null if computed, when it is the block's start + `padding`.
        pub device_address: Option<u64>,
        pub placement: Placement,
    }

    #[derive(Copy)]
    #[serde(rename_all = "snake_case")]
    pub enum Placement {
        Observed,
        Computed,
    }

    /// The observed device address of each entry of the thread's current construct, with mappers
    /// expanded; 0 where there is none.
    pub struct Placed {
        pub thread: u32,
        pub addresses: Vec<u64>,
    }

    /// The runtime returned from the thread's current construct.
    pub struct Done {
        pub thread: u32,
        /// Nanoseconds since its `begin`.
        pub took: u64,
    }

    /// `omp_target_associate_ptr`, or without an address `omp_target_disassociate_ptr`.
    pub struct Association {
        pub code: Option<Code>,
        pub device: i32,
        pub begin: u64,
        pub size: u64,
        pub device_address: Option<u64>,
    }

    /// A successful `omp_target_memcpy`.
    pub struct Memcpy {
        pub thread: u32,
        pub code: Option<Code>,
        pub at: u64,
        pub took: u64,
        pub size: u64,
        pub to: u64,
        pub to_device: i32,
        pub from: u64,
        pub from_device: i32,
    }
}

// Regions and queries.
format_types! {
    /// Memory that a device may be able to reach.
    pub struct Region {
        pub id: u64,
        pub at: u64,
        pub kind: RegionKind,
        pub begin: u64,
        pub size: u64,
        /// The intercepted function.
        pub call: String,
        /// Its callers, innermost first.
        pub stack: Vec<Code>,
        /// The name of a CUDA global.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub variable: Option<String>,
    }

    #[derive(Copy, Eq, Hash)]
    #[serde(rename_all = "snake_case")]
    pub enum RegionKind {
        Pinned,
        Registered,
        Managed,
        Device,
        Pool,
        Virtual,
        Shadow,
        #[serde(other)]
        Other,
    }

    pub struct Release {
        pub region: u64,
        pub at: u64,
        pub call: String,
    }

    /// A call of `omp_target_is_accessible`.
    pub struct Query {
        pub code: Option<Code>,
        pub at: u64,
        pub begin: u64,
        pub size: u64,
        pub device: i32,
        pub answer: bool,
        pub reason: Reason,
        /// The region that holds `begin`.
        pub region: Option<u64>,
        /// It stands for this many calls with the same code, device and reason.
        pub count: u64,
    }
}

// The evidence of deep mode. A record with a `thread` belongs to that thread's current construct.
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
        /// At the mapping's end: the host has data, and the device never had any.
        NeverSent,
        /// They reached the host still holding the fill pattern.
        UnwrittenCopied,
        /// Read as 32-bit numbers, they reached the host holding the fill pattern plus something small.
        Derived32Copied,
        /// The same, read as 64-bit numbers.
        Derived64Copied,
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
    }

    /// For each copy of the construct: its host address, its size, and a 52-bit hash of its bytes.
    #[derive(Default)]
    pub struct Hashes {
        pub thread: u32,
        pub to: Vec<[u64; 3]>,
        pub from: Vec<[u64; 3]>,
    }
}

impl From<Memory> for RegionKind {
    fn from(memory: Memory) -> Self {
        match memory {
            Memory::Pinned { .. } => Self::Pinned,
            Memory::Registered { .. } => Self::Registered,
            Memory::Managed(_) => Self::Managed,
            Memory::Device { .. } => Self::Device,
            Memory::Pool { .. } => Self::Pool,
            Memory::Virtual(_) => Self::Virtual,
            Memory::Shadow => Self::Shadow,
            Memory::Freed => Self::Other,
        }
    }
}
