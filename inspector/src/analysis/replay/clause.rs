//! Directives and their list items, joined with what the binary says about them.

use crate::input::debuginfo::Address;
use crate::input::debuginfo::model::Object;
use crate::input::directive::{Directive, ItemIndex};
use crate::input::expression;
use crate::input::place::Place;
use omplens_core::map::{Entry, Flags, Map};
use omplens_core::trace::Construct;
use std::cell::{Cell, OnceCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

#[derive(Debug)]
pub struct Site {
    /// Unique in its process.
    pub id: usize,
    /// Its id in the trace, unless it is a routine's call.
    pub number: Option<u32>,
    pub kind: Construct,
    pub place: Place,
    pub address: Option<Address>,
    /// The symbol of a launch's kernel.
    pub kernel: Option<String>,
    pub is_fortran: bool,
    /// Its text serves other types too, in instances that may not have run.
    pub is_in_template: bool,
    /// The names on either side of a `=>` in its Fortran file. `None` if that was not read.
    pub(super) renamed: Option<Arc<BTreeSet<String>>>,
    pub nowait: bool,
    /// An observed device address contradicted the model here, so its placements prove nothing.
    pub contradicted: Cell<bool>,
    pub(super) parsed: OnceCell<Option<Directive>>,
}

impl Site {
    pub fn source(&self) -> Option<&Directive> {
        self.parsed
            .get_or_init(|| Directive::at(&self.place))
            .as_ref()
    }

    /// Whether a `use` statement may have given a module's variable another name here.
    pub fn may_rename(&self, name: &str) -> bool {
        let renamed = self.renamed.as_ref();
        renamed.is_none_or(|names| names.contains(&name.to_lowercase()))
    }

    /// How a directive begins in its language.
    pub fn sentinel(&self) -> &'static str {
        if self.is_fortran {
            "!$omp"
        } else {
            "#pragma omp"
        }
    }

    pub fn directive(&self) -> &'static str {
        match self.kind {
            Construct::Launch => "kernel",
            Construct::Enter => "data entry",
            Construct::Exit => "data exit",
            Construct::Update => "update",
        }
    }
}

/// Stands for one label at one directive, in all of its lists.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ItemId(pub(super) usize);

/// A value for each label at each directive.
pub struct PerItem<T>(Vec<Option<T>>);

impl<T> Default for PerItem<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> PerItem<T> {
    pub fn get_or_insert_with(&mut self, id: ItemId, new: impl FnOnce() -> T) -> &mut T {
        if self.0.len() <= id.0 {
            self.0.resize_with(id.0 + 1, || None);
        }
        self.0[id.0].get_or_insert_with(new)
    }

    pub fn get_mut(&mut self, id: ItemId) -> Option<&mut T> {
        self.0.get_mut(id.0)?.as_mut()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.iter_mut().flatten()
    }

    pub fn into_values(self) -> impl Iterator<Item = T> {
        self.0.into_iter().flatten()
    }
}

/// What is known about one entry beyond its numbers.
#[derive(Clone, Debug)]
pub struct Item {
    /// The catalog sets it, once the label is final.
    pub id: ItemId,
    /// As the directive spells it.
    pub expression: Option<Rc<str>>,
    /// What a finding calls it: the expression without its sections, or its position.
    pub label: Rc<str>,
    pub object: Option<Arc<Object>>,
    /// It has a name, which the debug information does not explain.
    pub is_undeclared: bool,
    pub fortran: bool,
    /// It is only the pointer or descriptor through which another entry's data is reached.
    pub is_pointer: bool,
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        // Comparing the types themselves would be slow.
        self.object.as_ref().map(Arc::as_ptr) == other.object.as_ref().map(Arc::as_ptr)
            && self.expression == other.expression
            && self.label == other.label
            && self.is_undeclared == other.is_undeclared
            && self.fortran == other.fortran
            && self.is_pointer == other.is_pointer
    }
}

impl Item {
    pub fn named(expression: Option<&str>, position: usize) -> Self {
        let label = match expression {
            Some(text) => expression::without_sections(text).into(),
            None => format!("item {}", position + 1),
        };
        Self {
            id: ItemId::default(),
            expression: expression.map(Rc::from),
            label: label.into(),
            object: None,
            is_undeclared: false,
            fortran: false,
            is_pointer: false,
        }
    }

    pub fn text(&self) -> &str {
        self.expression.as_deref().unwrap_or(&self.label)
    }
}

/// A construct's entries, with mappers expanded.
#[derive(Debug)]
pub struct Clauses {
    pub site: Rc<Site>,
    pub maps: Vec<Map>,
    /// A directive's lists share them, because each live mapping keeps its list.
    pub items: Rc<[Item]>,
}

