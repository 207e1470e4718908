//! Every fact that differs by LLVM version.

use crate::padding::PaddingRule;

/// A major version of LLVM's libomptarget.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Llvm(u32);

impl Llvm {
    pub const OLDEST: Self = Self(14);
    pub const NEWEST: Self = Self(22);
    /// The first version that pads to more than 8 bytes and leaves the host range alone.
    pub const BETTER_PADDING: Self = Self(17);

    /// The first compiler known to size a struct's block for all of a section that ends it.
    pub const WHOLE_SECTIONS: Self = Self(19);

    pub fn new(major: u32) -> Option<Self> {
        (Self::OLDEST.0..=Self::NEWEST.0)
            .contains(&major)
            .then_some(Self(major))
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (Self::OLDEST.0..=Self::NEWEST.0).map(Self)
    }

    /// The version that a soname such as `libomptarget.so.19.1` stands for, if it is a known one.
    pub fn from_soname(soname: &str) -> Option<Self> {
        match soname.strip_prefix("libomptarget.so")? {
            "" => Some(Self::OLDEST),
            version => Self::new(version.split('.').nth(1)?.parse().ok()?),
        }
    }

    pub fn major(self) -> u32 {
        self.0
    }

    pub fn padding_rule(self) -> PaddingRule {
        if self < Self::BETTER_PADDING {
            PaddingRule::Fixed8
        } else {
            PaddingRule::Base16
        }
    }

    /// An exit keeps a mapping's last reference until the end of its list, and a member's `delete` does nothing.
    pub fn defers_last_release(self) -> bool {
        self.0 == 14
    }

    /// A pointer between an object's base and its mapped part finds the mapping.
    pub fn finds_by_base(self) -> bool {
        self.0 >= 15
    }

    /// An exit frees blocks after each mapper, sparing those that begin where its first component does.
    /// Later versions free at the very end, and only if the last entry to find a block is no member.
    pub fn frees_after_each_mapper(self) -> bool {
        self.0 <= 15
    }

    /// A map copies nothing, even with `always`, into a range that holds an attached pointer.
    pub fn protects_attachments(self) -> bool {
        self.0 >= 22
    }

    /// `requires` flags come in an offload entry, and a module without any says nothing.
    pub fn requires_in_entries(self) -> bool {
        self.0 >= 19
    }
}

impl std::fmt::Display for Llvm {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "LLVM {}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sonames() {
        let major = |soname| Llvm::from_soname(soname).map(Llvm::major);
        assert_eq!(major("libomptarget.so"), Some(14));
        assert_eq!(major("libomptarget.so.16"), Some(16));
        assert_eq!(major("libomptarget.so.22.1"), Some(22));
        assert_eq!(major("libomptarget.so.23.1"), None);
        assert_eq!(major("libomptarget.rtl.cuda.so"), None);
    }
}
