//! Names the host's code that `--sanitize` did not check.

use crate::input::names::without_arguments;
use crate::input::place::{Place, file_name};
use crate::text::quoted_list;
use omplens_core::trace::{Header, HostObstacle};
use std::collections::{BTreeMap, BTreeSet};

const NAMES_SHOWN: usize = 6;
const SKIPPED: &str = "the host's own accesses, and what nothing waited for, were not checked, because of --skip host";

pub struct UncheckedCode {
    is_skipped: bool,
    names: BTreeMap<HostObstacle, BTreeSet<String>>,
}

impl UncheckedCode {
    pub fn new(header: &Header) -> Self {
        Self {
            is_skipped: header.skips_host,
            names: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, cause: HostObstacle, place: &Place) {
        use HostObstacle::{Changed, Function, Masks};
        let module = place.module.as_deref().map(|it| file_name(it).to_owned());
        let name = match cause {
            Function | Changed | Masks => {
                place.function.as_deref().map(without_arguments).or(module)
            }
            HostObstacle::SlowTask if place.line.is_some() => Some(place.brief()),
            _ => module,
        };
        self.names.entry(cause).or_default().extend(name);
    }

    pub fn describe(&self) -> impl Iterator<Item = String> {
        let skipped = self.is_skipped.then(|| SKIPPED.into());
        skipped.into_iter().chain(
            self.names
                .iter()
                .map(|(cause, names)| describe(*cause, names)),
        )
    }
}

fn describe(cause: HostObstacle, names: &BTreeSet<String>) -> String {
    let mut what = quoted_list(
        &Vec::from_iter(names.iter().map(String::as_str)),
        NAMES_SHOWN,
    );
    if what.is_empty() {
        what = "the program".into();
    }
    let unchecked =
        |why: &str| format!("the host's accesses in {what} were not checked, because {why}");
    match cause {
        HostObstacle::Module => unchecked("its file could not be read, or there was no room for its checked copy"),
        HostObstacle::Threads => unchecked("other threads may have been running it when omplens first saw it"),
        HostObstacle::Interposer => unchecked("it has a sanitizer's runtime, or replaces parts of the C library"),
        HostObstacle::Function | HostObstacle::Other => unchecked("omplens cannot move that code"),
        HostObstacle::Changed => unchecked("that code differs from its file, as with a debugger's breakpoint"),
        HostObstacle::Nameless => format!(
            "the host's accesses in a part of {what} were not checked, because it has neither symbols nor unwind tables"
        ),
        HostObstacle::Masks => format!(
            "the host's masked and gathered vector accesses in {what} were not checked; a build without -march=native has none"
        ),
        HostObstacle::SlowTask => format!(
            "the `nowait` construct in {what} did not run at once, so a race with it may have been missed"
        ),
        HostObstacle::ManyTasks => "more `nowait` constructs were unfinished at once than are followed, so a race with an early one may have been missed".into(),
    }
}
