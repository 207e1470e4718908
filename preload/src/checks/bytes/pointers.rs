//! Finds the host addresses that a kernel is about to receive.

use super::checker::Checker;
use crate::base::peek;
use crate::base::{linker, stacks, sys};
use crate::checks::{Construct, Moment};
use crate::process::runtime::{Device, Runtime};
use crate::process::{accessibility, heap, threads, trace, unobserved};
use omplens_core::POINTER_SIZE;
use omplens_core::map::{Entry, Flags, Map};
use omplens_core::model::{Mapping, Model};
use omplens_core::shadow::{Bytes, Mark, Word};
use omplens_core::span::{self, Span};
use omplens_core::trace::{Blindness, Pointer};
use std::collections::BTreeSet;
use std::time::Duration;

/// The pointers that a kernel may write through.
pub struct Suspects {
    all: Vec<Suspect>,
    time_of_others: Duration,
}

/// A pointer, with the host bytes behind it before the kernel.
struct Suspect {
    pointer: Pointer,
    target: Span,
    before: Vec<u8>,
}

impl Suspects {
    /// `None` if there are none, or a change would not prove that the kernel made it.
    pub fn new(runtime: &Runtime, pointers: Vec<Pointer>) -> Option<Self> {
        if pointers.is_empty() || runtime.is_in_parallel() {
            return None;
        }
        let time_of_others = threads::time_of_others()?;
        let mut all = Vec::new();
        for pointer in &pointers {
            let target = target_of(pointer.value, &pointers);
            if let Some(before) = peek::bytes(target) {
                all.push(Suspect {
                    pointer: pointer.clone(),
                    target,
                    before,
                });
            }
        }
        Some(Self {
            all,
            time_of_others,
        })
    }

    pub fn check_for_writes(mut self) {
        self.all
            .retain(|it| peek::bytes(it.target).is_some_and(|after| after != it.before));
        if self.all.is_empty() || threads::time_of_others() != Some(self.time_of_others) {
            return;
        }
        for Suspect { mut pointer, .. } in self.all {
            pointer.written = true;
            trace::write(pointer);
        }
    }
}

fn target_of(address: u64, all: &[Pointer]) -> Span {
    if let Some(block) = heap::block_at(address) {
        return block.intersection(Span::sized(address, Pointer::SEARCHED));
    }
    // A stack object's size is unknown, and its neighbours change for other reasons.
    let mut number = Span::sized(address, span::alignment_of(address, POINTER_SIZE));
    for other in all.iter().filter(|other| other.value > address) {
        number.end = number.end.min(other.value);
    }
    stacks::live_stack().intersection(number)
}

/// Writes each one to the trace, since the kernel may not return. Gives those that it could follow.
pub fn find(checker: &Checker, moment: &Moment) -> Vec<Pointer> {
    let Moment {
        construct,
        model,
        maps,
        ..
    } = *moment;
    let Device::Gpu(gpu) = construct.target else {
        return Vec::new();
    };
    if model.shares_memory() {
        return Vec::new();
    }
    let device = construct.device.into();
    let mut search = Search {
        checker,
        model,
        construct,
        maps,
        reached: Vec::new(),
        starts: BTreeSet::new(),
        found: Vec::new(),
        is_cut_short: false,
        host: peek::Pages::default(),
    };
    search.run();
    if search.found.len() >= Pointer::MOST_FOLLOWED && !construct.is_checked {
        unobserved::construct(device, Blindness::ManyPointers);
    }

    let mut unreachable = Vec::new();
    for mut pointer in search.found {
        if pointer.moved {
            trace::write(pointer);
            continue;
        }
        if gpu.pageable {
            let address = pointer.held_at.unwrap_or(pointer.value);
            unobserved::write(device, Some(address), Blindness::HostReachable);
            continue;
        }
        let answer = accessibility::ask(construct.caller, pointer.value, 1, construct.device);
        if !answer.reason.is_accessible() {
            pointer.watched = construct.is_checked
                && (is_host_address(pointer.value)
                    || threads::main_stack().contains(pointer.value));
            trace::write(pointer.clone());
            unreachable.push(pointer);
        }
    }
    unreachable
}

/// Part of a mapping that the kernel can get at.
#[derive(Clone, Copy)]
struct Reached {
    mapping: Mapping,
    span: Span,
}

struct Search<'a> {
    checker: &'a Checker,
    model: &'a Model,
    construct: &'a Construct,
    maps: &'a [Map],
    reached: Vec<Reached>,
    /// The first address of each of those.
    starts: BTreeSet<u64>,
    found: Vec<Pointer>,
    is_cut_short: bool,
    host: peek::Pages,
}

