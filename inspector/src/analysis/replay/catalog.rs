//! The modules, names, sites and lists that a trace defines and then refers to by id.

use super::clause::{Clause, Clauses, Item, Site};
use super::items::{Items, MappedName, Surroundings};
use crate::input::debuginfo::model::{Object, Type};
use crate::input::debuginfo::{Address, DebugInfo};
use crate::input::names::{self, ItemName};
use crate::input::place::Place;
use crate::input::syntax::{Operands, Statement, UpdatePoint, WrittenScalar};
use crate::text::words;
use omplens_core::map::{self, Entry, Flags};
use omplens_core::span::Span;
use omplens_core::trace::{self, Code, Construct, Module};
use rustc_hash::FxHashMap;
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

pub struct List {
    site: u32,
    entries: Vec<Entry>,
    /// Its expansion, if it has no mappers.
    plain: OnceCell<Rc<Clauses>>,
}

impl List {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn mapper_count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.mapper).count()
    }
}

/// What a mapper gave for one entry of a construct's list.
pub struct Components {
    pub entry: usize,
    pub list: Rc<List>,
}

pub struct Catalog<'a> {
    debug_info: &'a DebugInfo,
    items: Items<'a>,
    modules: FxHashMap<u32, Arc<Module>>,
    sites: FxHashMap<u32, Rc<Site>>,
    site_count: Cell<usize>,
    lists: FxHashMap<u32, Rc<List>>,
    unfinished_list: Vec<Entry>,
    calls: RefCell<FxHashMap<Option<Code>, Rc<Site>>>,
}

impl<'a> Catalog<'a> {
    pub fn new(debug_info: &'a DebugInfo, needs_types: bool) -> Self {
        Self {
            debug_info,
            items: Items::new(debug_info, needs_types),
            modules: FxHashMap::default(),
            sites: FxHashMap::default(),
            site_count: Cell::new(0),
            lists: FxHashMap::default(),
            unfinished_list: Vec::new(),
            calls: RefCell::default(),
        }
    }

    pub fn add_module(&mut self, module: Module) {
        self.modules.insert(module.id, module.into());
    }

    pub fn add_name(&mut self, name: &trace::Name) {
        self.items.add_name(name);
    }

    pub fn add_site(&mut self, site: &trace::Site) {
        let stated = site.location.as_deref().and_then(names::directive_place);
        let of_kernel = site.kernel.as_deref().and_then(names::kernel_place);
        let is_in_template = of_kernel.as_ref().is_some_and(Place::is_in_template);
        let place = stated.unwrap_or_default().or(of_kernel.unwrap_or_default());
        let mut new = self.new_site(site.kind, self.scope_of(site), place);
        new.is_fortran |= names::is_from_flang(site.location.as_deref(), site.kernel.as_deref());
        new.is_in_template |= is_in_template;
        new.kernel = site.kernel.clone();
        new.nowait = site.nowait;
        new.number = Some(site.id);
        self.sites.insert(site.id, new.into());
    }

    pub fn add_list(&mut self, mut list: trace::List) {
        self.unfinished_list.append(&mut list.entries);
        if list.more {
            return;
        }
        let whole = List {
            site: list.site,
            entries: std::mem::take(&mut self.unfinished_list),
            plain: OnceCell::new(),
        };
        self.lists.insert(list.id, whole.into());
    }

    /// The site of a call that is no directive.
    pub fn call_site(&self, code: Option<Code>) -> Rc<Site> {
        self.calls
            .borrow_mut()
            .entry(code)
            .or_insert_with(|| {
                let address = code.and_then(|code| self.address(code));
                self.new_site(Construct::Enter, address, Place::default())
                    .into()
            })
            .clone()
    }

    /// Every frame of a stack, with inlined functions, from the innermost outwards.
    pub fn frames<'s>(&'s self, stack: &'s [Code]) -> impl Iterator<Item = Place> + 's {
        stack
            .iter()
            .filter_map(|code| self.address(*code))
            .flat_map(|at| self.debug_info.frames(&at))
    }

    /// The same for an access's stack, with the text of each line.
    pub fn frames_with_source(&self, stack: &[Code]) -> Vec<Place> {
        let mut places = Vec::new();
        for at in stack.iter().filter_map(|code| self.address(*code)) {
            let frames = if places.is_empty() {
                self.debug_info.access_frames(&at)
            } else {
                self.debug_info.frames(&at)
            };
            for place in frames {
                places.push(self.debug_info.with_any_source(&at, place));
            }
        }
        places
    }

