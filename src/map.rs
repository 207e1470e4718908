//! One item of a map list, as the compiler hands it to the runtime.

use crate::bounds::ArrayBounds;
use crate::span::Span;
use crate::{POINTER_SIZE, is_default};
use serde::{Deserialize, Serialize};
use std::ops::{BitAnd, BitOr};

/// The map-type bits below `MEMBER_OF`. Unknown bits are kept.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Flags(pub u64);

impl Flags {
    pub const NONE: Self = Self(0);
    pub const TO: Self = Self(0x1);
    pub const FROM: Self = Self(0x2);
    pub const ALWAYS: Self = Self(0x4);
    pub const DELETE: Self = Self(0x8);
    pub const PTR_AND_OBJ: Self = Self(0x10);
    pub const TARGET_PARAM: Self = Self(0x20);
    pub const RETURN_PARAM: Self = Self(0x40);
    pub const PRIVATE: Self = Self(0x80);
    pub const LITERAL: Self = Self(0x100);
    pub const IMPLICIT: Self = Self(0x200);
    pub const CLOSE: Self = Self(0x400);
    pub const PRESENT: Self = Self(0x1000);
    pub const HOLD: Self = Self(0x2000);
    pub const ATTACH: Self = Self(0x4000);
    pub const NULL_IF_ABSENT: Self = Self(0x8000);
    pub const NON_CONTIG: Self = Self(1 << 44);

    /// The bits that every version defines: `TO` up to `CLOSE`, and three more.
    pub const COMMON: Self =
        Self((2 * Self::CLOSE.0 - 1) | Self::PRESENT.0 | Self::HOLD.0 | Self::NON_CONTIG.0);

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl BitOr for Flags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Flags {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// What the offsets of a strided update count.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Striding {
    /// Up to LLVM 22: strides. Each piece is one element.
    Steps,
    /// From LLVM 23: bytes. A piece is all that leaves no gap.
    Bytes,
}

/// One dimension of a strided update. The last one describes the element.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[repr(C)]
pub struct Dimension {
    pub offset: u64,
    pub count: u64,
    pub stride: u64,
}

impl Dimension {
    fn extent(&self) -> u64 {
        self.count.wrapping_mul(self.stride)
    }

    fn position(&self, step: u64, striding: Striding) -> u64 {
        match striding {
            Striding::Steps => self.offset.wrapping_add(step).wrapping_mul(self.stride),
            Striding::Bytes => self.offset.wrapping_add(step.wrapping_mul(self.stride)),
        }
    }
}

/// One item of a map list. A literal's value is the program's data, so its addresses are 0.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Entry {
    /// The host address of the first mapped byte.
    pub begin: u64,
    pub size: i64,
    /// `begin` minus the base address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub offset: i64,
    pub flags: Flags,
    /// 1 + the index of the struct's entry in this list; 0 if it is no member.
    #[serde(default, skip_serializing_if = "is_default")]
    pub member_of: u16,
    /// The id of a `name` record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<u32>,
    /// Where the base is the address of a pointer to attach: that pointer's value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pointer: Option<u64>,
    /// A user-defined mapper replaces this entry with its components.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mapper: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dimensions: Vec<Dimension>,
    /// For the data of a Fortran array that has a descriptor: the bounds of all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bounds: Option<Box<ArrayBounds>>,
}

impl Entry {
    pub const MEMBER_OF_SHIFT: u32 = 48;
    /// The strided entries of one update are modelled up to this many pieces in all.
    pub const MOST_PIECES: u64 = 1 << 20;

    pub fn new(base: u64, begin: u64, size: i64, map_type: u64) -> Self {
        let mut entry = Self {
            size,
            flags: Flags(map_type & ((1 << Self::MEMBER_OF_SHIFT) - 1)),
            member_of: (map_type >> Self::MEMBER_OF_SHIFT) as u16,
            ..Self::default()
        };
        if !entry.has(Flags::LITERAL) || entry.is_lambda_capture() {
            entry.begin = begin;
            entry.offset = begin.wrapping_sub(base) as i64;
        }
        entry
    }

    /// Whether it has any of these flags.
    pub fn has(&self, flags: Flags) -> bool {
        self.flags & flags != Flags::NONE
    }

    pub fn base(&self) -> u64 {
        self.begin.wrapping_sub(self.offset as u64)
    }

    /// The base of the mapped object itself, also where `base` is the address of a pointer to it.
    pub fn object_base(&self) -> u64 {
        self.pointer.unwrap_or(self.base())
    }

