//! The OpenMP routines that allocate, associate or ask.
use super::routines::{self, Allocation};
use crate::base::arch::Caller;
use crate::base::guard::own;
use crate::process::accessibility;
use omplens_core::span::Span;

/// Unlike the others, this one answers also where no runtime defines it.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible() {
    jump_with_caller!(answer)
}

extern "C" fn answer(begin: u64, size: u64, device: i32, caller: Caller) -> i32 {
    accessibility::is_accessible(caller, begin, size, device).into()
}

hooks! {
    fn omp_target_alloc(size: u64, device: i32) -> u64 =>
        |call| routines::allocate(call, Allocation::OnDevice, size, device);
    fn llvm_omp_target_alloc_device(size: u64, device: i32) -> u64 =>
        |call| routines::allocate(call, Allocation::OnDevice, size, device);
    fn llvm_omp_target_alloc_host(size: u64, device: i32) -> u64 =>
        |call| routines::allocate(call, Allocation::Pinned, size, device);
    fn llvm_omp_target_alloc_shared(size: u64, device: i32) -> u64 =>
        |call| routines::allocate(call, Allocation::Managed, size, device);

    fn omp_target_free(address: u64, device: i32) => |call| routines::free(call, address);
    fn llvm_omp_target_free_device(address: u64, device: i32) => |call| routines::free(call, address);
    fn llvm_omp_target_free_host(address: u64, device: i32) => |call| routines::free(call, address);
    fn llvm_omp_target_free_shared(address: u64, device: i32) => |call| routines::free(call, address);

    fn omp_get_mapped_ptr(host: u64, device: i32) -> u64 => |call| {
        let address = call.forward();
        own(|| routines::revealed(call.caller, device, host, address));
        address
    };
    fn omp_target_is_present(host: u64, device: i32) -> i32 => |call| {
        let answer = call.forward();
        if answer != 0 {
            own(|| routines::found_present(call.caller, device, host));
        }
        answer
    };
    fn omp_target_associate_ptr(begin: u64, block: u64, size: u64, offset: u64, device: i32) -> i32 =>
        |call| {
            let device_address = block.wrapping_add(offset);
            routines::associate(call, device, Span::sized(begin, size), Some(device_address))
        };
    fn omp_target_disassociate_ptr(begin: u64, device: i32) -> i32 =>
        |call| routines::associate(call, device, Span::sized(begin, 0), None);
}
