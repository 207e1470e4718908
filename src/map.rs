//! One item of a map list, as the compiler hands it to the runtime.

use crate::span::Span;
use crate::trace::is_default;
use serde::{Deserialize, Serialize};

/// The map-type bits below `MEMBER_OF`. Unknown bits are kept.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Flags(pub u64);

impl Flags {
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
    pub const NON_CONTIG: Self = Self(1 << 44);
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
}

impl Entry {
    const MEMBER_OF_SHIFT: u32 = 48;

    pub fn new(base: u64, begin: u64, size: i64, map_type: u64) -> Self {
        let mut entry = Self {
            size,
            flags: Flags(map_type & ((1 << Self::MEMBER_OF_SHIFT) - 1)),
            member_of: (map_type >> Self::MEMBER_OF_SHIFT) as u16,
            ..Self::default()
        };
        if !entry.has(Flags::LITERAL) || entry.is_lambda_capture() {
            (entry.begin, entry.offset) = (begin, begin.wrapping_sub(base) as i64);
        }
        entry
    }

    pub fn has(&self, flag: Flags) -> bool {
        self.flags.0 & flag.0 != 0
    }

    pub fn base(&self) -> u64 {
        self.begin.wrapping_sub(self.offset as u64)
    }

    /// The base of the mapped object itself, also where `base` is the address of a pointer to it.
    pub fn object_base(&self) -> u64 {
        self.pointer.unwrap_or(self.base())
    }

    /// The mapped bytes; none for a negative size.
    pub fn span(&self) -> Span {
        Span::sized(self.begin, self.size.max(0) as u64)
    }

    /// The contiguous ranges of an update; a strided one is modelled up to a million of them.
    pub fn pieces(&self) -> Vec<Span> {
        const LIMIT: usize = 1 << 20;
        let dimensions = &self.dimensions[..];
        let extent = |dimension: &Dimension| dimension.count.wrapping_mul(dimension.stride);
        let Some(size) = dimensions.last().map(extent) else {
            return vec![self.span()];
        };
        // The runtime drops dimensions that leave no gap, without making the pieces any larger.
        let kept = dimensions.len()
            - dimensions
                .windows(2)
                .filter(|pair| extent(&pair[1]) == pair[0].stride)
                .count();
        let mut starts = vec![self.base()];
        for (
            index,
            &Dimension {
                offset,
                count,
                stride,
            },
        ) in dimensions[..kept].iter().enumerate()
        {
            let count = if index + 1 == kept {
                count.min(1)
            } else {
                count
            };
            let steps = (0..count).map(|step| offset.wrapping_add(step).wrapping_mul(stride));
            let moved = starts
                .iter()
                .flat_map(|start| steps.clone().map(move |step| start.wrapping_add(step)));
            starts = moved.take(LIMIT).collect();
        }
        starts
            .into_iter()
            .map(|start| Span::sized(start, size))
            .collect()
    }

    /// Whether the runtime looks this entry up in its table of mappings.
    pub fn is_mapped(&self) -> bool {
        !self.has(Flags::LITERAL) && !self.has(Flags::PRIVATE) && !self.has(Flags::ATTACH)
    }

    /// Whether the base is the address of a pointer that the runtime sets on the device.
    pub fn attaches(&self) -> bool {
        (self.has(Flags::PTR_AND_OBJ) || self.has(Flags::ATTACH)) && !self.has(Flags::LITERAL)
    }

    /// A pointer or reference inside a lambda, which the runtime redirects if its target is mapped.
    pub fn is_lambda_capture(&self) -> bool {
        self.has(Flags::LITERAL) && self.has(Flags::PTR_AND_OBJ)
    }

    /// Whether the entry lies in its parent's block, and not behind one of its pointers.
    pub fn is_inline_member(&self) -> bool {
        self.member_of != 0 && !self.has(Flags::PTR_AND_OBJ)
    }
}

/// Whether `list[index]` is the combined entry of a partly mapped struct, which the runtime pads.
pub fn is_combined(list: &[Entry], index: usize) -> bool {
    list[index].member_of == 0
        && list
            .get(index + 1)
            .is_some_and(|next| usize::from(next.member_of) == index + 1)
}

/// An entry of a construct's list once each mapper is replaced by its components.
#[derive(Clone, Debug)]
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

/// Splices each mapper's components into `list`, in the runtime's order.
pub fn expand<'a>(list: &[Entry], components: impl Fn(usize) -> &'a [Entry]) -> Vec<Map> {
    let mut maps = Vec::with_capacity(list.len());
    let mut starts = Vec::with_capacity(list.len());
    let parent_of = |entry: &Entry| usize::from(entry.member_of).checked_sub(1);
    for (listed_at, entry) in list.iter().enumerate() {
        let start = maps.len();
        starts.push((!entry.mapper).then_some(start));
        if entry.mapper {
            let group = components(listed_at);
            maps.extend(group.iter().enumerate().map(|(index, entry)| {
                Map {
                    entry: entry.clone(),
                    listed_at,
                    component: Some(index),
                    parent: parent_of(entry)
                        .filter(|parent| *parent < index)
                        .map(|parent| start + parent),
                    combined: is_combined(group, index),
                }
            }));
        } else {
            let parent = parent_of(entry).and_then(|parent| *starts[..listed_at].get(parent)?);
            let combined = is_combined(list, listed_at);
            maps.push(Map {
                entry: entry.clone(),
                listed_at,
                component: None,
                parent,
                combined,
            });
        }
    }
    maps
}
