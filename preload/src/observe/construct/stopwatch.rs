//! Times a launch's kernel apart from its maps.
//!
//! Only the host plugin has finished each of them when it calls the marker. A GPU has them in a
//! queue, and the wait for the kernel would be taken for a copy back.

use crate::process::runtime::Device;
use crate::process::settings::{self, Observe};
use std::time::Instant;

/// The marker costs about a hundredth of this.
const SLOW_NANOSECONDS: u64 = 50_000;

#[derive(Default)]
pub struct Stopwatch {
    is_usable: bool,
    /// The site's previous run was slow.
    pub was_slow: bool,
    started: Option<Instant>,
    pub kernel: Option<u64>,
}

pub fn is_slow(nanoseconds: u64) -> bool {
    nanoseconds >= SLOW_NANOSECONDS
}

impl Stopwatch {
    pub fn on(device: Device, was_slow: bool) -> Self {
        Self {
            is_usable: device.is_host_plugin(),
            was_slow,
            ..Self::default()
        }
    }

    /// A launch that has a marker for another reason is timed too.
    pub fn wants_marker(&self) -> bool {
        self.is_usable && self.was_slow && !matches!(settings::get().observe, Observe::Off)
    }

    pub fn start(&mut self) {
        self.started = self.is_usable.then(Instant::now);
    }

    pub fn stop(&mut self) {
        self.kernel = self.started.map(|it| it.elapsed().as_nanos() as u64);
    }
}
