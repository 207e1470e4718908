//! Keeps the marks of the host's pages in step with the devices.
//!
//! A page with mapped bytes is armed or open. Arming is cheap, and says only that a kernel may have
//! written the device's copy. The first access opens the page: its bytes are compared with the
//! device's, and get their real marks. The host's writes then clear those without a trap. Before the
//! next kernel, the device's marks learn of these writes, and the page is armed again.
//!
//! A library can write without clearing marks. So an armed page has hashes of its marked bytes, and
//! an open one a copy. Where they no longer match, nothing is claimed.

use super::marks;
use crate::base::peek;
use crate::process::device_memory::{DeviceMemory, arena};
use crate::process::unobserved;
use omplens_core::device::Block;
use omplens_core::device::marks::{self as device, WRITTEN};
use omplens_core::host::marks::{
    ARMED, OF_VALUE, OUTDATED, Sides, UNDONE, UNFETCHED, WRONG, lost, whole_bytes,
};
use omplens_core::shadow::{self, PAGE};
use omplens_core::span::Span;
use omplens_core::trace::Blindness;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use xxhash_rust::xxh3::xxh3_64;

/// A page's bytes, or their marks.
#[derive(Clone)]
pub struct Bytes(Box<[u8]>);

#[derive(Default)]
pub struct Pages {
    /// Every page that may have a mark, by its address.
    all: BTreeMap<u64, Page>,
    open: Vec<u64>,
}

enum Page {
    /// A library that writes to one mapping says nothing about its neighbours, so each has a hash.
    Armed(Vec<Hashed>),
    /// With how it was when that was last worked out, if it has marks that writes clear.
    Open(Option<Snapshot>),
}

/// A part of a page.
struct Hashed {
    span: Span,
    hash: u64,
}

struct Snapshot {
    bytes: Bytes,
    marks: Bytes,
}

/// The part of a page that a block is the copy of.
pub struct Copy {
    pub bytes: Bytes,
    pub marks: Bytes,
    /// The device address that corresponds to the page's start.
    pub address: u64,
}

pub fn page_of(address: u64) -> Span {
    Span::sized(address - address % PAGE, PAGE)
}

/// A range, cut where pages end.
pub fn parts(span: Span) -> impl Iterator<Item = Span> {
    shadow::aligned_parts(span, PAGE)
}

impl Bytes {
    fn zeros() -> Self {
        Self(vec![0; PAGE as usize].into())
    }

    pub fn of_host(page: Span) -> Option<Self> {
        let mut bytes = Self::zeros();
        peek::into(page.begin, &mut bytes.0).then_some(bytes)
    }

    fn of_marks(page: Span) -> Self {
        let mut bytes = Self::zeros();
        marks::of(page).copy_to(&mut bytes.0);
        bytes
    }

    pub fn part(&mut self, span: Span) -> &mut [u8] {
        &mut self.0[(span.begin % PAGE) as usize..][..span.len() as usize]
    }

    pub fn words(&self) -> impl Iterator<Item = u64> {
        self.0
            .as_chunks()
            .0
            .iter()
            .map(|it| u64::from_le_bytes(*it))
    }

    /// With zeros for the bytes that are not armed.
    fn armed(mut self, page: Span) -> Self {
        for (word, marks) in self
            .0
            .as_chunks_mut()
            .0
            .iter_mut()
            .zip(marks::of(page).words())
        {
            let armed = whole_bytes(marks.load(Relaxed) & ARMED);
            *word = (u64::from_le_bytes(*word) & armed).to_le_bytes();
        }
        self
    }
}

impl Copy {
    /// `copy` is the part of a block that corresponds to `host`.
    pub fn read(block: &Block, copy: Span, host: Span) -> Option<Self> {
        let (mut bytes, mut marks) = (Bytes::zeros(), Bytes::zeros());
        block.marks(copy).copy_to(marks.part(host));
        if arena::covers(copy) {
            arena::bytes(copy).copy_to(bytes.part(host));
        } else if !peek::into(copy.begin, bytes.part(host)) {
            return None;
        }
        let address = copy.begin.wrapping_sub(host.begin % PAGE);
        Some(Self {
            bytes,
            marks,
            address,
        })
    }

    pub fn beside(&self, host: &Bytes) -> impl Iterator<Item = Sides> {
        let words = host.words().zip(self.bytes.words()).zip(self.marks.words());
        words.map(|((host, device), device_marks)| Sides {
            host,
            device,
            device_marks,
            is_device_address: arena::holds(device),
        })
    }
}

