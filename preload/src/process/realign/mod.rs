//! `--realign`: gives each new mapping a device address that equals its host address modulo 256.
//!
//! The runtime's allocator is told only a size. The host address is on the stack, in the frames of
//! the runtime that lead to the allocator, and `calibration` finds out where. What is read there counts
//! only if the construct's own list has an item of that address and size. The `pool` then hands out an
//! address inside a slightly larger block. The runtime's own pool is switched off, because it would
//! give a block to another mapping.
//!
//! It cannot move what the runtime does not allocate for one mapping: `declare target` variables,
//! associated memory, and the firstprivate items that share a buffer.
//!
//! None of this needs the trace, and what the allocator's hooks call needs no guard.

mod calibration;
pub mod pool;

pub use calibration::{Allocator, calibrate};

use super::runtime::abi::List;
use omplens_core::realign::{Mapped, Wish};
use std::cell::{Cell, RefCell};

/// A construct that may map something, while the runtime works on it.
struct Request {
    device: i32,
    list: List,
    /// What its mappers have given.
    components: RefCell<Vec<Mapped>>,
    /// The runtime takes those in order, so the search goes on from the latest match.
    next_component: Cell<usize>,
}

/// Where a block goes.
#[derive(Clone, Copy)]
pub struct Place {
    pub device: i32,
    /// From an aligned address. `None` for a block that is no mapping's.
    pub offset: Option<u64>,
}

thread_local! {
    static REQUEST: Cell<*const Request> = const { Cell::new(std::ptr::null()) };
}

/// Runs the forwarded call of a construct.
pub fn placing<R>(device: i32, list: List, forward: impl FnOnce() -> R) -> R {
    struct Restore(*const Request);
    impl Drop for Restore {
        fn drop(&mut self) {
            REQUEST.set(self.0);
        }
    }
    let request = Request {
        device,
        list,
        components: RefCell::default(),
        next_component: Cell::new(0),
    };
    let _outer = Restore(REQUEST.replace(&raw const request));
    forward()
}

fn with_request<T>(work: impl FnOnce(&Request) -> T) -> Option<T> {
    // SAFETY: it is null, or `placing` is running further up this thread's stack.
    unsafe { REQUEST.get().as_ref() }.map(work)
}

pub fn component_pushed(component: Mapped) {
    with_request(|request| {
        let mut components = request.components.try_borrow_mut().ok()?;
        components.try_reserve(1).ok()?;
        components.push(component);
        Some(())
    });
}

/// For the allocator's hooks, each of which must call this from the same place every time. `None`
/// outside any construct.
#[inline(never)]
pub fn place_for(allocator: Allocator, size: u64) -> Option<Place> {
    let anchor = std::hint::black_box(&raw const size) as u64;
    if calibration::takes(anchor, size) {
        return None;
    }
    with_request(|request| {
        let host = calibration::host_address(allocator, anchor);
        Place {
            device: request.device,
            offset: host.and_then(|host| request.offset_for(Wish { host, size })),
        }
    })
}

impl Request {
    fn offset_for(&self, wish: Wish) -> Option<u64> {
        let components = self.components.try_borrow().ok()?;
        let later = self.next_component.get()..components.len();
        for index in later {
            if let Some(offset) = wish.offset_for(components[index]) {
                self.next_component.set(index);
                return Some(offset);
            }
        }
        let mut items = (0..self.list.length()).filter_map(|it| self.list.item(it));
        items.find_map(|item| wish.offset_for(item.mapped()))
    }
}
