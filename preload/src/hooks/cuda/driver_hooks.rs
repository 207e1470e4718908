//! The driver functions that change what a kernel can reach.
//!
//! Unsuffixed `cuMemAlloc`, `cuMemAllocPitch` and `cuMemFree` take 32-bit addresses and are left
//! alone.

use super::allocations::DEFAULT_FLAGS;
use super::faults;
use super::permissions::Access;
use super::variables::Lookup;
use super::wrappers::wrap_found;
use crate::base::linker;
use crate::base::user_pointer::{Elements, Text, UserPointer};
use omplens_core::span::Span;

type Out = UserPointer<u64>;
type Handle = u64;

#[derive(Clone, Copy)]
#[repr(C)]
struct IpcHandle([u8; 64]);

driver_hooks! {
    fn cuGetProcAddress(name: Text, out: Out, version: i32, flags: u64) since 11030 =>
        // SAFETY: this runs after a success.
        |call| call.then(|| unsafe { wrap_found(name, out, version) });
    fn cuGetProcAddress_v2(name: Text, out: Out, version: i32, flags: u64, how: u64) since 12000 =>
        // SAFETY: this runs after a success.
        |call| call.then(|| unsafe { wrap_found(name, out, version) });
    // An earlier query may have found no driver.
    fn cuInit(flags: u32) since 2000 => |call| call.then(linker::changed);

    fn cuGetErrorString(status: i32, text: UserPointer<Text>) since 6000 =>
        |call| call.then(|| faults::explained(status, text));
    fn cuMemHostAlloc(out: Out, size: u64, flags: u32) since 2020 =>
        |call| call.pins(out, size, flags);
    fn cuMemAllocHost(out: Out, size: u32) since 2000 =>
        |call| call.pins(out, size.into(), DEFAULT_FLAGS);
    fn cuMemAllocHost_v2(out: Out, size: u64) since 3020 =>
        |call| call.pins(out, size, DEFAULT_FLAGS);
    fn cuMemFreeHost(address: u64) since 2000 => |call| call.frees(address);
    fn cuMemHostRegister(begin: u64, size: u64, flags: u32) since 4000 =>
        |call| call.registers(begin, size, flags);
    fn cuMemHostRegister_v2(begin: u64, size: u64, flags: u32) since 6050 =>
        |call| call.registers(begin, size, flags);
    fn cuMemHostUnregister(address: u64) since 4000 => |call| call.frees(address);

    fn cuMemAllocManaged(out: Out, size: u64, flags: u32) since 6000 =>
        |call| call.allocates_managed(out, size, flags);
    fn cuStreamAttachMemAsync(stream: Handle, address: u64, size: u64, flags: u32) since 6000 =>
        |call| call.attaches(address, flags);
    fn cuStreamAttachMemAsync_ptsz(stream: Handle, address: u64, size: u64, flags: u32) since 7000 =>
        |call| call.attaches(address, flags);

    fn cuMemAlloc_v2(out: Out, size: u64) since 3020 => |call, real| {
        // SAFETY: it is the place for this call's result.
        let give = |address| unsafe { out.set(address) };
        call.allocates_in_place(out, size, give, |size| real(out, size))
    };
    fn cuMemAllocPitch_v2(out: Out, pitch: Out, width: u64, height: u64, element: u32) since 3020 =>
        |call| call.allocates_rows(out, pitch, height);
    fn cuMemFree_v2(address: u64) since 3020 => |call, real| call.frees_in_place(address, |it| real(it));
    fn cuIpcOpenMemHandle(out: Out, handle: IpcHandle, flags: u32) since 4010 =>
        |call| call.imports(out);
    fn cuIpcOpenMemHandle_v2(out: Out, handle: IpcHandle, flags: u32) since 11000 =>
        |call| call.imports(out);
    fn cuIpcCloseMemHandle(address: u64) since 4010 => |call| call.frees(address);
    fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) since 4000 => |call| call.enables_peer(peer);
    fn cuCtxDisablePeerAccess(peer: Handle) since 4000 => |call| call.disables_peer(peer);

    fn cuMemAllocAsync(out: Out, size: u64, stream: Handle) since 11020 =>
        |call| call.takes_from_pool(out, Some(size), None);
    fn cuMemAllocAsync_ptsz(out: Out, size: u64, stream: Handle) since 11020 =>
        |call| call.takes_from_pool(out, Some(size), None);
    fn cuMemAllocFromPoolAsync(out: Out, size: u64, pool: Handle, stream: Handle) since 11020 =>
        |call| call.takes_from_pool(out, Some(size), Some(pool));
    fn cuMemAllocFromPoolAsync_ptsz(out: Out, size: u64, pool: Handle, stream: Handle) since 11020 =>
        |call| call.takes_from_pool(out, Some(size), Some(pool));
    fn cuMemPoolImportPointer(out: Out, pool: Handle, data: u64) since 11020 =>
        |call| call.takes_from_pool(out, None, Some(pool));
    fn cuMemFreeAsync(address: u64, stream: Handle) since 11020 =>
        |call| call.frees_in_stream(address);
    fn cuMemFreeAsync_ptsz(address: u64, stream: Handle) since 11020 =>
        |call| call.frees_in_stream(address);
    fn cuMemPoolSetAccess(pool: Handle, list: Elements<Access>, count: usize) since 11020 => |call| {
        // SAFETY: the call gives the list with its length.
        let list = unsafe { list.with_length(count) };
        call.sets_pool_access(pool, list)
    };
    fn cuMemPoolDestroy(pool: Handle) since 11020 => |call| call.destroys_pool(pool);

    fn cuMemMap(begin: u64, size: u64, offset: u64, memory: Handle, flags: u64) since 10020 =>
        |call| call.maps_virtual(Span::sized(begin, size));
    fn cuMemSetAccess(begin: u64, size: u64, list: Elements<Access>, count: usize) since 10020 => |call| {
        // SAFETY: the call gives the list with its length.
        let list = unsafe { list.with_length(count) };
        call.sets_virtual_access(Span::sized(begin, size), list)
    };
    fn cuMemUnmap(begin: u64, size: u64) since 10020 => |call| call.unmaps(Span::sized(begin, size));

    fn cuDevicePrimaryCtxRetain(out: Out, ordinal: i32) since 7000 =>
        |call| call.retains_primary(out, ordinal);
    fn cuDevicePrimaryCtxRelease(ordinal: i32) since 7000 => |call| call.releases_primary(ordinal);
    fn cuDevicePrimaryCtxRelease_v2(ordinal: i32) since 11000 => |call| call.releases_primary(ordinal);
    fn cuDevicePrimaryCtxReset(ordinal: i32) since 7000 => |call| call.resets_primary(ordinal);
    fn cuDevicePrimaryCtxReset_v2(ordinal: i32) since 11000 => |call| call.resets_primary(ordinal);
    fn cuCtxDestroy(context: Handle) since 2000 => |call| call.tears_down(context);
    fn cuCtxDestroy_v2(context: Handle) since 4000 => |call| call.tears_down(context);
    fn cuCtxDetach(context: Handle) since 2000 => |call| call.tears_down(context);

    fn cuModuleGetGlobal_v2(address: Out, size: Out, module: Handle, name: Text) since 3020 =>
        |call| call.finds_global(Lookup { address, size, module, name });
    fn cuLibraryGetGlobal(address: Out, size: Out, module: Handle, name: Text) since 12000 =>
        |call| call.finds_global(Lookup { address, size, module, name });
    fn cuLibraryGetManaged(address: Out, size: Out, module: Handle, name: Text) since 12000 =>
        |call| call.finds_managed(Lookup { address, size, module, name });
    fn cuModuleUnload(module: Handle) since 2000 => |call| call.tears_down(module);
    fn cuLibraryUnload(library: Handle) since 12000 => |call| call.tears_down(library);
}
