//! What the runs of each list item show about the edits that would break them.

use crate::input::place::{Place, file_name};
use std::collections::BTreeSet;

/// Something that one run of an item is enough to establish.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Hazard {
    /// It ran without `--deep`.
    NotCompared,
    NotSanitized,
    /// It ran with `--sanitize`, but some access to it may have been missed.
    NotObserved,
    NeedsCopyIn,
    NeedsCopyOut,
    /// Bytes went back as they came, so they must be sent while they are fetched.
    ReturnsInput,
    KernelsWriteIt,
    KernelsOnlyReadIt,
    /// The host may have changed it since its last copy.
    HostIsNewer,
    /// A kernel whose directive asks for no copy found a later change by the host.
    HostChangesItAgain,
    /// Such a copy undoes whatever the host has changed since the last copy in.
    IsFetchedUnchanged,
    HostMaySetItLater,
    HostFreesIt,
    /// This mapping, or an earlier one of the same bytes, may have ended with results on the device.
    ResultsAreLost,
    /// Its `from` is not the only one that copied nothing, or a kernel followed it.
    IsNotTheLastFetch,
    HasUnsetBytes,
    IsScratch,
    /// Its `delete` took other references with it.
    HasOtherReferences,
    /// Another mapping holds part of the same object.
    SharesObject,
    HoldsPointer,
    IsDeferred,
}

impl Hazard {
    /// It follows "no edit, because".
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NotCompared => "only a run with --deep shows whether it is safe",
            Self::NotSanitized => "only a run with --sanitize shows whether it is safe",
            Self::NotObserved => "not every access to it was seen",
            Self::NeedsCopyIn | Self::NeedsCopyOut | Self::ReturnsInput => {
                "some runs of the directive need the copy"
            }
            Self::KernelsWriteIt => "a copy of all of it could overwrite what kernels have written",
            Self::KernelsOnlyReadIt => "some runs of the directive only read it",
            Self::HostIsNewer => "a copy of all of it could overwrite what the host has written",
            Self::HostChangesItAgain => "the host changes it again before another kernel",
            Self::IsFetchedUnchanged => "a copy back could still undo a later change by the host",
            Self::HostMaySetItLater => "the host may give it its values only after it is mapped",
            Self::HostFreesIt => "the host frees it while it is mapped",
            Self::ResultsAreLost => "what kernels write to it never reaches the host",
            Self::IsNotTheLastFetch => "a copy there would not fetch all that the host may need",
            Self::HasUnsetBytes => {
                "a copy of all of it would bring back bytes that nothing has set"
            }
            Self::IsScratch => {
                "kernels read what they wrote to it, so it may be scratch space that the host must not get"
            }
            Self::HasOtherReferences => "the `delete` also ends other references to it",
            Self::SharesObject => "another mapping holds part of the same object",
            Self::HoldsPointer => {
                "it holds an attached pointer, which a copy would overwrite or leave out"
            }
            Self::IsDeferred => "a `nowait` construct uses it, so the cause may be a missing wait",
        }
    }
}

/// Whose runs a hazard is about.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Owner {
    Item {
        directive: Line,
        /// `None` for all of the directive's items.
        label: Option<String>,
    },
    /// A `declare target` variable, which no directive needs to list.
    Variable(String),
}

/// A header has as many paths as there are ways to include it, so a directive is not known by its
/// path. Taking two directives for one only holds an edit back.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Line {
    InFile(u32, String),
    WithText(u32, String),
    /// In code that was built without `-g`, a kernel's symbol still has its line.
    InAnyFile(u32),
    /// There a data directive has no place at all. It can be a header's, which other code has too.
    InAnyHeader,
}

impl Line {
    fn names_of(place: &Place) -> Vec<Self> {
        match (&place.file, place.line) {
            (Some(file), Some(line)) => {
                let mut names = vec![Self::InFile(line, file_name(file).into())];
                names.extend(place.source.clone().map(|text| Self::WithText(line, text)));
                names
            }
            (None, Some(line)) => vec![Self::InAnyFile(line)],
            (_, None) => vec![Self::InAnyHeader],
        }
    }

    fn that_may_be(place: &Place) -> Vec<Self> {
        let mut lines = Self::names_of(place);
        if place.is_included() {
            lines.extend(place.line.map(Self::InAnyFile));
            lines.push(Self::InAnyHeader);
        }
        lines
    }
}

/// They join ranks, template instances and a region's two ends.
#[derive(Default)]
pub struct Hazards(BTreeSet<(Owner, Hazard)>);

impl Hazards {
    /// Without a label, it holds for all of the directive's items.
    pub fn add(&mut self, place: &Place, label: Option<&str>, hazard: Hazard) {
        for directive in Line::names_of(place) {
            let label = label.map(String::from);
            self.0.insert((Owner::Item { directive, label }, hazard));
        }
    }

    pub fn add_for_variable(&mut self, name: &str, hazard: Hazard) {
        self.0.insert((Owner::Variable(name.into()), hazard));
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn has(&self, place: &Place, label: &str, hazard: Hazard) -> bool {
        for directive in Line::that_may_be(place) {
            for label in [Some(label.to_owned()), None] {
                let directive = directive.clone();
                if self.0.contains(&(Owner::Item { directive, label }, hazard)) {
                    return true;
                }
            }
        }
        false
    }

    pub fn has_for_variable(&self, name: &str, hazard: Hazard) -> bool {
        self.0.contains(&(Owner::Variable(name.into()), hazard))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(file: Option<&str>, line: Option<u32>) -> Place {
        Place {
            file: file.map(String::from),
            line,
            source: file.map(|_| "#pragma omp target map(y)".into()),
            ..Place::default()
        }
    }

    #[test]
    fn every_path_of_a_header_leads_to_its_hazards() {
        let mut hazards = Hazards::default();
        let needed = Hazard::NeedsCopyIn;
        hazards.add(&place(Some("src/../inc/a.h"), Some(2)), Some("y"), needed);
        for path in ["inc/a.h", "/mnt/other/a.h", "link.h"] {
            assert!(hazards.has(&place(Some(path), Some(2)), "y", needed));
        }
        assert!(!hazards.has(&place(Some("inc/a.h"), Some(3)), "y", needed));
        assert!(!hazards.has(&place(Some("inc/a.h"), Some(2)), "x", needed));
    }

    #[test]
    fn code_without_debug_information_may_hold_any_headers_directive() {
        for line in [Some(2), None] {
            let mut hazards = Hazards::default();
            hazards.add(&place(None, line), None, Hazard::NotObserved);
            let has = |file| hazards.has(&place(Some(file), Some(2)), "y", Hazard::NotObserved);
            assert!(has("a.h") && !has("a.c"));
        }
    }
}
