//! Changes a directive's clauses, and keeps every other byte.
//!
//! A clause is split where it stands, so no item moves past another, a comment or a line's end.

use super::scan::{self, Margin};
use super::{Clause, Directive, ItemIndex, clauses_in};
use std::ops::Range;

const MAP_TYPES: [&str; 6] = ["to", "from", "tofrom", "alloc", "release", "delete"];

/// What stands before a clause's colon. An item keeps the modifiers that it has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    pub adds_always: bool,
    pub map_type: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Remap(ItemIndex, Header),
    Respell(ItemIndex, String),
    Remove(ItemIndex),
    /// A new item, in a clause at the end.
    Add(Header, String),
    /// A `reduction` clause at the end, with an operator and an item.
    Reduce(String, String),
}

impl Change {
    pub fn collides_with(&self, other: &Self) -> bool {
        let has_same_item = match (self, other) {
            (Self::Add(_, own), Self::Add(_, others)) => own == others,
            _ => self.item().is_some() && self.item() == other.item(),
        };
        has_same_item && self != other
    }

    fn item(&self) -> Option<ItemIndex> {
        match self {
            Self::Remap(item, _) | Self::Respell(item, _) | Self::Remove(item) => Some(*item),
            Self::Add(..) | Self::Reduce(..) => None,
        }
    }
}

struct Splice {
    range: Range<usize>,
    text: String,
}

