//! `omp_target_is_accessible`.

use crate::arch::Caller;
use crate::cuda::{self, driver};
use crate::openmp::{self, Device, ForeignRuntime, Runtime};
use crate::trace::{self, Asked};
use crate::tracker::TRACKER;
use crate::{guard, sys};
use omplens_core::access::{self, AddressSpace, Gpu, Memory, Owner, Reason};
use omplens_core::span::Span;

const HOST: i32 = -1;

pub fn is_accessible(caller: Caller, begin: u64, size: u64, device: i32) -> bool {
    let answer = guard::own(|| {
        let (reason, region) = ask(caller, begin, size, device);
        trace::with(|recorder| {
            recorder.query(Asked {
                caller: caller.address(),
                begin,
                size,
                device,
                reason,
                region,
            })
        });
        Some(reason.is_accessible())
    });
    answer.unwrap_or(device == HOST && begin != 0)
}

/// The reason for the answer, and the recorded region that holds `begin`.
pub fn ask(caller: Caller, begin: u64, size: u64, device: i32) -> (Reason, Option<u64>) {
    let span = match access::queried_span(begin, size) {
        Ok(span) => span,
        Err(reason) => return (reason, None),
    };
    if device == HOST {
        return (Reason::Host, None);
    }
    let on_gpu = |gpu: Gpu, runtime| {
        let mut process = Process {
            gpu,
            runtime,
            device,
            first_region: None,
        };
        (
            access::decide(&gpu, span, &mut process),
            process.first_region,
        )
    };
    if let Some(runtime) = Runtime::serving(caller) {
        return match openmp::device(runtime, device) {
            Device::Host => (Reason::Host, None),
            Device::Missing => (Reason::NoSuchDevice, None),
            Device::Gpu(gpu) => on_gpu(gpu, Some(runtime)),
            Device::Other => (ForeignRuntime::own_answer(caller, span, device), None),
        };
    }
    if let Some(runtime) = ForeignRuntime::serving(caller) {
        return (runtime.answer(caller, span, device), None);
    }
    match driver::device_count() {
        Some(count) if (0..count).contains(&device) => on_gpu(driver::gpu(device), None),
        None if device >= 0 => {
            match on_gpu(Gpu::discrete(Owner::Cuda { ordinal: device }, false), None) {
                (Reason::Ordinary, region) => (Reason::CudaNotInitialised, region),
                verdict => verdict,
            }
        }
        _ => (Reason::NoSuchDevice, None),
    }
}

/// This process's memory, as one device sees it.
struct Process {
    gpu: Gpu,
    runtime: Option<&'static Runtime>,
    device: i32,
    first_region: Option<u64>,
}

impl Process {
    fn tracked(&mut self, address: u64) -> Option<(Span, Memory)> {
        let tracker = TRACKER.lock();
        let (span, block) = tracker.regions.get(address)?;
        let in_doubt =
            tracker.teardowns > 0 && block.holder.is_some() && block.memory != Memory::Shadow;
        if in_doubt || (block.emulated && matches!(self.gpu.identity, Owner::Cuda { .. })) {
            return None;
        }
        self.first_region = self.first_region.or(block.recorded);
        Some((span, block.memory))
    }

    /// The device copy of a mapping, for which no hook may have seen an allocation.
    fn mapped_copy(&self, address: u64) -> Option<(Span, Memory)> {
        let span = openmp::device_copy_at(self.runtime?, self.device, address)?;
        Some((
            span,
            Memory::Device {
                owner: self.gpu.identity,
                context: 0,
            },
        ))
    }
}

impl AddressSpace for Process {
    fn memory_at(&mut self, address: u64) -> Option<(Span, Memory)> {
        let tracked = self.tracked(address);
        if tracked.is_some_and(|(_, memory)| memory != Memory::Freed) {
            return tracked;
        }
        if cuda::adopt_managed_variables() {
            return self.memory_at(address);
        }
        let from_driver = || driver::describe(address).map(|(span, block)| (span, block.memory));
        // Once the driver has forgotten a freed block, its address may be anything.
        self.mapped_copy(address)
            .or_else(|| from_driver().map(|known| tracked.unwrap_or(known)))
    }

    fn next_region(&mut self, span: Span) -> Option<u64> {
        let tracker = TRACKER.lock();
        tracker
            .regions
            .overlapping(span)
            .map(|(region, _)| region.begin)
            .find(|begin| *begin > span.begin)
    }

    fn is_readable(&mut self, span: Span) -> bool {
        sys::is_readable(span)
    }

    fn has_peer_access(&mut self, from: Owner, context: u64) -> bool {
        TRACKER.lock().peers.iter().any(|peer| {
            from == Owner::Cuda {
                ordinal: peer.ordinal,
            } && peer.to == context
        })
    }
}
