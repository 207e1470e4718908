//! The records of a trace. Each line is an object with one key, the record's kind.
//!
//! This is a released format: add records and optional fields, and change nothing that exists.

use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

/// The major version of the format.
pub const FORMAT: u32 = 1;
/// The longest line that is written or read.
pub const LINE_LIMIT: usize = 16 << 20;

/// Gives each item the derives of a type that is part of the format.
macro_rules! format_types {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        $item
    )*};
}

mod constructs;
mod coverage;
mod evidence;
mod host;
mod kernels;
mod process;
mod races;
mod regions;

pub use constructs::*;
pub use coverage::*;
pub use evidence::*;
pub use host::*;
pub use kernels::*;
pub use process::*;
pub use races::*;
pub use regions::*;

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
    Name, Site, List, Begin, Mapper, Padding, Placed, Entered, Done, Association, Memcpy,
    Region, Release, Query, Block, Freed, Difference, Pointer, Hashes, Notice, Dropped, End,
    Checked, Access, Usage, Argument, Crash, ZeroCopy, Memset, Lookup, Unchecked, Unobserved,
    Skipped, DeviceFault, ReadOnly, HostChecked, HostUnchecked, HostAccess, Resent, Race, Touched,
    Conflict, RaceCheck, Asked, FreedMemory, Realigned, UnsetCopied,
}

impl Record {
    /// The thread whose current construct it belongs to, if that has one.
    pub fn thread(&self) -> Option<u32> {
        Some(match self {
            Self::Begin(it) => it.thread,
            Self::Mapper(it) => it.thread,
            Self::Placed(it) => it.thread,
            Self::Entered(it) => it.thread,
            Self::Done(it) => it.thread,
            Self::Difference(it) => it.thread,
            Self::Pointer(it) => it.thread,
            Self::Hashes(it) => it.thread,
            Self::Access(it) => it.thread,
            Self::Usage(it) => it.thread,
            Self::Argument(it) => it.thread,
            Self::Unchecked(it) => it.thread,
            Self::Unobserved(it) => it.thread,
            Self::DeviceFault(it) => it.thread,
            Self::ReadOnly(it) => it.thread,
            Self::Resent(it) => it.thread,
            Self::Race(it) => it.thread,
            Self::Conflict(it) => it.thread,
            Self::RaceCheck(it) => it.thread,
            Self::FreedMemory(it) => it.thread,
            Self::UnsetCopied(it) => it.thread,
            _ => return None,
        })
    }
}

// By hand, because the derived form rejects unknown kinds and extra keys.
impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Line)
    }
}

struct Line;

impl<'de> Visitor<'de> for Line {
    type Value = Record;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a trace record")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Record, A::Error> {
        let mut record = None;
        while let Some(key) = map.next_key::<Key>()? {
            let Some(known) = key.value(&mut map)? else {
                continue;
            };
            if record.is_some() {
                return Err(A::Error::custom("two records on one line"));
            }
            record = Some(known);
        }
        Ok(record.unwrap_or(Record::Unknown))
    }
}
