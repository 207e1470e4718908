//! Says what could not be judged for want of types.

use crate::replay::{Analysis, Event, Process};
use omplens_core::table::Action;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Untyped {
    modules: BTreeMap<Option<String>, Module>,
    /// By site.
    seen: Vec<bool>,
}

#[derive(Default)]
struct Module {
    has_mappings: bool,
    has_types: bool,
    structs: Vec<String>,
    undeclared: BTreeSet<String>,
}

impl Analysis for Untyped {
    type Output = Vec<String>;

    fn observe(&mut self, process: &Process, event: &Event) {
        let Event::Step(step) = event else { return };
        let site = step.site();
        self.seen.resize(self.seen.len().max(site.id + 1), false);
        if std::mem::replace(&mut self.seen[site.id], true) {
            return;
        }
        let module = self.modules.entry(site.place.module.clone()).or_default();
        module.has_types |= step.clauses.items.iter().any(|item| item.object.is_some());
        if step.changes.is_empty() {
            return;
        }
        module.has_mappings = true;
        let mapped = step
            .clauses
            .iter()
            .filter(|clause| clause.entry().is_mapped() && !clause.map().combined);
        let undeclared =
            mapped.filter(|clause| clause.item().is_undeclared && clause.object().is_none());
        module
            .undeclared
            .extend(undeclared.map(|clause| format!("`{}` at {}", clause.label(), site.place)));
        for change in step
            .with(Action::Created)
            .filter(|change| change.clause.map().combined)
        {
            let entry = change.clause.entry();
            let padding = process.table[change.slot].device_offset(entry.begin);
            let end = entry.offset.saturating_add(entry.size);
            module.structs.push(format!(
                "{}: bytes {} to {end} of a struct are mapped, after {padding} of padding",
                site.place, entry.offset
            ));
        }
    }

    fn output(self) -> Vec<String> {
        self.modules
            .into_iter()
            .filter_map(|(path, module)| module.notice(path.as_deref()))
            .collect()
    }
}

impl Module {
    fn notice(self, path: Option<&str>) -> Option<String> {
        const SHOWN: usize = 5;
        let name = path.map_or("the program", crate::place::file_name);
        let (heading, lines) = match self.has_types {
            false if self.has_mappings => {
                let advice = "-g would add types, variable names and source lines";
                (
                    format!(
                        "in {name}, whose types are unknown: {advice}; --search-path finds a debug file"
                    ),
                    self.structs,
                )
            }
            true if !self.undeclared.is_empty() => (
                format!("for these items of {name}, which its debug information omits; try -g -O0"),
                Vec::from_iter(self.undeclared),
            ),
            _ => return None,
        };
        let more = (lines.len() > SHOWN).then(|| format!("and {} more", lines.len() - SHOWN));
        let listed: String = lines
            .into_iter()
            .take(SHOWN)
            .chain(more)
            .map(|line| format!("\n  {line}"))
            .collect();
        Some(format!("alignment was not checked {heading}{listed}"))
    }
}
