//! Tells which libomptarget a library is, by what it exports. Its name only confirms that: vendors
//! and development builds use any name.

use crate::llvm::{Behaviour, Llvm};
use crate::vendor::Vendor;
use std::ops::RangeInclusive;

/// An export, and the version that added it.
struct Landmark {
    symbol: &'static str,
    since: u32,
}

const fn landmark(symbol: &'static str, since: u32) -> Landmark {
    Landmark { symbol, since }
}

/// Oldest first. LLVM 21 added no export to 20's.
const LANDMARKS: [Landmark; 9] = [
    landmark("__tgt_init_all_rtls", 14),
    landmark("__tgt_target_kernel", 15),
    landmark("omp_get_mapped_ptr", 16),
    landmark("omp_target_memcpy_async", 17),
    landmark("omp_target_memset", 18),
    landmark("__tgt_rtl_init", 19),
    landmark("llvmLaunchKernel", 20),
    landmark("omp_get_uid_from_device", 22),
    landmark("__tgt_register_rpc_callback", 23),
];

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Lineage {
    /// The release that it is, or is most like.
    pub llvm: Llvm,
    pub vendor: Option<Vendor>,
    /// If not, omplens was never tested on it, and the model is only a likeness.
    pub is_release: bool,
}

impl Lineage {
    pub fn release(llvm: Llvm) -> Self {
        Self {
            llvm,
            vendor: None,
            is_release: true,
        }
    }

    /// `None` for a library that is no libomptarget, or an older one than omplens knows.
    pub fn of(soname: &str, exports: impl Fn(&str) -> bool) -> Option<Self> {
        let possible = versions_exporting(&exports)?;
        let vendor = Vendor::of(&exports);
        if let Some(named) = release_named(soname)
            && possible.contains(&named.major())
            && vendor.is_none()
        {
            return Some(Self::release(named));
        }
        Some(Self {
            llvm: Llvm::new(*possible.end())?,
            vendor,
            is_release: false,
        })
    }

    pub fn behaviour(self) -> Behaviour {
        Behaviour {
            vendor: self.vendor,
            ..self.llvm.behaviour()
        }
    }

    /// Words for a runtime that is no known release.
    pub fn description(self) -> String {
        let what = match self.vendor {
            Some(Vendor::Amd) => "AMD's fork",
            Some(Vendor::Intel) => "Intel's fork",
            Some(Vendor::Other) => "a vendor's fork",
            None => "a development build, a later version or a fork",
        };
        format!("{what}, with the exports of {}", self.llvm)
    }
}

fn versions_exporting(exports: &impl Fn(&str) -> bool) -> Option<RangeInclusive<u32>> {
    let latest = LANDMARKS.iter().rposition(|it| exports(it.symbol))?;
    let last = match LANDMARKS.get(latest + 1) {
        Some(next) => next.since - 1,
        None => Llvm::NEWEST.major(),
    };
    Some(LANDMARKS[latest].since..=last)
}

/// The known release that has a soname such as `libomptarget.so.19.1`.
pub fn release_named(soname: &str) -> Option<Llvm> {
    let version = soname.strip_prefix("libomptarget.so")?;
    if version.is_empty() {
        return Some(Llvm::OLDEST);
    }
    let mut numbers = version.strip_prefix('.')?.split('.').map(str::parse::<u32>);
    let major = numbers.next()?.ok()?;
    if numbers.any(|number| number.is_err()) {
        return None;
    }
    Llvm::new(major)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A library with a release's exports, and perhaps one more.
    fn lineage(soname: &str, major: u32, extra: &str) -> Lineage {
        let upstream = |name: &str| {
            let mut landmarks = LANDMARKS.iter();
            landmarks.any(|it| it.symbol == name && it.since <= major)
        };
        Lineage::of(soname, |name| upstream(name) || name == extra).unwrap()
    }

    #[test]
    fn a_release_has_the_name_that_goes_with_its_exports() {
        for llvm in Llvm::all() {
            let major = llvm.major();
            let found = lineage(&format!("libomptarget.so.{major}.1"), major, "");
            assert_eq!(found, Lineage::release(llvm));
        }
        assert!(lineage("libomptarget.so", 14, "").is_release);
    }

    #[test]
    fn any_other_name_leaves_only_a_likeness() {
        for ending in ["", ".19git", ".19.0git", ".99.1", ".16"] {
            let found = lineage(&format!("libomptarget.so{ending}"), 19, "");
            assert_eq!((found.llvm.major(), found.is_release), (19, false));
        }
        assert_eq!(Lineage::of("libomptarget.so", |_| false), None);
    }

    #[test]
    fn vendors_are_known_by_their_own_exports() {
        let rocm = lineage("libomptarget.so.22.1", 22, "ompx_get_team_procs");
        assert_eq!((rocm.vendor, rocm.is_release), (Some(Vendor::Amd), false));
        let intel = lineage("libomptarget.so", 19, "omp_target_alloc_shared");
        assert_eq!(intel.vendor, Some(Vendor::Intel));
        assert_eq!(intel.llvm.major(), 19);
    }
}
