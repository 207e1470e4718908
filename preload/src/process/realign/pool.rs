//! The blocks inside which `--realign` hands out addresses. Small ones are kept for the next mapping,
//! as the runtime's own pool would keep them.

use super::Place;
use crate::base::lock::{Lock, Map, new_map};
use omplens_core::padding::GPU_BLOCK_ALIGNMENT;
use std::sync::MutexGuard;

/// That of the runtime's pool, and room for any offset.
const LARGEST_KEPT: u64 = 8192 + GPU_BLOCK_ALIGNMENT;
/// A holder that takes longer will never come back.
const MOST_TRIES: u32 = 1 << 22;

pub static POOL: Lock<Pool> = Lock::new(Pool {
    in_use: new_map(),
    idle: new_map(),
});

pub struct Pool {
    /// By the address that was handed out.
    in_use: Map<u64, Block>,
    idle: Map<Class, Vec<u64>>,
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
struct Class {
    device: i32,
    capacity: u64,
}

#[derive(Clone, Copy)]
struct Block {
    /// As the allocator gave it.
    begin: u64,
    class: Class,
}

/// Blocks must be freed rightly even after a fault of ours, so this does without the guard.
fn pool() -> Option<MutexGuard<'static, Pool>> {
    for _ in 0..MOST_TRIES {
        if let Some(pool) = POOL.try_lock() {
            return Some(pool);
        }
        std::thread::yield_now();
    }
    None
}

/// `allocate` gives a block with at least this `alignment`, or `None`.
pub fn allocate(
    place: Place,
    size: u64,
    alignment: u64,
    allocate: impl FnOnce(u64) -> Option<u64>,
) -> Option<u64> {
    let offset = place.offset.unwrap_or(0);
    let class = Class {
        device: place.device,
        capacity: size
            .checked_add(offset)?
            .checked_next_multiple_of(GPU_BLOCK_ALIGNMENT)?,
    };
    let hand_out = |pool: &mut Pool, begin: u64| {
        let address = begin.next_multiple_of(GPU_BLOCK_ALIGNMENT) + offset;
        pool.in_use.insert(address, Block { begin, class });
        address
    };
    let mut held = pool()?;
    held.in_use.try_reserve(1).ok()?;
    if let Some(begin) = held.idle.get_mut(&class).and_then(Vec::pop) {
        return Some(hand_out(&mut held, begin));
    }
    drop(held);
    let begin = allocate(
        class
            .capacity
            .checked_add(GPU_BLOCK_ALIGNMENT - alignment)?,
    )?;
    // A block that cannot be booked is freed as any other, if it is used from its start.
    Some(pool().map_or(begin, |mut held| hand_out(&mut held, begin)))
}

/// For any address that the runtime frees. Gives what the allocator must free in its place, if anything.
pub fn release(address: u64) -> Option<u64> {
    let mut pool = pool()?;
    let Some(Block { begin, class }) = pool.in_use.remove(&address) else {
        return Some(address);
    };
    if class.capacity > LARGEST_KEPT {
        return Some(begin);
    }
    pool.idle.entry(class).or_default().push(begin);
    None
}
