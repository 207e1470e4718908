//! The device's blocks and `declare target` variables, by their device addresses.

use super::arena::{self, Arena};
use crate::memory;
use omplens_core::marks::{self, Marks};
use omplens_core::model::Mapping;
use omplens_core::span::Span;
use omplens_core::trace::{DeviceBlock, Usage};
use omplens_rewriter::WIDEST_ACCESS;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

/// So many blocks on each side of a stray access are considered for its blame.
const NEIGHBOURS: usize = 16;

pub struct Block {
    pub span: Span,
    pub device: i32,
    pub is_freed: bool,
    pub link: Option<Link>,
    pub usage: Usage,
    pub has_stale_bytes: bool,
    /// For a variable: the launch for which it was last compared with the host's.
    pub compared_for: u64,
    /// The latest launch that gave it to an unknown function.
    pub lent_in: u64,
    /// How often launches had run code without checks when it was made.
    pub unchecked_runs_before: u64,
    /// The marks of a variable, which lies in its image.
    own_marks: Option<&'static [AtomicU64]>,
}

/// The mapping of which a block is the device copy.
#[derive(Clone, Copy)]
pub struct Link {
    pub mapping: Mapping,
    /// The host address that corresponds to the block's start.
    pub origin: u64,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
struct HostAddress {
    device: i64,
    address: u64,
}

impl HostAddress {
    fn of(mapping: &Mapping) -> Self {
        Self {
            device: mapping.device,
            address: mapping.span.begin,
        }
    }
}

impl Block {
    fn new(span: Span, device: i32, unchecked_runs_before: u64) -> Self {
        Self {
            span,
            device,
            is_freed: false,
            link: None,
            usage: Usage::default(),
            has_stale_bytes: false,
            compared_for: 0,
            lent_in: 0,
            unchecked_runs_before,
            own_marks: None,
        }
    }

    pub fn describe(&self) -> DeviceBlock {
        DeviceBlock {
            device: self.device,
            span: self.span,
            origin: self.link.map(|link| link.origin),
        }
    }

    /// Of the part of a range that lies in it.
    pub fn marks(&self, span: Span) -> Marks<'static> {
        let mut inside = self.span.intersection(span);
        if inside.is_empty() {
            inside = self.span.first(0);
        }
        let Some(words) = self.own_marks else {
            return arena::marks(inside);
        };
        let start = (inside.begin - self.span.begin) as usize;
        Marks::new(words, start..start + inside.len() as usize)
    }

    pub fn all_marks(&self) -> Marks<'static> {
        self.marks(self.span)
    }

    pub fn marks_of_host(&self, host: Span) -> Marks<'static> {
        let origin = self.link.map_or(0, |link| link.origin);
        let begin = host
            .begin
            .wrapping_sub(origin)
            .wrapping_add(self.span.begin);
        self.marks(Span::sized(begin, host.len()))
    }

    /// Where a variable's marks are.
    pub fn marks_address(&self) -> Option<u64> {
        self.own_marks.map(|words| words.as_ptr() as u64)
    }

    pub fn distance_to(&self, address: u64) -> u64 {
        let before = self.span.begin.saturating_sub(address);
        before.max(address.saturating_sub(self.span.end))
    }
}

pub struct Blocks {
    /// A freed one stays until its place is used again.
    by_begin: BTreeMap<u64, Block>,
    by_host: BTreeMap<HostAddress, u64>,
    /// `None` for a device that could not have one.
    arenas: BTreeMap<i32, Option<Arena>>,
}

impl Blocks {
    pub const fn new() -> Self {
        Self {
            by_begin: BTreeMap::new(),
            by_host: BTreeMap::new(),
            arenas: BTreeMap::new(),
        }
    }

    pub fn knows_device(&self, device: i32) -> bool {
        self.arenas.contains_key(&device)
    }

    /// Whether it got an arena.
    pub fn add_device(&mut self, device: i32) -> bool {
        self.arenas
            .entry(device)
            .or_insert_with(Arena::reserve)
            .is_some()
    }

    pub fn has_an_arena(&self) -> bool {
        self.arenas.values().any(Option::is_some)
    }

    pub fn arena_of(&mut self, device: i32) -> Option<&mut Arena> {
        self.arenas.get_mut(&device)?.as_mut()
    }

