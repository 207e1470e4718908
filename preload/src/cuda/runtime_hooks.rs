//! The shared CUDA runtime. The driver hooks see the same memory; these give it the name that the
//! program used, and see the registration of globals, which never reaches the driver.

use super::changes::{self, Call};
use super::driver;
use crate::guard::own;
use crate::hook::Passed;
use std::ffi::c_char;

type Out = Passed<u64>;
type Text = Passed<c_char>;

hooks! {
    fn cudaMallocHost(out: Out, size: u64) -> i32 => |_, real| Call("cudaMallocHost").pinned(out, size, 0, || real(out, size));
    fn cudaHostAlloc(out: Out, size: u64, flags: u32) -> i32 =>
        |_, real| Call("cudaHostAlloc").pinned(out, size, flags, || real(out, size, flags));
    fn cudaFreeHost(address: u64) -> i32 => |_, real| Call("cudaFreeHost").free(address, || real(address));
    fn cudaHostRegister(begin: u64, size: u64, flags: u32) -> i32 =>
        |_, real| Call("cudaHostRegister").registered(begin, size, flags, || real(begin, size, flags));
    fn cudaHostUnregister(address: u64) -> i32 => |_, real| Call("cudaHostUnregister").free(address, || real(address));
    fn cudaMallocManaged(out: Out, size: u64, flags: u32) -> i32 =>
        |_, real| Call("cudaMallocManaged").managed(out, size, flags, || real(out, size, flags));
    fn cudaMalloc(out: Out, size: u64) -> i32 => |_, real| Call("cudaMalloc").device(out, || Some(size), || real(out, size));
    fn cudaFree(address: u64) -> i32 => |_, real| Call("cudaFree").free(address, || real(address));
    fn cudaDeviceReset() -> i32 => |_, real| {
        let context = own(|| Some(driver::current_context()));
        Call("cudaDeviceReset").teardown(|| real(), || context)
    };

    fn __cudaRegisterVar(module: u64, host: u64, device: u64, name: Text, ext: i32, size: u64, constant: i32, global: i32) =>
        |_, real| {
            real(module, host, device, name, ext, size, constant, global);
            Call("__cudaRegisterVar").shadow(host, size, module, name);
        };
    fn __cudaRegisterManagedVar(module: u64, cell: Out, device: u64, name: Text, ext: i32, size: u64, constant: i32, global: i32) =>
        |_, real| {
            real(module, cell, device, name, ext, size, constant, global);
            changes::managed_variable_registered(cell, size, module, name);
        };
    fn __cudaUnregisterFatBinary(module: u64) => |_, real| {
        let forward = || {
            real(module);
            0
        };
        Call("__cudaUnregisterFatBinary").teardown(forward, || Some(module));
    };
}
