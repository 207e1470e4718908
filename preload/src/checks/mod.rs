//! The checkers. Each is told by `observe` what happens, and writes its own evidence to the trace.
//!
//! They never call each other. What one must know of another's work, such as which device bytes are
//! stale, is kept in `process`.

pub mod bytes;
pub mod host;
pub mod kernels;
pub mod races;

use crate::base::arch::Caller;
use crate::process::runtime::{Device, Runtime};
use omplens_core::map::Map;
use omplens_core::model::Model;
use omplens_core::trace::{Blindness, Construct as Kind};

/// A construct that acts on a device.
#[derive(Clone, Copy)]
pub struct Construct {
    pub runtime: &'static Runtime,
    pub device: i32,
    pub target: Device,
    pub kind: Kind,
    pub nowait: bool,
    pub caller: Caller,
    /// The id of its `site` record.
    pub site: u32,
    /// The host's handle of a launch's kernel.
    pub region: u64,
    /// It is one of the runs of its site that get a closer look.
    pub is_sampled: bool,
    /// Its device's blocks have marks, and its kernels are checked.
    pub is_checked: bool,
}

/// A construct at one of the points between its beginning and its end.
pub struct Moment<'a> {
    pub construct: &'a Construct,
    pub model: &'a Model,
    /// With the components that its mappers have given so far.
    pub maps: &'a [Map],
    /// Why what it does to its bytes cannot be seen.
    pub blindness: Option<Blindness>,
    /// No other construct is using any memory.
    pub is_alone: bool,
}

impl Moment<'_> {
    pub fn device(&self) -> i64 {
        self.construct.device.into()
    }

    /// Whether its bytes hold still, and only the entries that are known act on them.
    pub fn can_compare(&self) -> bool {
        matches!(self.blindness, None | Some(Blindness::Deferred))
    }

    /// Whether, besides that, its work is done when its call returns.
    pub fn is_settled(&self) -> bool {
        self.blindness.is_none()
    }
}
