//! Which declarations a name in a directive can mean.

use super::die::{Die, Unit};
use super::types::is_stored_member;
use crate::input::names::is_outlined;
use gimli::UnitOffset;
use gimli::constants::*;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// The names in one unit.
#[derive(Default)]
pub struct Index {
    /// Every function, inlined call and block that has code, by address.
    scopes: Vec<Scope>,
    /// Those of each name, in the order of their parents.
    variables: HashMap<&'static str, Vec<Variable>>,
    /// The structs that have a member of each name.
    members: HashMap<&'static str, Vec<UnitOffset>>,
    /// The qualified names of structs that are only declared here.
    pub declared: HashMap<UnitOffset, String>,
}

/// One range of its code.
struct Scope {
    code: Range<u64>,
    /// Where the furthest of this and the earlier ones ends.
    reach: u64,
    die: UnitOffset,
}

#[derive(Clone, Copy)]
struct Variable {
    die: UnitOffset,
    parent: UnitOffset,
    function: Option<UnitOffset>,
}

/// Some of the variables of a unit.
#[derive(Clone, Copy)]
enum Group {
    InScope(UnitOffset),
    InFunction(UnitOffset),
    All,
}

impl Group {
    fn among(self, named: &[Variable]) -> Vec<&Variable> {
        match self {
            Self::InScope(scope) => {
                let start = named.partition_point(|it| it.parent < scope);
                named[start..]
                    .iter()
                    .take_while(|it| it.parent == scope)
                    .collect()
            }
            Self::InFunction(function) => named
                .iter()
                .filter(|it| it.function == Some(function))
                .collect(),
            Self::All => named.iter().collect(),
        }
    }
}

/// A variable, and the function that it is local to.
pub struct Candidate {
    pub variable: Die,
    pub function: Option<Die>,
}

impl Candidate {
    /// Whether it is the parameter through which a kernel or an outlined region receives the real
    /// variable.
    pub fn is_stand_in(&self) -> bool {
        let function = self
            .function
            .as_ref()
            .and_then(|function| function.origin().name())
            .unwrap_or_default();
        self.variable.tag() == DW_TAG_formal_parameter
            && ["omp_offloading", "omp_outlined"]
                .iter()
                .any(|part| function.contains(part))
    }
}

fn is_function(tag: DwTag) -> bool {
    matches!(tag, DW_TAG_subprogram | DW_TAG_inlined_subroutine)
}

/// An entry on the way down from the unit.
pub struct Ancestor {
    tag: DwTag,
    offset: UnitOffset,
    name: Option<&'static str>,
}

pub fn qualified(ancestors: &[Ancestor], name: &str) -> String {
    ancestors
        .iter()
        .skip(1)
        .map(|outer| outer.name.unwrap_or("?"))
        .chain([name])
        .collect::<Vec<_>>()
        .join("::")
}

/// Visits every entry of a unit with its ancestors.
pub fn walk(unit: &'static Unit, mut visit: impl FnMut(&[Ancestor], &Die)) {
    let mut ancestors = Vec::new();
    unit.walk(|depth, die| {
        ancestors.truncate(depth);
        visit(&ancestors, die);
        let qualifies = die.is_struct() || die.tag() == DW_TAG_namespace;
        let name = if qualifies { die.name() } else { None };
        ancestors.push(Ancestor {
            tag: die.tag(),
            offset: die.offset(),
            name,
        });
    });
}

impl Index {
    pub fn new(unit: &'static Unit) -> Self {
        let mut index = Self::default();
        walk(unit, |ancestors, die| index.add(ancestors, die));
        for named in index.variables.values_mut() {
            named.sort_by_key(|variable| variable.parent);
        }
        index.scopes.sort_by_key(|scope| scope.code.start);
        let mut reach = 0;
        for scope in &mut index.scopes {
            reach = scope.code.end.max(reach);
            scope.reach = reach;
        }
        index
    }

