//! Gives each entry of a list its name and its type.

use super::clause::{Item, ItemId, Site};
use super::{fortran, pointers};
use crate::input::debuginfo::model::{Object, Parameter, Type};
use crate::input::debuginfo::{Address, DebugInfo};
use crate::input::expression;
use crate::input::names::ItemName;
use omplens_core::map::{Entry, Flags, Map};
use omplens_core::trace::{self, Module};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::Arc;

/// A name as one directive uses it.
#[derive(Eq, Hash, PartialEq)]
struct Use {
    site: usize,
    name: u32,
    /// An entry of size 0 under a pointer's name stands for what it points to.
    is_pointee: bool,
}

struct Meaning {
    item: Item,
    candidates: Vec<Arc<Object>>,
}

/// The name under which an earlier directive mapped the object at an address.
pub type MappedName<'a> = &'a dyn Fn(u64) -> Option<Rc<str>>;

/// What is known where a list is used.
pub struct Surroundings<'a> {
    pub site: &'a Site,
    pub modules: &'a FxHashMap<u32, Arc<Module>>,
    pub mapped_name: MappedName<'a>,
}

pub struct Items<'a> {
    debug_info: &'a DebugInfo,
    /// If not, only Fortran's are looked up, for the names of components.
    needs_types: bool,
    /// By the site's id and a text that no directive has.
    implied: RefCell<FxHashMap<(usize, String), Rc<Meaning>>>,
    /// By the site's id.
    latest: RefCell<FxHashMap<usize, Rc<[Item]>>>,
    /// By the site's id and the label.
    ids: RefCell<FxHashMap<(usize, Rc<str>), ItemId>>,
    names: FxHashMap<u32, ItemName>,
    meanings: RefCell<FxHashMap<Use, Meaning>>,
}

impl<'a> Items<'a> {
    pub fn new(debug_info: &'a DebugInfo, needs_types: bool) -> Self {
        Self {
            debug_info,
            needs_types,
            implied: RefCell::default(),
            latest: RefCell::default(),
            ids: RefCell::default(),
            names: FxHashMap::default(),
            meanings: RefCell::default(),
        }
    }

    pub fn add_name(&mut self, name: &trace::Name) {
        self.names.insert(name.id, ItemName::parse(&name.text));
    }

    /// An item for each of `maps`, which are the expansion of `list`.
    pub fn describe(&self, around: &Surroundings, list: &[Entry], maps: &[Map]) -> Rc<[Item]> {
        let site = around.site;
        let mut items = Vec::with_capacity(maps.len());
        for map in maps {
            let listed = &list[map.listed_at];
            let item = self.item(site, listed, map, None);
            if map.component.is_some() {
                items.push(self.component(site, listed, item, map));
            } else {
                items.push(item);
            }
        }
        if site.is_fortran || items.iter().any(|item| item.fortran) {
            let stated = Vec::from_iter(list.iter().map(|entry| self.text_of(entry)));
            let sources = FortranSources {
                items: self,
                around,
            };
            fortran::complete(&sources, site, list, &stated, maps, &mut items);
        } else {
            name_structs(maps, &mut items);
        }
        name_after_parents(maps, &mut items);
        pointers::mark(maps, &mut items);
        for item in items.iter_mut().filter(|it| it.fortran && it.is_pointer) {
            // A descriptor has the name of its data, and not the type.
            item.object.take_if(|object| object.is_section);
            item.is_undeclared = false;
        }
        self.shared(site, items)
    }

    fn shared(&self, site: &Site, mut items: Vec<Item>) -> Rc<[Item]> {
        let mut latest = self.latest.borrow_mut();
        let latest = latest.entry(site.id).or_default();
        if **latest != *items {
            for item in &mut items {
                item.id = self.id(site, &item.label);
            }
            *latest = items.into();
        }
        latest.clone()
    }

    /// For what a routine or a declaration names, in place of a directive.
    pub fn stand_in(&self, site: &Site, name: &str) -> Item {
        let mut item = Item::named(Some(name), 0);
        item.id = self.id(site, &item.label);
        item
    }

