//! Compares the name that a user typed with those in directives.

use crate::analysis::layout::Whole;
use crate::analysis::replay::{Clause, Item};
use crate::input::debuginfo::model::{Role, Shape, Type};
use crate::input::expression::{self, Step};
use omplens_core::span::Span;
use std::collections::BTreeSet;
use std::sync::Arc;

const NEAREST_SHOWN: usize = 5;

/// A variable and the members that lead from it, however they are spelt: `this->g->u[0:n]` and
/// `g%u` are one.
#[derive(Debug, PartialEq)]
pub struct Path(Vec<String>);

/// How an item stands to the name that was asked for.
#[derive(Debug, PartialEq)]
pub enum Relation {
    Unrelated,
    /// It is that, or a part of it.
    Within,
    /// These members lead from the item to it.
    Around(Vec<String>),
}

/// Where the name that was asked for lies in an item.
pub struct Part {
    pub span: Span,
    /// The span holds only the pointer or descriptor that leads to it.
    pub is_pointer: bool,
}

impl Path {
    pub fn of(text: &str) -> Self {
        let compact = String::from_iter(text.split_whitespace());
        let Some(parsed) = expression::parse(&compact) else {
            return Self(vec![compact]);
        };
        let mut names = vec![parsed.variable.to_owned()];
        for applied in &parsed.steps {
            if let Step::Member(member) = applied.step {
                names.push(member.into());
            }
        }
        if names.len() > 1 && names[0] == "this" {
            names.remove(0);
        }
        Self(names)
    }

    pub fn variable(&self) -> &str {
        &self.0[0]
    }

    pub fn relation_of(&self, item: &Item) -> Relation {
        let own = Self::of(&item.label).0;
        if own == ["this"] && self.0 != own {
            return Relation::Around(self.0.clone());
        }
        let mut pairs = self.0.iter().zip(&own);
        if !pairs.all(|(asked, own)| is_same(asked, own, item.fortran)) {
            Relation::Unrelated
        } else if own.len() >= self.0.len() {
            Relation::Within
        } else {
            Relation::Around(self.0[own.len()..].to_vec())
        }
    }
}

fn is_same(a: &str, b: &str, fortran: bool) -> bool {
    a == b || (fortran && a.eq_ignore_ascii_case(b))
}

/// `None` unless the item's type has these members.
pub fn part_of(clause: &Clause, members: &[String]) -> Option<Part> {
    let (mut within, mut span) = whole_of(clause)?;
    let mut is_repeated = false;
    for name in members {
        is_repeated |= span.len() > within.element().size;
        let (offset, member) = find(within.element(), name, clause.item().fortran)?;
        if !is_repeated {
            span = Span::sized(span.begin.wrapping_add(offset), member.size);
        }
        within = member;
        let is_descriptor = clause.item().fortran && within.shape == Shape::Opaque;
        if within.shape == Shape::Pointer || is_descriptor {
            let is_pointer = true;
            return (!is_repeated).then_some(Part { span, is_pointer });
        }
    }
    let is_pointer = false;
    Some(Part { span, is_pointer })
}

fn whole_of(clause: &Clause) -> Option<(Arc<Type>, Span)> {
    if let Some(object) = clause.object() {
        let entry = clause.entry();
        let size = entry.span().len().max(object.r#type.size);
        return Some((object.r#type.clone(), Span::sized(entry.begin, size)));
    }
    let whole = Whole::of(clause)?;
    let span = Span::sized(whole.address, whole.r#type.size);
    Some((whole.r#type, span))
}

/// A member's offset and type, also from a base class.
fn find(within: &Type, name: &str, fortran: bool) -> Option<(u64, Arc<Type>)> {
    within.members().iter().find_map(|member| {
        if member.role == Role::Base {
            let (offset, found) = find(&member.r#type, name, fortran)?;
            return Some((member.offset.wrapping_add(offset), found));
        }
        is_same(&member.name, name, fortran).then(|| (member.offset, member.r#type.clone()))
    })
}

/// The names that are most like a mistyped one, as a whole or by their last member.
pub fn nearest<'a>(typed: &str, names: &'a BTreeSet<String>) -> Vec<&'a str> {
    let typed = Path::of(&typed.to_lowercase()).0.join(".");
    let mut ranked = Vec::from_iter(names.iter().map(String::as_str));
    ranked.sort_by_cached_key(|name| {
        let path = Path::of(&name.to_lowercase()).0;
        let to_whole = strsim::damerau_levenshtein(&typed, &path.join("."));
        let to_last = strsim::damerau_levenshtein(&typed, &path[path.len() - 1]);
        (to_whole.min(to_last), to_whole)
    });
    ranked.truncate(NEAREST_SHOWN);
    ranked
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relation(asked: &str, listed: &str, fortran: bool) -> Relation {
        let item = Item {
            fortran,
            ..Item::named(Some(listed), 0)
        };
        Path::of(asked).relation_of(&item)
    }

    #[test]
    fn spellings_of_one_name_are_one() {
        for asked in ["g.u", "g -> u", "g%u", "(*g).u[0:n]", "solver::g.u", "g"] {
            assert_eq!(relation(asked, "this->g->u[0:8]", false), Relation::Within);
        }
        assert_eq!(relation("G%U", "g%u", true), Relation::Within);
        assert_eq!(relation("G.U", "g.u", false), Relation::Unrelated);
        assert_eq!(relation("g.uu", "g.u", false), Relation::Unrelated);
    }

    #[test]
    fn a_struct_lies_around_its_members() {
        let rest = Relation::Around(vec!["u".into()]);
        assert_eq!(relation("g.u", "g[0:1]", false), rest);
        assert_eq!(relation("u", "this[:1]", false), rest);
    }

    #[test]
    fn a_slip_or_a_bare_member_finds_its_name() {
        let names = BTreeSet::from(["cell.flux", "change", "u"].map(String::from));
        assert_eq!(nearest("chnage", &names)[0], "change");
        assert_eq!(nearest("Flux", &names)[0], "cell.flux");
    }
}