/// Gives each word of a page's marks more bits.
pub fn add_marks(page: Span, bits: impl Iterator<Item = u64>) -> u64 {
    let mut all = 0;
    for (word, bits) in marks::of(page).words().iter().zip(bits) {
        if bits != 0 {
            word.fetch_or(bits, Relaxed);
            all |= bits;
        }
    }
    all
}

/// Calls `visit` for each block that has a copy of part of a page, with that part.
fn for_each_copy(memory: &mut DeviceMemory, page: Span, mut visit: impl FnMut(&mut Block, Span)) {
    for begin in memory.copies_of(page) {
        if let Some(block) = memory.blocks.holding(begin)
            && let Some(link) = block.link
        {
            visit(block, link.mapping.span.intersection(page));
        }
    }
}

/// Whether a copy of all of the mapping at an address would undo a change by the host.
pub fn has_unsent_changes(memory: &DeviceMemory, address: u64) -> bool {
    let Some(block) = memory.newest_copy_of(address) else {
        return false;
    };
    let has_changed = |host: Span| {
        let copy = Copy::read(block, block.copy_of(host), host)?;
        let bytes = Bytes::of_host(page_of(host.begin))?;
        let mut words = copy.beside(&bytes);
        Some(words.any(|it| it.after_fetch(0, true) & UNDONE != 0))
    };
    let mapped = block.link.map_or(Span::default(), |it| it.mapping.span);
    let mut with_input = parts(mapped).filter(|it| block.marks_of_host(*it).any_has(device::SENT));
    !memory.blocks.is_lent(block) && with_input.any(|it| has_changed(it) == Some(true))
}

/// What kernels wrote no longer counts as newer than the host's bytes.
pub fn supersede(block: &mut Block, host: Span) {
    let marks = block.marks_of_host(host);
    if marks.any_has(WRITTEN) {
        block.usage.wrote = true;
        marks.update(device::superseded);
    }
}

/// The same where it is not known who wrote last.
pub fn give_up_on(block: &mut Block, host: Span) {
    if block.marks_of_host(host).any_has(WRITTEN) {
        supersede(block, host);
        block.usage.lent = true;
    }
}

impl Pages {
    /// The parts of a range that may have marks.
    pub fn marked_parts(&self, span: Span) -> Vec<Span> {
        let pages = self
            .all
            .range(page_of(span.begin).begin..span.end.max(span.begin));
        let parts = pages.map(|(begin, _)| page_of(*begin).intersection(span));
        parts.filter(|it| !it.is_empty()).collect()
    }

    pub fn has(&self, page: Span) -> bool {
        self.all.contains_key(&page.begin)
    }

    /// From now on it may have marks, and it is armed before the next kernel.
    pub fn add(&mut self, page: Span) {
        self.all.entry(page.begin).or_insert_with(|| {
            self.open.push(page.begin);
            Page::Open(None)
        });
    }

    /// Afterwards its marks say what is true. A page that is new is taken to be as it was when
    /// kernels wrote its copies.
    pub fn open(&mut self, memory: &mut DeviceMemory, page: Span) {
        let hashes = match self.all.get_mut(&page.begin) {
            Some(Page::Open(_)) => return,
            Some(Page::Armed(hashes)) => std::mem::take(hashes),
            None => Vec::new(),
        };
        self.open.push(page.begin);
        self.all.insert(page.begin, Page::Open(None));
        let Some(bytes) = Bytes::of_host(page) else {
            return marks::of(page).update(|word| word & !(ARMED | OF_VALUE));
        };
        let mut armed = bytes.clone().armed(page);
        let changed = Vec::from_iter(
            hashes
                .iter()
                .filter(|it| it.hash != xxh3_64(armed.part(it.span))),
        );
        for_each_copy(memory, page, |block, host| {
            if block.marks_of_host(host).any_has(WRITTEN)
                && let Some(copy) = Copy::read(block, block.copy_of(host), host)
            {
                add_marks(page, copy.beside(&bytes).map(Sides::after_kernels));
            }
        });
        // Only now may other threads pass.
        let snapshot = Bytes::of_marks(page);
        if snapshot.words().any(|word| word & (WRONG | UNFETCHED) != 0) {
            self.all.insert(
                page.begin,
                Page::Open(Some(Snapshot {
                    bytes,
                    marks: snapshot,
                })),
            );
        }
        for Hashed { span, .. } in changed {
            self.distrust(memory, *span);
        }
        marks::of(page).update(|word| word & !ARMED);
    }

