//! `__device__`, `__constant__` and `__managed__` variables, which last until their module goes.

use super::{Call, driver};
use crate::passed::{Passed, Text};
use crate::tracker::{self, Block, ManagedVariable, TRACKER};
use omplens_core::access::{Attachment, Memory, Owner};
use omplens_core::regions::Region;
use omplens_core::span::Span;

const MANAGED: Memory = Memory::Managed(Attachment::Global);

/// The arguments of a call that asks for a variable's address.
#[derive(Clone, Copy)]
pub struct Lookup {
    pub address: Passed<u64>,
    pub size: Passed<u64>,
    pub module: u64,
    pub name: Text,
}

impl Lookup {
    /// `assumed` stands in where the driver does not describe the address.
    fn region(self, assumed: fn() -> Option<Memory>) -> Option<Region<Block>> {
        let begin = self.address.get()?;
        let described = driver::describe(begin);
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
    let ordinal = driver::current_ordinal()?;
    Some(Memory::Device {
        owner: Owner::Cuda { ordinal },
        context: driver::current_context(),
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
            if tracker::is_inner_call() {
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

pub fn add_managed(cell: Passed<u64>, size: u64, module: u64, name: Text) {
    TRACKER.lock().managed_variables.push(ManagedVariable {
        name: name.text(),
        cell,
        size,
        module,
    });
}

/// Turns the `__managed__` variables that have got an address into regions. True if there were any.
pub fn adopt_managed_variables() -> bool {
    let mut tracker = TRACKER.lock();
    let has_address = |variable: &mut ManagedVariable| variable.cell.get() != Some(0);
    let ready: Vec<_> = tracker
        .managed_variables
        .extract_if(.., has_address)
        .collect();
    let any = !ready.is_empty();
    for variable in ready {
        let span = Span::sized(variable.cell.get().unwrap_or(0), variable.size);
        let region = Block::new(MANAGED, Some(variable.module)).at(span);
        tracker.add(region, "__cudaRegisterManagedVar", &[], variable.name);
    }
    any
}