    fn add(&mut self, ancestors: &[Ancestor], die: &Die) {
        let Some(parent) = ancestors.last() else {
            return;
        };
        let tag = die.tag();
        if is_function(tag) || tag == DW_TAG_lexical_block {
            for code in die.ranges() {
                self.scopes.push(Scope {
                    code,
                    reach: 0,
                    die: die.offset(),
                });
            }
        } else if matches!(tag, DW_TAG_variable | DW_TAG_formal_parameter)
            && let Some(name) = die.origin().name()
        {
            let function = ancestors.iter().rfind(|outer| is_function(outer.tag));
            self.variables.entry(name).or_default().push(Variable {
                die: die.offset(),
                parent: parent.offset,
                function: function.map(|function| function.offset),
            });
        } else if is_stored_member(die)
            && let Some(name) = die.name()
        {
            self.members.entry(name).or_default().push(parent.offset);
        } else if die.is_struct()
            && die.has(DW_AT_declaration)
            && let Some(name) = die.name()
        {
            self.declared
                .insert(die.offset(), qualified(ancestors, name));
        }
    }

    /// The variables of a name, in groups of falling likelihood: those in the scopes around
    /// `address` from the inside out, those of the same function, then all of the unit's.
    /// Optimisation and outlining move a directive's code out of its variables' scopes.
    pub fn candidates(
        &self,
        unit: &'static Unit,
        address: u64,
        name: &str,
    ) -> impl Iterator<Item = Vec<Candidate>> {
        let named = self.variables.get(name).map_or(&[][..], Vec::as_slice);
        let candidate = move |it: &Variable| {
            Some(Candidate {
                variable: unit.at(it.die)?,
                function: it.function.and_then(|function| unit.at(function)),
            })
        };
        self.groups(unit, address).into_iter().map(move |group| {
            group
                .among(named)
                .into_iter()
                .filter_map(candidate)
                .collect()
        })
    }

    /// The innermost variables of a name that the code at `address` can see.
    pub fn in_view(&self, unit: &'static Unit, address: u64, name: &str) -> Vec<Candidate> {
        let mut groups = Vec::from_iter(self.candidates(unit, address, name));
        if let Some(all) = groups.last_mut() {
            all.retain(|it| it.function.is_none());
        }
        groups
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default()
    }

    fn groups(&self, unit: &'static Unit, address: u64) -> Vec<Group> {
        let mut groups = Vec::new();
        for scope in self.scopes_around(unit, address) {
            groups.push(Group::InScope(scope.offset()));
            if is_function(scope.tag()) {
                let source = scope.follow(DW_AT_abstract_origin).unwrap_or(scope);
                groups.push(Group::InFunction(source.offset()));
                break;
            }
        }
        groups.push(Group::All);
        groups
    }

    /// Whether the unit defines one global of this name, and no local or member can hide it at
    /// `address`. One that is only declared may have an incomplete type.
    pub fn has_global_in_view(&self, unit: &'static Unit, address: u64, name: &str) -> bool {
        if self.members.contains_key(name) && self.variables.contains_key("this") {
            return false;
        }
        let mut scopes = self.scopes_around(unit, address);
        let function = scopes
            .find(|it| is_function(it.tag()))
            .map(|it| it.origin());
        // An outlined region or a lambda sees the locals of a function that its entry does not name.
        let is_nested = |name: &str| is_outlined(name) || name.starts_with("operator()");
        let function = function.filter(|it| it.name().is_some_and(|name| !is_nested(name)));
        let mut globals = BTreeSet::new();
        for variable in self.variables.get(name).into_iter().flatten() {
            let Some(owner) = variable.function.and_then(|it| unit.at(it)) else {
                globals.extend(unit.at(variable.die).map(|it| it.origin().offset()));
                continue;
            };
            let owner = owner.origin();
            if function.as_ref().is_none_or(|it| it.id() == owner.id()) {
                return false;
            }
        }
        globals.len() == 1
    }

    /// From the inside out.
    pub fn scopes_around(&self, unit: &'static Unit, address: u64) -> impl Iterator<Item = Die> {
        let begun = self.scopes.partition_point(|it| it.code.start <= address);
        let earlier = self.scopes[..begun].iter().rev();
        let near = earlier.take_while(|it| it.reach > address);
        let mut around = Vec::from_iter(near.filter(|it| it.code.contains(&address)));
        around.sort_by_key(|scope| Reverse(scope.die));
        around
            .into_iter()
            .filter_map(move |scope| unit.at(scope.die))
    }

    pub fn structs_with_member(&self, unit: &'static Unit, name: &str) -> Vec<Die> {
        let structs = self.members.get(name).map_or(&[][..], Vec::as_slice);
        structs.iter().filter_map(|it| unit.at(*it)).collect()
    }
}