impl Clauses {
    pub fn get(self: &Rc<Self>, index: usize) -> Clause {
        Clause {
            list: self.clone(),
            index,
        }
    }

    pub fn has_negative_size(&self) -> bool {
        self.maps.iter().any(|map| map.entry.size < 0)
    }

    pub fn iter(self: &Rc<Self>) -> impl Iterator<Item = Clause> + use<'_> {
        (0..self.maps.len()).map(|index| self.get(index))
    }
}

/// One entry of one construct.
#[derive(Clone, Debug)]
pub struct Clause {
    pub list: Rc<Clauses>,
    pub index: usize,
}

impl Clause {
    pub fn site(&self) -> &Site {
        &self.list.site
    }

    pub fn map(&self) -> &Map {
        &self.list.maps[self.index]
    }

    pub fn entry(&self) -> &Entry {
        &self.map().entry
    }

    pub fn has(&self, flag: Flags) -> bool {
        self.entry().has(flag)
    }

    pub fn item(&self) -> &Item {
        &self.list.items[self.index]
    }

    pub fn label(&self) -> &str {
        &self.item().label
    }

    pub fn text(&self) -> &str {
        self.item().text()
    }

    /// Where its directive's text lists it.
    pub fn listed(&self) -> Option<ItemIndex> {
        let printed = self.item().expression.as_ref()?;
        let is_own = self.map().component.is_none() && !self.has(Flags::IMPLICIT);
        self.site().source()?.find(printed).filter(|_| is_own)
    }

    /// Its text with the macros and template parameters that the compiler has replaced.
    pub fn written(&self) -> String {
        match (self.site().source(), self.listed()) {
            (Some(directive), Some(index)) => directive.item(index),
            _ => self.text().into(),
        }
    }

    /// Rather than at the end of a `target data` region.
    pub fn is_in_exit_data(&self) -> bool {
        let site = self.site();
        site.kind == Construct::Exit
            && site
                .source()
                .map_or(!self.has(Flags::TO), |it| it.has("exit"))
    }

    /// Its label without the modules and namespaces in front.
    pub fn own_name(&self) -> &str {
        self.label().rsplit("::").next().unwrap_or_default()
    }

    pub fn object(&self) -> Option<&Object> {
        self.item().object.as_deref()
    }

    /// The entries that lie in this combined entry's block. They follow it directly, though
    /// pointees and their attachments may come between them.
    pub fn members(&self) -> Vec<Self> {
        let mut members = Vec::new();
        if !self.map().combined {
            return members;
        }
        for (index, map) in self.list.maps.iter().enumerate().skip(self.index + 1) {
            // A mapper gives one struct after another.
            if map.combined && self.map().component.is_some() {
                break;
            }
            if map.parent == Some(self.index) && map.entry.is_inline_member() {
                members.push(self.list.get(index));
            }
        }
        members
    }

    /// The members of a combined entry, and any other entry itself.
    pub fn parts(&self) -> Vec<Self> {
        if self.map().combined {
            self.members()
        } else {
            vec![self.clone()]
        }
    }

    /// The item of the part that is listed first.
    pub fn leading_item(&self) -> Option<&Item> {
        Some(&self.list.items[self.parts().first()?.index])
    }

    pub fn part_at(&self, address: u64) -> Option<Self> {
        let mut parts = self.parts().into_iter();
        parts.find(|part| part.entry().span().contains(address))
    }

    /// The part with the lowest address.
    pub fn first_part(&self) -> Option<Self> {
        self.parts()
            .into_iter()
            .min_by_key(|part| part.entry().begin)
    }

    /// Its parts without the pointers, unless those are all.
    fn data_parts(&self) -> Vec<Self> {
        let mut parts = self.parts();
        if !self.item().is_pointer {
            parts.retain(|part| !part.item().is_pointer);
        }
        parts
    }

    /// Its parts as a clause would list them.
    pub fn listed_parts(&self) -> String {
        let parts = self.data_parts();
        let mut texts: Vec<String> = parts.iter().map(Self::written).collect();
        texts.dedup();
        texts.join(", ")
    }

    /// `to`, `from`, `tofrom` or `alloc`, to cover this entry and its members.
    pub fn map_type(&self) -> &'static str {
        let parts = self.data_parts();
        let any = |flag| parts.iter().any(|part| part.has(flag));
        match (any(Flags::TO), any(Flags::FROM)) {
            (true, true) => "tofrom",
            (true, false) => "to",
            (false, true) => "from",
            (false, false) => "alloc",
        }
    }
}
