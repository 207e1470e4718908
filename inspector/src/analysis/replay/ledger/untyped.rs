//! Says what could not be judged for want of types.

use crate::analysis::replay::step::Step;
use crate::input::place::file_name;
use omplens_core::model::Action;
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};

const LINES_SHOWN: usize = 5;

#[derive(Default)]
pub struct Untyped {
    modules: BTreeMap<Option<String>, Module>,
    seen_sites: FxHashSet<usize>,
}

#[derive(Default)]
struct Module {
    has_mappings: bool,
    has_types: bool,
    /// It was built with some form of `-g`.
    has_lines: bool,
    structs: Vec<String>,
    undeclared: BTreeSet<String>,
}

impl Untyped {
    pub fn note_step(&mut self, step: &Step) {
        let site = step.site();
        if !self.seen_sites.insert(site.id) {
            return;
        }
        let module = self.modules.entry(site.place.module.clone()).or_default();
        module.has_types |= step.clauses.items.iter().any(|item| item.object.is_some());
        module.has_lines |= site.place.file.is_some();
        if step.changes.is_empty() {
            return;
        }
        module.has_mappings = true;
        for clause in step.clauses.iter() {
            let is_undeclared = clause.item().is_undeclared && clause.object().is_none();
            if is_undeclared && clause.entry().is_mapped() && !clause.map().combined {
                module
                    .undeclared
                    .insert(format!("`{}` at {}", clause.label(), site.place));
            }
        }
        for change in step.with(Action::Created) {
            if !change.clause.map().combined {
                continue;
            }
            let entry = change.clause.entry();
            let padding = change.mapping.device_offset(entry.begin);
            let end = entry.offset.saturating_add(entry.size);
            module.structs.push(format!(
                "{}: bytes {} to {end} of a struct are mapped, after {padding} of padding",
                site.place, entry.offset
            ));
        }
    }

    pub fn describe(self) -> Vec<String> {
        self.modules
            .into_iter()
            .filter_map(|(path, module)| module.notice(path.as_deref()))
            .collect()
    }
}

impl Module {
    fn notice(self, path: Option<&str>) -> Option<String> {
        let name = path.map_or("the program", file_name);
        if !self.has_types && self.has_mappings {
            let remedy = if self.has_lines {
                "its debug information was stripped, has only lines, or lost them to optimisation"
            } else {
                "-g would add types, variable names and source lines"
            };
            let heading = format!(
                "in {name}, whose types are unknown: {remedy}; --search-path finds a debug file"
            );
            Some(unchecked(&heading, &self.structs))
        } else if !self.undeclared.is_empty() {
            let heading = format!(
                "for these items of {name}, which its debug information omits; try -O0 with full \
                 debug information"
            );
            Some(unchecked(&heading, &Vec::from_iter(self.undeclared)))
        } else {
            None
        }
    }
}

fn unchecked(heading: &str, lines: &[String]) -> String {
    let mut text = format!("alignment was not checked {heading}");
    for line in lines.iter().take(LINES_SHOWN) {
        text += &format!("\n  {line}");
    }
    if lines.len() > LINES_SHOWN {
        text += &format!("\n  and {} more", lines.len() - LINES_SHOWN);
    }
    text
}
