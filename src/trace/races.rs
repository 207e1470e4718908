//! A kernel's teams and threads, and their races.

use super::{Code, DeviceBlock, Operation};
use crate::is_default;
use crate::span::Span;
use serde::{Deserialize, Serialize};

format_types! {
    /// Two threads of the running kernel touch the same bytes with no synchronisation, and one of them writes.
    /// Repeats are left out.
    pub struct Conflict {
        /// That of the launch.
        pub thread: u32,
        /// What the later access touches, from the first byte that they share.
        pub span: Span,
        /// `None` for the kernel's own stack and heap.
        pub block: Option<DeviceBlock>,
        pub earlier: Rival,
        pub later: Rival,
        /// The two run iterations of one worksharing loop.
        pub is_same_loop: bool,
        pub habit: Habit,
        /// The later one's function turns a real number into an integer somewhere.
        #[serde(default, skip_serializing_if = "is_default")]
        pub may_truncate: bool,
        pub excuse: Option<Excuse>,
    }

    pub struct Rival {
        /// The instruction, as if it were a call.
        pub code: Code,
        pub operation: Operation,
        pub team: u32,
        /// Its number in the team.
        pub member: u32,
        /// From 0 on. `None` unless it ran exactly one.
        pub iteration: Option<u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_atomic: bool,

        /// It is a read whose value some path of the code ignores.
        #[serde(default, skip_serializing_if = "is_default")]
        pub may_be_unused: bool,
        /// It adds a thread's part to the result of a `reduction`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_reducing: bool,
    }

    /// What the later thread does with the bytes.
    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum Habit {
        Reads,
        Writes,
        /// It reads them, and then writes them.
        Updates,
        WritesThenReads,
        #[serde(other)]
        Other,
    }

    /// Why a conflict may do no harm.
    #[derive(Copy, Eq, Hash)]
    #[serde(rename_all = "kebab-case")]
    pub enum Excuse {
        /// Both hold one lock, in different teams.
        LockSpansTeams,
        /// An atomic, a lock or a `flush` lies between them on both sides.
        MayBeOrdered,
        /// One reads, and the other stores a constant.
        Constant,
        /// Both store the same constant.
        SameConstant,
        /// The later one stores what the bytes hold already.
        SameValue,
        /// The compiler may have made the read up.
        MadeUp,
        #[serde(other)]
        Other,
    }

    /// What was done about races in the thread's current launch. A launch that was not sampled has
    /// no such record.
    pub struct RaceCheck {
        pub thread: u32,
        pub reach: RaceReach,
        /// For `unserved`: the runtime's function that the kernel needs.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub function: Option<String>,
        /// Its tasks ran at once, each as a part of its creator.
        #[serde(default, skip_serializing_if = "is_default")]
        pub has_tasks: bool,
    }

    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum RaceReach {
        Whole,
        /// The work for one launch was used up.
        Start,
        /// The kernel ran on libomp's threads.
        Unserved,
        /// It was linked with routines for flang that know only one thread.
        OneThread,
        #[serde(other)]
        Other,
    }

    /// A kernel asks for numbers of teams and threads, and runs on libomp's.
    pub struct Asked {
        pub site: u32,
        pub teams: Option<u32>,
        pub threads: Option<u32>,
        /// How many threads libomp gives to all teams together.
        pub most: u32,
    }
}
