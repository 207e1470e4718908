//! Tells whose an address outside the device's blocks is.
//!
//! Only what is known to be the host's can accuse a kernel. The rest may be a worker's stack, the
//! OpenMP runtime's memory or the kernel's own heap.

use super::STATE;
use super::image::{CheckedImage, EVERYTHING};
use super::launch::Launch;
use crate::base::guard::own;
use crate::base::linker::{self, Object};
use crate::base::peek;
use crate::base::{fibres, memory, sys};
use crate::process::threads;
use crate::process::{accessibility, heap, trace};
use omplens_core::shadow::PAGE;
use omplens_core::span::Span;

/// A device has libraries of its own in the place of these.
const DEVICE_LIBRARIES: [&str; 18] = [
    "ld-linux",
    "linux-vdso",
    "libc.so",
    "libm.so",
    "libmvec",
    "libpthread",
    "libdl",
    "libgcc_s",
    "libatomic",
    "libquadmath",
    "libstdc++",
    "libc++",
    "libomp",
    "libiomp",
    "libffi",
    "libflang",
    "libFortran",
    "libLLVM",
];
/// The executable may hold a library's variable, such as `stderr` or `std::cout`.
const LIBRARY_VARIABLE_SIZE: u64 = 288;

pub enum Owner {
    /// The kernel may use all of this range.
    Kernel(Span),
    Host(HostMemory),
}

#[derive(Clone, Copy)]
pub enum HostMemory {
    HeapBlock(Span),
    /// A stack or a module, in which the bounds of a variable are not known.
    Area(Span),
}

impl HostMemory {
    pub fn span(self) -> Span {
        match self {
            Self::HeapBlock(span) | Self::Area(span) => span,
        }
    }
}

/// Knowing a large block's bounds saves a trap for each of its pages.
pub fn kernel_allocated(block: Span) {
    if block.len() > PAGE {
        own(|| {
            let mut state = STATE.lock();
            memory::require_reserved(state.kernel_heap.try_reserve());
            state.kernel_heap.insert(block, ());
        });
    }
}

pub fn page_at(address: u64) -> Span {
    Span::sized(address - address % PAGE, PAGE)
}

pub fn owner(image: &CheckedImage, launch: &Launch, span: Span) -> Owner {
    if launch.plan.shares_memory {
        return Owner::Kernel(EVERYTHING);
    }
    let memory = match owner_by_place(image, launch, span.begin) {
        Owner::Host(memory) => memory,
        kernel => return kernel,
    };
    let is_reachable = |span: Span| {
        let answer = accessibility::ask(
            launch.plan.caller,
            span.begin,
            span.len(),
            launch.plan.device,
        );
        answer.reason.is_accessible()
    };
    if !is_reachable(span) {
        return Owner::Host(memory);
    }
    let wider = [
        memory.span(),
        memory.span().intersection(page_at(span.begin)),
    ];
    Owner::Kernel(
        wider
            .into_iter()
            .find(|it| is_reachable(*it))
            .unwrap_or(span),
    )
}

fn owner_by_place(image: &CheckedImage, launch: &Launch, address: u64) -> Owner {
    if let Some(owner) = on_a_stack(launch, address) {
        return owner;
    }
    if let Some(block) = heap::block_at(address) {
        return Owner::Host(HostMemory::HeapBlock(block));
    }
    if linker::is_in_an_object(address)
        && let Some(owner) = linker::with_object_at(address, owner_of_object)
    {
        return match owner {
            Owner::Host(_) => imported_variable(image, address).map_or(owner, Owner::Kernel),
            Owner::Kernel(_) => owner,
        };
    }
    let allocated = STATE.lock().kernel_heap.get(address).map(|it| it.span);
    Owner::Kernel(heap::gap_around(
        address,
        allocated.unwrap_or(page_at(address)),
    ))
}

fn on_a_stack(launch: &Launch, address: u64) -> Option<Owner> {
    if let Some(stacks) = fibres::area_at(address) {
        return Some(Owner::Kernel(stacks));
    }
    let stack = sys::whole_stack();
    if launch.thread != trace::thread() && stack.contains(address) {
        return Some(Owner::Kernel(stack));
    }
    for running in &STATE.lock().running {
        if running.kernel_stack().contains(address) {
            return Some(Owner::Kernel(running.kernel_stack()));
        }
        if running.host_stack().contains(address) {
            return Some(Owner::Host(HostMemory::Area(running.host_stack())));
        }
    }
    let main = threads::main_stack();
    main.contains(address)
        .then_some(Owner::Host(HostMemory::Area(main)))
}

fn owner_of_object(object: &Object) -> Owner {
    let soname = object.tables().soname().unwrap_or_default();
    let is_library = |name: &&str| soname.starts_with(name.as_bytes());
    if object.is_device_image() || DEVICE_LIBRARIES.iter().any(is_library) {
        Owner::Kernel(object.span())
    } else {
        Owner::Host(HostMemory::Area(object.span()))
    }
}

fn imported_variable(image: &CheckedImage, address: u64) -> Option<Span> {
    let slots = image.parsed.image.imports.keys();
    slots
        .filter_map(|slot| peek::word(*slot))
        .map(|target| Span::sized(target, LIBRARY_VARIABLE_SIZE))
        .find(|variable| variable.contains(address))
}