impl Search<'_> {
    fn run(&mut self) {
        for Map { entry, .. } in self.maps {
            if entry.is_mapped() || entry.is_lambda_capture() {
                self.start_from(entry);
            } else if entry.has(Flags::PRIVATE) && entry.has(Flags::TO) {
                self.look_inside_private(entry);
            }
        }
        // Attached pointers add to the list meanwhile.
        let mut next = 0;
        while next < self.reached.len() && self.found.len() < Pointer::MOST_FOLLOWED {
            self.look_inside(self.reached[next]);
            next += 1;
        }
    }

    fn mapping_at(&self, address: u64) -> Option<Mapping> {
        let device = self.construct.device.into();
        self.model.find(device, address).copied()
    }

    fn start_from(&mut self, entry: &Entry) {
        let device = self.construct.device.into();
        let overlapped = self.model.reached_by(device, entry.span()).copied();
        if let Some(mapping) = overlapped.or_else(|| self.mapping_at(entry.begin)) {
            self.reach(mapping, mapping.reach_of(entry.span()));
            return;
        }
        let is_argument =
            entry.size == 0 && entry.has(Flags::IMPLICIT) && entry.has(Flags::TARGET_PARAM);
        let is_pointer = (is_argument || entry.is_lambda_capture()) && entry.begin != 0;
        // One past the end of a mapping is a bound, not something to follow.
        if is_pointer && self.mapping_at(entry.begin - 1).is_none() {
            self.add(pointer(None, entry.begin));
        }
    }

    fn reach(&mut self, mapping: Mapping, span: Span) {
        if self.starts.contains(&span.begin) {
            return;
        }
        if self.reached.len() < Pointer::MOST_MAPPINGS {
            self.starts.insert(span.begin);
            self.reached.push(Reached { mapping, span });
        } else if !self.construct.is_checked && !self.is_cut_short {
            self.is_cut_short = true;
            unobserved::construct(mapping.device, Blindness::ManyMappings);
        }
    }

    /// The runtime copies a firstprivate item as it is, and attaches nothing in it.
    fn look_inside_private(&mut self, entry: &Entry) {
        let span = entry.span().first(Pointer::SEARCHED);
        let Some(bytes) = peek::bytes(span) else {
            return;
        };
        for word in Bytes::new(span.begin, &bytes).words(span) {
            if may_be_address(&word)
                && is_host_address(word.value)
                && !self.is_captured(word.address)
            {
                self.add(pointer(Some(word.address), word.value));
            }
        }
    }

    /// Overlapping entries lead to the same word again.
    fn add(&mut self, pointer: Pointer) {
        if self.found.len() < Pointer::MOST_FOLLOWED && !self.found.contains(&pointer) {
            self.found.push(pointer);
        }
    }

    /// The runtime redirects a lambda's captures only after this point.
    fn is_captured(&self, address: u64) -> bool {
        let captures_it = |map: &Map| map.entry.is_lambda_capture() && map.entry.base() == address;
        self.maps.iter().any(captures_it)
    }

    fn look_inside(&mut self, reached: Reached) {
        let Some(shadow) = self.checker.shadows.get(reached.mapping.id) else {
            return;
        };
        let searched = reached.span.first(Pointer::SEARCHED);
        let words = shadow.words(searched);
        for word in words.filter(may_be_address) {
            self.look_at(word, &reached.mapping);
        }
        // The host gives a hashed page's bytes back, unless it has changed them.
        for page in shadow.hashed_pages(searched) {
            let bytes = peek::bytes(page).unwrap_or_default();
            let host = Bytes::new(page.begin, &bytes);
            if !bytes.is_empty() && shadow.matches(host) {
                for word in host.words(searched).filter(may_be_address) {
                    self.look_at(word, &reached.mapping);
                }
            } else if !self.construct.is_checked {
                unobserved::mapping(&reached.mapping, Blindness::HashedPage);
            }
        }
    }

    fn look_at(&mut self, word: Word, mapping: &Mapping) {
        if word.mark == Mark::Attached {
            self.follow_attached(word);
        } else if is_host_address(word.value) && self.is_on_device(mapping, word) {
            self.add(pointer(Some(word.address), word.value));
        }
    }

    fn follow_attached(&mut self, word: Word) {
        if let Some(now) = self.host.word(word.address)
            && now != word.value
            && is_host_address(now)
        {
            self.add(Pointer {
                moved: true,
                ..pointer(Some(word.address), now)
            });
        }
        if let Some(pointee) = self.mapping_at(word.value) {
            self.reach(pointee, pointee.span);
        }
    }

    /// Whether the kernel will see the host's value of a word.
    fn is_on_device(&self, mapping: &Mapping, word: Word) -> bool {
        if self.is_captured(word.address) {
            return false;
        }
        // A GPU's copies may still be queued, so there the shadow has to do.
        if !self.construct.target.is_host_plugin() {
            return word.mark == Mark::Copied;
        }
        let span = Span::sized(word.address, POINTER_SIZE);
        let bytes = self.checker.read_device(mapping, span);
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

fn may_be_address(word: &Word) -> bool {
    sys::USER_ADDRESSES.contains(word.value)
}

pub fn is_host_address(value: u64) -> bool {
    heap::block_at(value).is_some()
        || stacks::live_stack().contains(value)
        || linker::is_in_an_object(value)
}
