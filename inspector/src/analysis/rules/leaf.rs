//! Follows a type down to the scalar or pointer at an offset.

use crate::input::debuginfo::model::{Member, Role, Shape, Type};
use omplens_core::POINTER_SIZE;
use omplens_core::span::Span;

/// x87's format fills only this much of its 16 bytes.
const LONG_DOUBLE_BYTES: u64 = 10;

/// A scalar or pointer inside a mapped item.
pub struct Leaf {
    /// `mesh.cells[3].flux`
    pub path: String,
    pub span: Span,
    pub is_pointer: bool,
    /// It lies in a union or among bit-fields, so not all of its bytes need be in use.
    pub is_shared: bool,
}

/// The name of a value, as far as it has been followed.
pub struct Path {
    pub text: String,
    pub is_fortran: bool,
}

/// What the types say about a host address.
pub enum Content {
    Leaf(Leaf),
    /// Padding, or something that the compiler keeps for itself.
    Hole,
    Unknown,
}

/// `address` lies `offset` bytes into a value of this type.
pub fn descend(r#type: &Type, mut path: Path, offset: u64, address: u64) -> Content {
    let start = address.wrapping_sub(offset);
    match &r#type.shape {
        Shape::Scalar if r#type.name == "long double" && offset >= LONG_DOUBLE_BYTES => {
            Content::Hole
        }
        Shape::Scalar | Shape::Pointer => Content::Leaf(Leaf {
            path: path.text,
            span: Span::sized(start, r#type.size),
            is_pointer: r#type.shape == Shape::Pointer,
            is_shared: false,
        }),
        Shape::Opaque if path.is_fortran && offset < POINTER_SIZE => array_address(path, start),
        Shape::Opaque if path.is_fortran => Content::Hole,
        Shape::Array(element) if element.size > 0 => {
            // The type does not have a Fortran array's lower bounds.
            if !path.is_fortran {
                path.text += &format!("[{}]", offset / element.size);
            }
            descend(element, path, offset % element.size, address)
        }
        Shape::Array(_) | Shape::Opaque => Content::Unknown,
        Shape::Struct(members) => in_members(members, path, offset, address),
    }
}

/// The first word of a Fortran descriptor. The compiler keeps the rest for itself.
pub fn array_address(path: Path, begin: u64) -> Content {
    Content::Leaf(Leaf {
        path: path.text,
        span: Span::sized(begin, POINTER_SIZE),
        is_pointer: true,
        is_shared: false,
    })
}

fn in_members(members: &[Member], mut path: Path, offset: u64, address: u64) -> Content {
    let holder = members.iter().rfind(|member| holds(member, offset));
    let Some(member) = holder.filter(|it| !it.name.starts_with("_vptr")) else {
        return Content::Hole;
    };
    if member.role == Role::BitField {
        return Content::Leaf(Leaf {
            path: path.text,
            span: Span::sized(address, 1),
            is_pointer: false,
            is_shared: true,
        });
    }
    path.add_member(&member.name);
    let mut content = descend(&member.r#type, path, offset - member.offset, address);
    if let Content::Leaf(leaf) = &mut content {
        let mut others = members.iter().filter(|it| !std::ptr::eq(*it, member));
        leaf.is_shared |= member.role != Role::Base
            && others.any(|it| it.offset == member.offset && !is_empty(it));
    }
    content
}

/// An empty class takes no room in the class that holds it.
fn is_empty(member: &Member) -> bool {
    let inner = member.r#type.members();
    matches!(member.r#type.shape, Shape::Struct(_)) && inner.iter().all(is_empty)
}

/// A member of unknown size holds everything after its start.
fn holds(member: &Member, offset: u64) -> bool {
    member.offset <= offset && (member.size == 0 || offset - member.offset < member.size)
}

impl Path {
    fn add_member(&mut self, name: &str) {
        if !name.is_empty() {
            let separator = if self.is_fortran { '%' } else { '.' };
            self.text = format!("{}{separator}{name}", self.text).replace("this[0].", "this->");
        }
    }
}
