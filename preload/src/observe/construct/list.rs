//! A construct's map list, decoded, with the components that its mappers give.

use super::mappers::{Mappers, Turn};
use crate::base::{memory, peek};
use crate::process::runtime::abi::{Item, List, add_bounds};
use omplens_core::llvm::Behaviour;
use omplens_core::map::{self, Entry, Map};
use omplens_core::trace::Construct;
use std::cell::OnceCell;

pub struct MapList {
    pub entries: Vec<Entry>,
    pub mappers: Mappers,
    maps: OnceCell<Vec<Map>>,
}

impl MapList {
    /// `acting` is what the runtime will do with it. `None` if one of its arrays is missing.
    pub fn read(
        list: &List,
        kind: Construct,
        acting: Option<Construct>,
        behaviour: &Behaviour,
    ) -> Option<Self> {
        memory::require_for_entries(list.length());
        let mut entries = Vec::with_capacity(list.length());
        let mut mappers = Mappers::new(kind);
        for index in 0..list.length() {
            let mut entry = list.item(index)?.decode(behaviour, acting);
            if let Some(function) = list.mapper(index)
                && entry.is_mapped()
            {
                entry.mapper = true;
                mappers.add(index, entry.begin, function);
            }
            entries.push(entry);
        }
        if acting.is_some() {
            add_bounds(&mut entries);
        }
        Some(Self {
            entries,
            mappers,
            maps: OnceCell::new(),
        })
    }

    /// The entries with their mappers' components, as far as those are known.
    pub fn maps(&self) -> &[Map] {
        self.maps.get_or_init(|| {
            memory::require_for_entries(self.entries.len() + self.mappers.component_count());
            map::expand(&self.entries, |index| self.mappers.components(index))
        })
    }

    pub fn set_components(&mut self, listed_at: usize, components: Vec<Entry>) {
        self.mappers.set_components(listed_at, components);
        self.maps.take();
    }

    /// The mappers with their items. One whose item cannot be read would crash a program that
    /// otherwise goes on.
    pub fn callable_mappers(&self, list: &List) -> Vec<(Turn, Item)> {
        let mut due = Vec::new();
        for turn in self.mappers.first_turns() {
            let entry = &self.entries[turn.listed_at];
            if entry.size >= 0 && peek::has_readable_ends(entry.span()) {
                due.extend(list.item(turn.listed_at).map(|item| (turn, item)));
            }
        }
        due
    }
}