    /// On the way out, an attaching entry has only the address of its pointer.
    pub fn has_object_base(&self) -> bool {
        !self.attaches() || self.pointer.is_some()
    }

    /// The mapped bytes; none for a negative size.
    pub fn span(&self) -> Span {
        Span::sized(self.begin, self.size.max(0) as u64)
    }

    /// The pointer, or the Fortran descriptor, that an attaching entry sets on the device.
    pub fn pointer_span(&self) -> Span {
        if self.has(Flags::ATTACH) {
            Span::sized(self.base(), self.span().len())
        } else {
            Span::sized(self.base(), POINTER_SIZE)
        }
    }

    /// The number of contiguous ranges in an update.
    pub fn piece_count(&self) -> u64 {
        let mut count: u64 = 1;
        for dimension in self.walked_dimensions() {
            count = count.saturating_mul(dimension.count);
        }
        count
    }

    /// The contiguous ranges of an update.
    pub fn pieces(&self, striding: Striding) -> impl Iterator<Item = Span> {
        let walked = self.walked_dimensions();
        let piece = match striding {
            Striding::Steps => self.dimensions.last(),
            Striding::Bytes => self.dimensions[..walked.len()].last(),
        };
        let count = self.piece_count().min(Self::MOST_PIECES);
        (0..count).map(move |mut number| {
            let Some(piece) = piece else {
                return self.span();
            };
            let mut begin = self.base();
            for dimension in walked.iter().rev() {
                begin = begin.wrapping_add(dimension.position(number % dimension.count, striding));
                number /= dimension.count;
            }
            Span::sized(begin, piece.extent())
        })
    }

    /// From the first to the last byte that the directive names. Up to LLVM 22 the runtime scales a
    /// strided update's offsets wrongly, so there this is the least that they can mean.
    pub fn extent(&self, striding: Striding) -> Span {
        let Some((element, outer)) = self.dimensions.split_last() else {
            return self.span();
        };
        let mut first: u64 = 0;
        let mut reach = element.extent();
        for dimension in outer.iter().rev() {
            let Some(steps) = dimension.count.checked_sub(1) else {
                return Span::default();
            };
            let offset = match striding {
                Striding::Steps => dimension.offset.wrapping_mul(reach),
                Striding::Bytes => dimension.offset,
            };
            first = first.wrapping_add(offset);
            let length = steps.wrapping_mul(dimension.stride);
            reach = reach.wrapping_add(offset).wrapping_add(length);
        }
        Span::sized(self.base().wrapping_add(first), reach.wrapping_sub(first))
    }

    /// The runtime drops as many dimensions as leave no gap. It takes only the first step of the
    /// last one that is left.
    fn walked_dimensions(&self) -> Vec<Dimension> {
        let pairs = self.dimensions.windows(2);
        let gapless = pairs.filter(|pair| pair[1].extent() == pair[0].stride);
        let mut walked = self.dimensions[..self.dimensions.len() - gapless.count()].to_vec();
        if let Some(last) = walked.last_mut() {
            last.count = last.count.min(1);
        }
        walked
    }

    /// Whether the runtime looks this entry up in its table of mappings.
    pub fn is_mapped(&self) -> bool {
        !self.has(Flags::LITERAL | Flags::PRIVATE | Flags::ATTACH)
    }

    /// Whether the runtime maps the entry's own span.
    pub fn names_a_range(&self) -> bool {
        self.is_mapped() && !self.mapper && self.dimensions.is_empty()
    }

    /// Whether the base is the address of a pointer that the runtime sets on the device.
    pub fn attaches(&self) -> bool {
        self.has(Flags::PTR_AND_OBJ | Flags::ATTACH) && !self.has(Flags::LITERAL)
    }

    /// A pointer or reference inside a lambda, which the runtime redirects if its target is mapped.
    pub fn is_lambda_capture(&self) -> bool {
        self.has(Flags::LITERAL) && self.has(Flags::PTR_AND_OBJ)
    }

    /// Whether the entry lies in its parent's block, and not behind one of its pointers.
    pub fn is_inline_member(&self) -> bool {
        self.member_of != 0 && !self.has(Flags::PTR_AND_OBJ)
    }

    /// The index of its struct's entry in the same list.
    pub fn parent(&self) -> Option<usize> {
        usize::from(self.member_of).checked_sub(1)
    }
}

/// Whether `list[index]` is the combined entry of a partly mapped struct, which the runtime pads.
pub fn is_combined(list: &[Entry], index: usize) -> bool {
    let Some(next) = list.get(index + 1) else {
        return false;
    };
    list[index].parent().is_none() && next.parent() == Some(index)
}

