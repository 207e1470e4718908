//! The layout of every struct that a run mapped.

use super::Layout;
use crate::replay::{Analysis, Event, Process};
use omplens_core::llvm::Llvm;
use omplens_core::table::Action;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::collections::BTreeMap;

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

pub fn merged(drawn: impl Iterator<Item = Drawn>) -> Vec<Drawn> {
    let mut counts = BTreeMap::new();
    drawn.for_each(|it| *counts.entry((it.layout, it.misaligned_on)).or_insert(0) += it.count);
    counts
        .into_iter()
        .map(|((layout, misaligned_on), count)| Drawn {
            layout,
            misaligned_on,
            count,
        })
        .collect()
}

impl Drawn {
    pub fn verdict(&self) -> String {
        let versions = |broken: bool| {
            let matching = Llvm::all()
                .map(Llvm::major)
                .filter(|major| self.misaligned_on.contains(major) == broken);
            crate::text::number_list(matching.map(i64::from))
        };
        match (versions(false), versions(true)) {
            _ if self.layout.r#type.is_none() => {
                "-g would add the members' names, types and alignments".into()
            }
            (fine, broken) if broken.is_empty() => format!("fine on LLVM {fine}"),
            (fine, broken) if fine.is_empty() => format!("misaligned on LLVM {broken}"),
            (fine, broken) => format!("fine on LLVM {fine}, misaligned on {broken}"),
        }
    }
}

/// What can make the same clause look different: its offset, size and address modulo 16.
type Form = (i64, i64, u64);

/// A clause's site, position and name.
type Key = (usize, usize, Option<u32>);

#[derive(Default)]
pub struct Collector(FxHashMap<Key, Vec<(Form, Option<Drawn>)>>);

impl Analysis for Collector {
    type Output = Vec<Drawn>;

    fn observe(&mut self, process: &Process, event: &Event) {
        let Event::Step(step) = event else { return };
        for clause in step.with(Action::Created).map(|change| &change.clause) {
            let entry = clause.entry();
            let forms = self
                .0
                .entry((step.site().id, clause.map().listed_at, entry.name))
                .or_default();
            let form = (entry.offset, entry.size, entry.begin % 16);
            if forms.len() < FORMS_A_CLAUSE && forms.iter().all(|(known, _)| *known != form) {
                let breaks = |llvm: &Llvm| {
                    Layout::of(clause, *llvm).is_some_and(|layout| layout.is_misaligned())
                };
                let drawn = |layout| Drawn {
                    layout,
                    misaligned_on: Llvm::all().filter(breaks).map(Llvm::major).collect(),
                    count: 0,
                };
                forms.push((form, Layout::of(clause, process.table.llvm()).map(drawn)));
            }
            let position = forms
                .iter()
                .position(|(known, _)| *known == form)
                .unwrap_or(0);
            forms[position]
                .1
                .iter_mut()
                .for_each(|drawn| drawn.count += 1);
        }
    }

    fn output(self) -> Vec<Drawn> {
        self.0
            .into_values()
            .flatten()
            .filter_map(|(_, drawn)| drawn)
            .collect()
    }
}
