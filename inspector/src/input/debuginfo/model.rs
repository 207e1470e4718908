//! Types and mapped objects, as the rest of the inspector sees them.

use omplens_core::bounds::Axis;
use omplens_core::map::Entry;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU64;
use std::sync::Arc;

/// Larger than any array, and smaller than a negative offset that has wrapped round.
const UNBOUNDED: u64 = 1 << 62;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Type {
    pub name: String,
    /// 0 if unknown.
    pub size: u64,
    pub alignment: NonZeroU64,
    pub shape: Shape,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    Scalar,
    /// A pointer or reference to data.
    Pointer,
    Array(Arc<Type>),
    Struct(Vec<Member>),
    /// A type whose contents are not described, or must not be looked into.
    Opaque,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Member {
    pub name: String,
    pub offset: u64,
    pub size: u64,
    /// What the compiler assumes, which packing may have lowered.
    pub alignment: NonZeroU64,
    pub r#type: Arc<Type>,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Public,
    Private,
    Base,
    BitField,
    /// A reference, an unnamed member or one that the compiler made, which no clause can name.
    Unnameable,
}

impl Type {
    pub fn members(&self) -> &[Member] {
        match &self.shape {
            Shape::Struct(members) => members,
            _ => &[],
        }
    }

    /// The type itself, or what an array of any rank is made of.
    pub fn element(self: &Arc<Self>) -> &Arc<Self> {
        match &self.shape {
            Shape::Array(element) => element.element(),
            _ => self,
        }
    }

    pub fn has_pointers(&self) -> bool {
        match &self.shape {
            Shape::Pointer => true,
            Shape::Array(element) => element.has_pointers(),
            Shape::Struct(members) => members.iter().any(|it| it.r#type.has_pointers()),
            Shape::Scalar | Shape::Opaque => false,
        }
    }

    /// `double flux[4]`.
    pub fn declare(&self, name: &str) -> String {
        let is_in_bounds = |c: char| c.is_ascii_digit() || c == '[' || c == ']';
        let stem = self.name.trim_end_matches(is_in_bounds).len();
        // A type's own name may end in digits.
        let bounds_start = match self.name[stem..].find('[') {
            Some(at) => stem + at,
            None => self.name.len(),
        };
        let (element, bounds) = self.name.split_at(bounds_start);
        let space = if element.ends_with(['*', '&']) {
            ""
        } else {
            " "
        };
        format!("{element}{space}{name}{bounds}")
    }
}

/// What a list item designates.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Object {
    /// The item's type; for a section or a subscript, that of one element.
    pub r#type: Arc<Type>,
    /// What the compiler assumes of its address.
    pub alignment: NonZeroU64,
    pub is_section: bool,
    /// The declared array that a section or subscript selects from.
    pub array: Option<Array>,
    /// The struct that the item is a member of.
    pub container: Option<Container>,
    /// From the entry's base to the item, or to element 0 of a section, if that is a constant.
    pub offset_from_base: Option<u64>,
    /// The function whose frame holds it.
    pub local_to: Option<String>,
    /// It is reached from a parameter, so a caller may have another name for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_caller: bool,
    /// The bounds of a Fortran array, if they are constants.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub axes: Vec<Axis>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Array {
    /// Unknown for a flexible or variable-length array.
    pub size: Option<u64>,
    pub alignment: NonZeroU64,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Container {
    pub r#type: Arc<Type>,
    /// The list item that maps all of it: `c`, or `p[0:1]`.
    pub whole: String,
    /// What precedes a member's name: `c.`, or `p->`.
    pub prefix: String,
    /// From its start to the member.
    pub offset: u64,
}

/// What a kernel receives a variable through.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Parameter {
    pub name: String,
    /// Only for a scalar.
    pub size: Option<u64>,
}

impl Object {
    /// Whether the runtime's numbers agree with the type. They do not for the extra entries that
    /// compilers emit under an item's name, nor if the wrong declaration was found.
    pub fn fits(&self, entry: &Entry) -> bool {
        let size = entry.size.unsigned_abs();
        match self.r#type.size {
            0 => false,
            // The size of a strided update is the number of its dimensions.
            _ if !entry.dimensions.is_empty() => self.is_section,
            element if self.is_section => size.is_multiple_of(element),
            whole => size == whole,
        }
    }

    /// Whether the entry's offset from its base is one that this object can have.
    pub fn is_placed_like(&self, entry: &Entry) -> bool {
        let Some(start) = self.offset_from_base else {
            return true;
        };
        let into = entry
            .begin
            .wrapping_sub(entry.object_base())
            .wrapping_sub(start);
        match &self.array {
            Some(array) => {
                into < array.size.unwrap_or(UNBOUNDED) && into.is_multiple_of(self.r#type.size)
            }
            None => self.is_section || into == 0,
        }
    }

    /// The host address of the member, or of element 0 of a section.
    pub fn start(&self, entry: &Entry) -> Option<u64> {
        if !self.is_section && self.array.is_none() {
            return Some(entry.begin);
        }
        Some(entry.object_base().wrapping_add(self.offset_from_base?))
    }
}
