//! Sizes and alignments from DWARF, which states an alignment only where the source did.

use super::die::{Die, DieId};
use super::model::{Member, Role, Shape, Type};
use gimli::constants::*;
use omplens_core::POINTER_SIZE;
use omplens_core::bounds::Axis;
use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::Arc;

const BITS_A_BYTE: u64 = u8::BITS as u64;
const STRICTEST_SCALAR: u64 = 16;
const STRICTEST_BIT_INT: u64 = 8;
/// A Fortran descriptor has a head, and a lower bound, an extent and a stride for each dimension.
const DESCRIPTOR_HEAD: u64 = 24;
const DESCRIPTOR_DIMENSION: u64 = 24;
const DEEPEST_NAME: usize = 16;
const DEEPEST_NESTING: usize = 200;

#[derive(Default)]
pub struct Types {
    known: HashMap<DieId, Arc<Type>>,
    depth: usize,
}

/// A type without its name and its declared alignment.
struct Form {
    size: u64,
    alignment: u64,
    shape: Shape,
}

impl Form {
    fn of(r#type: &Type) -> Self {
        Self {
            size: r#type.size,
            alignment: r#type.alignment.get(),
            shape: r#type.shape.clone(),
        }
    }

    fn scalar(size: u64, alignment: u64) -> Self {
        Self {
            size,
            alignment,
            shape: Shape::Scalar,
        }
    }

    fn of_pointer(die: &Die) -> Self {
        let is_to_code = die
            .follow(DW_AT_type)
            .is_some_and(|to| to.unaliased().tag() == DW_TAG_subroutine_type);
        let mut form = Self::scalar(POINTER_SIZE, POINTER_SIZE);
        if die.tag() == DW_TAG_ptr_to_member_type {
            // A pointer to a method also holds an adjustment of `this`.
            if is_to_code {
                form.size += POINTER_SIZE;
            }
        } else if !is_to_code {
            form.shape = Shape::Pointer;
        }
        form
    }
}

pub fn alignment(bytes: u64) -> NonZeroU64 {
    NonZeroU64::new(bytes)
        .filter(|bytes| bytes.is_power_of_two())
        .unwrap_or(NonZeroU64::MIN)
}

pub fn declared_alignment(die: &Die) -> Option<NonZeroU64> {
    die.number(DW_AT_alignment).map(alignment)
}

