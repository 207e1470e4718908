//! `__device__`, `__constant__` and `__managed__` variables, which last until their module goes.

use super::Call;
use crate::base::user_pointer::{Text, UserPointer};
use crate::process::cuda_driver;
use crate::process::regions::{self, Block, ManagedVariable, TRACKER};
use omplens_core::access::{Attachment, Memory, Owner};
use omplens_core::regions::Region;
use omplens_core::span::Span;

const MANAGED: Memory = Memory::Managed(Attachment::Global);

/// The arguments of a call that asks for a variable's address.
#[derive(Clone, Copy)]
pub struct Lookup {
    pub address: UserPointer<u64>,
    pub size: UserPointer<u64>,
    pub module: u64,
    pub name: Text,
}

impl Lookup {
    /// `assumed` stands in where the driver does not describe the address.
    fn region(self, assumed: fn() -> Option<Memory>) -> Option<Region<Block>> {
        let begin = self.address.get()?;
        let described = cuda_driver::describe(begin);
        let size = match self.size.get() {
            Some(size) => size,
            None => described?.span.end - begin,
        };
        let memory = match described {
            Some(region) => region.value.memory,
            None => assumed()?,
        };
        Some(Block::new(memory, Some(self.module)).at(Span::sized(begin, size)))
    }
}

fn current_device_memory() -> Option<Memory> {
    let ordinal = cuda_driver::current_ordinal()?;
    Some(Memory::Device {
        owner: Owner::Cuda { ordinal },
        context: cuda_driver::current_context(),
    })
}

impl<Forward: FnOnce() -> i32> Call<Forward> {
    pub fn finds_global(self, lookup: Lookup) -> i32 {
        self.finds(lookup, current_device_memory)
    }

    pub fn finds_managed(self, lookup: Lookup) -> i32 {
        self.finds(lookup, || Some(MANAGED))
    }

    fn finds(self, lookup: Lookup, assumed: fn() -> Option<Memory>) -> i32 {
        let call = self.name;
        self.then(|| {
            let Some(region) = lookup.region(assumed) else {
                return;
            };
            let mut tracker = TRACKER.lock();
            let known = tracker.regions.get(region.span.begin);
            if known.is_some_and(|known| known.value.memory == region.value.memory) {
                return;
            }
            if regions::is_inner_call() {
                tracker.insert(region);
            } else {
                tracker.add(region, call, &[], lookup.name.text());
            }
        })
    }
}

/// The host's stand-in for a variable on the device.
pub fn add_shadow(span: Span, module: u64, name: Text) {
    let region = Block::new(Memory::Shadow, Some(module)).at(span);
    TRACKER
        .lock()
        .add(region, "__cudaRegisterVar", &[], name.text());
}

pub fn add_managed(cell: UserPointer<u64>, size: u64, module: u64, name: Text) {
    TRACKER.lock().managed_variables.push(ManagedVariable {
        name: name.text(),
        cell,
        size,
        module,
    });
}
