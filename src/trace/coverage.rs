//! What was not observed. A record with a `thread` belongs to that thread's current construct.

use serde::{Deserialize, Serialize};

format_types! {
    /// Under `--sanitize`, some of the launch's own code ran without its checks.
    pub struct Unchecked {
        pub thread: u32,
        pub cause: Obstacle,
        /// The function that could not be checked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub function: Option<String>,
    }

    #[derive(Copy, Eq, Hash, Ord, PartialOrd)]
    #[serde(rename_all = "kebab-case")]
    pub enum Obstacle {
        /// It is no x86-64, or the library was not loaded at start-up.
        Processor,
        /// The system forbids executable mappings, or changes to code.
        Protection,
        UntestedRuntime,
        NotHostPlugin,
        AddressSpace,
        /// A device block got no marks, for its size.
        LargeBlock,
        /// The kernel's checked copy never started.
        NotEntered,
        /// It reached a function that has no checked copy.
        Function,
        /// It threw an exception, whose handler runs in the original code.
        Exception,
        /// It called the host's code.
        HostFunction,
        #[serde(other)]
        Other,
    }

    /// Something about a mapping, or about a whole construct, was not observed.
    pub struct Unobserved {
        pub thread: u32,
        pub device: i64,
        /// A host address in the mapping.
        pub address: Option<u64>,
        pub cause: Blindness,
        /// The library function that a kernel called, or the variable that it used.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub function: Option<String>,
    }

    #[derive(Copy, Eq, Hash, Ord, PartialOrd)]
    #[serde(rename_all = "kebab-case")]
    pub enum Blindness {
        /// A kernel called a library function that is not modelled.
        UnknownCall,
        /// A kernel used a variable of its image that the runtime does not know.
        UnregisteredVariable,
        /// The program has the device address.
        AddressTaken,
        /// Another construct used the same memory at the same time.
        Concurrent,
        /// A GPU had not done the work of a `nowait` construct when the call returned.
        Deferred,
        /// A GPU's launch unmapped it before its kernel was known to have finished.
        EndOfLaunch,
        /// The GPU reaches all host memory, so a host address in a kernel is no fault there.
        HostReachable,
        UnknownMapBits,
        ShortOfMemory,
        /// The host's or the device's bytes could not be read.
        Unreadable,
        /// Both sides changed a page of which only a hash was kept.
        HashedPage,
        /// A strided update had more pieces than are modelled.
        ManyPieces,
        /// A kernel received more host addresses than are followed.
        ManyPointers,
        /// A kernel could reach more mappings than are searched for host addresses.
        ManyMappings,
        /// A construct made more copies than are hashed.
        ManyCopies,
        /// Its heap block may have been resized or freed unseen.
        HeapBlockInDoubt,
        /// Code that is not checked has changed the host's bytes while the device's were newer.
        HostWroteUnseen,
        #[serde(other)]
        Other,
    }

    /// The trace is near its size limit, and constructs that showed nothing new were left out here.
    /// Together they left the table of mappings as it was.
    #[derive(Copy, Default)]
    pub struct Skipped {
        pub constructs: u64,
        pub kernels: u64,
    }
}
