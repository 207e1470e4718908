//! The shared CUDA runtime. The driver hooks see the same memory; these give it the name that the
//! program used, and see the registration of globals, which never reaches the driver.

use super::allocations::DEFAULT_FLAGS;
use super::{Call, variables};
use crate::base::guard::own;
use crate::base::user_pointer::{Text, UserPointer};
use crate::process::cuda_driver;
use crate::process::regions::SUCCESS;
use omplens_core::span::Span;

type Out = UserPointer<u64>;

hooks! {
    fn cudaMallocHost(out: Out, size: u64) -> i32 =>
        |call| Call::of(call).pins(out, size, DEFAULT_FLAGS);
    fn cudaHostAlloc(out: Out, size: u64, flags: u32) -> i32 =>
        |call| Call::of(call).pins(out, size, flags);
    fn cudaFreeHost(address: u64) -> i32 => |call| Call::of(call).frees(address);
    fn cudaHostRegister(begin: u64, size: u64, flags: u32) -> i32 =>
        |call| Call::of(call).registers(begin, size, flags);
    fn cudaHostUnregister(address: u64) -> i32 => |call| Call::of(call).frees(address);
    fn cudaMallocManaged(out: Out, size: u64, flags: u32) -> i32 =>
        |call| Call::of(call).allocates_managed(out, size, flags);
    fn cudaMalloc(out: Out, size: u64) -> i32 =>
        |call| Call::of(call).allocates_on_device(out, size);
    fn cudaFree(address: u64) -> i32 => |call| Call::of(call).frees(address);
    fn cudaDeviceReset() -> i32 => |call| match own(cuda_driver::current_context) {
        Some(context) => Call::of(call).tears_down(context),
        None => call.forward(),
    };

    fn __cudaRegisterVar(
        module: u64, host: u64, device: u64, name: Text,
        external: i32, size: u64, constant: i32, global: i32,
    ) => |call| {
        call.forward();
        own(|| variables::add_shadow(Span::sized(host, size), module, name));
    };
    fn __cudaRegisterManagedVar(
        module: u64, cell: Out, device: u64, name: Text,
        external: i32, size: u64, constant: i32, global: i32,
    ) => |call| {
        call.forward();
        own(|| variables::add_managed(cell, size, module, name));
    };
    fn __cudaUnregisterFatBinary(module: u64) => |call| {
        let forward = || {
            call.forward();
            SUCCESS
        };
        Call { name: call.name, forward }.tears_down(module);
    };
}
