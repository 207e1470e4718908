//! Modules, names, sites and map lists, each written once and then referred to by id.

use super::Recorder;
use crate::base::linker::{self, Object};
use crate::base::lock::{self, Map};
use crate::base::user_pointer::Text;
use omplens_core::map::Entry;
use omplens_core::span::Span;
use omplens_core::trace::{Code, Construct, List, Module, Name, Site};
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;

/// List ids are reused, so that neither side's memory grows with the run.
const LIST_IDS: u32 = 1024;
/// Longer lists are written every time, under an id of their own.
const LONGEST_REMEMBERED: usize = 64;
const LONG_LIST_ID: u32 = LIST_IDS;
const ENTRIES_A_LINE: usize = 16 << 10;

/// The return address tells apart the instances of a template, which share all the rest.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct SiteKey {
    pub kind: Construct,
    pub caller: u64,
    pub location: u64,
    pub region: u64,
}

#[derive(Clone, Copy)]
pub struct KnownSite {
    pub id: u32,
    /// Including the current one.
    pub runs: u64,
    /// Its latest run took long enough to be worth a closer timing.
    pub is_slow: bool,
}

pub struct KnownList {
    pub id: u32,
    /// It had to be written.
    pub is_new: bool,
}

#[derive(Clone, Eq, Hash, PartialEq)]
struct ModuleKey {
    path: String,
    build_id: Option<String>,
    bias: u64,
    image: Option<Span>,
}

impl ModuleKey {
    fn of(object: &Object) -> Self {
        Self {
            path: object.path().to_string_lossy().into_owned(),
            build_id: object.build_id(),
            bias: object.bias(),
            image: None,
        }
    }
}

#[derive(Clone, Copy)]
struct LoadedModule {
    id: u32,
    span: Span,
    bias: u64,
}

struct RememberedList {
    site: u32,
    entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Interned {
    by_address: ByAddress,
    module_ids: Map<ModuleKey, u32>,
    name_count: u32,
    site_count: u32,
    lists: Map<u32, RememberedList>,
}

/// Valid until a library comes or goes.
#[derive(Default)]
struct ByAddress {
    generation: u64,
    modules: Vec<LoadedModule>,
    names: Map<u64, u32>,
    sites: Map<SiteKey, KnownSite>,
}

impl Interned {
    pub fn keep_modules(self) -> Self {
        Self {
            module_ids: self.module_ids,
            ..Self::default()
        }
    }

    /// Each is written again when it is next used.
    pub fn forget_lists(&mut self) {
        self.lists.clear();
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
        let mut known = self.interned.by_address().modules.iter();
        let module = match known.find(|module| module.span.contains(address)) {
            Some(module) => *module,
            None => lock::slowly(|| self.add_module(address))?,
        };
        Some(Code {
            module: module.id,
            address: address - module.bias,
        })
    }

    /// The same for each frame of a stack that lies in a module.
    pub fn stack(&mut self, addresses: &[u64]) -> Vec<Code> {
        let addresses = addresses.iter();
        addresses
            .filter_map(|address| self.code(*address))
            .collect()
    }

    /// The id of a device image that is embedded at `bytes`, and loaded with `bias`.
    pub fn image(&mut self, bytes: Span, bias: u64) -> Option<u32> {
        let host = linker::with_object_at(bytes.begin, ModuleKey::of)?;
        Some(self.module_id(ModuleKey {
            image: Some(Span::sized(bytes.begin - host.bias, bytes.len())),
            bias,
            ..host
        }))
    }

    fn add_module(&mut self, address: u64) -> Option<LoadedModule> {
        let mut span = Span::default();
        let key = linker::with_object_at(address, |object| {
            span = object.span();
            ModuleKey::of(object)
        })?;
        let module = LoadedModule {
            span,
            bias: key.bias,
            id: self.module_id(key),
        };
        self.interned.by_address().modules.push(module);
        Some(module)
    }

    fn module_id(&mut self, key: ModuleKey) -> u32 {
        if let Some(id) = self.interned.module_ids.get(&key) {
            return *id;
        }
        let id = self.interned.module_ids.len() as u32;
        self.interned.module_ids.insert(key.clone(), id);
        self.write_lasting(Module {
            id,
            modified: std::fs::metadata(&key.path).ok().map(|file| file.mtime()),
            path: key.path,
            build_id: key.build_id,
            bias: key.bias,
            image: key.image,
        });
        id
    }

    pub fn name(&mut self, name: Text) -> Option<u32> {
        if let Some(id) = self.interned.by_address().names.get(&name.address()) {
            return Some(*id);
        }
        let text = name.text()?;
        let id = self.interned.name_count;
        self.interned.name_count += 1;
        self.interned.by_address().names.insert(name.address(), id);
        self.write(Name { id, text });
        Some(id)
    }

    /// Counts a run of a site.
    pub fn site(
        &mut self,
        key: SiteKey,
        describe: impl FnOnce(u32, Option<Code>) -> Site,
    ) -> KnownSite {
        if let Some(site) = self.interned.by_address().sites.get_mut(&key) {
            site.runs += 1;
            return *site;
        }
        let site = KnownSite {
            id: self.interned.site_count,
            runs: 1,
            is_slow: false,
        };
        self.interned.site_count += 1;
        self.interned.by_address().sites.insert(key, site);
        let code = self.code(key.caller);
        self.write(describe(site.id, code));
        site
    }

    pub fn set_slow(&mut self, key: SiteKey, is_slow: bool) {
        if let Some(site) = self.interned.by_address().sites.get_mut(&key) {
            site.is_slow = is_slow;
        }
    }

    pub fn list(&mut self, site: u32, entries: &[Entry]) -> KnownList {
        if entries.len() > LONGEST_REMEMBERED {
            return self.write_list(LONG_LIST_ID, site, entries);
        }
        let hash = rustc_hash::FxBuildHasher.hash_one((site, entries));
        let id = (hash % u64::from(LIST_IDS)) as u32;
        let remembered = self.interned.lists.get(&id);
        if remembered.is_some_and(|list| list.site == site && list.entries == entries) {
            return KnownList { id, is_new: false };
        }
        let list = RememberedList {
            site,
            entries: entries.to_vec(),
        };
        self.interned.lists.insert(id, list);
        self.write_list(id, site, entries)
    }

    fn write_list(&mut self, id: u32, site: u32, mut entries: &[Entry]) -> KnownList {
        loop {
            let (line, rest) = entries.split_at(entries.len().min(ENTRIES_A_LINE));
            self.write(List {
                id,
                site,
                entries: line.to_vec(),
                more: !rest.is_empty(),
            });
            if rest.is_empty() {
                return KnownList { id, is_new: true };
            }
            entries = rest;
        }
    }
}