    fn id(&self, site: &Site, label: &Rc<str>) -> ItemId {
        let mut ids = self.ids.borrow_mut();
        let next = ItemId(ids.len());
        *ids.entry((site.id, label.clone())).or_insert(next)
    }

    fn text_of(&self, entry: &Entry) -> Option<&str> {
        self.names.get(&entry.name?)?.expression.as_deref()
    }

    /// A mapper's own variable stands for `outer`, which the directive named.
    fn component(&self, site: &Site, listed: &Entry, outer: Item, map: &Map) -> Item {
        let mapped_type = outer.object.as_ref().map(|it| &**it.r#type.element());
        let item = self.item(site, &map.entry, map, mapped_type);
        let parsed = item.expression.as_deref().and_then(expression::parse);
        let names_a_part = parsed.is_some_and(|it| !it.steps.is_empty());
        if names_a_part && !map.combined {
            return item;
        }
        let span = map.entry.span();
        let is_whole = !map.combined
            && !span.is_empty()
            && listed.span().covers(span)
            && mapped_type.is_some_and(|it| span.len().is_multiple_of(it.size));
        if is_whole {
            outer
        } else {
            Item {
                object: None,
                ..outer
            }
        }
    }

    /// `entry` is the map's own, or the one whose mapper made it. That mapper is for `mapped_type`.
    fn item(&self, site: &Site, entry: &Entry, map: &Map, mapped_type: Option<&Type>) -> Item {
        let Some((id, name)) = entry.name.and_then(|id| self.names.get_key_value(&id)) else {
            return Item::named(None, map.listed_at);
        };
        if name.expression.is_none() {
            return Item {
                fortran: name.fortran,
                ..Item::named(None, map.listed_at)
            };
        }
        let is_pointee = entry.size == 0;
        let key = Use {
            site: site.id,
            name: *id,
            is_pointee,
        };
        let mut meanings = self.meanings.borrow_mut();
        let meaning = meanings
            .entry(key)
            .or_insert_with(|| self.meaning(site, name, is_pointee));

        let mut item = meaning.item.clone();
        let is_struct_block = map.combined && !entry.mapper;
        let is_value = entry.has(Flags::LITERAL) && !entry.is_lambda_capture();
        if !is_struct_block && !is_value && !entry.has(Flags::ATTACH) {
            item.object = choose(&meaning.candidates, entry, mapped_type).cloned();
        }
        item
    }

    fn meaning(&self, site: &Site, name: &ItemName, is_pointee: bool) -> Meaning {
        let mut item = Item::named(name.expression.as_deref(), 0);
        item.fortran = name.fortran;
        let mut candidates = Vec::new();
        if let Some(at) = &site.address
            && (self.needs_types || name.fortran)
            && let Some(text) = &name.expression
        {
            let mut asked = name.clone();
            if is_pointee && expression::without_sections(text) == text {
                asked.expression = Some(format!("{text}[0:0]"));
            }
            candidates = self.debug_info.objects(at, &asked);
            item.is_undeclared = candidates.is_empty() && !is_pointee;
        }
        Meaning { item, candidates }
    }
}

struct FortranSources<'a> {
    items: &'a Items<'a>,
    around: &'a Surroundings<'a>,
}

impl FortranSources<'_> {
    fn meaning(&self, text: &str) -> Rc<Meaning> {
        let site = self.around.site;
        let mut implied = self.items.implied.borrow_mut();
        let meaning = implied.entry((site.id, text.into())).or_insert_with(|| {
            let name = ItemName {
                expression: Some(text.into()),
                declared_at: None,
                fortran: true,
            };
            self.items.meaning(site, &name, false).into()
        });
        meaning.clone()
    }

    fn start_of(module: &Arc<Module>) -> Address {
        Address {
            module: module.clone(),
            address: 0,
        }
    }
}

