//! What is lost when a mapping ends.

use super::checker::Checker;
use super::compare::{Comparison, DeviceSide, Shadowed};
use crate::process::device_memory;
use omplens_core::device::marks::WRITTEN;
use omplens_core::model::Mapping;
use omplens_core::shadow::Found;
use omplens_core::span::{self, Span};
use omplens_core::trace::{Difference, DifferenceKind};

/// It is worked out before the runtime frees the block, and written once that has happened.
pub struct Ending {
    /// The copies to the host that were to come first.
    fetched: Vec<Span>,
    newer: Found,
    never_sent: Found,
}

impl Ending {
    pub fn foresee(shadowed: Shadowed, fetched: Vec<Span>) -> Self {
        let mut newer = Found::default();
        let mut unwritten = Found::default();
        let mut host_has_data = false;
        for rest in span::gaps(shadowed.mapping.span, fetched.clone()) {
            shadowed.where_device_changed(rest, true, &mut |view| {
                view.device_newer(&mut |run| newer.add(run));
                view.unwritten(&mut |run| {
                    host_has_data = host_has_data || view.host_has_data(run);
                    unwritten.add(run);
                });
            });
        }
        Self {
            fetched,
            newer,
            never_sent: if host_has_data {
                unwritten
            } else {
                Found::default()
            },
        }
    }

    /// Whether it still holds after these copies, some of which a later mapper may have added.
    pub fn allows_for(&self, fetched: &[Span]) -> bool {
        self.fetched == fetched
    }

    pub fn write(self, thread: u32, mapping: &Mapping) {
        let comparison = Comparison {
            thread,
            ..Comparison::new(mapping, mapping.span)
        };
        comparison.report(DifferenceKind::NeverSent, self.never_sent);
        comparison.report(DifferenceKind::DeviceNewer, self.newer);
    }
}

/// For a mapping that outlives the program.
pub fn at_exit(checker: &Checker, mapping: &Mapping) {
    if let Some(shadowed) = checker.shadowed(mapping) {
        Ending::foresee(shadowed, Vec::new()).write(Difference::AT_EXIT, mapping);
    }
}

/// For a `declare target` variable, under `--sanitize`. Its image may have been unloaded by now, so
/// the runtime must not be asked for its bytes.
pub fn checked_variable_at_exit(checker: &Checker, mapping: &Mapping) {
    let unfetched = device_memory::with_copy_of(mapping, |block| {
        let marks = block.marks_of_host(mapping.span);
        Some((block.span, marks.first_run(|word| word & WRITTEN)?))
    });
    let (Some(mut shadowed), Some((copy, run))) = (checker.shadowed(mapping), unfetched.flatten())
    else {
        return;
    };
    let first_run = Span::sized(mapping.span.begin + run.start as u64, run.len() as u64);
    shadowed.device = DeviceSide::At(copy.begin);
    let ending = match shadowed.read_device(mapping.span.first(1)) {
        Some(_) => Ending::foresee(shadowed, Vec::new()),
        None => Ending {
            fetched: Vec::new(),
            newer: Found::whole(first_run),
            never_sent: Found::default(),
        },
    };
    ending.write(Difference::AT_EXIT, mapping);
}
