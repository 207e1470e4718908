//! Constructs.

use super::Code;
use crate::is_default;
use crate::map::Entry;
use crate::padding::PaddingRule;
use serde::{Deserialize, Serialize};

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
        /// In a dry run, the directive names device 0, and the program asks for the host's number,
        /// which is then 0 too.
        #[serde(default, skip_serializing_if = "is_default")]
        pub may_be_host: bool,
        /// The directive names no device, and the default one is the host.
        #[serde(default, skip_serializing_if = "is_default")]
        pub defaults_to_host: bool,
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

    /// The thread's current launch has mapped everything, and its kernel is about to start.
    /// Deep mode writes it, so that a replay takes concurrent launches in the same order.
    pub struct Entered {
        pub thread: u32,
    }

    /// The runtime returned from the thread's current construct.
    pub struct Done {
        pub thread: u32,
        /// Nanoseconds since its `begin`.
        pub took: u64,
        /// The part of that between a launch's maps and its unmaps, if that was measured.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub kernel: Option<u64>,
    }

    /// `omp_target_associate_ptr`, or without an address `omp_target_disassociate_ptr`.
    pub struct Association {
        pub code: Option<Code>,
        pub device: i32,
        pub begin: u64,
        pub size: u64,
        pub device_address: Option<u64>,
    }

    /// A successful call of a routine that copies. A rectangle has the addresses of its first bytes
    /// and the size of all its rows.
    pub struct Memcpy {
        pub thread: u32,
        pub code: Option<Code>,
        pub at: u64,
        /// For an asynchronous copy, only the time to ask for it.
        pub took: u64,
        pub size: u64,
        pub to: u64,
        pub to_device: i32,
        pub from: u64,
        pub from_device: i32,
        /// Its name, unless it is `omp_target_memcpy`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub routine: Option<String>,
    }

    /// `omp_target_memset` or its asynchronous form.
    pub struct Memset {
        pub thread: u32,
        pub code: Option<Code>,
        pub at: u64,
        pub took: u64,
        pub size: u64,
        pub to: u64,
        pub to_device: i32,
        pub routine: String,
    }

    /// The program asked whether or where a host address is mapped, and was told that it is.
    /// `omp_target_is_present` is recorded only in a dry run.
    pub struct Lookup {
        pub code: Option<Code>,
        pub device: i32,
        pub address: u64,
        /// It was `omp_get_mapped_ptr`, so the program can now reach the device copy by itself.
        pub reveals: bool,
    }
}

impl Memcpy {
    pub const PLAIN: &str = "omp_target_memcpy";

    pub fn routine(&self) -> &str {
        self.routine.as_deref().unwrap_or(Self::PLAIN)
    }
}

impl Construct {
    /// Whether it begins by mapping its list.
    pub fn enters(self) -> bool {
        matches!(self, Self::Launch | Self::Enter)
    }
}
