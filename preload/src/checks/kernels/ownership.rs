//! Tells whose an address outside the device's blocks is.
//!
//! Only what is known to be the host's can accuse a kernel. The rest may be a worker's stack, the
//! OpenMP runtime's memory or the kernel's own heap.

use super::STATE;
use super::image::{CheckedImage, EVERYTHING};
use super::launch::Launch;
use crate::base::linker::{self, Object};
use crate::base::peek;
use crate::base::{stacks, sys};
use crate::process::heap::{self, Holder};
use crate::process::{accessibility, areas, threads, trace};
use omplens_core::shadow::PAGE;
use omplens_core::span::{self, Span};
use once_cell::race::OnceBox;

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
    FreedBlock(Span),
    /// From `mmap` or OpenMP's allocators.
    Allocation(Span),
    /// A stack or a module, in which the bounds of a variable are not known.
    Area(Span),
}

impl HostMemory {
    pub fn span(self) -> Span {
        match self {
            Self::HeapBlock(span)
            | Self::FreedBlock(span)
            | Self::Allocation(span)
            | Self::Area(span) => span,
        }
    }
}

/// The program's thread-local variables, counted from a thread's own address.
static THREAD_LOCALS: OnceBox<Vec<Span>> = OnceBox::new();

/// Those of the modules that the program started with lie alike in every thread.
pub fn note_thread_locals() {
    const FURTHEST: u64 = 1 << 30;
    THREAD_LOCALS.get_or_init(|| {
        let thread = sys::thread_address();
        let near = Span::between(thread.saturating_sub(FURTHEST), thread);
        let mut spans = Vec::new();
        linker::for_each_object(|object| {
            if let Some(span) = object.thread_locals().filter(|it| near.covers(*it))
                && heap::block_at(span.begin).is_none()
                && matches!(owner_of_object(object), Owner::Host(_))
            {
                spans.push(Span::sized(thread - span.begin, span.len()));
            }
        });
        Box::new(spans)
    });
}

fn thread_locals(launch: &Launch) -> impl Iterator<Item = Span> {
    let place = |it: &Span| Span::sized(launch.thread_address.wrapping_sub(it.begin), it.len());
    THREAD_LOCALS.get().into_iter().flatten().map(place)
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
    if let Some(variables) = thread_locals(launch).find(|it| it.contains(address)) {
        return Owner::Host(HostMemory::Area(variables));
    }
    let block = heap::any_block_at(address);
    if let Some(block) = block.filter(|it| it.holder == Holder::Program) {
        return Owner::Host(HostMemory::HeapBlock(block.span));
    }
    if let Some(area) = areas::at(address) {
        return Owner::Host(HostMemory::Allocation(area));
    }
    if linker::is_in_an_object(address)
        && let Some(owner) = linker::with_object_at(address, owner_of_object)
    {
        return match owner {
            Owner::Host(_) => imported_variable(image, address).map_or(owner, Owner::Kernel),
            Owner::Kernel(_) => owner,
        };
    }
    let unknown = match block {
        Some(block) if block.holder == Holder::Library => block.span,
        Some(block) if heap::is_surely_freed(&block, address) => {
            return Owner::Host(HostMemory::FreedBlock(block.span));
        }
        _ => heap::gap_around(address, page_at(address)),
    };
    let hosts = areas::within(unknown)
        .into_iter()
        .chain(thread_locals(launch));
    let gaps = span::gaps(unknown, hosts.collect());
    Owner::Kernel(
        gaps.into_iter()
            .find(|it| it.contains(address))
            .unwrap_or_default(),
    )
}

fn on_a_stack(launch: &Launch, address: u64) -> Option<Owner> {
    if let Some(stacks) = stacks::fibre_area_at(address) {
        return Some(Owner::Kernel(stacks));
    }
    let stack = stacks::whole_stack();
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
