//! What the host did, and what nothing waited for.

use super::{Code, DeviceBlock, Operation, Writer};
use crate::is_default;
use crate::span::Span;
use serde::{Deserialize, Serialize};

format_types! {
    /// From here on, the accesses of this module's code are checked.
    pub struct HostChecked {
        pub module: u32,
    }

    /// Some of the program's own code runs without checks, or some of a task's accesses are unknown.
    pub struct HostUnchecked {
        pub cause: HostObstacle,
        /// The function or the directive, as if it were a call. For a whole module, its start.
        pub code: Option<Code>,
    }

    #[derive(Copy, Eq, Hash, Ord, PartialOrd)]
    #[serde(rename_all = "kebab-case")]
    pub enum HostObstacle {
        /// The module's file could not be read, or there was no room for its copy.
        Module,
        /// Other threads may have been running the module when it was first seen.
        Threads,
        /// The module has a sanitizer's runtime, or replaces parts of the C library.
        Interposer,
        /// Neither a symbol nor an unwind table names the code.
        Nameless,
        /// The function cannot be moved.
        Function,
        /// It differs from its file, as with a debugger's breakpoint.
        Changed,
        /// It has vector instructions with a mask.
        Masks,
        /// The creator of a `nowait` construct went on before that had run.
        SlowTask,
        /// More of them were unfinished than are kept.
        ManyTasks,
        #[serde(other)]
        Other,
    }

    /// A bad access by the host, written before it happens. Repeats are left out.
    pub struct HostAccess {
        pub fault: HostFault,
        pub operation: Operation,
        /// From its first bad byte on.
        pub span: Span,
        /// The instruction and its callers, each as if it were a call.
        pub stack: Vec<Code>,
        /// The library function that makes the access.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub function: Option<String>,
        /// That function is not known, and was only given the address. Without a function, it is a
        /// vector load that may drop these bytes.
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_guess: bool,
        /// The device block that has the newer bytes, or that is touched.
        pub block: Option<DeviceBlock>,
        pub newer: Option<Newer>,
    }

    #[derive(Copy, Eq, Hash)]
    #[serde(rename_all = "kebab-case")]
    pub enum HostFault {
        /// A kernel has changed the device's copy.
        Outdated,
        /// A copy brought the bytes from device memory that nothing had written.
        Unset,
        /// A copy has put the device's old bytes over the host's newer ones.
        Undone,
        DeviceMemory,
        #[serde(other)]
        Other,
    }

    /// How the device came to have other bytes than the host.
    #[derive(Copy)]
    pub struct Newer {
        pub device: i32,
        /// The latest write to the block.
        pub writer: Option<Writer>,
        /// The mapping has ended since.
        pub is_lost: bool,
        /// Kernels worked in place on an input, and a result of theirs has come back in another
        /// variable.
        pub is_pristine: bool,
        /// The host has changed some of the mapping too, and has not sent that.
        #[serde(default, skip_serializing_if = "is_default")]
        pub has_host_changed: bool,
    }

    /// The thread's current construct sends outdated bytes to the device.
    pub struct Resent {
        pub thread: u32,
        /// The first run of them.
        pub span: Span,
        pub newer: Newer,
    }

    /// Something meets bytes that an unfinished `nowait` construct uses, and one of the two writes.
    pub struct Race {
        /// That of the other work.
        pub thread: u32,
        pub unfinished: Party,
        pub other: Party,
        /// The first bytes that they share.
        pub span: Span,
        /// `None` for the host's memory.
        pub block: Option<DeviceBlock>,
        /// The other frees the bytes, or leaves their scope.
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_release: bool,
    }

    #[derive(Eq, Hash)]
    pub struct Party {
        /// Its construct, unless it is the host's own code or a routine.
        pub site: Option<u32>,
        pub operation: Operation,
        /// The entry in a kernel's list that leads to the bytes.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub argument: Option<u32>,
        /// The instruction or the call, and its callers. Empty for a directive's copy.
        pub stack: Vec<Code>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub function: Option<String>,
    }

    /// An instruction has touched a variable that is mapped, or was. It is written once.
    pub struct Touched {
        /// On the host.
        pub address: u64,
        /// The launch, unless it was the host.
        pub site: Option<u32>,
        pub operation: Operation,
        /// The instruction and its callers, each as if it were a call.
        pub stack: Vec<Code>,
    }
}
