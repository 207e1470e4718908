//! The layout of every struct that a run mapped.

use super::Layout;
use crate::analysis::replay::{Analysis, Clause, Event, Process};
use omplens_core::llvm::{Behaviour, Llvm};
use omplens_core::model::Action;
use omplens_core::padding::PaddingRule;
use rustc_hash::FxHashMap;
use serde::Serialize;

/// A directive whose sizes keep changing is drawn in this many forms.
const FORMS_A_CLAUSE: usize = 4;

#[derive(Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Drawn {
    #[serde(flatten)]
    pub layout: Layout,
    /// The LLVM versions that would misalign a member.
    pub misaligned_on: Vec<u32>,
    pub count: u64,
}

impl Drawn {
    fn of(clause: &Clause, behaviour: &Behaviour) -> Option<Self> {
        let layout = Layout::of(clause, behaviour)?;
        let mut misaligned_on = Vec::new();
        for llvm in Llvm::all() {
            if Layout::of(clause, &llvm.behaviour())?.is_misaligned() {
                misaligned_on.push(llvm.major());
            }
        }
        Some(Self {
            layout,
            misaligned_on,
            count: 0,
        })
    }
}

/// Adds up equal drawings.
pub fn merged(mut drawings: Vec<Drawn>) -> Vec<Drawn> {
    drawings.sort();
    drawings.dedup_by(|later, kept| {
        let is_same = later.layout == kept.layout && later.misaligned_on == kept.misaligned_on;
        if is_same {
            kept.count += later.count;
        }
        is_same
    });
    drawings
}

#[derive(Eq, Hash, PartialEq)]
struct Key {
    site: usize,
    position: usize,
    name: Option<u32>,
}

/// What can make the same clause look different.
#[derive(PartialEq)]
struct Form {
    offset: i64,
    size: i64,
    /// Its address modulo the most that any padding rule keeps.
    phase: u64,
}

struct Seen {
    form: Form,
    /// `None` if it is no struct.
    drawn: Option<Drawn>,
}

#[derive(Default)]
pub struct Collector(FxHashMap<Key, Vec<Seen>>);

impl Collector {
    fn add(&mut self, clause: &Clause, behaviour: &Behaviour) {
        let entry = clause.entry();
        let key = Key {
            site: clause.site().id,
            position: clause.map().listed_at,
            name: entry.name,
        };
        let form = Form {
            offset: entry.offset,
            size: entry.size,
            phase: entry.begin % PaddingRule::Base16.limit(),
        };
        let seen = self.0.entry(key).or_default();
        let position = match seen.iter().position(|known| known.form == form) {
            Some(position) => position,
            None if seen.len() == FORMS_A_CLAUSE => 0,
            None => {
                let drawn = Drawn::of(clause, behaviour);
                seen.push(Seen { form, drawn });
                seen.len() - 1
            }
        };
        if let Some(drawn) = &mut seen[position].drawn {
            drawn.count += 1;
        }
    }
}

impl Analysis for Collector {
    type Output = Vec<Drawn>;

    fn observe(&mut self, process: &Process, event: &Event) {
        let Event::Step(step) = event else { return };
        for change in step.with(Action::Created) {
            self.add(&change.clause, process.behaviour());
        }
    }

    fn output(self) -> Vec<Drawn> {
        self.0
            .into_values()
            .flatten()
            .filter_map(|seen| seen.drawn)
            .collect()
    }
}