impl Directive {
    /// Why it cannot be rewritten, if so.
    pub fn obstacle(&self) -> Option<&'static str> {
        if self.clauses.first().is_none_or(|it| it.name != "target") {
            return Some("it is not a plain `target` directive");
        }
        if scan::lines(&self.text)
            .skip(1)
            .any(|it| it.starts_with(b"#"))
        {
            return Some("the preprocessor chooses among its lines");
        }
        (self.margin == Margin::Doubtful)
            .then_some("its text after column 72 may be code or a comment")
    }

    /// `None` for a word that may be a macro.
    pub fn map_type(&self, item: ItemIndex) -> Option<&'static str> {
        match self.header_words(item).last() {
            Some(last) => MAP_TYPES.into_iter().find(|it| it == last),
            None => Some("tofrom"),
        }
    }

    pub fn rewritten(&self, changes: &[Change]) -> Vec<u8> {
        let mut splices = Vec::new();
        for index in 0..self.clauses.len() {
            self.change_clause(index, changes, &mut splices);
        }
        self.add_clauses(changes, &mut splices);
        splices.sort_by_key(|it| (it.range.start, it.range.end));

        let mut text = Vec::new();
        let mut done = 0;
        for Splice { range, text: new } in splices {
            text.extend(&self.text[done..range.start]);
            text.extend(new.as_bytes());
            text.extend(self.without_code(range.clone()));
            done = range.end;
        }
        text.extend(&self.text[done..]);
        self.wrapped(text)
    }

    fn change_clause(&self, index: usize, changes: &[Change], splices: &mut Vec<Splice>) {
        let clause = &self.clauses[index];
        let mut splice = |range, text| splices.push(Splice { range, text });
        let mut items: Vec<ItemIndex> = (0..self.items.len()).map(ItemIndex).collect();
        items.retain(|it| self.items[it.0].clause == index);
        let is_kept = |item: &ItemIndex| !changes.contains(&Change::Remove(*item));
        let kept: Vec<ItemIndex> = items.iter().copied().filter(is_kept).collect();
        let range_of = |item: &ItemIndex| self.items[item.0].text.clone();
        let (Some(first), Some(last)) = (items.first(), items.last()) else {
            return;
        };
        let (Some(first_kept), Some(last_kept)) = (kept.first(), kept.last()) else {
            let previous_end = self.code[..clause.whole.start]
                .trim_end_matches([' ', ','])
                .len();
            return splice(previous_end..clause.whole.end, String::new());
        };
        splice(
            range_of(first).start..range_of(first_kept).start,
            String::new(),
        );
        splice(range_of(last_kept).end..range_of(last).end, String::new());

        if let Some(header) = new_header(changes, *first_kept) {
            let text = self.header_text(clause, Some(header));
            match &clause.header {
                Some(old) => splice(super::trimmed(&self.code, old.clone()), text),
                None => splice(clause.arguments.start..clause.arguments.start, text + ": "),
            }
        }
        for pair in kept.windows(2) {
            let (end, start) = (range_of(&pair[0]).end, range_of(&pair[1]).start);
            let comma = end + self.code[end..start].rfind(',').unwrap_or(0);
            let header = new_header(changes, pair[1]);
            if pair[0].0 + 1 != pair[1].0 {
                splice(end..comma, String::new());
            }
            if header != new_header(changes, pair[0]) {
                let space = if comma + 1 == start { " " } else { "" };
                splice(comma..comma + 1, format!("){space}"));
                splice(start..start, self.opening(clause, header));
            }
        }
        for change in changes {
            if let Change::Respell(item, text) = change
                && kept.contains(item)
            {
                splice(range_of(item), text.clone());
            }
        }
    }

    fn add_clauses(&self, changes: &[Change], splices: &mut Vec<Splice>) {
        let mut groups: Vec<(Header, Vec<&str>)> = Vec::new();
        for change in changes {
            let Change::Add(header, item) = change else {
                continue;
            };
            match groups.iter_mut().find(|(known, _)| known == header) {
                Some((_, items)) if items.contains(&item.as_str()) => {}
                Some((_, items)) => items.push(item),
                None => groups.push((*header, vec![item])),
            }
        }
        let end = self.code.trim_end().len();
        for (header, items) in groups {
            let always = if header.adds_always { "always, " } else { "" };
            let opening = self.in_its_case(&format!("map({always}{}", header.map_type));
            splices.push(Splice {
                range: end..end,
                text: format!(" {opening}: {})", items.join(", ")),
            });
        }
        for (index, change) in changes.iter().enumerate() {
            if let Change::Reduce(operator, item) = change
                && !changes[..index].contains(change)
            {
                let opening = self.in_its_case(&format!("reduction({operator}"));
                splices.push(Splice {
                    range: end..end,
                    text: format!(" {opening}: {item})"),
                });
            }
        }
    }

    /// The start of a clause that takes over the rest of `clause`.
    fn opening(&self, clause: &Clause, header: Option<Header>) -> String {
        let keyword = &self.code[clause.whole.start..][..clause.name.len()];
        match self.header_text(clause, header) {
            header if header.is_empty() => format!("{keyword}("),
            header => format!("{keyword}({header}: "),
        }
    }

    fn header_text(&self, clause: &Clause, header: Option<Header>) -> String {
        let old = self.one_line(clause.header.clone().unwrap_or_default());
        let Some(header) = header else { return old };
        let words = clauses_in(&old).unwrap_or_default();
        let modifiers = &old[..words.last().map_or(0, |map_type| map_type.whole.start)];
        let needs_always = header.adds_always && words.iter().all(|it| it.name != "always");
        let always = self.in_its_case(if needs_always { "always, " } else { "" });
        format!("{always}{modifiers}{}", self.in_its_case(header.map_type))
    }

    fn in_its_case(&self, keywords: &str) -> String {
        if self.code.trim_start().starts_with("TARGET") {
            return keywords.to_uppercase();
        }
        keywords.into()
    }

    /// What stays of a range that is replaced: its comments and continuation marks.
    fn without_code(&self, range: Range<usize>) -> Vec<u8> {
        if self.text[range.clone()] == self.code.as_bytes()[range.clone()]
            && !self.text[range.clone()].contains(&b'\n')
        {
            return Vec::new();
        }
        let is_kept = |at: &usize| self.code.as_bytes()[*at].is_ascii_whitespace();
        range.filter(is_kept).map(|at| self.text[at]).collect()
    }
}

fn new_header(changes: &[Change], item: ItemIndex) -> Option<Header> {
    changes.iter().find_map(|change| match change {
        Change::Remap(changed, header) if *changed == item => Some(*header),
        _ => None,
    })
}
