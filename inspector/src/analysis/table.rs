//! What is mapped: at the end of a trace, or when a directive was last reached.

use super::replay::{Analysis, Event, Mapping, Process, Site};
use crate::input::place::{Place, file_name};
use anyhow::{Context, Result, ensure};
use omplens_core::model::{Action, PerMapping, Tenure};
use omplens_core::trace::Construct;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::str::FromStr;

#[derive(Serialize)]
pub struct Row {
    pub name: String,
    pub bytes: u64,
    /// Its references; `None` for a mapping that no directive can remove.
    pub count: Option<u64>,
    pub device: i64,
    /// The host address of its first byte.
    pub begin: u64,
    pub kind: Kind,
    #[serde(flatten)]
    pub place: Place,
    pub pid: u32,
    pub rank: Option<u32>,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Data,
    /// Only the pointer or descriptor of the data with this name.
    Pointer,
    DeclareTarget,
    Associated,
}

impl Kind {
    pub fn of(mapping: &Mapping) -> Self {
        match mapping.tenure {
            Tenure::Global => Self::DeclareTarget,
            Tenure::Associated { .. } => Self::Associated,
            Tenure::Counted if mapping.is_pointer() => Self::Pointer,
            Tenure::Counted => Self::Data,
        }
    }
}

/// `FILE:LINE`, where the end of the file's path is enough.
#[derive(Clone)]
pub struct Line {
    file: PathBuf,
    number: u32,
}

impl FromStr for Line {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        const FORM: &str = "it must be FILE:LINE, such as solver.c:25";
        let (mut file, mut number) = text.trim().rsplit_once(':').context(FORM)?;
        // A finding's place may end in a column.
        if let Some((name, line)) = file.rsplit_once(':')
            && line.parse::<u32>().is_ok()
        {
            (file, number) = (name, line);
        }
        ensure!(!file.is_empty(), FORM);
        Ok(Self {
            file: named_parts(Path::new(file)),
            number: number.parse().ok().context(FORM)?,
        })
    }
}

impl std::fmt::Display for Line {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.number)
    }
}

/// What follows the last `..`.
fn named_parts(path: &Path) -> PathBuf {
    let mut parts = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => parts.clear(),
            Component::CurDir => {}
            _ => parts.push(component),
        }
    }
    parts
}

impl Line {
    fn is_in_file_of(&self, place: &Place) -> bool {
        place
            .whole_path()
            .is_some_and(|it| it.ends_with(&self.file))
    }

    /// A directive's continuation lines count too.
    fn lies_in(&self, place: &Place) -> bool {
        let lines = place.source.as_deref().map_or(1, |it| it.lines().count());
        let offset = place.line.and_then(|first| self.number.checked_sub(first));
        offset.is_some_and(|it| (it as usize) < lines) && self.is_in_file_of(place)
    }

    /// The directives that it is likeliest to be a slip for.
    pub fn nearest<'a>(&self, places: &'a BTreeSet<Place>) -> Vec<&'a Place> {
        let name = self.file.file_name().unwrap_or_default().to_string_lossy();
        let mut nearest = Vec::from_iter(places.iter().filter(|it| it.line.is_some()));
        nearest.sort_by_cached_key(|place| {
            let own = file_name(place.file.as_deref().unwrap_or_default());
            let lines = self.number.abs_diff(place.line.unwrap_or(0));
            (strsim::damerau_levenshtein(own, &name), lines)
        });
        nearest.dedup_by(|a, b| a.is_same_line(b));
        nearest
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// By device and address.
    pub rows: Vec<Row>,
    /// The runs of the directive.
    pub reached: u64,
    /// Every directive that ran.
    pub places: BTreeSet<Place>,
}

/// A mapping's count, and how often the directive had been reached when that last changed.
#[derive(Default)]
struct Followed {
    count: u64,
    reached: u64,
}

/// It keeps the old state of what has changed since the directive, so a run of that costs nothing.
#[derive(Default)]
pub struct Collector {
    at: Option<Line>,
    /// By the site's id.
    is_at: FxHashMap<usize, bool>,
    followed: PerMapping<Followed>,
    changed_since: Vec<(Rc<Mapping>, u64)>,
    snapshot: Snapshot,
}

impl Analysis for Collector {
    type Output = Snapshot;

    fn observe(&mut self, process: &Process, event: &Event) {
        match event {
            Event::Finished => self.finish(process),
            _ if self.at.is_none() => {}
            Event::Step(step) => {
                if self.is_the_directive(step.site()) {
                    self.snapshot.reached += 1;
                    self.changed_since.clear();
                }
                for change in &step.changes {
                    self.follow(change.action, &change.mapping, change.count);
                }
            }
            Event::Permanent { action, mapping } => self.follow(*action, mapping, 0),
            _ => {}
        }
    }

    fn output(self) -> Snapshot {
        self.snapshot
    }
}

impl Collector {
    pub fn new(at: Option<Line>) -> Self {
        Self {
            at,
            ..Self::default()
        }
    }

    fn is_the_directive(&mut self, site: &Site) -> bool {
        *self.is_at.entry(site.id).or_insert_with(|| {
            // The end of a `target data` region has the place of its start.
            let places = &mut self.snapshot.places;
            let is_new = places.insert(site.place.clone());
            let ends_a_region =
                site.kind == Construct::Exit && site.source().map_or(!is_new, |it| !it.has("exit"));
            !ends_a_region && self.at.as_ref().is_some_and(|it| it.lies_in(&site.place))
        })
    }

    fn follow(&mut self, action: Action, mapping: &Rc<Mapping>, count: u64) {
        let reached = self.snapshot.reached;
        let followed = self.followed.at(mapping.id);
        if action != Action::Created && followed.reached < reached {
            self.changed_since.push((mapping.clone(), followed.count));
        }
        *followed = Followed { count, reached };
    }

    fn finish(&mut self, process: &Process) {
        let reached = self.snapshot.reached;
        let mut mappings = std::mem::take(&mut self.changed_since);
        for mapping in process.live() {
            if self.at.is_none() || self.followed.at(mapping.id).reached < reached {
                mappings.push((mapping.clone(), process.model.count(mapping.id)));
            }
        }
        mappings.sort_by_key(|(mapping, _)| (mapping.device, mapping.span.begin));
        for (mapping, count) in mappings {
            self.snapshot.rows.push(Row {
                name: mapping.label().into(),
                bytes: mapping.span.len(),
                count: (!mapping.is_permanent()).then_some(count),
                device: mapping.device,
                begin: mapping.span.begin,
                kind: Kind::of(&mapping),
                place: mapping.site().place.clone(),
                pid: process.header.pid,
                rank: process.header.rank,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_found_as_users_type_it() {
        let place = Place {
            file: Some("../src/grid.c".into()),
            directory: Some("/app/build".into()),
            line: Some(25),
            source: Some("#pragma omp target \\\n map(u)".into()),
            ..Place::default()
        };
        let lies_in = |text: &str| text.parse::<Line>().unwrap().lies_in(&place);
        for text in [
            "grid.c:25",
            "./src/grid.c:26",
            "../src/grid.c:25:9",
            "/app/src/grid.c:25",
        ] {
            assert!(lies_in(text), "{text}");
        }
        for text in ["grid.c:24", "grid.c:27", "rid.c:25", "lib/grid.c:25"] {
            assert!(!lies_in(text), "{text}");
        }
        for text in ["grid.c", ":25", "grid.c:main"] {
            assert!(text.parse::<Line>().is_err(), "{text}");
        }
    }
}