    /// The type of what a text would mean in a directive.
    pub fn type_of(&self, site: &Site, text: &str) -> Option<Arc<Type>> {
        let name = ItemName {
            expression: Some(text.into()),
            ..ItemName::default()
        };
        let objects = self.debug_info.objects(site.address.as_ref()?, &name);
        Some(objects.first()?.r#type.clone())
    }

    /// What a text can mean at an instruction.
    pub fn objects_at(&self, code: Code, text: &str) -> Vec<Arc<Object>> {
        let at = self.address(code);
        at.map_or(Vec::new(), |at| self.debug_info.objects_in_scope(&at, text))
    }

    /// For a struct that the code at an instruction uses. One with a hole is not.
    pub fn may_be_packed(&self, code: Code, r#type: &Type) -> bool {
        let filled: u64 = r#type.members().iter().map(|it| it.size).sum();
        let name = words(r#type.name.split('<').next().unwrap_or_default()).next_back();
        let ask = |at| self.debug_info.may_be_packed(&at, name.unwrap_or_default());
        filled >= r#type.size && self.address(code).is_none_or(ask)
    }

    /// The expressions that an access by the instruction at `code` can be for.
    pub fn operands(&self, code: Code, place: &Place, access: &trace::Access) -> Option<Operands> {
        self.debug_info
            .operands(&self.address(code)?, place, access)
    }

    /// Whether a directive could list a global variable that its kernel's statement names.
    pub fn can_name(&self, site: &Site, name: &str) -> bool {
        let at = site.address.as_ref();
        at.is_some_and(|at| self.debug_info.can_name(at, name))
    }

    pub fn lost_scalar(&self, launch: &Site, name: &str) -> Option<WrittenScalar> {
        self.debug_info
            .lost_scalar(launch.address.as_ref()?, &launch.place, name)
    }

    pub fn has_lost_its_line(&self, code: Code) -> bool {
        self.address(code)
            .is_some_and(|at| self.debug_info.has_lost_its_line(&at))
    }

    /// The one at a place in a kernel.
    pub fn statement(&self, launch: &Site, place: &Place) -> Option<Statement> {
        self.debug_info
            .racing_statement(launch.address.as_ref()?, place)
    }

    pub fn sure_reduction(&self, launch: &Site, name: &str) -> Option<String> {
        self.debug_info
            .sure_reduction(launch.address.as_ref()?, &launch.place, name)
    }

    /// Where an update of a clause's items can stand before a read.
    pub fn update_point(&self, clause: &Clause, read: &Place) -> Option<UpdatePoint> {
        let site = clause.site();
        let line = read
            .line
            .filter(|_| read.whole_path() == site.place.whole_path())?;
        self.debug_info.update_point(
            site.address.as_ref()?,
            &site.place,
            &clause.listed_parts(),
            line,
        )
    }

    /// Another line of a directive's function.
    pub fn line_beside(&self, site: &Site, line: u32) -> Place {
        let place = Place {
            line: Some(line),
            column: None,
            source: None,
            ..site.place.clone()
        };
        match &site.address {
            Some(at) => self.debug_info.with_any_source(at, place),
            None => place,
        }
    }

    pub fn module(&self, id: u32) -> Option<&Module> {
        self.modules.get(&id).map(Arc::as_ref)
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.modules.values().map(Arc::as_ref)
    }

    /// The target regions of the process that have no device code.
    pub fn host_only_regions(&self) -> BTreeSet<String> {
        let on_host = self.modules.values().filter(|it| it.image.is_none());
        let regions = on_host.flat_map(|it| self.debug_info.host_only_regions(it));
        regions.collect()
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
        mappers: &[Components],
        mapped_name: MappedName,
    ) -> Rc<Clauses> {
        let expand = || self.expand(site, list, mappers, mapped_name);
        if mappers.is_empty() {
            list.plain.get_or_init(expand).clone()
        } else {
            expand()
        }
    }

    pub fn stand_in_item(&self, site: &Site, name: &str) -> Item {
        self.items.stand_in(site, name)
    }

    /// The origin of a mapping that no directive made.
    pub fn stand_in_clause(&self, site: Rc<Site>, span: Span, name: &str) -> Clause {
        let entry = Entry::new(span.begin, span.begin, span.len() as i64, Flags::NONE.0);
        let list = Rc::new(Clauses {
            items: [self.stand_in_item(&site, name)].into(),
            site,
            maps: map::without_mappers(&[entry]),
        });
        list.get(0)
    }

    fn expand(
        &self,
        site: &Rc<Site>,
        list: &List,
        mappers: &[Components],
        mapped_name: MappedName,
    ) -> Rc<Clauses> {
        let maps = map::expand(&list.entries, |index| {
            match mappers.iter().find(|mapper| mapper.entry == index) {
                Some(mapper) => &mapper.list.entries,
                None => &[],
            }
        });
        let surroundings = Surroundings {
            site,
            modules: &self.modules,
            mapped_name,
        };
        Rc::new(Clauses {
            site: site.clone(),
            items: self.items.describe(&surroundings, &list.entries, &maps),
            maps,
        })
    }

    /// An address whose scope is the directive's.
    ///
    /// flang launches a `nowait` kernel from a function of its own making, which has no lines.
    fn scope_of(&self, site: &trace::Site) -> Option<Address> {
        let call = self.address(site.code?)?;
        if site.nowait
            && let Some((function, _)) = site.kernel.as_deref().and_then(names::function_and_line)
            && self.debug_info.frames(&call)[0].line.is_none()
        {
            return self.debug_info.function(&call, function).or(Some(call));
        }
        Some(call)
    }

    fn new_site(&self, kind: Construct, address: Option<Address>, mut place: Place) -> Site {
        // The compiler's own text for a place names a function template without its arguments.
        let mut is_in_template = place.is_in_template();
        if let Some(at) = &address {
            let innermost = self.debug_info.frames(at).swap_remove(0);
            is_in_template |= innermost.is_in_template();
            place = self.debug_info.with_source(at, place.or(innermost));
        }
        if place.is_fortran() {
            // An external procedure's symbol is its name and an underscore.
            let name = place
                .function
                .as_deref()
                .and_then(|it| it.strip_suffix('_'));
            place.function = name.map(String::from).or(place.function);
        }
        let id = self.site_count.get();
        self.site_count.set(id + 1);
        let renamed = match &address {
            Some(at) if place.is_fortran() => self.debug_info.renamed(at, &place),
            _ => Some(Arc::default()),
        };
        Site {
            id,
            renamed,
            kind,
            kernel: None,
            nowait: false,
            number: None,
            is_fortran: place.is_fortran(),
            is_in_template,
            place,
            address,
            contradicted: Cell::new(false),
            parsed: OnceCell::new(),
        }
    }

    fn address(&self, code: Code) -> Option<Address> {
        Some(Address {
            module: self.modules.get(&code.module)?.clone(),
            address: code.address,
        })
    }
}
