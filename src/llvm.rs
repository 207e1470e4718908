//! How each version of libomptarget behaves.
//!
//! Layouts that name their own version (`KernelArgs`, offload entries, image containers) are told
//! apart where they are read.

use crate::map::{Entry, Flags, Map, Striding};
use crate::padding::PaddingRule;
use crate::span::Span;
use crate::vendor::Vendor;
use std::fmt;

const AMD_ATTACH: Flags = Flags(0x8000);

/// A major version of LLVM's libomptarget.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Llvm(u32);

/// Everything in which one runtime differs from another.
#[derive(Clone, Copy, Debug)]
pub struct Behaviour {
    /// For messages. Nothing may be decided by it.
    pub llvm: Llvm,
    pub padding: PaddingRule,
    /// The map-type bits that mean something, as upstream numbers them. The runtime ignores the
    /// rest.
    pub defined_flags: Flags,
    /// Whose fork it is, for the bits that a fork numbers differently.
    pub vendor: Option<Vendor>,
    pub striding: Striding,
    /// A mapper's first component changes no existing mapping's count, so what it maps stays.
    pub spares_first_component: bool,
    /// Whatever a list's order, a `to` copies if the construct makes the mapping, and a `from` if
    /// it ends it.
    pub copies_by_construct: bool,
    /// An exit keeps a mapping's last reference until the end of its list, and a member's `delete`
    /// does nothing.
    pub defers_last_release: bool,
    /// A pointer between an object's base and its mapped part finds the mapping.
    pub finds_by_base: bool,
    /// An exit frees blocks after each mapper, sparing those that begin where its first component
    /// does. Otherwise it frees at the very end, if the last entry to find the block is no member.
    pub frees_after_each_mapper: bool,
    /// A map copies nothing, even with `always`, into a range that holds an attached pointer.
    pub protects_attachments: bool,
    /// `requires` flags come in an offload entry, and a module without any says nothing.
    pub requires_in_entries: bool,
    /// Its compiler sizes a struct's block for all of a section that ends it.
    pub sizes_trailing_sections: bool,
}

/// The device block that an entry gets if it is the one to allocate.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Block {
    /// The bytes in front of the entry's first one.
    pub padding: u64,
    /// The host address that corresponds to the block's start.
    pub origin: u64,
    /// The host bytes that the runtime books as mapped.
    pub booked: Span,
}

impl Llvm {
    pub const OLDEST: Self = Self(14);
    pub const NEWEST: Self = Self(23);

    pub fn new(major: u32) -> Option<Self> {
        Self::all().find(|llvm| llvm.0 == major)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (Self::OLDEST.0..=Self::NEWEST.0).map(Self)
    }

    /// The oldest version that behaves in some way, for advice to upgrade.
    pub fn first_that(behaves: impl Fn(&Behaviour) -> bool) -> Self {
        Self::all()
            .find(|llvm| behaves(&llvm.behaviour()))
            .unwrap_or(Self::NEWEST)
    }

    pub fn major(self) -> u32 {
        self.0
    }

    pub fn behaviour(self) -> Behaviour {
        let major = self.0;
        Behaviour {
            llvm: self,
            padding: match major {
                ..=16 => PaddingRule::Fixed8,
                _ => PaddingRule::Base16,
            },
            defined_flags: match major {
                ..=21 => Flags::COMMON,
                22 => Flags::COMMON | Flags::ATTACH,
                _ => Flags::COMMON | Flags::ATTACH | Flags::NULL_IF_ABSENT,
            },
            vendor: None,
            striding: match major {
                ..=22 => Striding::Steps,
                _ => Striding::Bytes,
            },
            spares_first_component: major <= 22,
            copies_by_construct: major >= 23,
            defers_last_release: major == 14,
            finds_by_base: major >= 15,
            frees_after_each_mapper: major <= 15,
            protects_attachments: major >= 21,
            requires_in_entries: major >= 19,
            sizes_trailing_sections: major >= 18,
        }
    }
}

impl fmt::Display for Llvm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "LLVM {}", self.0)
    }
}

impl Behaviour {
    pub fn block_for(&self, map: &Map) -> Block {
        let span = map.entry.span();
        let padding = if map.combined {
            self.padding.padding(map.entry.base(), span.begin)
        } else {
            0
        };
        let origin = span.begin - padding;
        let mut booked = span;
        if self.padding.widens_host_range() {
            booked.begin = origin;
        }
        Block {
            padding,
            origin,
            booked,
        }
    }

    /// Whether the runtime leaves an existing mapping's count alone for this entry, as it does for
    /// a member.
    pub fn spares(&self, map: &Map) -> bool {
        self.spares_first_component && map.is_first_component()
    }

    /// The bits of a map type that this runtime defines, as upstream numbers them.
    pub fn understood(&self, flags: Flags) -> Flags {
        let mut understood = flags & self.defined_flags;
        if self.vendor == Some(Vendor::Amd) {
            // Upstream's two bits mean something else there, or did in some release.
            understood = understood & Flags::COMMON;
            if flags & AMD_ATTACH != Flags::NONE {
                understood = understood | Flags::ATTACH;
            }
        }
        understood
    }

    /// Leaves each entry only the bits that are understood. Gives the others, and any that the
    /// model cannot explain.
    pub fn strip_foreign_flags(&self, list: &mut [Entry]) -> Flags {
        let known = match self.vendor {
            Some(Vendor::Amd) => Flags::COMMON | AMD_ATTACH,
            _ => self.defined_flags,
        };
        let mut foreign = Flags::NONE;
        for entry in list {
            foreign = foreign | entry.flags.without(known);
            entry.flags = self.understood(entry.flags);
            // No upstream compiler asks an attachment to copy, so the bit is a fork's own.
            if entry.has(Flags::ATTACH) && entry.has(Flags::TO | Flags::FROM) {
                foreign = foreign | Flags::ATTACH;
            }
        }
        foreign
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amd_has_its_own_attach_bit() {
        let rocm = Behaviour {
            vendor: Some(Vendor::Amd),
            ..Llvm(22).behaviour()
        };
        let descriptor = Flags::TO | Flags::ATTACH;
        let mut list = [AMD_ATTACH, descriptor].map(|flags| Entry::new(8, 8, 8, flags.0));
        assert_eq!(rocm.strip_foreign_flags(&mut list[..1]), Flags::NONE);
        assert_eq!(rocm.strip_foreign_flags(&mut list[1..]), Flags::ATTACH);
        assert_eq!(list.map(|it| it.flags), [Flags::ATTACH, Flags::TO]);
    }

    #[test]
    fn the_attach_bit_is_foreign_before_it_was_defined() {
        let strip = |major| {
            let mut list = [Entry::new(8, 8, 8, (Flags::ALWAYS | Flags::ATTACH).0)];
            let foreign = Llvm(major).behaviour().strip_foreign_flags(&mut list);
            (list[0].flags, foreign)
        };
        assert_eq!(strip(19), (Flags::ALWAYS, Flags::ATTACH));
        assert_eq!(strip(22), (Flags::ALWAYS | Flags::ATTACH, Flags::NONE));
    }
}
