//! Finds the pointer through which a kernel came to an address.

use super::launch::Launch;
use super::ownership::HostMemory;
use crate::base::peek;
use crate::base::sys;
use crate::process::device_memory::MEMORY;
use omplens_core::POINTER_SIZE;
use omplens_core::map::{Entry, Flags};
use omplens_core::span::Span;
use omplens_core::trace::{DeviceBlock, Provenance};

/// Of each block, and of all together.
const SEARCHED_A_BLOCK: u64 = 1 << 20;
const SEARCHED: u64 = 16 << 20;

/// Memory with pointers in it, and the host address of its first byte.
#[derive(Clone, Copy)]
struct Holder {
    span: Span,
    origin: u64,
}

pub fn of_host_memory(launch: &Launch, memory: HostMemory, address: u64) -> Option<Provenance> {
    let range = match memory {
        HostMemory::Area(area) => Span::between(area.begin, address + 1),
        _ => memory.span(),
    };
    search(launch, range, address)
}

pub fn of_block(launch: &Launch, block: &DeviceBlock) -> Option<Provenance> {
    search(launch, block.span, block.span.begin)
}

/// Of the pointers into `range`, the one that is nearest to `address`, and rather below than above.
fn search(launch: &Launch, range: Span, address: u64) -> Option<Provenance> {
    let mut best = None;
    let mut least = u64::MAX;
    let mut consider = |value: u64, provenance| {
        let distance = address.wrapping_sub(value).min(u64::MAX - 1);
        if range.contains(value) && distance < least {
            best = Some(provenance);
            least = distance;
        }
    };
    for (index, entry) in launch.plan.entries.iter().enumerate() {
        if is_passed_as_it_is(launch, entry) {
            consider(entry.begin, Provenance::Argument(index as u32));
        }
    }
    for holder in holders(launch) {
        let skipped = holder.origin.wrapping_neg() % POINTER_SIZE;
        let bytes = peek::bytes(holder.span).unwrap_or_default();
        let (words, _) = bytes
            .get(skipped as usize..)
            .unwrap_or_default()
            .as_chunks();
        for (word, held_at) in words.iter().zip((holder.origin + skipped..).step_by(8)) {
            consider(u64::from_ne_bytes(*word), Provenance::HeldAt(held_at));
        }
    }
    best
}

fn is_passed_as_it_is(launch: &Launch, entry: &Entry) -> bool {
    if entry.has(Flags::LITERAL) && !entry.is_lambda_capture() {
        return true;
    }
    let is_pointer = entry.size == 0 || entry.is_lambda_capture();
    is_pointer
        && MEMORY
            .lock()
            .blocks
            .copy_of(launch.plan.device, entry.begin)
            .is_none()
}

/// What the launch names comes first.
fn holders(launch: &Launch) -> Vec<Holder> {
    let device = launch.plan.device;
    let blocks = &MEMORY.lock().blocks;
    let mut holders = Vec::new();
    let mut named = Vec::new();
    for entry in &launch.plan.entries {
        if entry.has(Flags::PRIVATE) {
            holders.push(Holder {
                span: entry.span().first(SEARCHED_A_BLOCK),
                origin: entry.begin,
            });
        } else {
            named.extend(blocks.copy_of(device, entry.begin));
        }
    }
    let mut searched = 0;
    for block in named.into_iter().chain(blocks.live_on(device)) {
        let Some(link) = block.link else { continue };
        let span = block.span.first(SEARCHED_A_BLOCK);
        // Each one costs a system call.
        searched += span.len().max(sys::page_size());
        if searched > SEARCHED {
            break;
        }
        holders.push(Holder {
            span,
            origin: link.origin,
        });
    }
    holders
}
