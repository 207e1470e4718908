//! The modules, names, sites and lists that a trace defines and then refers to by id.

use super::clause::{Clauses, Item, Site};
use crate::debuginfo::model::{Object, Type};
use crate::debuginfo::{Address, DebugInfo, expression};
use crate::place::{ItemName, Place};
use omplens_core::map::{self, Entry, Flags, Map};
use omplens_core::trace::{self, Code, Construct, Module};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

pub struct List {
    pub site: u32,
    pub entries: Vec<Entry>,
    /// Its expansion, if it has no mappers.
    plain: std::cell::OnceCell<Rc<Clauses>>,
}

/// A name at a site: its item, and every object that it can mean.
type Meaning = (Item, Vec<Arc<Object>>);

pub struct Catalog<'a> {
    debug_info: &'a DebugInfo,
    modules: FxHashMap<u32, Arc<Module>>,
    names: FxHashMap<u32, ItemName>,
    sites: FxHashMap<u32, Rc<Site>>,
    site_count: Cell<usize>,
    lists: FxHashMap<u32, Rc<List>>,
    unfinished_list: Vec<Entry>,
    meanings: RefCell<FxHashMap<(usize, u32, bool), Meaning>>,
    calls: RefCell<FxHashMap<Option<Code>, Rc<Site>>>,
}

impl<'a> Catalog<'a> {
    pub fn new(debug_info: &'a DebugInfo) -> Self {
        Self {
            debug_info,
            modules: FxHashMap::default(),
            names: FxHashMap::default(),
            sites: FxHashMap::default(),
            site_count: Cell::new(0),
            lists: FxHashMap::default(),
            unfinished_list: Vec::new(),
            meanings: RefCell::default(),
            calls: RefCell::default(),
        }
    }

    pub fn add_module(&mut self, module: Module) {
        self.modules.insert(module.id, module.into());
    }

    pub fn add_name(&mut self, name: &trace::Name) {
        self.names.insert(name.id, ItemName::parse(&name.text));
    }

    pub fn add_site(&mut self, site: &trace::Site) {
        let stated = site
            .location
            .as_deref()
            .and_then(Place::from_location)
            .unwrap_or_default();
        let kernel = site
            .kernel
            .as_deref()
            .and_then(Place::from_kernel)
            .unwrap_or_default();
        self.sites.insert(
            site.id,
            self.new_site(site.kind, site.code, stated.or(kernel)),
        );
    }

    pub fn add_list(&mut self, mut list: trace::List) {
        self.unfinished_list.append(&mut list.entries);
        if !list.more {
            let entries = std::mem::take(&mut self.unfinished_list);
            self.lists.insert(
                list.id,
                List {
                    site: list.site,
                    entries,
                    plain: Default::default(),
                }
                .into(),
            );
        }
    }

    fn new_site(&self, kind: Construct, code: Option<Code>, stated: Place) -> Rc<Site> {
        let address = code.and_then(|code| self.address(code));
        let place = match &address {
            Some(at) => self
                .debug_info
                .with_source(at, stated.or(self.debug_info.frames(at).swap_remove(0))),
            None => stated,
        };
        let id = self.site_count.replace(self.site_count.get() + 1);
        Site {
            id,
            kind,
            place,
            address,
            contradicted: Cell::new(false),
        }
        .into()
    }

    /// The site of a call that is no directive.
    pub fn call_site(&self, code: Option<Code>) -> Rc<Site> {
        self.calls
            .borrow_mut()
            .entry(code)
            .or_insert_with(|| self.new_site(Construct::Enter, code, Place::default()))
            .clone()
    }

    /// Every frame of a call, from the innermost inlined function outwards.
    pub fn frames(&self, code: Code) -> Vec<Place> {
        self.address(code)
            .map(|at| self.debug_info.frames(&at))
            .unwrap_or_default()
    }

    pub fn module(&self, id: u32) -> Option<&Module> {
        self.modules.get(&id).map(Arc::as_ref)
    }

    fn address(&self, code: Code) -> Option<Address> {
        Some(Address {
            module: self.modules.get(&code.module)?.clone(),
            address: code.address,
        })
    }

    pub fn site(&self, id: u32) -> Option<&Rc<Site>> {
        self.sites.get(&id)
    }

    /// `None` if damage has left an older list under this id.
    pub fn list(&self, id: u32, site: u32) -> Option<&Rc<List>> {
        self.lists.get(&id).filter(|list| list.site == site)
    }

    /// Expands a construct's list with the components of the mappers that were called.
    pub fn clauses(
        &self,
        site: &Rc<Site>,
        list: &List,
        components: &[(usize, Rc<List>)],
    ) -> Rc<Clauses> {
        let build = || {
            let of_entry = |index| {
                components
                    .iter()
                    .find(|(entry, _)| *entry == index)
                    .map(|(_, list)| &list.entries[..])
            };
            let maps = map::expand(&list.entries, |index| of_entry(index).unwrap_or_default());
            let mut items: Vec<Item> = maps
                .iter()
                .map(|map| self.describe(site, &list.entries[map.listed_at], map))
                .collect();
            name_structs(&maps, &mut items);
            Rc::new(Clauses {
                site: site.clone(),
                maps,
                items,
            })
        };
        if components.is_empty() {
            list.plain.get_or_init(build).clone()
        } else {
            build()
        }
    }

