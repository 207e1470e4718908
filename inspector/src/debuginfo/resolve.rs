//! Follows a list item through the program's declarations to the object that it designates.

use super::binary::Binary;
use super::die::Die;
use super::expression::{self, Step};
use super::model::{Array, Container, Object, Type};
use super::scope::Candidate;
use super::types::{self, declared_alignment, dimensions};
use crate::place::ItemName;
use gimli::constants::*;
use std::num::NonZeroU64;
use std::sync::Arc;

type Steps<'a> = [(&'a str, Step<'a>)];

/// What the item can mean in the directive at `address`: several objects if that stays ambiguous.
pub fn resolve(binary: &mut Binary, address: u64, name: &ItemName) -> Option<Vec<Object>> {
    let (unit, item) = (
        binary.unit_at(address)?,
        expression::parse(name.expression.as_ref()?)?,
    );
    let index = binary.index(unit);
    // Clang says where a name is declared, which rules out its namesakes: the member that the item
    // ends in, or else its variable.
    let ends_in_member = matches!(item.steps.last(), Some((_, Step::Member(_))));
    let is_at_line = |line: Option<u64>| {
        name.declared_at
            .is_none_or(|stated| line == Some(stated.into()))
    };
    let finish = |binary: &mut Binary, walk: Walk, steps: &Steps| {
        walk.follow(binary, steps)
            .filter(|walk| !ends_in_member || is_at_line(walk.member_line))
            .map(|walk| walk.object)
    };
    let from_variable = |binary: &mut Binary, candidate: Candidate| {
        let walk = Walk::from_variable(binary, &candidate, name.fortran)?;
        finish(binary, walk, &item.steps)
    };
    let is_meant = |candidate: &Candidate| {
        ends_in_member
            || item.variable == "this"
            || is_at_line(candidate.variable.origin().number(DW_AT_decl_line))
    };
    let mut search = |with_stand_ins: bool| {
        index
            .candidates(unit, address, item.variable)
            .into_iter()
            .find_map(|group| {
                let meant = group.into_iter().filter(|candidate| {
                    is_meant(candidate) && (with_stand_ins || !candidate.is_stand_in())
                });
                distinct(meant.filter_map(|candidate| from_variable(binary, candidate)))
            })
    };
    // Only the declaration has the variable's alignment, but a stand-in tells a template's instances apart.
    let in_unit = search(false)
        .filter(|objects| objects.len() == 1)
        .or_else(|| search(true));
    let global = |binary: &mut Binary| {
        let variable = binary.global(item.variable)?;
        from_variable(
            binary,
            Candidate {
                variable,
                function: None,
            },
        )
        .map(|object| vec![object])
    };
    // A mapper's variable has no entry, so all that is left is to find a struct with such a member.
    let by_member = |binary: &mut Binary| {
        let position = item
            .steps
            .iter()
            .position(|(_, step)| matches!(step, Step::Member(_)))?;
        let (_, Step::Member(member)) = item.steps[position] else {
            return None;
        };
        distinct(
            index
                .structs_with_member(unit, member)
                .into_iter()
                .filter_map(|parent| {
                    let mut walk = Walk::from_type(binary, parent, name.fortran);
                    walk.through_pointer =
                        position > 0 && item.steps[position - 1].1 == Step::Dereference;
                    walk.into_array = (position <= usize::from(walk.through_pointer)).then_some(0);
                    finish(binary, walk, &item.steps[position..])
                }),
        )
    };
    in_unit
        .or_else(|| global(binary))
        .or_else(|| by_member(binary))
}

fn distinct(found: impl Iterator<Item = Object>) -> Option<Vec<Object>> {
    let mut objects = Vec::new();
    for object in found {
        if !objects.contains(&object) {
            objects.push(object);
        }
    }
    (!objects.is_empty()).then_some(objects)
}

struct Walk {
    object: Object,
    die: Die,
    /// The subscripts that have been applied to `die`, which may be an array of several dimensions.
    subscripts: usize,
    /// From the start of the array that was subscripted to the current value, if that is a constant.
    into_array: Option<u64>,
    /// Where the member that the previous step selected is declared.
    member_line: Option<u64>,
    /// The previous step followed a pointer.
    through_pointer: bool,
    /// An array here may run past its declared end: it ends a struct, or is a Fortran dummy argument.
    may_run_on: bool,
    /// The value lies in a variable of the declared size, and not behind a pointer.
    is_in_variable: bool,
    fortran: bool,
}