/// An entry of a construct's list once each mapper is replaced by its components.
#[derive(Clone, Debug, PartialEq)]
pub struct Map {
    pub entry: Entry,
    /// The index, in the construct's own list, of this entry or of the one whose mapper made it.
    pub listed_at: usize,
    /// Its index among that mapper's components.
    pub component: Option<usize>,
    /// The index of its struct's entry in the expanded list.
    pub parent: Option<usize>,
    pub combined: bool,
}

impl Map {
    pub fn is_first_component(&self) -> bool {
        self.component == Some(0)
    }
}

/// Splices each mapper's components into `list`, in the runtime's order.
pub fn expand<'a>(list: &[Entry], components_of: impl Fn(usize) -> &'a [Entry]) -> Vec<Map> {
    let mut maps = Vec::with_capacity(list.len());
    // Where each listed entry went, unless a mapper replaced it.
    let mut positions: Vec<Option<usize>> = Vec::with_capacity(list.len());
    for (listed_at, entry) in list.iter().enumerate() {
        if entry.mapper {
            push_components(&mut maps, listed_at, components_of(listed_at));
            positions.push(None);
            continue;
        }
        let parent = entry.parent().and_then(|parent| *positions.get(parent)?);
        positions.push(Some(maps.len()));
        maps.push(Map {
            entry: entry.clone(),
            listed_at,
            component: None,
            parent,
            combined: is_combined(list, listed_at),
        });
    }
    maps
}

/// The same for a list whose mappers, if any, gave nothing.
pub fn without_mappers(list: &[Entry]) -> Vec<Map> {
    expand(list, |_| &[])
}

fn push_components(maps: &mut Vec<Map>, listed_at: usize, components: &[Entry]) {
    let start = maps.len();
    maps.reserve(components.len());
    for (index, entry) in components.iter().enumerate() {
        let parent = entry.parent().filter(|parent| *parent < index);
        maps.push(Map {
            entry: entry.clone(),
            listed_at,
            component: Some(index),
            parent: parent.map(|parent| start + parent),
            combined: is_combined(components, index),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member_of(parent: u64) -> Entry {
        Entry::new(64, 64, 4, (parent + 1) << Entry::MEMBER_OF_SHIFT)
    }

    #[test]
    fn a_literal_keeps_none_of_the_programs_data() {
        let entry = Entry::new(42, 42, 4, Flags::LITERAL.0);
        assert_eq!((entry.begin, entry.base()), (0, 0));
    }

    #[test]
    fn parents_are_renumbered_around_a_mappers_components() {
        let whole = Entry::new(64, 64, 16, 0);
        let with_mapper = Entry {
            mapper: true,
            ..whole.clone()
        };
        let components = [whole.clone(), member_of(0), member_of(0)];
        let maps = expand(&[with_mapper, whole, member_of(1)], |_| &components);

        let parents: Vec<_> = maps.iter().map(|map| map.parent).collect();
        assert_eq!(parents, [None, Some(0), Some(0), None, Some(3)]);
        let combined: Vec<_> = maps.iter().map(|map| map.combined).collect();
        assert_eq!(combined, [true, false, false, true, false]);
    }

    #[test]
    fn a_strided_update_is_a_piece_for_each_step() {
        let dimension = |offset, count, stride| Dimension {
            offset,
            count,
            stride,
        };
        // `a[1:3:2]` of `int a[8]`.
        let entry = Entry {
            dimensions: vec![dimension(1, 3, 8), dimension(0, 1, 4)],
            ..Entry::new(1000, 0, 2, Flags::NON_CONTIG.0)
        };
        let pieces = Vec::from_iter(entry.pieces(Striding::Steps));
        assert_eq!(pieces, [1008, 1016, 1024].map(|at| Span::sized(at, 4)));

        assert_eq!(entry.extent(Striding::Steps), Span::between(1004, 1024));

        // `m[1:2:2][1:3]` of `int m[4][6]`.
        let entry = Entry {
            dimensions: vec![dimension(24, 2, 48), dimension(4, 3, 4), dimension(0, 4, 1)],
            ..entry
        };
        let pieces = Vec::from_iter(entry.pieces(Striding::Bytes));
        assert_eq!(pieces, [1028, 1076].map(|at| Span::sized(at, 12)));
        assert_eq!(entry.extent(Striding::Bytes), Span::between(1028, 1088));
    }
}
