//! The entry that made a mapping, kept in little memory.
//!
//! A loop that maps a million objects makes a million lists that differ only in their addresses and
//! sizes. So a mapping keeps just those numbers, and shares the rest with an earlier list of its
//! directive, the pattern. Its own list is put together again if a rule asks for it.

use super::clause::{Clause, Clauses};
use omplens_core::map::{Entry, Map};
use rustc_hash::FxHashMap;
use std::cell::OnceCell;
use std::rc::Rc;

/// What changes in an entry from one run of its directive to the next.
#[derive(Clone, Copy)]
struct Extent {
    begin: u64,
    size: i64,
    offset: i64,
    pointer: u64,
}

impl Extent {
    fn of(entry: &Entry) -> Self {
        Self {
            begin: entry.begin,
            size: entry.size,
            offset: entry.offset,
            pointer: entry.pointer.unwrap_or(0),
        }
    }

    fn applied_to(self, pattern: &Map) -> Map {
        let mut map = pattern.clone();
        let entry = &mut map.entry;
        if let Some(bounds) = &mut entry.bounds {
            let distance = self.begin.wrapping_sub(entry.begin);
            bounds.first = bounds.first.wrapping_add(distance);
        }
        entry.begin = self.begin;
        entry.size = self.size;
        entry.offset = self.offset;
        entry.pointer = entry.pointer.and(Some(self.pointer));
        map
    }
}

pub struct Origin {
    pattern: Clause,
    /// `None` if the pattern is its own list.
    extents: Option<Rc<[Extent]>>,
    rebuilt: OnceCell<Box<Clause>>,
}

impl Origin {
    pub fn whole(clause: Clause) -> Self {
        Self {
            pattern: clause,
            extents: None,
            rebuilt: OnceCell::new(),
        }
    }

    /// It has the right directive, item and flags, but perhaps another run's addresses and sizes.
    pub fn pattern(&self) -> &Clause {
        &self.pattern
    }

    pub fn is_in(&self, list: &Rc<Clauses>) -> bool {
        if self.extents.is_none() {
            return Rc::ptr_eq(&self.pattern.list, list);
        }
        self.pattern.site().id == list.site.id && self.clause().list.maps == list.maps
    }

    pub fn clause(&self) -> &Clause {
        let Some(extents) = &self.extents else {
            return &self.pattern;
        };
        self.rebuilt.get_or_init(|| {
            let pattern = &self.pattern.list;
            let pairs = extents.iter().zip(&pattern.maps);
            let list = Rc::new(Clauses {
                site: pattern.site.clone(),
                maps: pairs.map(|(extent, map)| extent.applied_to(map)).collect(),
                items: pattern.items.clone(),
            });
            Box::new(list.get(self.pattern.index))
        })
    }
}

/// A list, as the mappings that it makes will keep it.
pub struct KeptList {
    pattern: Rc<Clauses>,
    extents: Option<Rc<[Extent]>>,
}

impl KeptList {
    pub fn whole(list: &Rc<Clauses>) -> Self {
        Self {
            pattern: list.clone(),
            extents: None,
        }
    }

    pub fn origin(&self, index: usize) -> Origin {
        Origin {
            extents: self.extents.clone(),
            ..Origin::whole(self.pattern.get(index))
        }
    }
}

/// The latest pattern of each directive.
#[derive(Default)]
pub struct Patterns {
    by_site: FxHashMap<usize, Rc<Clauses>>,
}

impl Patterns {
    pub fn keep(&mut self, list: &Rc<Clauses>) -> KeptList {
        // A mapper's list can be very long, and would stay here after its mappings are gone.
        if list.maps.iter().any(|map| map.component.is_some()) {
            return KeptList::whole(list);
        }
        let pattern = self.by_site.entry(list.site.id);
        let pattern = pattern.or_insert_with(|| list.clone());
        if Rc::ptr_eq(pattern, list) || !follows(list, pattern) {
            *pattern = list.clone();
            return KeptList::whole(list);
        }
        KeptList {
            pattern: pattern.clone(),
            extents: Some(list.maps.iter().map(|it| Extent::of(&it.entry)).collect()),
        }
    }
}

/// Whether the list can be put together again from its extents.
fn follows(list: &Clauses, pattern: &Clauses) -> bool {
    let mut pairs = list.maps.iter().zip(&pattern.maps);
    Rc::ptr_eq(&list.items, &pattern.items)
        && pairs.all(|(map, like)| Extent::of(&map.entry).applied_to(like) == *map)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::replay::catalog::Catalog;
    use crate::input::debuginfo::DebugInfo;
    use omplens_core::bounds::ArrayBounds;
    use omplens_core::map::{Flags, without_mappers};
    use omplens_core::span::Span;

    /// Two runs of one directive with one item.
    fn lists(entries: [Entry; 2]) -> [Rc<Clauses>; 2] {
        let debug_info = DebugInfo::new(&[], &[]);
        let catalog = Catalog::new(&debug_info, false);
        let like = catalog.stand_in_clause(catalog.call_site(None), Span::default(), "cell");
        entries.map(|entry| {
            Rc::new(Clauses {
                site: like.list.site.clone(),
                maps: without_mappers(&[entry]),
                items: like.list.items.clone(),
            })
        })
    }

    fn array(first: u64, element_size: u64) -> Entry {
        Entry {
            pointer: Some(first),
            bounds: Some(Box::new(ArrayBounds {
                first,
                element_size,
                axes: Vec::new(),
            })),
            ..Entry::new(64, first + 8, 32, Flags::PTR_AND_OBJ.0)
        }
    }

    /// Whether the second run shares the first one's list. It gets its own entry back either way.
    fn is_shared(entries: [Entry; 2]) -> bool {
        let [first, second] = lists(entries);
        let mut patterns = Patterns::default();
        patterns.keep(&first);
        let origin = patterns.keep(&second).origin(0);
        assert_eq!(origin.clause().list.maps, second.maps);
        assert!(origin.is_in(&second) && !origin.is_in(&first));
        Rc::ptr_eq(&origin.pattern().list, &first)
    }

    #[test]
    fn runs_that_differ_in_addresses_and_sizes_share_a_list() {
        let to = |base, begin, size| Entry::new(base, begin, size, Flags::TO.0);
        assert!(is_shared([to(100, 100, 8), to(200, 216, 24)]));
        assert!(is_shared([array(4096, 8), array(1024, 8)]));
    }

    #[test]
    fn runs_that_differ_in_anything_else_do_not() {
        let with = |flags: Flags| Entry::new(100, 100, 8, flags.0);
        assert!(!is_shared([with(Flags::TO), with(Flags::NONE)]));
        assert!(!is_shared([array(4096, 8), array(1024, 4)]));
        let without_pointer = Entry {
            pointer: None,
            ..array(1024, 8)
        };
        assert!(!is_shared([array(4096, 8), without_pointer]));
    }
}