    fn describe(&self, site: &Site, listed: &Entry, map: &Map) -> Item {
        let outer = self.item(site, listed, map, None);
        if map.component.is_none() {
            return outer;
        }
        // A mapper's own variable stands for what the directive named.
        let item = self.item(
            site,
            &map.entry,
            map,
            outer
                .object
                .as_ref()
                .map(|object| &**object.r#type.element()),
        );
        let names_a_part = item
            .expression
            .as_deref()
            .and_then(expression::parse)
            .is_some_and(|it| !it.steps.is_empty());
        if names_a_part && !map.combined {
            return item;
        }
        let is_whole = |object: &Arc<Object>| {
            let span = map.entry.span();
            !map.combined
                && !span.is_empty()
                && listed.span().covers(span)
                && span.len().checked_rem(object.r#type.element().size) == Some(0)
        };
        Item {
            object: outer.object.clone().filter(is_whole),
            ..outer
        }
    }

    /// `entry` is the map's own, or the one whose mapper made it. That mapper is for `mapped_type`.
    fn item(&self, site: &Site, entry: &Entry, map: &Map, mapped_type: Option<&Type>) -> Item {
        let (position, combined) = (map.listed_at, map.combined && !entry.mapper);
        let Some((id, name)) = entry.name.and_then(|id| Some((id, self.names.get(&id)?))) else {
            return Item::named(None, position);
        };
        // An entry of size 0 under a pointer's name stands for what it points to.
        let is_pointee = entry.size == 0;
        let mut meanings = self.meanings.borrow_mut();
        let (item, objects) = meanings
            .entry((site.id, id, is_pointee))
            .or_insert_with(|| self.meaning(site, name, is_pointee));
        let item = if item.expression.is_some() {
            item.clone()
        } else {
            Item {
                fortran: item.fortran,
                ..Item::named(None, position)
            }
        };
        if combined
            || entry.has(Flags::ATTACH)
            || (entry.has(Flags::LITERAL) && !entry.is_lambda_capture())
        {
            return item;
        }
        let mut fitting: Vec<&Arc<Object>> =
            objects.iter().filter(|object| object.fits(entry)).collect();
        let is_of_mapped_type = |object: &&Arc<Object>| {
            object
                .container
                .as_ref()
                .is_some_and(|it| Some(&it.r#type.shape) == mapped_type.map(|it| &it.shape))
        };
        if fitting.iter().any(is_of_mapped_type) {
            fitting.retain(is_of_mapped_type);
        }
        if fitting.len() > 1 {
            fitting.retain(|object| object.is_placed_like(entry));
        }
        let alignments =
            |it: &Object| (it.alignment, it.array.as_ref().map(|array| array.alignment));
        let agree = |a: &Object, b: &Object| a.r#type == b.r#type && alignments(a) == alignments(b);
        // Where instances differ in an array's length, the longest accuses no one falsely.
        fitting.sort_by_key(|object| {
            std::cmp::Reverse(object.array.as_ref().and_then(|array| array.size))
        });
        let object = fitting
            .first()
            .filter(|first| fitting[1..].iter().all(|other| agree(first, other)));
        Item {
            object: object.map(|object| Arc::clone(object)),
            ..item
        }
    }

    fn meaning(&self, site: &Site, name: &ItemName, is_pointee: bool) -> Meaning {
        let item = Item {
            fortran: name.fortran,
            ..Item::named(name.expression.as_deref(), 0)
        };
        let (Some(at), Some(text)) = (&site.address, &name.expression) else {
            return (item, Vec::new());
        };
        let is_bare_pointer = is_pointee && expression::without_sections(text) == text;
        let expression = Some(if is_bare_pointer {
            format!("{text}[0:0]")
        } else {
            text.clone()
        });
        let objects = self.debug_info.objects(
            at,
            &ItemName {
                expression,
                ..name.clone()
            },
        );
        (
            Item {
                is_undeclared: objects.is_empty() && !is_pointee,
                ..item
            },
            objects,
        )
    }
}

/// A combined entry has no name of its own, or a misleading one, so it takes it from its first member.
fn name_structs(maps: &[Map], items: &mut [Item]) {
    for index in (0..maps.len().saturating_sub(1)).filter(|index| {
        maps[*index].combined && maps[*index].entry.is_mapped() && maps[*index].component.is_none()
    }) {
        let member = &items[index + 1];
        let Some(text) = member.expression.as_deref() else {
            continue;
        };
        let whole = member
            .object
            .as_ref()
            .and_then(|object| Some(object.container.as_ref()?.whole.as_str()));
        let whole = whole.or_else(|| Some(expression::parse(text)?.variable));
        items[index] = Item {
            fortran: member.fortran,
            ..Item::named(whole, maps[index].listed_at)
        };
    }
    // flang names only the first of the entries that it makes for a variable.
    for (index, map) in maps.iter().enumerate() {
        if let Some(parent) = map.parent.filter(|_| items[index].expression.is_none()) {
            items[index] = Item {
                object: None,
                ..items[parent].clone()
            };
        }
    }
}
