//! Finds the host addresses that a kernel is about to receive.

use super::heap;
use super::mirror::Mirror;
use crate::arch::Caller;
use crate::openmp::Device;
use crate::{query, sys, trace};
use omplens_core::map::{Flags, Map};
use omplens_core::shadow::Mark;
use omplens_core::span::Span;
use omplens_core::table::Slot;
use omplens_core::trace::Pointer;

/// Of each mapping, this many bytes are searched for pointers.
const SEARCHED: u64 = 4096;
const MOST_MAPPINGS: usize = 64;
const MOST_POINTERS: usize = 32;
/// Where Linux loads nothing, and where user space ends.
const ADDRESSES: Span = Span {
    begin: 4 << 20,
    end: 1 << 48,
};

/// A pointer, with the host bytes behind it before the kernel.
pub struct Suspect {
    pointer: Pointer,
    target: Span,
    before: Vec<u8>,
}

impl Suspect {
    pub fn check_for_writes(self) {
        if sys::read_memory(self.target).is_some_and(|after| after != self.before) {
            trace::with(|recorder| {
                recorder.write(Pointer {
                    written: true,
                    ..self.pointer
                })
            });
        }
    }
}

/// Writes each one to the trace, since the kernel may not return.
pub fn find(
    mirror: &mut Mirror,
    caller: Caller,
    device: i64,
    target: Device,
    maps: &[Map],
) -> Vec<Suspect> {
    if !matches!(target, Device::Gpu(gpu) if !gpu.pageable) || mirror.table.shares_memory {
        return Vec::new();
    }
    let mut found = Vec::new();
    let mut reached: Vec<(Slot, Span)> = Vec::new();
    for entry in maps
        .iter()
        .map(|map| &map.entry)
        .filter(|entry| entry.is_mapped() || entry.is_lambda_capture())
    {
        let is_pointer = entry.is_lambda_capture()
            || (entry.size == 0 && entry.has(Flags::IMPLICIT) && entry.has(Flags::TARGET_PARAM));
        let inside = mirror
            .table
            .overlapping(device, entry.span())
            .last()
            .or_else(|| mirror.table.find(device, entry.begin));
        match inside {
            Some(slot)
                if reached
                    .iter()
                    .any(|(known, span)| *known == slot && span.contains(entry.begin)) => {}
            Some(slot) if reached.len() < MOST_MAPPINGS => reached.push((
                slot,
                if entry.size > 0 {
                    entry.span()
                } else {
                    mirror.table[slot].span
                },
            )),
            // One past the end of a mapping is a bound, not something to follow.
            None if is_pointer
                && entry.begin != 0
                && mirror.table.find(device, entry.begin - 1).is_none() =>
            {
                found.push(pointer(None, entry.begin, false));
            }
            _ => {}
        }
    }
    // The runtime redirects a lambda's captures only after this point.
    let is_capture = |address| {
        maps.iter()
            .any(|map| map.entry.is_lambda_capture() && map.entry.base() == address)
    };
    let mut next = 0;
    while let Some(&(slot, span)) = reached.get(next).filter(|_| found.len() < MOST_POINTERS) {
        next += 1;
        let searched = Span::sized(span.begin, span.len().min(SEARCHED));
        let words: Vec<_> = mirror
            .shadow(slot)
            .words(searched)
            .filter(|(.., value)| ADDRESSES.contains(*value))
            .collect();
        for (address, mark, value) in words {
            let word = Span::sized(address, 8);
            let is_on_device = |mirror: &Mirror| {
                mirror
                    .read_device(slot, word)
                    .is_some_and(|bytes| bytes == value.to_le_bytes())
            };
            if mark == Mark::Attached {
                let now = sys::read_memory(word)
                    .and_then(|bytes| Some(u64::from_le_bytes(*bytes.first_chunk()?)));
                found.extend(
                    now.filter(|now| *now != value && is_host_address(*now, mirror))
                        .map(|now| pointer(Some(address), now, true)),
                );
                let pointee = mirror.table.find(device, value).filter(|slot| {
                    reached.len() < MOST_MAPPINGS && reached.iter().all(|it| it.0 != *slot)
                });
                reached.extend(pointee.map(|slot| (slot, mirror.table[slot].span)));
            } else if is_host_address(value, mirror) && !is_capture(address) {
                // A GPU's copies may still be queued, so there the shadow has to do.
                let is_certain = if target.is_host_plugin() {
                    is_on_device(mirror)
                } else {
                    mark == Mark::Copied
                };
                found.extend(is_certain.then(|| pointer(Some(address), value, false)));
            }
        }
    }
    found.truncate(MOST_POINTERS);
    found.retain(|it| {
        it.moved
            || !query::ask(caller, it.value, 1, device as i32)
                .0
                .is_accessible()
    });
    for pointer in &found {
        trace::with(|recorder| recorder.write(pointer.clone()));
    }
    found
        .into_iter()
        .filter(|pointer| !pointer.moved)
        .filter_map(suspect)
        .collect()
}

fn pointer(held_at: Option<u64>, value: u64, moved: bool) -> Pointer {
    Pointer {
        thread: trace::thread(),
        held_at,
        value,
        moved,
        written: false,
    }
}

fn is_host_address(value: u64, mirror: &mut Mirror) -> bool {
    heap::block_at(value).is_some()
        || sys::live_stack().contains(value)
        || mirror.is_in_a_module(value)
}

fn suspect(pointer: Pointer) -> Option<Suspect> {
    // A stack object's size is unknown, and its neighbours change for other reasons.
    let object = heap::block_at(pointer.value)
        .unwrap_or(sys::live_stack().intersection(Span::sized(pointer.value, 4)));
    let target = object.intersection(Span::sized(pointer.value, SEARCHED));
    Some(Suspect {
        pointer,
        target,
        before: sys::read_memory(target)?,
    })
}