    /// Its bytes and marks are still to be [filled](arena::fill).
    pub fn allocate(&mut self, device: i32, size: u64, unchecked_runs: u64) -> Option<Span> {
        let span = self.arena_of(device)?.allocate(size)?;
        let block = Block::new(span, device, unchecked_runs);
        self.by_begin.insert(span.begin, block);
        Some(span)
    }

    /// Freeing a block twice does nothing.
    pub fn free(&mut self, begin: u64) {
        let Some(block) = self.by_begin.get_mut(&begin).filter(|it| !it.is_freed) else {
            return;
        };
        block.is_freed = true;
        if let Some(link) = block.link {
            let host = HostAddress::of(&link.mapping);
            if self.by_host.get(&host) == Some(&begin) {
                self.by_host.remove(&host);
            }
        }
        if let Some(Some(arena)) = self.arenas.get_mut(&block.device) {
            arena.free(block.span);
        }
    }

    /// The device copy of the mapping's first byte is at `address`.
    pub fn link(&mut self, mapping: &Mapping, address: u64) {
        let Some(block) = self.holding(address) else {
            return;
        };
        let begin = block.span.begin;
        block.link = Some(Link {
            mapping: *mapping,
            origin: mapping.span.begin - (address - begin),
        });
        self.by_host.insert(HostAddress::of(mapping), begin);
    }

    pub fn add_global(&mut self, mapping: &Mapping, address: u64, unchecked_runs: u64) {
        let count = (mapping.span.len() + WIDEST_ACCESS).div_ceil(size_of::<u64>() as u64);
        let mut words = Vec::new();
        memory::require_reserved(words.try_reserve_exact(count as usize));
        words.resize_with(count as usize, AtomicU64::default);
        let span = Span::sized(address, mapping.span.len());
        let mut block = Block::new(span, mapping.device as i32, unchecked_runs);
        // Never freed, because the threads' caches may still lead there.
        block.own_marks = Some(words.leak());
        block
            .all_marks()
            .update(|_| marks::after_copy_in(marks::VALID));
        self.by_begin.insert(address, block);
        self.link(mapping, address);
    }

    pub fn remove_global(&mut self, mapping: &Mapping) {
        if let Some(begin) = self.by_host.remove(&HostAddress::of(mapping)) {
            self.by_begin.remove(&begin);
        }
    }

    pub fn holding(&mut self, address: u64) -> Option<&mut Block> {
        let (_, block) = self.by_begin.range_mut(..=address).next_back()?;
        (block.span.contains(address) && !block.is_freed).then_some(block)
    }

    /// The block that an address lies in, freed or not, or else the nearest live one.
    pub fn nearest(&mut self, address: u64) -> Option<&mut Block> {
        if self.holding(address).is_some() {
            return self.holding(address);
        }
        let below = self.by_begin.range(..=address).rev().take(NEIGHBOURS);
        let above = self.by_begin.range(address..).take(NEIGHBOURS);
        let (&begin, _) = below
            .chain(above)
            .filter(|(_, block)| arena::holds(block.span.begin) == arena::holds(address))
            .min_by_key(|(_, block)| {
                let is_gone = block.is_freed && !block.span.contains(address);
                (is_gone, block.distance_to(address))
            })?;
        self.by_begin.get_mut(&begin)
    }

    pub fn of_mapping(&mut self, mapping: &Mapping) -> Option<&mut Block> {
        let begin = self.by_host.get(&HostAddress::of(mapping))?;
        self.by_begin.get_mut(begin)
    }

    /// The block that has a device's copy of a host address.
    pub fn copy_of(&self, device: i32, address: u64) -> Option<&Block> {
        let device = device.into();
        let (_, begin) = self
            .by_host
            .range(..=HostAddress { device, address })
            .next_back()?;
        let block = &self.by_begin[begin];
        let mapping = block.link?.mapping;
        (mapping.device == device && mapping.span.contains(address)).then_some(block)
    }

    pub fn live_on(&self, device: i32) -> impl Iterator<Item = &Block> {
        let blocks = self.by_begin.values();
        blocks.filter(move |block| block.device == device && !block.is_freed)
    }
}
