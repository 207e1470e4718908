//! `omp_target_is_accessible`.

use super::cuda_driver;
use super::regions::{Block, TRACKER};
use super::runtime::{self, Device, ForeignRuntime, Runtime};
use super::trace::{self, Asked};
use crate::base::arch::Caller;
use crate::base::{guard, sys};
use crate::process::device_memory;
use crate::process::regions;
use omplens_core::access::{self, AddressSpace, Gpu, Memory, Owner, Reason};
use omplens_core::regions::Region;
use omplens_core::span::Span;

const HOST: i32 = -1;

pub struct Answer {
    pub reason: Reason,
    /// The id of the recorded region that holds the first byte.
    pub region: Option<u64>,
}

impl From<Reason> for Answer {
    fn from(reason: Reason) -> Self {
        Self {
            reason,
            region: None,
        }
    }
}

pub fn is_accessible(caller: Caller, begin: u64, size: u64, device: i32) -> bool {
    let answer = guard::own(|| {
        let Answer { reason, region } = ask(caller, begin, size, device);
        let asked = Asked {
            caller: caller.address(),
            begin,
            size,
            device,
            reason,
            region,
        };
        trace::with(|recorder| recorder.query(asked));
        reason.is_accessible()
    });
    answer.unwrap_or(device == HOST && begin != 0)
}

pub fn ask(caller: Caller, begin: u64, size: u64, device: i32) -> Answer {
    let span = match access::queried_span(begin, size) {
        Ok(span) => span,
        Err(reason) => return reason.into(),
    };
    if device == HOST {
        return Reason::Host.into();
    }
    if let Some(runtime) = Runtime::serving(caller) {
        return match runtime::device(runtime, device) {
            Device::Host => Reason::Host.into(),
            Device::Missing => Reason::NoSuchDevice.into(),
            Device::Gpu(gpu) => on_gpu(gpu, Some(runtime), device, span),
            Device::Other => ForeignRuntime::own_answer(caller, span, device).into(),
        };
    }
    match ForeignRuntime::serving(caller) {
        Some(runtime) => runtime.answer(caller, span, device).into(),
        None => on_cuda_ordinal(device, span),
    }
}

/// Without an OpenMP runtime, device numbers are CUDA's.
fn on_cuda_ordinal(ordinal: i32, span: Span) -> Answer {
    match cuda_driver::device_count() {
        Some(count) if (0..count).contains(&ordinal) => {
            on_gpu(cuda_driver::gpu(ordinal), None, ordinal, span)
        }
        None if ordinal >= 0 => {
            let gpu = Gpu::discrete(Owner::Cuda { ordinal });
            let mut answer = on_gpu(gpu, None, ordinal, span);
            if answer.reason == Reason::Ordinary {
                answer.reason = Reason::CudaNotInitialised;
            }
            answer
        }
        _ => Reason::NoSuchDevice.into(),
    }
}

fn on_gpu(gpu: Gpu, runtime: Option<&'static Runtime>, device: i32, span: Span) -> Answer {
    let mut process = Process {
        gpu,
        runtime,
        device,
        first_region: None,
    };
    Answer {
        reason: access::decide(&gpu, span, &mut process),
        region: process.first_region,
    }
}

/// This process's memory, as one device sees it.
struct Process {
    gpu: Gpu,
    runtime: Option<&'static Runtime>,
    device: i32,
    first_region: Option<u64>,
}

fn memory_of(region: &Region<Block>) -> Region<Memory> {
    Region {
        span: region.span,
        value: region.value.memory,
    }
}

impl Process {
    fn tracked(&mut self, address: u64) -> Option<Region<Memory>> {
        let tracker = TRACKER.lock();
        let region = tracker.regions.get(address)?;
        let block = &region.value;
        let is_real_gpu = matches!(self.gpu.identity, Owner::Cuda { .. });
        if tracker.doubts(block) || (block.emulated && is_real_gpu) {
            return None;
        }
        self.first_region = self.first_region.or(block.recorded);
        Some(memory_of(region))
    }

    /// The device copy of a mapping, for which no hook may have seen an allocation.
    fn mapped_copy(&self, address: u64) -> Option<Region<Memory>> {
        if let Some(block) = device_memory::block_at(address) {
            let owner = Owner::OpenMp {
                device: block.device,
            };
            return Some(Region {
                span: block.span,
                value: Memory::Device { owner, context: 0 },
            });
        }
        Some(Region {
            span: runtime::device_copy_at(self.runtime?, self.device, address)?,
            value: Memory::Device {
                owner: self.gpu.identity,
                context: 0,
            },
        })
    }
}

impl AddressSpace for Process {
    fn memory_at(&mut self, address: u64) -> Option<Region<Memory>> {
        let tracked = self.tracked(address);
        if tracked.is_some_and(|region| region.value != Memory::Freed) {
            return tracked;
        }
        if regions::adopt_managed_variables() {
            return self.memory_at(address);
        }
        if let Some(copy) = self.mapped_copy(address) {
            return Some(copy);
        }
        // Once the driver has forgotten a freed block, its address may be anything.
        let described = cuda_driver::describe(address)?;
        Some(tracked.unwrap_or(memory_of(&described)))
    }

    fn next_region(&mut self, span: Span) -> Option<u64> {
        let tracker = TRACKER.lock();
        let mut begins = tracker.regions.overlapping(span).map(|it| it.span.begin);
        begins.find(|begin| *begin > span.begin)
    }

    fn is_readable(&mut self, span: Span) -> bool {
        sys::is_readable(span)
    }

    fn has_peer_access(&mut self, from: Owner, context: u64) -> bool {
        let Owner::Cuda { ordinal } = from else {
            return false;
        };
        let tracker = TRACKER.lock();
        let mut peers = tracker.peers.iter();
        peers.any(|peer| peer.ordinal == ordinal && peer.to == context)
    }
}
