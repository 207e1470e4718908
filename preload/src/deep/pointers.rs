//! Finds the host addresses that a kernel is about to receive.

use super::heap;
use super::mirror::Mirror;
use super::watch::Construct;
use crate::openmp::Device;
use crate::{linker, query, sanitize, sys, trace};
use omplens_core::POINTER_SIZE;
use omplens_core::map::{Entry, Flags, Map};
use omplens_core::model::Mapping;
use omplens_core::shadow::{Mark, Word};
use omplens_core::span::Span;
use omplens_core::trace::Pointer;

/// Of each mapping, this many bytes are searched for pointers.
const SEARCHED: u64 = 4096;
const MOST_MAPPINGS: usize = 64;
const MOST_POINTERS: usize = 32;
/// A stack object's size is unknown, and its neighbours change for other reasons.
const WATCHED_ON_STACK: u64 = 4;

/// A pointer, with the host bytes behind it before the kernel.
pub struct Suspect {
    pointer: Pointer,
    target: Span,
    before: Vec<u8>,
}

impl Suspect {
    fn new(pointer: Pointer) -> Option<Self> {
        let on_stack = sys::live_stack().intersection(Span::sized(pointer.value, WATCHED_ON_STACK));
        let object = heap::block_at(pointer.value).unwrap_or(on_stack);
        let target = object.intersection(Span::sized(pointer.value, SEARCHED));
        Some(Self {
            pointer,
            target,
            before: sys::read_memory(target)?,
        })
    }

    pub fn check_for_writes(mut self) {
        if sys::read_memory(self.target).is_some_and(|after| after != self.before) {
            self.pointer.written = true;
            trace::write(self.pointer);
        }
    }
}

/// Writes each one to the trace, since the kernel may not return.
pub fn find(mirror: &Mirror, construct: &Construct, maps: &[Map]) -> Vec<Suspect> {
    let is_discrete = matches!(construct.target, Device::Gpu(gpu) if !gpu.pageable);
    if !is_discrete || mirror.model.shares_memory() {
        return Vec::new();
    }
    let mut search = Search {
        mirror,
        construct,
        maps,
        reached: Vec::new(),
        found: Vec::new(),
    };
    search.run();

    let mut suspects = Vec::new();
    for mut pointer in search.found.into_iter().take(MOST_POINTERS) {
        if pointer.moved {
            trace::write(pointer);
            continue;
        }
        let answer = query::ask(construct.caller, pointer.value, 1, construct.device);
        if !answer.reason.is_accessible() {
            pointer.watched = construct.is_checked
                && (is_host_address(pointer.value) || sanitize::is_on_main_stack(pointer.value));
            trace::write(pointer.clone());
            if !construct.is_checked {
                suspects.extend(Suspect::new(pointer));
            }
        }
    }
    suspects
}

/// Part of a mapping that the kernel can get at.
#[derive(Clone, Copy)]
struct Reached {
    mapping: Mapping,
    span: Span,
}

struct Search<'a> {
    mirror: &'a Mirror,
    construct: &'a Construct,
    maps: &'a [Map],
    reached: Vec<Reached>,
    found: Vec<Pointer>,
}

impl Search<'_> {
    fn run(&mut self) {
        for Map { entry, .. } in self.maps {
            if entry.is_mapped() || entry.is_lambda_capture() {
                self.start_from(entry);
            }
        }
        // Attached pointers add to the list meanwhile.
        let mut next = 0;
        while next < self.reached.len() && self.found.len() < MOST_POINTERS {
            self.look_inside(self.reached[next]);
            next += 1;
        }
    }

    fn mapping_at(&self, address: u64) -> Option<Mapping> {
        let device = self.construct.device.into();
        self.mirror.model.find(device, address).copied()
    }

    fn start_from(&mut self, entry: &Entry) {
        let device = self.construct.device.into();
        let overlapped = self.mirror.model.reached_by(device, entry.span()).copied();
        if let Some(mapping) = overlapped.or_else(|| self.mapping_at(entry.begin)) {
            let is_known = |known: &Reached| {
                known.mapping.id == mapping.id && known.span.contains(entry.begin)
            };
            if !self.reached.iter().any(is_known) {
                self.reach(mapping, mapping.reach_of(entry.span()));
            }
            return;
        }
        let is_argument =
            entry.size == 0 && entry.has(Flags::IMPLICIT) && entry.has(Flags::TARGET_PARAM);
        let is_pointer = (is_argument || entry.is_lambda_capture()) && entry.begin != 0;
        // One past the end of a mapping is a bound, not something to follow.
        if is_pointer && self.mapping_at(entry.begin - 1).is_none() {
            self.found.push(pointer(None, entry.begin));
        }
    }

    fn reach(&mut self, mapping: Mapping, span: Span) {
        if self.reached.len() < MOST_MAPPINGS {
            self.reached.push(Reached { mapping, span });
        }
    }

    fn look_inside(&mut self, reached: Reached) {
        let Some(shadow) = self.mirror.shadows.get(reached.mapping.id) else {
            return;
        };
        for word in shadow.words(reached.span.first(SEARCHED)) {
            if !sys::USER_ADDRESSES.contains(word.value) {
                continue;
            }
            if word.mark == Mark::Attached {
                self.follow_attached(word);
            } else if is_host_address(word.value) && self.is_on_device(&reached.mapping, word) {
                self.found.push(pointer(Some(word.address), word.value));
            }
        }
    }

    fn follow_attached(&mut self, word: Word) {
        if let Some(now) = sys::read_word(word.address)
            && now != word.value
            && is_host_address(now)
        {
            self.found.push(Pointer {
                moved: true,
                ..pointer(Some(word.address), now)
            });
        }
        if let Some(pointee) = self.mapping_at(word.value)
            && self.reached.iter().all(|it| it.mapping.id != pointee.id)
        {
            self.reach(pointee, pointee.span);
        }
    }

    /// Whether the kernel will see the host's value of a word.
    fn is_on_device(&self, mapping: &Mapping, word: Word) -> bool {
        // The runtime redirects a lambda's captures only after this point.
        let captures_it =
            |map: &Map| map.entry.is_lambda_capture() && map.entry.base() == word.address;
        if self.maps.iter().any(captures_it) {
            return false;
        }
        // A GPU's copies may still be queued, so there the shadow has to do.
        if !self.construct.target.is_host_plugin() {
            return word.mark == Mark::Copied;
        }
        let span = Span::sized(word.address, POINTER_SIZE);
        let bytes = self.mirror.read_device(mapping, span);
        bytes.is_some_and(|bytes| bytes == word.value.to_le_bytes())
    }
}

fn pointer(held_at: Option<u64>, value: u64) -> Pointer {
    Pointer {
        thread: trace::thread(),
        held_at,
        value,
        moved: false,
        written: false,
        watched: false,
    }
}

fn is_host_address(value: u64) -> bool {
    heap::block_at(value).is_some()
        || sys::live_stack().contains(value)
        || linker::is_in_an_object(value)
}
