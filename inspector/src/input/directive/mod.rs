//! An OpenMP directive as its source spells it, in C, C++ or Fortran.

mod rewrite;
mod scan;
mod wrap;

pub use rewrite::{Change, Header};
pub use scan::{lines, with_line_feeds};

use super::expression;
use super::place::Place;
use scan::{Form, Margin};
use std::ops::Range;

#[derive(Debug)]
pub struct Directive {
    /// Up to the end of its last line.
    text: Vec<u8>,
    /// The same bytes, with spaces for the sentinels, comments and continuation marks.
    code: String,
    form: Form,
    margin: Margin,
    /// The words of its name are clauses without arguments.
    clauses: Vec<Clause>,
    /// Those of all `map` clauses, in order.
    items: Vec<Listed>,
}

#[derive(Debug)]
struct Clause {
    /// In lower case.
    name: String,
    whole: Range<usize>,
    /// The modifiers and the map type, without the colon.
    header: Option<Range<usize>>,
    /// All between the parentheses.
    arguments: Range<usize>,
}

#[derive(Debug)]
struct Listed {
    clause: usize,
    text: Range<usize>,
}

/// A list item of a `map` clause, by its position among all of them.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct ItemIndex(usize);

impl Directive {
    /// The one that the place's statement is.
    pub fn at(place: &Place) -> Option<Self> {
        Self::parse(place.source.as_ref()?.as_bytes(), place)
    }

    /// The one that `text` starts with. `place` tells the language.
    pub fn parse(text: &[u8], place: &Place) -> Option<Self> {
        let scan = scan::scan(text, place.may_be_fixed_form())?;
        let code = String::from_utf8(scan.code).ok()?;
        let clauses = clauses_in(&code)?;
        let mut items = Vec::new();
        for (index, clause) in clauses.iter().enumerate() {
            if clause.name == "map" {
                items.extend(clause.list(&code).into_iter().map(|text| Listed {
                    clause: index,
                    text,
                }));
            }
        }
        Some(Self {
            text: text[..code.len()].to_vec(),
            code,
            form: scan.form,
            margin: scan.margin,
            clauses,
            items,
        })
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Its words and clauses, with spaces in place of everything else.
    pub fn code(&self) -> &str {
        &self.code
    }

    /// Whether its name or a clause has this word.
    pub fn has(&self, word: &str) -> bool {
        self.clauses.iter().any(|clause| clause.name == word)
    }

    /// Whether a clause names the variable, other than inside a subscript.
    pub fn mentions(&self, label: &str) -> bool {
        let mut clauses = self.clauses.iter();
        clauses.any(|clause| self.lists(&clause.name, label))
    }

    /// Whether a clause of that name lists the variable.
    pub fn lists(&self, clause_name: &str, label: &str) -> bool {
        let named = self.clauses.iter().filter(|it| it.name == clause_name);
        let mut items = named.flat_map(|clause| clause.list(&self.code));
        items.any(|item| self.label_of(&self.code[item]) == self.label_of(label))
    }

    /// What a clause of that name has between its parentheses, without spaces.
    pub fn argument(&self, clause_name: &str) -> Option<String> {
        let clause = self.clauses.iter().find(|it| it.name == clause_name)?;
        Some(self.comparable(&self.code[clause.arguments.clone()]))
    }

    /// The one item of a `map` clause that the compiler prints as `printed`. The compiler has
    /// expanded macros, so the bounds may differ.
    pub fn find(&self, printed: &str) -> Option<ItemIndex> {
        let has_section = |text: &str| expression::without_sections(text) != text;
        let mut found: Vec<ItemIndex> = (0..self.items.len()).map(ItemIndex).collect();
        found.retain(|it| self.label_of(&self.item(*it)) == self.label_of(printed));
        if found.len() > 1 {
            found.retain(|it| has_section(&self.item(*it)) == has_section(printed));
        }
        if found.len() > 1 {
            found.retain(|it| self.comparable(&self.item(*it)) == self.comparable(printed));
        }
        (found.len() == 1).then(|| found[0])
    }

    /// Its text on one line.
    pub fn item(&self, index: ItemIndex) -> String {
        self.one_line(self.items[index.0].text.clone())
    }

    /// The modifiers and the map type that an item is listed under, in lower case.
    pub fn header_words(&self, index: ItemIndex) -> Vec<String> {
        let clause = &self.clauses[self.items[index.0].clause];
        let header = &self.code[clause.header.clone().unwrap_or_default()];
        let words = clauses_in(header).unwrap_or_default();
        words.into_iter().map(|word| word.name).collect()
    }

    fn one_line(&self, range: Range<usize>) -> String {
        Vec::from_iter(self.code[range].split_whitespace()).join(" ")
    }

    fn comparable(&self, text: &str) -> String {
        let text = String::from_iter(text.split_whitespace());
        if self.form == Form::C {
            return text;
        }
        text.to_lowercase()
    }

    fn label_of(&self, text: &str) -> String {
        let text = self.comparable(text);
        let label = expression::without_sections(&text);
        let label = label.strip_prefix("this->").unwrap_or(label);
        label.rsplit("::").next().unwrap_or_default().into()
    }
}

impl Clause {
    fn list(&self, code: &str) -> Vec<Range<usize>> {
        let mut start = match &self.header {
            Some(header) => header.end + 1,
            None => self.arguments.start,
        };
        let mut items = Vec::new();
        while let Some(comma) = outside_brackets(code, start..self.arguments.end, b',') {
            items.push(trimmed(code, start..comma));
            start = comma + 1;
        }
        items.push(trimmed(code, start..self.arguments.end));
        items
    }
}

fn clauses_in(code: &str) -> Option<Vec<Clause>> {
    let after = |at: usize, is_skipped: fn(char) -> bool| {
        code.len() - code[at..].trim_start_matches(is_skipped).len()
    };
    let mut clauses = Vec::new();
    let mut end = 0;
    loop {
        let start = after(end, |c| c.is_whitespace() || c == ',');
        if start == code.len() {
            return Some(clauses);
        }
        end = after(start, |c| c.is_alphanumeric() || c == '_');
        if end == start {
            return None;
        }
        let name = code[start..end].to_lowercase();
        let open = after(end, char::is_whitespace);
        let mut arguments = end..end;
        if code[open..].starts_with('(') {
            arguments = open + 1..outside_brackets(code, open + 1..code.len(), b')')?;
            end = arguments.end + 1;
        }
        let colon = outside_brackets(code, arguments.clone(), b':');
        clauses.push(Clause {
            name,
            whole: start..end,
            header: colon.map(|colon| arguments.start..colon),
            arguments,
        });
    }
}

/// The first `wanted` in the range that no brackets enclose, and that is not half of `::`.
fn outside_brackets(code: &str, range: Range<usize>, wanted: u8) -> Option<usize> {
    let bytes = code.as_bytes();
    let mut depth = 0;
    for at in range {
        let is_scope =
            wanted == b':' && (bytes[at - 1] == b':' || bytes.get(at + 1) == Some(&b':'));
        match bytes[at] {
            byte if byte == wanted && depth == 0 && !is_scope => return Some(at),
            b'(' | b'[' | b'{' => depth += 1,
            b')' | b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}

fn trimmed(code: &str, range: Range<usize>) -> Range<usize> {
    let start = range.end - code[range.clone()].trim_start().len();
    start..start + code[range].trim().len()
}

#[cfg(test)]
mod tests;
