//! The driver functions that change what a kernel can reach.
//!
//! Unsuffixed `cuMemAlloc`, `cuMemAllocPitch` and `cuMemFree` take 32-bit addresses and are left alone.

use super::changes::{self, Access, Call};
use super::doors::wrap_found;
use crate::hook::Passed;
use crate::linker;
use omplens_core::span::Span;
use std::ffi::c_char;

type Out = Passed<u64>;
type Text = Passed<c_char>;
type Handle = u64;

#[derive(Clone, Copy)]
#[repr(C)]
struct IpcHandle([u8; 64]);

driver_hooks! {
    fn cuGetProcAddress(name: Text, out: Out, version: i32, flags: u64) since 11030 =>
        |_, real| wrap_found(real(name, out, version, flags), name, out, version);
    fn cuGetProcAddress_v2(name: Text, out: Out, version: i32, flags: u64, how: u64) since 12000 =>
        |_, real| wrap_found(real(name, out, version, flags, how), name, out, version);
    // An earlier query may have found no driver.
    fn cuInit(flags: u32) since 2000 => |_, real| {
        let status = real(flags);
        linker::changed();
        status
    };

    fn cuMemHostAlloc(out: Out, size: u64, flags: u32) since 2020 =>
        |call, real| call.pinned(out, size, flags, || real(out, size, flags));
    fn cuMemAllocHost(out: Out, size: u32) since 2000 => |call, real| call.pinned(out, size.into(), 0, || real(out, size));
    fn cuMemAllocHost_v2(out: Out, size: u64) since 3020 => |call, real| call.pinned(out, size, 0, || real(out, size));
    fn cuMemFreeHost(address: u64) since 2000 => |call, real| call.free(address, || real(address));
    fn cuMemHostRegister(begin: u64, size: u64, flags: u32) since 4000 =>
        |call, real| call.registered(begin, size, flags, || real(begin, size, flags));
    fn cuMemHostRegister_v2(begin: u64, size: u64, flags: u32) since 6050 =>
        |call, real| call.registered(begin, size, flags, || real(begin, size, flags));
    fn cuMemHostUnregister(address: u64) since 4000 => |call, real| call.free(address, || real(address));

    fn cuMemAllocManaged(out: Out, size: u64, flags: u32) since 6000 =>
        |call, real| call.managed(out, size, flags, || real(out, size, flags));
    fn cuStreamAttachMemAsync(stream: Handle, address: u64, size: u64, flags: u32) since 6000 =>
        |_, real| changes::attached(real(stream, address, size, flags), address, flags);
    fn cuStreamAttachMemAsync_ptsz(stream: Handle, address: u64, size: u64, flags: u32) since 7000 =>
        |_, real| changes::attached(real(stream, address, size, flags), address, flags);

    fn cuMemAlloc_v2(out: Out, size: u64) since 3020 => |call, real| call.device(out, || Some(size), || real(out, size));
    fn cuMemAllocPitch_v2(out: Out, pitch: Out, width: u64, height: u64, element: u32) since 3020 =>
        |call, real| call.device(out, || pitch.get()?.checked_mul(height), || real(out, pitch, width, height, element));
    fn cuMemFree_v2(address: u64) since 3020 => |call, real| call.free(address, || real(address));
    fn cuIpcOpenMemHandle(out: Out, handle: IpcHandle, flags: u32) since 4010 =>
        |call, real| call.imported(out, || real(out, handle, flags));
    fn cuIpcOpenMemHandle_v2(out: Out, handle: IpcHandle, flags: u32) since 11000 =>
        |call, real| call.imported(out, || real(out, handle, flags));
    fn cuIpcCloseMemHandle(address: u64) since 4010 => |call, real| call.free(address, || real(address));
    fn cuCtxEnablePeerAccess(peer: Handle, flags: u32) since 4000 =>
        |_, real| changes::peer_access_set(real(peer, flags), peer, true);
    fn cuCtxDisablePeerAccess(peer: Handle) since 4000 => |_, real| changes::peer_access_set(real(peer), peer, false);

    fn cuMemAllocAsync(out: Out, size: u64, stream: Handle) since 11020 =>
        |call, real| call.pooled(out, Some(size), None, || real(out, size, stream));
    fn cuMemAllocAsync_ptsz(out: Out, size: u64, stream: Handle) since 11020 =>
        |call, real| call.pooled(out, Some(size), None, || real(out, size, stream));
    fn cuMemAllocFromPoolAsync(out: Out, size: u64, pool: Handle, stream: Handle) since 11020 =>
        |call, real| call.pooled(out, Some(size), Some(pool), || real(out, size, pool, stream));
    fn cuMemAllocFromPoolAsync_ptsz(out: Out, size: u64, pool: Handle, stream: Handle) since 11020 =>
        |call, real| call.pooled(out, Some(size), Some(pool), || real(out, size, pool, stream));
    fn cuMemPoolImportPointer(out: Out, pool: Handle, data: u64) since 11020 =>
        |call, real| call.pooled(out, None, Some(pool), || real(out, pool, data));
    fn cuMemFreeAsync(address: u64, stream: Handle) since 11020 =>
        |call, real| call.free_in_stream(address, || real(address, stream));
    fn cuMemFreeAsync_ptsz(address: u64, stream: Handle) since 11020 =>
        |call, real| call.free_in_stream(address, || real(address, stream));
    fn cuMemPoolSetAccess(pool: Handle, list: Passed<Access>, count: usize) since 11020 =>
        |_, real| changes::pool_access_set(real(pool, list, count), pool, list, count);
    fn cuMemPoolDestroy(pool: Handle) since 11020 => |_, real| changes::pool_destroyed(real(pool), pool);

    fn cuMemMap(begin: u64, size: u64, offset: u64, memory: Handle, flags: u64) since 10020 =>
        |call, real| call.virtual_mapping(begin, size, || real(begin, size, offset, memory, flags));
    fn cuMemSetAccess(begin: u64, size: u64, list: Passed<Access>, count: usize) since 10020 =>
        |_, real| changes::virtual_access_set(real(begin, size, list, count), Span::sized(begin, size), list, count);
    fn cuMemUnmap(begin: u64, size: u64) since 10020 => |call, real| call.unmap(begin, size, || real(begin, size));

    fn cuDevicePrimaryCtxRetain(out: Out, ordinal: i32) since 7000 =>
        |_, real| changes::primary_retained(real(out, ordinal), out, ordinal);
    fn cuDevicePrimaryCtxRelease(ordinal: i32) since 7000 => |call, real| call.release_primary(ordinal, || real(ordinal));
    fn cuDevicePrimaryCtxRelease_v2(ordinal: i32) since 11000 => |call, real| call.release_primary(ordinal, || real(ordinal));
    fn cuDevicePrimaryCtxReset(ordinal: i32) since 7000 => |call, real| call.reset_primary(ordinal, || real(ordinal));
    fn cuDevicePrimaryCtxReset_v2(ordinal: i32) since 11000 => |call, real| call.reset_primary(ordinal, || real(ordinal));
    fn cuCtxDestroy(context: Handle) since 2000 => |call, real| call.teardown(|| real(context), || Some(context));
    fn cuCtxDestroy_v2(context: Handle) since 4000 => |call, real| call.teardown(|| real(context), || Some(context));
    fn cuCtxDetach(context: Handle) since 2000 => |call, real| call.teardown(|| real(context), || Some(context));

    fn cuModuleGetGlobal_v2(out: Out, size: Out, module: Handle, name: Text) since 3020 =>
        |call, real| call.global(out, size, module, name, real(out, size, module, name));
    fn cuLibraryGetGlobal(out: Out, size: Out, library: Handle, name: Text) since 12000 =>
        |call, real| call.global(out, size, library, name, real(out, size, library, name));
    fn cuLibraryGetManaged(out: Out, size: Out, library: Handle, name: Text) since 12000 =>
        |call, real| call.global(out, size, library, name, real(out, size, library, name));
    fn cuModuleUnload(module: Handle) since 2000 => |call, real| call.teardown(|| real(module), || Some(module));
    fn cuLibraryUnload(library: Handle) since 12000 => |call, real| call.teardown(|| real(library), || Some(library));
}
