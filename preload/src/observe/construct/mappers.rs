//! Follows the runtime's calls of a construct's user-defined mappers.

use crate::base::memory;
use crate::process::runtime::abi::{Item, MapperFn};
use omplens_core::map::Entry;
use omplens_core::trace::Construct;

struct Mapper {
    /// The index of its entry in the construct's list.
    listed_at: usize,
    begin: u64,
    function: MapperFn,
    /// What it gave when it was first called.
    components: Vec<Entry>,
}

/// One call of a mapper.
#[derive(Clone, Copy)]
pub struct Turn {
    pub listed_at: usize,
    pub function: MapperFn,
    /// A launch calls each mapper again after its kernel.
    pub is_second: bool,
}

pub struct Mappers {
    kind: Construct,
    mappers: Vec<Mapper>,
    turns: usize,
    /// What the mapper that is running has given so far.
    pushed: Vec<Item>,
}

impl Mappers {
    pub fn new(kind: Construct) -> Self {
        Self {
            kind,
            mappers: Vec::new(),
            turns: 0,
            pushed: Vec::new(),
        }
    }

    pub fn add(&mut self, listed_at: usize, begin: u64, function: MapperFn) {
        self.mappers.push(Mapper {
            listed_at,
            begin,
            function,
            components: Vec::new(),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.mappers.is_empty()
    }

    /// The indices of the entries that have one.
    pub fn positions(&self) -> impl Iterator<Item = usize> {
        self.mappers.iter().map(|mapper| mapper.listed_at)
    }

    /// A first call of each.
    pub fn first_turns(&self) -> impl Iterator<Item = Turn> {
        self.mappers.iter().map(|mapper| Turn {
            listed_at: mapper.listed_at,
            function: mapper.function,
            is_second: false,
        })
    }

    /// Which mapper the runtime means by its call for `begin`. It walks the list forwards on entry
    /// and backwards on exit.
    pub fn next_turn(&mut self, begin: u64) -> Turn {
        let count = self.mappers.len();
        let is_second = self.turns >= count;
        let step = self.turns % count;
        self.turns += 1;
        let expected = if is_second || self.kind == Construct::Exit {
            &self.mappers[count - 1 - step]
        } else {
            &self.mappers[step]
        };
        let mut candidates = std::iter::once(expected).chain(&self.mappers);
        let mapper = candidates.find(|it| it.begin == begin).unwrap_or(expected);
        Turn {
            listed_at: mapper.listed_at,
            function: mapper.function,
            is_second,
        }
    }

    pub fn push(&mut self, component: Item) {
        memory::require_reserved(self.pushed.try_reserve(1));
        self.pushed.push(component);
    }

    pub fn take_pushed(&mut self) -> Vec<Item> {
        std::mem::take(&mut self.pushed)
    }

    pub fn set_components(&mut self, listed_at: usize, components: Vec<Entry>) {
        if let Some(mapper) = self.mappers.iter_mut().find(|it| it.listed_at == listed_at) {
            mapper.components = components;
        }
    }

    pub fn components(&self, listed_at: usize) -> &[Entry] {
        match self.mappers.iter().find(|it| it.listed_at == listed_at) {
            Some(mapper) => &mapper.components,
            None => &[],
        }
    }

    pub fn component_count(&self) -> usize {
        self.mappers.iter().map(|it| it.components.len()).sum()
    }
}
