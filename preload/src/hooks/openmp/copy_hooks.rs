//! The OpenMP routines that copy or set device memory.

use super::copies::{self, Copy, Side};
use crate::base::user_pointer::{Array, Elements};

hooks! {
    fn omp_target_memcpy(
        to: u64, from: u64, size: u64, to_offset: u64, from_offset: u64,
        to_device: i32, from_device: i32,
    ) -> i32 => |call| {
        let to = Side::new(to_device, to, to_offset);
        let from = Side::new(from_device, from, from_offset);
        copies::copy(call, Copy { to, from, size })
    };
    fn omp_target_memcpy_async(
        to: u64, from: u64, size: u64, to_offset: u64, from_offset: u64,
        to_device: i32, from_device: i32, dependence_count: i32, dependences: u64,
    ) -> i32 => |call| {
        let to = Side::new(to_device, to, to_offset);
        let from = Side::new(from_device, from, from_offset);
        copies::copy(call, Copy { to, from, size })
    };
    fn omp_target_memset(to: u64, byte: i32, size: u64, device: i32) -> u64 =>
        |call| copies::set(call, Side::new(device, to, 0), size);
    fn omp_target_memset_async(
        to: u64, byte: i32, size: u64, device: i32, dependence_count: i32, dependences: u64,
    ) -> u64 => |call| copies::set(call, Side::new(device, to, 0), size);
}

macro_rules! rectangle_hooks {
    ($(fn $name:ident(..rectangle $(, $more:ident: $ty:ty)*);)*) => {
        hooks! {$(
            fn $name(
                to: u64, from: u64, element: u64, rank: i32, volume: Elements<u64>,
                to_offsets: Elements<u64>, from_offsets: Elements<u64>,
                to_extents: Elements<u64>, from_extents: Elements<u64>,
                to_device: i32, from_device: i32, $($more: $ty,)*
            ) -> i32 => |call| {
                // With null for both arrays, it only asks how many dimensions are possible.
                if to == 0 || from == 0 {
                    return call.forward();
                }
                // SAFETY: a copy passes `rank` numbers in each of these.
                let read = |numbers: Elements<u64>| unsafe {
                    numbers.with_length(rank.max(0) as usize)
                };
                let to_offset = first_element(read(to_offsets), read(to_extents));
                let from_offset = first_element(read(from_offsets), read(from_extents));
                copies::copy(call, Copy {
                    to: Side::new(to_device, to, to_offset.wrapping_mul(element)),
                    from: Side::new(from_device, from, from_offset.wrapping_mul(element)),
                    size: read(volume).iter().fold(element, u64::saturating_mul),
                })
            };
        )*}
    };
}

rectangle_hooks! {
    fn omp_target_memcpy_rect(..rectangle);
    fn omp_target_memcpy_rect_async(..rectangle, dependence_count: i32, dependences: u64);
}

/// The number of elements in front of a rectangle's corner.
fn first_element(offsets: Array<u64>, extents: Array<u64>) -> u64 {
    let mut index: u64 = 0;
    for (offset, extent) in offsets.iter().zip(extents.iter()) {
        index = index.wrapping_mul(extent).wrapping_add(offset);
    }
    index
}