    /// Whether the wrong bytes of an open page are still what they were. If not, it has no wrong
    /// ones afterwards.
    pub fn confirm(&mut self, memory: &mut DeviceMemory, page: Span) -> bool {
        let Some(Page::Open(Some(snapshot))) = self.all.get(&page.begin) else {
            return true;
        };
        let is_intact = Bytes::of_host(page).is_some_and(|now| {
            let mut words = now
                .words()
                .zip(snapshot.bytes.words())
                .zip(marks::of(page).words());
            words.all(|((now, then), marks)| {
                (now ^ then) & whole_bytes(marks.load(Relaxed) & (WRONG | UNFETCHED)) == 0
            })
        });
        if !is_intact {
            self.distrust(memory, page);
        }
        is_intact
    }

    /// For a part of an open page.
    fn distrust(&mut self, memory: &mut DeviceMemory, part: Span) {
        for_each_copy(memory, part, |block, host| {
            if marks::of(host).any_has(OUTDATED)
                && let Some(link) = block.link
            {
                unobserved::mapping(&link.mapping, Blindness::HostWroteUnseen);
            }
            give_up_on(block, host);
        });
        self.clear(part, OF_VALUE);
    }

    /// Tells the devices' marks what the host has written since the page was opened.
    pub fn settle(&mut self, memory: &mut DeviceMemory, page: Span) {
        self.confirm(memory, page);
        let Some(Page::Open(Some(snapshot))) = self.all.get_mut(&page.begin) else {
            return;
        };
        let now = Bytes::of_marks(page);
        let cleared = snapshot.marks.words().zip(now.words());
        let written = Vec::from_iter(cleared.map(|(then, now)| (then & !now & UNFETCHED).into()));
        let written = device::Marks::new(&written, 0..PAGE as usize);
        snapshot.marks = now;
        for_each_copy(memory, page, |block, host| {
            let start = (host.begin % PAGE) as usize;
            for run in written
                .part(start..start + host.len() as usize)
                .runs(|word| word)
            {
                supersede(
                    block,
                    Span::sized(host.begin + run.start as u64, run.len() as u64),
                );
                block.usage.host_changed = true;
            }
        });
    }

    /// Takes bits from part of a settled page, which is not the host's doing.
    pub fn clear(&mut self, part: Span, bits: u64) {
        marks::of(part).update(|word| word & !bits);
        if let Some(Page::Open(Some(snapshot))) = self.all.get_mut(&page_of(part.begin).begin) {
            for mark in snapshot.marks.part(part) {
                *mark &= !bits as u8;
            }
        }
    }

    /// Arms a settled page, which holds `bytes` or is about to. It is dropped if nothing of it is
    /// mapped or marked.
    pub fn arm(
        &mut self,
        memory: &mut DeviceMemory,
        page: Span,
        bytes: impl FnOnce() -> Option<Bytes>,
    ) {
        let all = marks::of(page);
        let mut cuts = vec![page.begin, page.end];
        for_each_copy(memory, page, |block, host| {
            if let Some(vigil) = &mut block.vigil {
                vigil.suspect(host);
            }
            cuts.extend([host.begin, host.end]);
            marks::of(host).update(|word| word | ARMED)
        });
        all.update(|word| {
            let kept = word & !(OUTDATED | UNFETCHED) | lost(word);
            kept | (whole_bytes(kept & WRONG) & ARMED)
        });
        if let Some(bytes) = all.any_has(ARMED).then(bytes).flatten() {
            cuts.sort_unstable();
            cuts.dedup();
            let mut armed = bytes.armed(page);
            let parts = cuts.windows(2).map(|pair| Span::between(pair[0], pair[1]));
            let hashed = |span| Hashed {
                span,
                hash: xxh3_64(armed.part(span)),
            };
            self.all
                .insert(page.begin, Page::Armed(parts.map(hashed).collect()));
            return;
        }
        all.update(|word| word & !(ARMED | WRONG));
        if all.any_has(u64::MAX) {
            // An unfinished task, or `history`, still has marks here.
            self.all.insert(page.begin, Page::Armed(Vec::new()));
        } else {
            self.all.remove(&page.begin);
        }
    }

    pub fn drop_page(&mut self, page: Span) {
        self.all.remove(&page.begin);
        marks::of(page).update(|_| 0);
    }

    /// A kernel is about to run, or has run.
    pub fn arm_all(&mut self, memory: &mut DeviceMemory) {
        for page in std::mem::take(&mut self.open).into_iter().map(page_of) {
            if matches!(self.all.get(&page.begin), Some(Page::Open(_))) {
                self.settle(memory, page);
                self.arm(memory, page, || Bytes::of_host(page));
            }
        }
    }

    /// The lowest address in a range that has a mark.
    pub fn first_marked(&self, span: Span) -> Option<u64> {
        let mut parts = self.marked_parts(span).into_iter();
        parts.find_map(|part| Some(part.begin + marks::of(part).position(|word| word)? as u64))
    }
}
