//! The devices' blocks and `declare target` variables, by their device addresses.

use super::Vigil;
use super::marks::{self, Marks, READ_AS_SENT, READ_AS_WRITTEN, SENT, WRITTEN};
use crate::model::Mapping;
use crate::padding::GPU_BLOCK_ALIGNMENT;
use crate::span::Span;
use crate::trace::{Code, DeviceBlock, UnsetSource, Usage};
use std::collections::BTreeMap;

/// So many blocks on each side of a stray access are considered for its blame.
const NEIGHBOURS: usize = 16;

pub struct Block {
    pub span: Span,
    pub device: i32,
    /// It is a `declare target` variable, which lies in its image.
    pub is_variable: bool,
    pub is_freed: bool,
    pub link: Option<Link>,
    /// What its marks no longer show.
    pub usage: Usage,
    pub has_stale_bytes: bool,
    /// For a variable or a block without any value: the launch for which it was last compared with the host's.
    pub compared_for: u64,
    /// The latest launch that gave it to an unknown function.
    pub lent_in: u64,
    /// The launch of `usage.writer`.
    pub written_in: u64,
    /// The latest instruction that was seen to read it.
    pub reader: Option<Code>,
    /// The latest copy of unset bytes that a kernel has made in it.
    pub unset_copy: Option<Box<UnsetCopy>>,
    /// Only while the host's accesses to all of its mapping are seen.
    pub vigil: Option<Box<Vigil>>,
    /// [`Blocks::unseen_runs`] when it was made.
    unseen_runs_before: u64,
    marks: Marks<'static>,
}

pub struct UnsetCopy {
    /// From its first to its last byte.
    pub span: Span,
    pub source: UnsetSource,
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
    pub fn describe(&self) -> DeviceBlock {
        DeviceBlock {
            device: self.device,
            span: self.span,
            origin: self.link.map(|link| link.origin),
        }
    }

    /// Of the part of a range that lies in it.
    pub fn marks(&self, span: Span) -> Marks<'static> {
        let inside = self.span.intersection(span);
        if inside.is_empty() {
            return self.marks.part(0..0);
        }
        let start = (inside.begin - self.span.begin) as usize;
        self.marks.part(start..start + inside.len() as usize)
    }

    /// For one of its unset bytes.
    pub fn unset_source(&self, address: u64) -> Option<UnsetSource> {
        let copy = self.unset_copy.as_ref()?;
        copy.span.contains(address).then_some(copy.source)
    }

    pub fn all_marks(&self) -> Marks<'static> {
        self.marks.clone()
    }

    /// The device's copy of a host range.
    pub fn copy_of(&self, host: Span) -> Span {
        let origin = self.link.map_or(0, |link| link.origin);
        let offset = host.begin.wrapping_sub(origin);
        Span::sized(self.span.begin.wrapping_add(offset), host.len())
    }

    pub fn marks_of_host(&self, host: Span) -> Marks<'static> {
        self.marks(self.copy_of(host))
    }

    pub fn copied_in(&mut self, span: Span) {
        let marks = self.marks(span);
        self.usage.wrote = self.usage.wrote || marks.any_has(WRITTEN);
        marks.update(marks::after_copy_in);
    }

    pub fn copied_out(&mut self, span: Span) {
        let marks = self.marks(span);
        let usage = &mut self.usage;
        usage.returned_results = usage.returned_results || marks.any_has(WRITTEN);
        usage.returned_input = usage.returned_input || marks.any_has(SENT);
        usage.returned_unset = usage.returned_unset || marks.any(marks::unset);
        marks.update(marks::after_copy_out);
    }

    /// The host has changed these bytes of its own, and not sent them.
    /// If `kernels_wrote_last`, that was before any write to them that their marks show.
    pub fn make_stale(&mut self, host: Span, kernels_wrote_last: bool) {
        self.has_stale_bytes = true;
        self.usage.host_changed = true;
        self.marks_of_host(host).update(|word| {
            let kept = if kernels_wrote_last {
                marks::any_bit(word & WRITTEN) * u64::from(u8::MAX)
            } else {
                0
            };
            word & kept | marks::made_stale(word) & !kept
        });
    }

    /// Forgets which of a host range's bytes were stale.
    pub fn make_fresh(&mut self, host: Span) {
        if self.has_stale_bytes {
            self.marks_of_host(host).update(marks::made_fresh);
            self.has_stale_bytes = self.link.is_some_and(|it| !host.covers(it.mapping.span));
        }
    }

    fn distance_to(&self, address: u64) -> u64 {
        let before = self.span.begin.saturating_sub(address);
        before.max(address.saturating_sub(self.span.end))
    }
}

#[derive(Default)]
pub struct Blocks {
    /// A freed one stays until its place is used again.
    by_begin: BTreeMap<u64, Block>,
    by_host: BTreeMap<HostAddress, u64>,
    /// How often code has run that may have touched any block, and left no marks.
    unseen_runs: u64,
    /// The kernels that have been started, on all devices.
    pub launches: u64,
}

