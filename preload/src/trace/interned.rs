//! Modules, names, sites and map lists, each written once and then referred to by id.

use super::Recorder;
use crate::guard::Map;
use crate::hook::Passed;
use crate::linker;
use omplens_core::map::Entry;
use omplens_core::span::Span;
use omplens_core::trace::{Code, Construct, List, Module, Name, Site};
use std::ffi::c_char;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;

/// List ids are reused, so that neither side's memory grows with the run.
const LIST_IDS: u64 = 1024;
/// Longer lists are written every time, under an id of their own.
const LONGEST_REMEMBERED: usize = 64;
const ENTRIES_A_LINE: usize = 16 << 10;

/// The return address tells apart the instances of a template, which share all the rest.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct SiteKey {
    pub kind: Construct,
    pub caller: u64,
    pub location: u64,
    pub region: u64,
}

#[derive(Default)]
pub struct Interned {
    by_address: ByAddress,
    module_ids: Map<(String, Option<String>, u64), u32>,
    name_count: u32,
    site_count: u32,
    lists: Map<u32, (u32, Vec<Entry>)>,
}

/// Valid until a library comes or goes.
#[derive(Default)]
struct ByAddress {
    generation: u64,
    modules: Vec<(Span, u64, u32)>,
    names: Map<u64, u32>,
    /// Each site's id and its number of runs.
    sites: Map<SiteKey, (u32, u64)>,
}

impl Interned {
    pub fn keep_modules(self) -> Self {
        Self {
            module_ids: self.module_ids,
            ..Self::default()
        }
    }

    fn by_address(&mut self) -> &mut ByAddress {
        let generation = linker::generation();
        if self.by_address.generation != generation {
            self.by_address = ByAddress {
                generation,
                ..ByAddress::default()
            };
        }
        &mut self.by_address
    }
}

impl Recorder {
    pub fn code(&mut self, address: u64) -> Option<Code> {
        let known = self
            .interned
            .by_address()
            .modules
            .iter()
            .find(|(span, ..)| span.contains(address))
            .copied();
        let (_, bias, module) = known.or_else(|| self.add_module(address))?;
        Some(Code {
            module,
            address: address - bias,
        })
    }

    fn add_module(&mut self, address: u64) -> Option<(Span, u64, u32)> {
        let (span, path, build_id, bias) = linker::find_object(|object| {
            let path = || object.path().to_string_lossy().into_owned();
            object
                .span()
                .contains(address)
                .then(|| (object.span(), path(), object.build_id(), object.bias))
        })?;
        let unused = self.interned.module_ids.len() as u32;
        let id = *self
            .interned
            .module_ids
            .entry((path.clone(), build_id.clone(), bias))
            .or_insert(unused);
        if id == unused {
            let modified = std::fs::metadata(&path).ok().map(|file| file.mtime());
            self.write_lasting(Module {
                id,
                path,
                build_id,
                modified,
                bias,
            });
        }
        self.interned.by_address().modules.push((span, bias, id));
        Some((span, bias, id))
    }

    pub fn name(&mut self, name: Passed<c_char>) -> Option<u32> {
        if let Some(id) = self.interned.by_address().names.get(&name.address()) {
            return Some(*id);
        }
        let (id, text) = (self.interned.name_count, name.text()?);
        self.interned.name_count += 1;
        self.interned.by_address().names.insert(name.address(), id);
        self.write(Name { id, text });
        Some(id)
    }

    /// Counts a run of a site, and gives its id and its runs so far.
    pub fn site(
        &mut self,
        key: SiteKey,
        describe: impl FnOnce(u32, Option<Code>) -> Site,
    ) -> (u32, u64) {
        if let Some((id, runs)) = self.interned.by_address().sites.get_mut(&key) {
            *runs += 1;
            return (*id, *runs);
        }
        let (id, code) = (self.interned.site_count, self.code(key.caller));
        self.interned.site_count += 1;
        self.interned.by_address().sites.insert(key, (id, 1));
        self.write(describe(id, code));
        (id, 1)
    }

    /// The id of a list, and whether it had to be written.
    pub fn list(&mut self, site: u32, entries: &[Entry]) -> (u32, bool) {
        let mut id = LIST_IDS as u32;
        if entries.len() <= LONGEST_REMEMBERED {
            id = (rustc_hash::FxBuildHasher.hash_one((site, entries)) % LIST_IDS) as u32;
            if self
                .interned
                .lists
                .get(&id)
                .is_some_and(|known| known.0 == site && known.1 == entries)
            {
                return (id, false);
            }
            self.interned.lists.insert(id, (site, entries.to_vec()));
        }
        let mut rest = entries;
        loop {
            let (line, later) = rest.split_at(rest.len().min(ENTRIES_A_LINE));
            self.write(List {
                id,
                site,
                entries: line.to_vec(),
                more: !later.is_empty(),
            });
            if later.is_empty() {
                return (id, true);
            }
            rest = later;
        }
    }
}
