//! Finds the entries that map only a pointer or a Fortran descriptor, and not the data behind it.

use super::clause::Item;
use omplens_core::descriptor;
use omplens_core::map::Map;
use omplens_core::span::Span;
use std::collections::BTreeMap;

pub fn mark(maps: &[Map], items: &mut [Item]) {
    let mut ends: BTreeMap<u64, u64> = BTreeMap::new();
    for index in 0..maps.len() {
        if let Some(slot) = slot_of(maps, index) {
            let end = ends.entry(slot.begin).or_default();
            *end = slot.end.max(*end);
        }
    }
    if ends.is_empty() {
        return;
    }
    let is_in_a_slot = |span: Span| {
        let slot = ends.range(..=span.begin).next_back();
        slot.is_some_and(|(_, end)| span.begin < *end && span.end <= *end)
    };

    let mut has_data = vec![false; maps.len()];
    for (index, map) in maps.iter().enumerate() {
        let entry = &map.entry;
        if map.combined || !entry.is_mapped() || entry.attaches() {
            continue;
        }
        // Without a size, an entry that is no member stands for what it points to.
        let has_extent = entry.size > 0 || entry.is_inline_member();
        items[index].is_pointer = has_extent && is_in_a_slot(entry.span());
        if let Some(parent) = map.parent {
            has_data[parent] |= !items[index].is_pointer;
        }
    }
    for (index, map) in maps.iter().enumerate() {
        // A struct's entry may itself stand for its data.
        if map.combined && !has_data[index] {
            let span = map.entry.span();
            items[index].is_pointer = is_in_a_slot(span.first(1)) && is_in_a_slot(span.last(1));
        }
    }
}

/// The pointer or descriptor through which an entry's data is reached.
pub fn slot_of(maps: &[Map], index: usize) -> Option<Span> {
    let data = &maps[index].entry;
    if !data.attaches() {
        return None;
    }
    if let [.., first, second] = &maps[..index]
        && let Some(whole) = descriptor::mapped_by(&first.entry, &second.entry, data)
    {
        return Some(whole);
    }
    Some(data.pointer_span())
}
