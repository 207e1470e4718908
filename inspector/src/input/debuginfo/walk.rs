//! Applies a list item's members and subscripts to a declared type, one step at a time.

use super::binary::Binary;
use super::die::Die;
use super::model::{Array, Container, Object, Type};
use super::scope::Candidate;
use super::types::{self, declared_alignment, dimensions};
use crate::input::expression::{Applied, Step};
use gimli::constants::*;
use std::num::NonZeroU64;
use std::sync::Arc;

/// Only damaged DWARF nests bases and unnamed members more deeply.
const DEEPEST_BASE: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C,
    Fortran,
}

pub struct Walk {
    pub object: Object,
    die: Die,
    /// The subscripts that have been applied to `die`, which may be an array of several dimensions.
    subscripts: usize,
    /// From the start of the array that was subscripted to the current value, if that is a
    /// constant.
    into_array: Option<u64>,
    /// Where the member that the previous step selected is declared.
    pub member_line: Option<u64>,
    /// The previous step followed a pointer.
    through_pointer: bool,
    /// An array here may run past its declared end: it ends a struct, or is a Fortran dummy
    /// argument.
    may_run_on: bool,
    /// The value lies in a variable of the declared size, and not behind a pointer.
    is_in_variable: bool,
    language: Language,
}

impl Walk {
    pub fn from_type(binary: &mut Binary, die: Die, language: Language) -> Self {
        let r#type = complete_type(binary, &die);
        let object = Object {
            alignment: r#type.alignment,
            r#type,
            is_section: false,
            array: None,
            container: None,
            offset_from_base: Some(0),
            local_to: None,
            is_from_caller: false,
            axes: match language {
                Language::Fortran => types::axes(&die.unaliased()).unwrap_or_default(),
                Language::C => Vec::new(),
            },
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
            language,
        }
    }

    /// For a walk that starts in the middle of an item, after these steps.
    pub fn reached_by(mut self, steps: &[Applied]) -> Self {
        self.through_pointer = steps.last().is_some_and(|it| it.step == Step::Dereference);
        if steps.len() > usize::from(self.through_pointer) {
            self.into_array = None;
        }
        self
    }

    pub fn from_variable(
        binary: &mut Binary,
        candidate: &Candidate,
        language: Language,
    ) -> Option<Self> {
        let declaration = candidate.variable.origin();
        let type_die = candidate
            .variable
            .follow(DW_AT_type)
            .or_else(|| declaration.follow(DW_AT_type))?;
        let mut walk = Self::from_type(binary, type_die, language);
        walk.is_in_variable = true;
        walk.may_run_on = declaration.tag() == DW_TAG_formal_parameter;
        if let Some(stated) =
            declared_alignment(&candidate.variable).or(declared_alignment(&declaration))
        {
            walk.object.alignment = stated;
        }
        // Fortran passes by reference, and an outlined region's variables stand for its parent's.
        let is_local = language == Language::C
            && !candidate.variable.is_static()
            && !declaration.has(DW_AT_artificial);
        if is_local && let Some(function) = &candidate.function {
            walk.object.local_to = function.origin().name().map(str::to_owned);
        }
        walk.see_through_reference(binary)
    }

    pub fn follow(mut self, binary: &mut Binary, steps: &[Applied]) -> Option<Self> {
        for applied in steps {
            self = match applied.step {
                Step::Member(name) => self.member(binary, applied.to, name)?,
                Step::Dereference => Self {
                    through_pointer: true,
                    ..self.subscript(binary, &Step::Index(Some(0)))?
                },
                Step::Index(_) | Step::Section => self.subscript(binary, &applied.step)?,
            };
        }
        Some(self)
    }

    fn member(mut self, binary: &mut Binary, so_far: &str, name: &str) -> Option<Self> {
        let parent = binary.completed(&self.die);
        let found = find_member(binary, &parent, name, 0)?;
        let member = &found.die;
        let is_nested = self.object.array.is_none() && !self.through_pointer;
        let mut container = match self.object.container.take() {
            Some(outer) if is_nested => outer,
            _ => self.container(so_far),
        };
        container.offset = container.offset.wrapping_add(found.offset);

        let mut next = Self::from_type(binary, member.follow(DW_AT_type)?, self.language);
        // Inside a packed struct, everything is as loosely aligned as the struct.
        let is_packed = found.is_packed || self.object.alignment < self.object.r#type.alignment;
        let alignment = if is_packed {
            NonZeroU64::MIN
        } else {
            types::member_alignment(member, &next.object.r#type)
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
        next.member_line = member.number(DW_AT_decl_line);
        next.may_run_on = found.is_last && !self.is_in_variable;
        next.is_in_variable = self.is_in_variable;
        next.see_through_reference(binary)
    }

    fn container(&self, so_far: &str) -> Container {
        let whole;
        let prefix;
        if self.through_pointer {
            let pointer = so_far
                .strip_prefix("(*")
                .and_then(|rest| rest.strip_suffix(')'))
                .unwrap_or(so_far);
            whole = format!("{pointer}[0:1]");
            prefix = format!("{pointer}->");
        } else {
            whole = so_far.to_owned();
            prefix = match self.language {
                Language::C => format!("{so_far}."),
                Language::Fortran => format!("{so_far}%"),
            };
        }
        Container {
            r#type: self.object.r#type.clone(),
            whole,
            prefix,
            offset: 0,
        }
    }

    /// From the entry's base to the current value itself.
    fn element_offset(&self) -> Option<u64> {
        self.object.offset_from_base?.checked_add(self.into_array?)
    }

    fn subscript(self, binary: &mut Binary, step: &Step) -> Option<Self> {
        // Later subscripts of a section select whole rows, or the item would not be contiguous.
        if self.object.is_section {
            return Some(self);
        }
        let is_section = *step == Step::Section;
        let index = match step {
            Step::Index(index) => *index,
            _ => None,
        };
        let array = self.die.unaliased();
        if array.tag() == DW_TAG_pointer_type || array.has(DW_AT_data_location) {
            let mut next = self.pointee(binary, &array)?;
            next.object.is_section = is_section;
            next.into_array = index.and_then(|index| index.checked_mul(next.object.r#type.size));
            return Some(next);
        }
        if array.tag() != DW_TAG_array_type {
            return None;
        }
        let rank = dimensions(&array).len();
        let subscripts = match self.language {
            Language::C => self.subscripts + 1,
            Language::Fortran => rank,
        };
        let mut next = Self::from_type(binary, array.follow(DW_AT_type)?, self.language);
        if subscripts < rank {
            next.object.r#type = binary.types.rows(&array, subscripts)?;
            next.die = array;
            next.subscripts = subscripts;
        }
        let size = self.object.r#type.size;
        let declared = Array {
            size: (size > 0 && !self.may_run_on).then_some(size),
            alignment: self.object.alignment,
        };
        let offset = index.and_then(|index| index.checked_mul(next.object.r#type.size));
        next.into_array = offset.and_then(|offset| offset.checked_add(self.into_array?));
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
            ..Self::from_type(binary, pointer.follow(DW_AT_type)?, self.language)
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
        let die = members[position].clone();
        let laid_out = binary.types.get(parent);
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
    if depth == DEEPEST_BASE {
        return None;
    }
    members
        .iter()
        .filter(|member| member.name().is_none())
        .find_map(|inner| {
            let definition = binary.completed(&inner.follow(DW_AT_type)?);
            let found = find_member(binary, &definition, name, depth + 1)?;
            Some(FoundMember {
                offset: found.offset.wrapping_add(types::member_offset(inner)?),
                ..found
            })
        })
}
