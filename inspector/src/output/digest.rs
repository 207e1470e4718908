//! Notes in brief: a line for each rule at each directive, or a group for each rule.

use super::wording::EARLIER_BUILD;
use crate::analysis::finding::Finding;
use crate::text::{bytes, counted};
use std::collections::BTreeSet;

const OTHERS_NAMED: usize = 6;

/// Notes that differ only in their subjects.
pub struct Entry<'a> {
    pub first: &'a Finding,
    others: Vec<&'a Finding>,
}

/// The first `most`, by the rank of their notes, with those of one directive side by side.
pub fn entries<'a>(notes: &[&'a Finding], most: usize) -> Vec<Entry<'a>> {
    let mut entries: Vec<Entry> = Vec::new();
    for note in notes {
        if let Some(entry) = entries.iter_mut().find(|it| it.takes(note)) {
            entry.others.push(note);
        } else if entries.len() < most {
            let last_here = entries
                .iter()
                .rposition(|it| it.first.place.is_same_line(&note.place));
            let entry = Entry {
                first: note,
                others: Vec::new(),
            };
            entries.insert(last_here.map_or(entries.len(), |it| it + 1), entry);
        }
    }
    entries
}

/// The notes of each rule, in the order of the rules' first notes.
pub fn by_rule<'a>(notes: impl IntoIterator<Item = &'a Finding>) -> Vec<Vec<&'a Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    for note in notes {
        match groups.iter_mut().find(|group| group[0].rule == note.rule) {
            Some(group) => group.push(note),
            None => groups.push(vec![note]),
        }
    }
    groups
}

/// `3 notes at 2 places, 1.50 MiB`
pub fn extent(group: &[&Finding]) -> String {
    let places = BTreeSet::from_iter(group.iter().map(|it| (&it.place.file, it.place.line)));
    let mut text = format!(
        "{} at {}",
        counted(group.len(), "note"),
        counted(places.len(), "place")
    );
    let sizes = group.iter().filter_map(|it| it.bytes);
    if let Some(total) = sizes.reduce(u64::saturating_add) {
        text += &format!(", {}", bytes(total));
    }
    text
}

impl Entry<'_> {
    fn takes(&self, note: &Finding) -> bool {
        let pattern = |it: &Finding| {
            let subject = it.subject.as_deref().unwrap_or_default();
            it.message.replace(&format!("`{subject}`"), "")
        };
        let first = self.first;
        first.rule == note.rule
            && first.place.line == note.place.line
            && first.place.file == note.place.file
            && first.ranking.likelihood == note.ranking.likelihood
            && first.earlier_build == note.earlier_build
            && pattern(first) == pattern(note)
    }

    pub fn named(&self) -> usize {
        1 + self.others.len().min(OTHERS_NAMED)
    }

    pub fn text(&self) -> String {
        let first = self.first;
        let mut text = format!("{}: {}", first.place.shown(), first.message);
        let subjects = self.others.iter().filter_map(|it| it.subject.as_ref());
        let names = Vec::from_iter(subjects.take(OTHERS_NAMED).map(|it| format!("`{it}`")));
        if !names.is_empty() {
            text += &format!("; likewise {}", names.join(", "));
        }
        if self.others.len() > OTHERS_NAMED {
            text += &format!(" and {} more", self.others.len() - OTHERS_NAMED);
        }
        if let Some(size) = first.bytes {
            let others = self.others.iter().filter_map(|it| it.bytes);
            text += &format!(" ({})", bytes(others.fold(size, u64::saturating_add)));
        }
        if first.earlier_build {
            text += &format!(" ({EARLIER_BUILD})");
        }
        text
    }
}
