//! Finds the target regions that were compiled with `-fopenmp` and no offload target.
//!
//! They run on the host and call no runtime, so no trace has them. The compiler still names each like
//! a kernel, but gives it no symbol by which to launch it.

use crate::input::elf::Elf;
use crate::input::names::kernel_place;
use object::{Object, ObjectSection, ObjectSymbol};
use omplens_core::offload_entry::KERNEL_PREFIX;
use std::collections::BTreeSet;

const LAUNCH_SYMBOL: &str = ".region_id";

/// Each as "line N in `FUNCTION`".
pub fn regions(elf: &Elf) -> Vec<String> {
    let mut named = BTreeSet::new();
    let mut offloaded = BTreeSet::new();
    for name in elf.file.symbols().filter_map(|it| it.name().ok()) {
        match name.strip_suffix(LAUNCH_SYMBOL) {
            Some(kernel) => offloaded.extend(describe(kernel.trim_start_matches('.'))),
            None => named.extend(describe(name)),
        }
    }
    // Only the debug information still names a region that was inlined.
    if elf.file.symbol_table().is_some()
        && let Some(section) = elf.file.section_by_name(".debug_str")
        && let Ok(strings) = section.uncompressed_data()
    {
        for start in memchr::memmem::find_iter(&strings, KERNEL_PREFIX) {
            let name = strings[start..].split(|it| *it == 0).next();
            named.extend(name.and_then(|it| describe(str::from_utf8(it).ok()?)));
        }
    }
    Vec::from_iter(named.difference(&offloaded).cloned())
}

/// For a kernel's name, or that of a part of it.
fn describe(name: &str) -> Option<String> {
    let place = kernel_place(name.split('.').next()?)?;
    Some(format!("line {} in `{}`", place.line?, place.function?))
}