impl Walk {
    fn from_type(binary: &mut Binary, die: Die, fortran: bool) -> Self {
        let r#type = complete_type(binary, &die);
        let (alignment, offset_from_base) = (r#type.alignment, Some(0));
        let object = Object {
            r#type,
            alignment,
            is_section: false,
            array: None,
            container: None,
            offset_from_base,
            local_to: None,
        };
        Self {
            object,
            die,
            subscripts: 0,
            into_array: Some(0),
            member_line: None,
            through_pointer: false,
            may_run_on: false,
            is_in_variable: false,
            fortran,
        }
    }

    fn from_variable(binary: &mut Binary, candidate: &Candidate, fortran: bool) -> Option<Self> {
        let declaration = candidate.variable.origin();
        let type_die = candidate
            .variable
            .follow(DW_AT_type)
            .or_else(|| declaration.follow(DW_AT_type))?;
        let mut walk = Self::from_type(binary, type_die, fortran);
        walk.is_in_variable = true;
        walk.may_run_on = declaration.tag() == DW_TAG_formal_parameter;
        if let Some(stated) =
            declared_alignment(&candidate.variable).or(declared_alignment(&declaration))
        {
            walk.object.alignment = stated;
        }
        // Fortran passes by reference, and an outlined region's variables stand for its parent's.
        let is_local =
            !fortran && !candidate.variable.is_static() && !declaration.has(DW_AT_artificial);
        let function = candidate
            .function
            .as_ref()
            .filter(|_| is_local)
            .and_then(|function| function.origin().name());
        walk.object.local_to = function.map(str::to_owned);
        walk.see_through_reference(binary)
    }

    fn follow(mut self, binary: &mut Binary, steps: &Steps) -> Option<Self> {
        for (so_far, step) in steps {
            self = match step {
                Step::Member(name) => self.member(binary, so_far, name)?,
                Step::Dereference => Self {
                    through_pointer: true,
                    ..self.subscript(binary, Some(0), false)?
                },
                Step::Index(index) => self.subscript(binary, *index, false)?,
                Step::Section => self.subscript(binary, None, true)?,
            };
        }
        Some(self)
    }

    fn member(mut self, binary: &mut Binary, so_far: &str, name: &str) -> Option<Self> {
        let parent = binary.completed(&self.die);
        let found = find_member(binary, &parent, name, 0)?;
        let (member, parent_type) = (&found.die, self.object.r#type.clone());
        let continues = self
            .object
            .container
            .take()
            .filter(|_| self.object.array.is_none() && !self.through_pointer);
        let mut container = continues.unwrap_or_else(|| self.container(parent_type, so_far));
        container.offset = container.offset.wrapping_add(found.offset);

        let mut next = Self::from_type(binary, member.follow(DW_AT_type)?, self.fortran);
        // Inside a packed struct, everything is as loosely aligned as the struct.
        let alignment =
            match found.is_packed || self.object.alignment < self.object.r#type.alignment {
                true => NonZeroU64::MIN,
                false => types::member_alignment(member, &next.object.r#type),
            };
        let offset_from_base = self
            .element_offset()
            .map(|offset| offset.wrapping_add(found.offset));
        next.object = Object {
            alignment,
            container: Some(container),
            offset_from_base,
            local_to: self.object.local_to.clone(),
            ..next.object
        };
        (next.member_line, next.may_run_on) = (
            member.number(DW_AT_decl_line),
            found.is_last && !self.is_in_variable,
        );
        next.is_in_variable = self.is_in_variable;
        next.see_through_reference(binary)
    }

    fn container(&self, r#type: Arc<Type>, so_far: &str) -> Container {
        let pointer = so_far
            .strip_prefix("(*")
            .and_then(|rest| rest.strip_suffix(')'))
            .unwrap_or(so_far);
        let (whole, prefix) = match self.through_pointer {
            true => (format!("{pointer}[0:1]"), format!("{pointer}->")),
            false => (
                so_far.to_owned(),
                format!("{so_far}{}", if self.fortran { '%' } else { '.' }),
            ),
        };
        Container {
            r#type,
            whole,
            prefix,
            offset: 0,
        }
    }

    /// From the entry's base to the current value itself.
    fn element_offset(&self) -> Option<u64> {
        self.object.offset_from_base?.checked_add(self.into_array?)
    }

    fn subscript(self, binary: &mut Binary, index: Option<u64>, is_section: bool) -> Option<Self> {
        // Later subscripts of a section select whole rows, or the item would not be contiguous.
        if self.object.is_section {
            return Some(self);
        }
        let array = self.die.unaliased();
        if array.tag() == DW_TAG_pointer_type || array.has(DW_AT_data_location) {
            let mut next = self.pointee(binary, &array)?;
            next.object.is_section = is_section;
            next.into_array = index.and_then(|index| index.checked_mul(next.object.r#type.size));
            return Some(next);
        }
        let rank = (array.tag() == DW_TAG_array_type).then(|| dimensions(&array).len())?;
        let subscripts = if self.fortran {
            rank
        } else {
            self.subscripts + 1
        };
        let mut next = Self::from_type(binary, array.follow(DW_AT_type)?, self.fortran);
        if subscripts < rank {
            next.object.r#type = binary.types.rows(&array, subscripts)?;
            (next.die, next.subscripts) = (array, subscripts);
        }
        let declared = Array {
            size: Some(self.object.r#type.size).filter(|size| *size > 0 && !self.may_run_on),
            alignment: self.object.alignment,
        };
        let step = index.and_then(|index| index.checked_mul(next.object.r#type.size));
        next.into_array = step.and_then(|step| step.checked_add(self.into_array?));
        next.object = Object {
            alignment: next.object.alignment.min(self.object.alignment),
            r#type: next.object.r#type,
            is_section,
            array: self.object.array.clone().or(Some(declared)),
            ..self.object
        };
        Some(Self {
            is_in_variable: self.is_in_variable,
            ..next
        })
    }

    fn pointee(&self, binary: &mut Binary, pointer: &Die) -> Option<Self> {
        Some(Self {
            member_line: self.member_line,
            ..Self::from_type(binary, pointer.follow(DW_AT_type)?, self.fortran)
        })
    }

    fn see_through_reference(self, binary: &mut Binary) -> Option<Self> {
        let die = self.die.unaliased();
        if die.is_reference() {
            self.pointee(binary, &die)
        } else {
            Some(self)
        }
    }
}

fn complete_type(binary: &mut Binary, die: &Die) -> Arc<Type> {
    let described = binary.types.get(die);
    if described.size > 0 || !die.unaliased().is_struct() {
        return described;
    }
    let definition = binary.completed(die);
    binary.types.get(&definition)
}

struct FoundMember {
    die: Die,
    offset: u64,
    /// The struct that declares it is packed.
    is_packed: bool,
    is_last: bool,
}

/// Looks in a struct, then in its bases and unnamed members.
fn find_member(binary: &mut Binary, parent: &Die, name: &str, depth: usize) -> Option<FoundMember> {
    let members: Vec<Die> = parent
        .children()
        .into_iter()
        .filter(types::is_stored_member)
        .collect();
    if let Some(position) = members
        .iter()
        .position(|member| member.name() == Some(name))
    {
        let (die, laid_out) = (members[position].clone(), binary.types.get(parent));
        let is_packed = laid_out
            .members()
            .iter()
            .any(|it| it.name == name && it.alignment < it.r#type.alignment);
        return Some(FoundMember {
            offset: types::member_offset(&die)?,
            is_packed,
            is_last: position + 1 == members.len(),
            die,
        });
    }
    members
        .iter()
        .filter(|member| member.name().is_none() && depth < 32)
        .find_map(|inner| {
            let definition = binary.completed(&inner.follow(DW_AT_type)?);
            let found = find_member(binary, &definition, name, depth + 1)?;
            Some(FoundMember {
                offset: found.offset.wrapping_add(types::member_offset(inner)?),
                ..found
            })
        })
}