impl Blocks {
    pub const fn new() -> Self {
        Self {
            by_begin: BTreeMap::new(),
            by_host: BTreeMap::new(),
            unseen_runs: 0,
            launches: 0,
        }
    }

    pub fn add(&mut self, device: i32, span: Span, marks: Marks<'static>) -> &mut Block {
        let block = Block {
            span,
            device,
            is_variable: false,
            is_freed: false,
            link: None,
            usage: Usage::default(),
            has_stale_bytes: false,
            compared_for: 0,
            lent_in: 0,
            written_in: 0,
            reader: None,
            unset_copy: None,
            vigil: None,
            unseen_runs_before: self.unseen_runs,
            marks,
        };
        // An earlier block in its place may have begun at another offset.
        let place = span.begin - span.begin % GPU_BLOCK_ALIGNMENT;
        let earlier = self
            .by_begin
            .range(place..place + GPU_BLOCK_ALIGNMENT)
            .next();
        if let Some((&begin, _)) = earlier.filter(|(_, it)| it.is_freed) {
            self.by_begin.remove(&begin);
        }
        self.by_begin.insert(span.begin, block);
        self.by_begin
            .get_mut(&span.begin)
            .expect("it was just added")
    }

    /// `None` if no live block begins there.
    pub fn free(&mut self, begin: u64) -> Option<DeviceBlock> {
        let block = self.by_begin.get_mut(&begin).filter(|it| !it.is_freed)?;
        block.is_freed = true;
        if let Some(link) = block.link {
            let host = HostAddress::of(&link.mapping);
            if self.by_host.get(&host) == Some(&begin) {
                self.by_host.remove(&host);
            }
        }
        Some(block.describe())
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

    pub fn remove_variable(&mut self, mapping: &Mapping) {
        if let Some(begin) = self.by_host.remove(&HostAddress::of(mapping)) {
            self.by_begin.remove(&begin);
        }
    }

    /// What any of the live blocks is used for is unknown from now on.
    pub fn note_unseen_run(&mut self) {
        self.unseen_runs += 1;
    }

    /// Whether code that leaves no marks may have used a block.
    pub fn is_lent(&self, block: &Block) -> bool {
        block.usage.lent || block.unseen_runs_before != self.unseen_runs
    }

    /// The blocks that have a device's copy of any of a host range, by their addresses.
    pub fn copies_of(&self, device: i32, span: Span) -> impl Iterator<Item = u64> {
        let at = |address| HostAddress {
            device: device.into(),
            address,
        };
        let first = self.copy_of(device, span.begin).map(|it| it.span.begin);
        let later = self
            .by_host
            .range(at(span.begin + 1)..at(span.end.max(span.begin + 1)));
        first.into_iter().chain(later.map(|(_, begin)| *begin))
    }

    pub fn live_at(&self, address: u64) -> Option<&Block> {
        let (_, block) = self.by_begin.range(..=address).next_back()?;
        (block.span.contains(address) && !block.is_freed).then_some(block)
    }

    /// What kernels have done with the mapping's block that holds an address.
    pub fn usage_at(&mut self, address: u64, thread: u32) -> Option<Usage> {
        let unseen_runs = self.unseen_runs;
        let block = self.holding(address)?;
        let begin = block.link?.mapping.span.begin;
        let marks = &block.marks;
        let has_unread_results = marks.any(|word| word & WRITTEN & !marks::written_and_read(word));
        Some(Usage {
            thread,
            device: block.device,
            begin,
            read_input: marks.any_has(READ_AS_SENT),
            wrote: block.usage.wrote || block.usage.returned_results || marks.any_has(WRITTEN),
            reread: marks.any(|word| word & READ_AS_WRITTEN | marks::written_and_read(word)),
            left_unset: marks.any(marks::unset),
            lent: block.usage.lent || block.unseen_runs_before != unseen_runs,
            writer: block.usage.writer.filter(|_| has_unread_results),
            ..block.usage
        })
    }

    pub fn holding(&mut self, address: u64) -> Option<&mut Block> {
        let (_, block) = self.by_begin.range_mut(..=address).next_back()?;
        (block.span.contains(address) && !block.is_freed).then_some(block)
    }

    /// The block that an address lies in, freed or not, or else the nearest live one. Either only
    /// variables count, or none.
    pub fn nearest(&self, address: u64, is_variable: bool) -> Option<&Block> {
        let mut below = self
            .by_begin
            .range(..=address)
            .rev()
            .map(|(_, it)| it)
            .peekable();
        if let Some(holder) = below.next_if(|it| it.span.contains(address) && !it.is_freed) {
            return Some(holder);
        }
        let above = self.by_begin.range(address..).map(|(_, it)| it);
        let neighbours = below.take(NEIGHBOURS).chain(above.take(NEIGHBOURS));
        neighbours
            .filter(|block| block.is_variable == is_variable)
            .min_by_key(|block| {
                let is_gone = block.is_freed && !block.span.contains(address);
                (is_gone, block.distance_to(address))
            })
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