/// An attribute on a member can raise its type's alignment, but not lower it.
pub fn member_alignment(member: &Die, r#type: &Type) -> NonZeroU64 {
    declared_alignment(member)
        .unwrap_or(NonZeroU64::MIN)
        .max(r#type.alignment)
}

fn opaque(name: String) -> Type {
    Type {
        name,
        size: 0,
        alignment: NonZeroU64::MIN,
        shape: Shape::Opaque,
    }
}

impl Types {
    pub fn get(&mut self, die: &Die) -> Arc<Type> {
        if let Some(known) = self.known.get(&die.id()) {
            return known.clone();
        }
        // Only damaged DWARF has a type that contains itself; it finds this placeholder.
        let placeholder = Arc::new(opaque(name(die, 0)));
        self.known.insert(die.id(), placeholder.clone());
        self.depth += 1;
        let mut built = placeholder;
        if self.depth < DEEPEST_NESTING
            && let Some(described) = self.build(die)
        {
            built = Arc::new(described);
        }
        self.depth -= 1;
        self.known.insert(die.id(), built.clone());
        built
    }

    fn build(&mut self, die: &Die) -> Option<Type> {
        let form = self.form(die)?;
        Some(Type {
            name: name(die, 0),
            size: form.size,
            alignment: declared_alignment(die).unwrap_or(alignment(form.alignment)),
            shape: form.shape,
        })
    }

    fn form(&mut self, die: &Die) -> Option<Form> {
        if let Some(aliased) = die.aliased() {
            return Some(Form::of(&self.get(&aliased)));
        }
        let size = die.number(DW_AT_byte_size);
        match die.tag() {
            _ if die.is_struct() => Some(self.structure(die, size?)),
            DW_TAG_array_type => self.array(die),
            DW_TAG_pointer_type
            | DW_TAG_reference_type
            | DW_TAG_rvalue_reference_type
            | DW_TAG_ptr_to_member_type => Some(Form::of_pointer(die)),
            DW_TAG_string_type => Some(Form::scalar(size?, 1)),
            DW_TAG_base_type | DW_TAG_enumeration_type => {
                Some(Form::scalar(size?, scalar_alignment(die, size?)))
            }
            _ => None,
        }
    }

    fn array(&mut self, die: &Die) -> Option<Form> {
        // A Fortran allocatable or pointer: what is stored here is its descriptor.
        if die.has(DW_AT_data_location) {
            let rank = die.children().len() as u64;
            return Some(Form {
                size: DESCRIPTOR_HEAD + rank * DESCRIPTOR_DIMENSION,
                alignment: POINTER_SIZE,
                shape: Shape::Opaque,
            });
        }
        let whole = self.rows(die, 0)?;
        if die.has(DW_AT_GNU_vector) {
            let size = die.number(DW_AT_byte_size).unwrap_or(whole.size);
            let size = size.checked_next_power_of_two()?;
            return Some(Form::scalar(size, size));
        }
        Some(Form::of(&whole))
    }

    /// What is left of an array after `subscripts` subscripts. Its size is 0 if a bound is not
    /// constant.
    pub fn rows(&mut self, array: &Die, subscripts: usize) -> Option<Arc<Type>> {
        let element = self.get(&array.follow(DW_AT_type)?);
        let mut row = element.clone();
        let mut bounds = String::new();
        for count in dimensions(array).into_iter().skip(subscripts).rev() {
            bounds.insert_str(0, &bound(count));
            row = Arc::new(Type {
                name: element.name.clone() + &bounds,
                size: row.size.saturating_mul(count.unwrap_or(0)),
                alignment: row.alignment,
                shape: Shape::Array(row),
            });
        }
        Some(row)
    }

    fn structure(&mut self, die: &Die, size: u64) -> Form {
        let children = die.children();
        let mut members: Vec<(Member, &Die)> = children
            .iter()
            .filter_map(|child| Some((self.member(die, child)?, child)))
            .collect();
        // DWARF does not say that a struct is packed, but most packed layouts are otherwise
        // impossible.
        let is_possible = |member: &Member, alignment: NonZeroU64| {
            member.offset % alignment == 0 && size % alignment == 0
        };
        if members.iter().any(|(member, _)| {
            member.role != Role::BitField && !is_possible(member, member.alignment)
        }) {
            for (member, child) in &mut members {
                let insisted =
                    declared_alignment(child).filter(|stated| *stated > member.r#type.alignment);
                member.alignment = insisted
                    .filter(|stated| is_possible(member, *stated))
                    .unwrap_or(NonZeroU64::MIN);
            }
        }
        let strictest = members
            .iter()
            .map(|(member, _)| member.alignment)
            .filter(|alignment| size % *alignment == 0)
            .max();
        let mut members: Vec<Member> = members.into_iter().map(|(member, _)| member).collect();
        members.sort_by_key(|member| member.offset);
        Form {
            size,
            alignment: strictest.map_or(1, NonZeroU64::get),
            shape: Shape::Struct(members),
        }
    }

    fn member(&mut self, parent: &Die, die: &Die) -> Option<Member> {
        if !is_stored_member(die) {
            return None;
        }
        let type_die = die.follow(DW_AT_type)?;
        let r#type = self.get(&type_die);
        let name = die.name().unwrap_or_default().to_owned();
        let alignment = member_alignment(die, &r#type);
        if let Some(bits) = die.number(DW_AT_bit_size) {
            let first = first_bit(die, bits)?;
            let offset = first / BITS_A_BYTE;
            let size = bits
                .saturating_add(first % BITS_A_BYTE)
                .div_ceil(BITS_A_BYTE);
            return Some(Member {
                name: format!("{name} : {bits}"),
                offset,
                size,
                alignment,
                r#type,
                role: Role::BitField,
            });
        }
        let role = if die.tag() == DW_TAG_inheritance {
            Role::Base
        } else if name.is_empty()
            || die.has(DW_AT_artificial)
            || type_die.unaliased().is_reference()
        {
            Role::Unnameable
        } else if is_public(parent, die) {
            Role::Public
        } else {
            Role::Private
        };
        Some(Member {
            name,
            offset: member_offset(die)?,
            size: r#type.size,
            alignment,
            r#type,
            role,
        })
    }
}

fn is_public(parent: &Die, member: &Die) -> bool {
    match member.number(DW_AT_accessibility) {
        Some(access) => access == u64::from(DW_ACCESS_public.0),
        None => parent.tag() != DW_TAG_class_type,
    }
}

pub fn is_stored_member(die: &Die) -> bool {
    matches!(die.tag(), DW_TAG_member | DW_TAG_inheritance) && !die.has(DW_AT_declaration)
}

/// `None` for a virtual base, whose place is known only at run time.
pub fn member_offset(die: &Die) -> Option<u64> {
    if die.has(DW_AT_data_member_location) {
        die.number(DW_AT_data_member_location)
    } else {
        Some(0)
    }
}

fn first_bit(die: &Die, bits: u64) -> Option<u64> {
    die.number(DW_AT_data_bit_offset).or_else(|| {
        // The old form counts from the most significant bit of the storage unit.
        let unit_end = member_offset(die)?
            .checked_add(die.number(DW_AT_byte_size)?)?
            .checked_mul(BITS_A_BYTE)?;
        Some(
            unit_end
                .wrapping_sub(die.number(DW_AT_bit_offset)?)
                .wrapping_sub(bits),
        )
    })
}

fn scalar_alignment(die: &Die, size: u64) -> u64 {
    let is_complex = [DW_ATE_complex_float, DW_ATE_lo_user]
        .iter()
        .any(|it| die.number(DW_AT_encoding) == Some(it.0.into()));
    let limit = if die.name().is_some_and(|name| name.contains("_BitInt")) {
        STRICTEST_BIT_INT
    } else {
        STRICTEST_SCALAR
    };
    let part = if is_complex { size / 2 } else { size };
    part.min(limit).next_power_of_two()
}

pub fn dimensions(array: &Die) -> Vec<Option<u64>> {
    let count = |range: &Die| {
        let from_bounds = || {
            range
                .number(DW_AT_upper_bound)?
                .checked_add(1)?
                .checked_sub(range.number(DW_AT_lower_bound).unwrap_or(0))
        };
        range.number(DW_AT_count).or_else(from_bounds)
    };
    array
        .children()
        .iter()
        .filter(|child| child.tag() == DW_TAG_subrange_type)
        .map(count)
        .collect()
}

/// `None` unless it is a Fortran array with constant bounds. The last extent may be unknown.
pub fn axes(array: &Die) -> Option<Vec<Axis>> {
    if array.has(DW_AT_data_location) {
        return None;
    }
    let children = array.children();
    let ranges = children
        .iter()
        .filter(|child| child.tag() == DW_TAG_subrange_type);
    let mut axes = Vec::new();
    let mut extents = dimensions(array);
    if let Some(last) = extents.last_mut() {
        last.get_or_insert(0);
    }
    for (range, extent) in ranges.zip(extents) {
        let lower = if range.has(DW_AT_lower_bound) {
            range.signed(DW_AT_lower_bound)?
        } else {
            1
        };
        axes.push(Axis {
            lower,
            extent: extent?,
        });
    }
    Some(axes)
}

fn bound(count: Option<u64>) -> String {
    count.map_or("[]".into(), |count| format!("[{count}]"))
}

fn name(die: &Die, depth: usize) -> String {
    let inner = || match die.follow(DW_AT_type) {
        Some(inner) if depth < DEEPEST_NAME => name(&inner, depth + 1),
        _ => "void".into(),
    };
    let suffixed = |suffix: &str| format!("{} {suffix}", inner()).replace("* *", "**");
    match (die.tag(), die.name()) {
        (DW_TAG_structure_type, name) => format!("struct {}", name.unwrap_or("{...}")),
        (DW_TAG_class_type, name) => format!("class {}", name.unwrap_or("{...}")),
        (DW_TAG_union_type, name) => format!("union {}", name.unwrap_or("{...}")),
        (DW_TAG_enumeration_type, name) => format!("enum {}", name.unwrap_or("{...}")),
        (_, Some(name)) => name.into(),
        (DW_TAG_pointer_type | DW_TAG_ptr_to_member_type, _) => suffixed("*"),
        (DW_TAG_reference_type | DW_TAG_rvalue_reference_type, _) => suffixed("&"),
        (DW_TAG_array_type, _) => {
            inner() + &dimensions(die).into_iter().map(bound).collect::<String>()
        }
        (DW_TAG_subroutine_type, _) => suffixed("()"),
        (DW_TAG_string_type, _) => "character".into(),
        _ => inner(),
    }
}
