//! The OpenMP routines that allocate, associate, copy or ask.

use super::{Device, Runtime, devices};
use crate::arch::Caller;
use crate::cuda::driver;
use crate::guard::own;
use crate::tracker::{self, Block, Remains};
use crate::{deep, query, trace};
use omplens_core::access::{Attachment, Gpu, Memory, Owner};
use omplens_core::span::Span;
use omplens_core::trace::{Association, Memcpy};

const PINNED: Option<Memory> = Some(Memory::Pinned { same_address: true });
const MANAGED: Option<Memory> = Some(Memory::Managed(Attachment::Global));

/// Unlike the others, this one answers also where no runtime defines it.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible() {
    jump_with_caller!(answer)
}

extern "C" fn answer(begin: u64, size: u64, device: i32, caller: Caller) -> i32 {
    query::is_accessible(caller, begin, size, device).into()
}

hooks! {
    fn omp_target_alloc(size: u64, device: i32) -> u64 =>
        |caller, real| allocate("omp_target_alloc", caller, None, size, device, real);
    fn llvm_omp_target_alloc_device(size: u64, device: i32) -> u64 =>
        |caller, real| allocate("llvm_omp_target_alloc_device", caller, None, size, device, real);
    fn llvm_omp_target_alloc_host(size: u64, device: i32) -> u64 =>
        |caller, real| allocate("llvm_omp_target_alloc_host", caller, PINNED, size, device, real);
    fn llvm_omp_target_alloc_shared(size: u64, device: i32) -> u64 =>
        |caller, real| allocate("llvm_omp_target_alloc_shared", caller, MANAGED, size, device, real);
    fn omp_target_free(address: u64, device: i32) => |_, real| free("omp_target_free", address, device, real);
    fn llvm_omp_target_free_device(address: u64, device: i32) => |_, real| free("llvm_omp_target_free_device", address, device, real);
    fn llvm_omp_target_free_host(address: u64, device: i32) => |_, real| free("llvm_omp_target_free_host", address, device, real);
    fn llvm_omp_target_free_shared(address: u64, device: i32) => |_, real| free("llvm_omp_target_free_shared", address, device, real);

    fn omp_get_mapped_ptr(host: u64, device: i32) -> u64 => |_, real| {
        let address = real(host, device);
        own(|| devices::reveal(device, host, address));
        address
    };
    fn omp_target_associate_ptr(begin: u64, block: u64, size: u64, offset: u64, device: i32) -> i32 => |caller, real| {
        associated(real(begin, block, size, offset, device), caller, device, Span::sized(begin, size), Some(block.wrapping_add(offset)))
    };
    fn omp_target_disassociate_ptr(begin: u64, device: i32) -> i32 =>
        |caller, real| associated(real(begin, device), caller, device, Span::sized(begin, 0), None);
    fn omp_target_memcpy(to: u64, from: u64, size: u64, to_offset: u64, from_offset: u64, to_device: i32, from_device: i32) -> i32 =>
        |caller, real| {
            let began = own(|| {
                let runtime = Runtime::serving(caller)?;
                devices::device(runtime, to_device);
                devices::device(runtime, from_device);
                trace::with(|recorder| recorder.now())
            });
            let status = real(to, from, size, to_offset, from_offset, to_device, from_device);
            let (to, from) = (to.wrapping_add(to_offset), from.wrapping_add(from_offset));
            own(|| {
                let at = began.filter(|_| status == 0)?;
                trace::with(|recorder| {
                    let (thread, code, took) = (trace::thread(), recorder.code(caller.address()), recorder.now().saturating_sub(at));
                    recorder.write(Memcpy { thread, code, at, took, size, to, to_device, from, from_device });
                })
            });
            status
        };
}

/// `shared` is the kind of memory, or `None` for the device's own.
fn allocate(
    call: &'static str,
    caller: Caller,
    shared: Option<Memory>,
    size: u64,
    number: i32,
    real: extern "C-unwind" fn(u64, i32) -> u64,
) -> u64 {
    // Device blocks come from a fast cache, next to which walking the stack would be slow.
    let direct = shared.is_none().then(|| caller.address());
    tracker::allocate(
        call,
        direct,
        || real(size, number),
        |address| {
            let device = devices::device(Runtime::serving(caller)?, number);
            let block = match device {
                Device::Host | Device::Missing => return None,
                Device::Gpu(Gpu {
                    identity: Owner::Cuda { .. },
                    ..
                }) => driver::describe(address)?.1,
                _ => {
                    let own = Memory::Device {
                        owner: Owner::OpenMp { device: number },
                        context: 0,
                    };
                    Block {
                        emulated: true,
                        ..Block::new(shared.unwrap_or(own), None)
                    }
                }
            };
            Some((Span::sized(address, size), block))
        },
    )
}

fn free(call: &'static str, address: u64, device: i32, real: extern "C-unwind" fn(u64, i32)) {
    tracker::release(call, address, Remains::FreedBlock, || {
        real(address, device);
        0
    });
}

fn associated(
    status: i32,
    caller: Caller,
    device: i32,
    span: Span,
    device_address: Option<u64>,
) -> i32 {
    own(|| {
        let runtime = Runtime::serving(caller).filter(|_| status == 0)?;
        devices::device(runtime, device);
        deep::associated(runtime, device, span, device_address.is_some());
        trace::with(|recorder| {
            let code = recorder.code(caller.address());
            recorder.write(Association {
                code,
                device,
                begin: span.begin,
                size: span.len(),
                device_address,
            });
        })
    });
    status
}
