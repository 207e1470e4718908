//! Finds the declaration that a list item starts from, and so the object that it designates.

use super::binary::Binary;
use super::die::Unit;
use super::model::Object;
use super::scope::Candidate;
use super::walk::{Language, Walk};
use crate::input::expression::{self, Applied, Expression, Step};
use crate::input::names::ItemName;
use crate::input::syntax::UNNAMED;
use gimli::{DW_AT_decl_line, DW_TAG_formal_parameter};

/// What the item can mean in the directive at `address`: several objects if that stays ambiguous.
pub fn resolve(binary: &mut Binary, address: u64, name: &ItemName) -> Vec<Object> {
    let Some(unit) = binary.unit_at(address) else {
        return Vec::new();
    };
    let Some(item) = name.expression.as_deref().and_then(expression::parse) else {
        return Vec::new();
    };
    let language = if name.fortran {
        Language::Fortran
    } else {
        Language::C
    };
    let search = Search {
        unit,
        address,
        item,
        declared_at: name.declared_at,
        language,
    };

    // Only the declaration has the variable's alignment, but a stand-in tells a template's
    // instances apart.
    let mut found = search.in_unit(binary, |candidate| !candidate.is_stand_in());
    if found.len() != 1 {
        found = search.in_unit(binary, |_| true);
    }
    if found.is_empty()
        && let Some(global) = search.among_globals(binary)
    {
        found.push(global);
    }
    if found.is_empty() {
        found = search.by_member(binary);
    }
    found
}

/// The same for an expression in the code at `address`, where only what is in scope counts. The
/// variable of one that starts from a cast is unknown, so any struct with its member will do.
pub fn resolve_in_scope(binary: &mut Binary, address: u64, text: &str) -> Option<Vec<Object>> {
    let search = Search {
        unit: binary.unit_at(address)?,
        address,
        item: expression::parse(text)?,
        declared_at: None,
        language: Language::C,
    };
    if search.item.variable == UNNAMED {
        return Some(search.by_member(binary));
    }
    let index = binary.index(search.unit);
    let group = index.in_view(search.unit, address, search.item.variable);
    group.iter().map(|it| search.through(binary, it)).collect()
}

struct Search<'a> {
    unit: &'static Unit,
    address: u64,
    item: Expression<'a>,
    /// Clang says where a name is declared, which rules out its namesakes: the member that the item
    /// ends in, or else its variable.
    declared_at: Option<u32>,
    language: Language,
}

impl Search<'_> {
    /// The objects from the likeliest group of variables that gives any.
    fn in_unit(&self, binary: &mut Binary, admits: fn(&Candidate) -> bool) -> Vec<Object> {
        let index = binary.index(self.unit);
        let mut found = Vec::new();
        for group in index.candidates(self.unit, self.address, self.item.variable) {
            for candidate in group {
                if self.may_mean(&candidate)
                    && admits(&candidate)
                    && let Some(object) = self.through(binary, &candidate)
                {
                    add_distinct(&mut found, object);
                }
            }
            if !found.is_empty() {
                break;
            }
        }
        found
    }

    fn among_globals(&self, binary: &mut Binary) -> Option<Object> {
        let candidate = Candidate {
            variable: binary.global(self.item.variable)?,
            function: None,
        };
        self.through(binary, &candidate)
    }

    /// A mapper's variable has no entry, so all that is left is to find a struct with such a
    /// member.
    fn by_member(&self, binary: &mut Binary) -> Vec<Object> {
        let mut found = Vec::new();
        for (position, applied) in self.item.steps.iter().enumerate() {
            let Step::Member(member) = applied.step else {
                continue;
            };
            let (before, rest) = self.item.steps.split_at(position);
            for parent in binary
                .index(self.unit)
                .structs_with_member(self.unit, member)
            {
                let walk = Walk::from_type(binary, parent, self.language).reached_by(before);
                if let Some(object) = self.finish(binary, walk, rest) {
                    add_distinct(&mut found, object);
                }
            }
            break;
        }
        found
    }

    fn through(&self, binary: &mut Binary, candidate: &Candidate) -> Option<Object> {
        let walk = Walk::from_variable(binary, candidate, self.language)?;
        let mut object = self.finish(binary, walk, &self.item.steps)?;
        object.is_from_caller = candidate.variable.tag() == DW_TAG_formal_parameter;
        Some(object)
    }

    fn finish(&self, binary: &mut Binary, walk: Walk, steps: &[Applied]) -> Option<Object> {
        let walk = walk.follow(binary, steps)?;
        if self.ends_in_member() && !self.is_declared_at(walk.member_line) {
            return None;
        }
        Some(walk.object)
    }

    fn may_mean(&self, candidate: &Candidate) -> bool {
        self.ends_in_member()
            || self.item.variable == "this"
            || self.is_declared_at(candidate.variable.origin().number(DW_AT_decl_line))
    }

    fn ends_in_member(&self) -> bool {
        let last = self.item.steps.last();
        last.is_some_and(|it| matches!(it.step, Step::Member(_)))
    }

    fn is_declared_at(&self, line: Option<u64>) -> bool {
        self.declared_at
            .is_none_or(|stated| line == Some(stated.into()))
    }
}

fn add_distinct(objects: &mut Vec<Object>, object: Object) {
    if !objects.contains(&object) {
        objects.push(object);
    }
}
