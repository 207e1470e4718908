//! What each CUDA call changes about accessibility. Both interfaces share these.

use super::driver::{self, Location};
use crate::guard::own;
use crate::hook::Passed;
use crate::tracker::{self, Block, ManagedVariable, Peer, Remains, TRACKER, Tracker};
use omplens_core::access::{Attachment, Grants, Memory, Owner};
use omplens_core::span::Span;
use std::ffi::c_char;

const WRITE_COMBINED: u32 = 4;
const READ_ONLY: u32 = 8;
const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    location: Location,
    rights: u32,
}

/// An intercepted function, by name. Each method forwards it and gives its status.
#[derive(Clone, Copy)]
pub struct Call(pub &'static str);

pub trait Forward: FnOnce() -> i32 {}
impl<F: FnOnce() -> i32> Forward for F {}

impl Call {
    fn allocate(
        self,
        forward: impl Forward,
        describe: impl FnOnce() -> Option<(Span, Block)>,
    ) -> i32 {
        tracker::allocate(self.0, None, forward, |status| {
            (status == 0).then(describe)?
        })
    }

    /// An allocation that ends with the current context.
    fn allocate_in_context(
        self,
        forward: impl Forward,
        describe: impl FnOnce(u64) -> Option<(Span, Memory)>,
    ) -> i32 {
        self.allocate(forward, || {
            let context = driver::current_context();
            describe(context).map(|(span, memory)| (span, Block::new(memory, Some(context))))
        })
    }

    pub fn pinned(self, out: Passed<u64>, size: u64, flags: u32, forward: impl Forward) -> i32 {
        self.allocate_in_context(forward, |_| {
            let same_address =
                flags & WRITE_COMBINED == 0 || driver::keeps_address(out.get()?).unwrap_or(false);
            Some((
                Span::sized(out.get()?, size),
                Memory::Pinned { same_address },
            ))
        })
    }

    pub fn registered(self, begin: u64, size: u64, flags: u32, forward: impl Forward) -> i32 {
        self.allocate_in_context(forward, |_| {
            let same_address = driver::keeps_address(begin).unwrap_or(true);
            Some((
                Span::sized(begin, size),
                Memory::Registered {
                    same_address,
                    read_only: flags & READ_ONLY != 0,
                },
            ))
        })
    }

    pub fn managed(self, out: Passed<u64>, size: u64, flags: u32, forward: impl Forward) -> i32 {
        self.allocate_in_context(forward, |_| {
            Some((
                Span::sized(out.get()?, size),
                Memory::Managed(attachment(flags)),
            ))
        })
    }

    /// `size` is asked after the call, which may have chosen a pitch.
    pub fn device(
        self,
        out: Passed<u64>,
        size: impl FnOnce() -> Option<u64>,
        forward: impl Forward,
    ) -> i32 {
        self.allocate_in_context(forward, |context| {
            let owner = Owner::Cuda {
                ordinal: driver::current_ordinal().unwrap_or(0),
            };
            Some((
                Span::sized(out.get()?, size()?),
                Memory::Device { owner, context },
            ))
        })
    }

    /// Another process's device memory, which the device that opened it can use.
    pub fn imported(self, out: Passed<u64>, forward: impl Forward) -> i32 {
        self.device(
            out,
            || driver::describe(out.get()?).map(|(span, _)| span.len()),
            forward,
        )
    }

    /// Under stream capture the address has no memory yet, and the driver does not know it.
    pub fn pooled(
        self,
        out: Passed<u64>,
        size: Option<u64>,
        pool: Option<u64>,
        forward: impl Forward,
    ) -> i32 {
        self.allocate(forward, || {
            let (span, block) = driver::describe(out.get()?)?;
            let memory = match block.memory {
                Memory::Device {
                    owner: Owner::Cuda { ordinal },
                    ..
                } => pooled(pool, Some(ordinal)),
                Memory::Pinned { .. } => pooled(pool, None),
                memory => memory,
            };
            Some((
                Span::sized(out.get()?, size.unwrap_or(span.len())),
                Block::new(memory, None),
            ))
        })
    }

    pub fn virtual_mapping(self, begin: u64, size: u64, forward: impl Forward) -> i32 {
        self.allocate(forward, || {
            Some((
                Span::sized(begin, size),
                Block::new(Memory::Virtual(Grants::default()), None),
            ))
        })
    }

    /// The address of a module's variable, which lasts until the module is unloaded.
    pub fn global(
        self,
        out: Passed<u64>,
        size: Passed<u64>,
        module: u64,
        name: Passed<c_char>,
        status: i32,
    ) -> i32 {
        on_success(status, || {
            let (begin, known) = (out.get()?, driver::describe(out.get()?));
            let span = Span::sized(
                begin,
                size.get().or(known.map(|(span, _)| span.end - begin))?,
            );
            let memory = match known {
                Some((_, block)) => block.memory,
                None if self.0 == "cuLibraryGetManaged" => Memory::Managed(Attachment::Global),
                None => {
                    let owner = Owner::Cuda {
                        ordinal: driver::current_ordinal()?,
                    };
                    Memory::Device {
                        owner,
                        context: driver::current_context(),
                    }
                }
            };
            let (mut tracker, block) = (TRACKER.lock(), Block::new(memory, Some(module)));
            match tracker.regions.get(begin) {
                Some((_, known)) if known.memory == memory => {}
                _ if tracker::is_inner_call() => drop(tracker.regions.insert(span, block)),
                _ => tracker.add(span, block, self.0, &[], name.text()),
            }
            Some(())
        })
    }

    pub fn free(self, address: u64, forward: impl Forward) -> i32 {
        tracker::release(self.0, address, Remains::Nothing, forward)
    }

    pub fn free_in_stream(self, address: u64, forward: impl Forward) -> i32 {
        tracker::release(self.0, address, Remains::FreedBlock, forward)
    }

    pub fn unmap(self, begin: u64, size: u64, forward: impl Forward) -> i32 {
        tracker::release_taken(self.0, forward, |regions| {
            regions.remove_overlapping(Span::sized(begin, size))
        })
    }

    /// A call that frees everything of the context or module that `ended` names afterwards.
    pub fn teardown(self, forward: impl Forward, ended: impl FnOnce() -> Option<u64>) -> i32 {
        let counted = own(|| change(|tracker| tracker.teardowns += 1));
        let status = tracker::as_outer_call(self.0, forward);
        on_success(status, || {
            ended().and_then(|holder| change(|tracker| tracker.end_holder(holder, self.0)))
        });
        counted.and_then(|()| {
            own(|| change(|tracker| tracker.teardowns = tracker.teardowns.saturating_sub(1)))
        });
        status
    }

    pub fn reset_primary(self, ordinal: i32, forward: impl Forward) -> i32 {
        self.teardown(forward, || primary_context(ordinal))
    }

    /// Only the last release of a primary context ends it.
    pub fn release_primary(self, ordinal: i32, forward: impl Forward) -> i32 {
        self.teardown(forward, || {
            primary_context(ordinal)
                .filter(|_| driver::is_primary_context_active(ordinal) != Some(true))
        })
    }

    pub fn shadow(self, address: u64, size: u64, module: u64, name: Passed<c_char>) {
        let block = Block::new(Memory::Shadow, Some(module));
        own(|| {
            change(|tracker| {
                tracker.add(Span::sized(address, size), block, self.0, &[], name.text())
            })
        });
    }
}

fn pooled(pool: Option<u64>, home: Option<i32>) -> Memory {
    let pool = pool.unwrap_or(0);
    Memory::Pool {
        pool,
        grants: driver::pool_grants(pool, home),
    }
}

fn attachment(flags: u32) -> Attachment {
    match flags {
        ATTACH_HOST => Attachment::Host,
        ATTACH_SINGLE => Attachment::Stream,
        _ => Attachment::Global,
    }
}

fn primary_context(ordinal: i32) -> Option<u64> {
    TRACKER.lock().primaries.get(&ordinal).copied()
}

fn on_success(status: i32, work: impl FnOnce() -> Option<()>) -> i32 {
    if status == 0 {
        own(work);
    }
    status
}

fn change<T>(work: impl FnOnce(&mut Tracker) -> T) -> Option<()> {
    work(&mut TRACKER.lock());
    Some(())
}

pub fn primary_retained(status: i32, context: Passed<u64>, ordinal: i32) -> i32 {
    on_success(status, || {
        context
            .get()
            .and_then(|context| change(|tracker| tracker.primaries.insert(ordinal, context)))
    })
}

/// An attachment always covers a whole allocation.
pub fn attached(status: i32, address: u64, flags: u32) -> i32 {
    on_success(status, || {
        let mut tracker = TRACKER.lock();
        let (span, _) = tracker
            .regions
            .get(address)
            .filter(|(_, block)| matches!(block.memory, Memory::Managed(_)))?;
        tracker.regions.update(span, |block| {
            block.memory = Memory::Managed(attachment(flags))
        });
        Some(())
    })
}

pub fn peer_access_set(status: i32, to: u64, enabled: bool) -> i32 {
    on_success(status, || {
        let peer = Peer {
            ordinal: driver::current_ordinal()?,
            from: driver::current_context(),
            to,
        };
        change(|tracker| {
            tracker.peers.retain(|known| *known != peer);
            tracker.peers.extend(enabled.then_some(peer));
        })
    })
}

fn apply(grants: &mut Grants, list: Passed<Access>, count: usize) {
    for access in (0..count).filter_map(|index| list.at(index)) {
        access
            .location
            .ordinal()
            .into_iter()
            .for_each(|ordinal| grants.set(ordinal, access.rights != 0));
    }
}

pub fn pool_access_set(status: i32, changed: u64, list: Passed<Access>, count: usize) -> i32 {
    on_success(status, || {
        change(|tracker| {
            apply(tracker.pools.entry(changed).or_default(), list, count);
            for block in tracker.regions.values_mut() {
                match &mut block.memory {
                    Memory::Pool { pool, grants } if *pool == changed => apply(grants, list, count),
                    _ => {}
                }
            }
        })
    })
}

/// The pool's blocks live on until each is freed, but its handle may be reused.
pub fn pool_destroyed(status: i32, pool: u64) -> i32 {
    on_success(status, || change(|tracker| tracker.pools.remove(&pool)))
}

pub fn virtual_access_set(status: i32, span: Span, list: Passed<Access>, count: usize) -> i32 {
    let grant = |block: &mut Block| {
        if let Memory::Virtual(grants) = &mut block.memory {
            apply(grants, list, count);
        }
    };
    on_success(status, || {
        change(|tracker| tracker.regions.update(span, grant))
    })
}

pub fn managed_variable_registered(
    cell: Passed<u64>,
    size: u64,
    module: u64,
    name: Passed<c_char>,
) {
    own(|| {
        change(|tracker| {
            tracker.managed_variables.push(ManagedVariable {
                name: name.text(),
                cell,
                size,
                module,
            })
        })
    });
}

/// Turns the `__managed__` variables that have got an address into regions. True if there were any.
pub fn adopt_managed_variables() -> bool {
    let mut tracker = TRACKER.lock();
    let ready: Vec<_> = tracker
        .managed_variables
        .extract_if(.., |variable| variable.cell.get() != Some(0))
        .collect();
    let any = !ready.is_empty();
    for ManagedVariable {
        name,
        cell,
        size,
        module,
    } in ready
    {
        let block = Block::new(Memory::Managed(Attachment::Global), Some(module));
        tracker.add(
            Span::sized(cell.get().unwrap_or(0), size),
            block,
            "__cudaRegisterManagedVar",
            &[],
            name,
        );
    }
    any
}