impl fortran::Sources for FortranSources<'_> {
    fn item(&self, text: &str, entry: &Entry) -> Item {
        let meaning = self.meaning(text);
        let mut item = meaning.item.clone();
        if entry.is_mapped() {
            item.object = choose(&meaning.candidates, entry, None).cloned();
        }
        item
    }

    fn type_of(&self, text: &str) -> Option<Arc<Type>> {
        Some(self.meaning(text).candidates.first()?.r#type.clone())
    }

    /// Optimisation drops them from the host's copy of a kernel sooner than from the device's.
    fn parameters(&self, site: &Site) -> Vec<Parameter> {
        let (Some(kernel), Some(host)) = (&site.kernel, &site.address) else {
            return Vec::new();
        };
        let modules = self.around.modules.values();
        let copies = modules.filter(|module| module.path == host.module.path);
        let lists = copies.map(|it| {
            self.items
                .debug_info
                .parameters(&Self::start_of(it), kernel)
        });
        lists.max_by_key(Vec::len).unwrap_or_default()
    }

    fn names_in_kernel(&self, site: &Site) -> Vec<String> {
        let ask = |at| self.items.debug_info.names_in_kernel(at, &site.place);
        site.address.as_ref().and_then(ask).unwrap_or_default()
    }

    fn name_at(&self, address: u64) -> Option<Rc<str>> {
        let from_symbol = || {
            let module = self.around.site.address.as_ref()?.module.clone();
            let address = address.wrapping_sub(module.bias);
            Some(
                self.items
                    .debug_info
                    .variable(&Address { module, address })?
                    .into(),
            )
        };
        from_symbol().or_else(|| (self.around.mapped_name)(address))
    }
}

/// The candidate that fits the entry, unless several do and disagree.
fn choose<'a>(
    candidates: &'a [Arc<Object>],
    entry: &Entry,
    mapped_type: Option<&Type>,
) -> Option<&'a Arc<Object>> {
    let mut fitting: Vec<_> = candidates.iter().filter(|it| it.fits(entry)).collect();
    if let Some(owner) = mapped_type
        && fitting.iter().any(|it| is_member_of(it, owner))
    {
        fitting.retain(|it| is_member_of(it, owner));
    }
    if fitting.len() > 1 {
        fitting.retain(|it| it.is_placed_like(entry));
    }
    // Where instances differ in an array's length, the longest accuses no one falsely.
    fitting.sort_by_key(|it| Reverse(it.array.as_ref().and_then(|array| array.size)));
    let (first, others) = fitting.split_first()?;
    others
        .iter()
        .all(|other| agree(first, other))
        .then_some(*first)
}

fn is_member_of(object: &Object, owner: &Type) -> bool {
    object
        .container
        .as_ref()
        .is_some_and(|it| it.r#type.shape == owner.shape)
}

fn agree(a: &Object, b: &Object) -> bool {
    let of_array = |object: &Object| object.array.as_ref().map(|array| array.alignment);
    a.r#type == b.r#type && a.alignment == b.alignment && of_array(a) == of_array(b)
}

/// A combined entry has no name of its own, or a misleading one, so its first member gives it one.
fn name_structs(maps: &[Map], items: &mut [Item]) {
    for (index, map) in maps.iter().enumerate() {
        if !map.combined || !map.entry.is_mapped() || map.component.is_some() {
            continue;
        }
        let Some(member) = items.get(index + 1) else {
            continue;
        };
        let Some(text) = member.expression.as_deref() else {
            continue;
        };
        let whole = match member.object.as_ref().and_then(|it| it.container.as_ref()) {
            Some(container) => Some(container.whole.as_str()),
            None => expression::parse(text).map(|it| it.variable),
        };
        items[index] = Item::named(whole, map.listed_at);
    }
}

/// flang names only the first of the entries that it makes for a variable.
fn name_after_parents(maps: &[Map], items: &mut [Item]) {
    for (index, map) in maps.iter().enumerate() {
        if let Some(parent) = map.parent
            && items[index].expression.is_none()
        {
            items[index] = Item {
                object: None,
                ..items[parent].clone()
            };
        }
    }
}
