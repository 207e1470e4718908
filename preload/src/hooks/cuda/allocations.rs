//! The calls that make memory which a kernel may be able to reach.

use super::Call;
use super::permissions::attachment;
use crate::base::user_pointer::UserPointer;
use crate::process::cuda_driver;
use crate::process::regions::{self, Attribution, Block, SUCCESS};
use omplens_core::access::{Grants, Memory, Owner};
use omplens_core::regions::Region;
use omplens_core::span::Span;

pub const DEFAULT_FLAGS: u32 = 0;
const WRITE_COMBINED: u32 = 4;
const READ_ONLY: u32 = 8;

/// Memory that ends with the current context.
fn in_context(begin: u64, size: u64, memory: Memory) -> Region<Block> {
    Block::new(memory, Some(cuda_driver::current_context())).at(Span::sized(begin, size))
}

fn device_memory(begin: u64, size: u64) -> Region<Block> {
    let ordinal = cuda_driver::current_ordinal().unwrap_or(0);
    let memory = Memory::Device {
        owner: Owner::Cuda { ordinal },
        context: cuda_driver::current_context(),
    };
    in_context(begin, size, memory)
}

impl<Forward: FnOnce() -> i32> Call<Forward> {
    fn allocates(self, describe: impl FnOnce() -> Option<Region<Block>>) -> i32 {
        let on_success = |status| if status == SUCCESS { describe() } else { None };
        regions::allocate(self.name, Attribution::WholeStack, self.forward, on_success)
    }

    pub fn pins(self, out: UserPointer<u64>, size: u64, flags: u32) -> i32 {
        self.allocates(|| {
            let begin = out.get()?;
            let same_address =
                flags & WRITE_COMBINED == 0 || cuda_driver::keeps_address(begin).unwrap_or(false);
            Some(in_context(begin, size, Memory::Pinned { same_address }))
        })
    }

    pub fn registers(self, begin: u64, size: u64, flags: u32) -> i32 {
        self.allocates(|| {
            let memory = Memory::Registered {
                same_address: cuda_driver::keeps_address(begin).unwrap_or(true),
                read_only: flags & READ_ONLY != 0,
            };
            Some(in_context(begin, size, memory))
        })
    }

    pub fn allocates_managed(self, out: UserPointer<u64>, size: u64, flags: u32) -> i32 {
        let memory = Memory::Managed(attachment(flags));
        self.allocates(|| Some(in_context(out.get()?, size, memory)))
    }

    pub fn allocates_on_device(self, out: UserPointer<u64>, size: u64) -> i32 {
        self.allocates(|| Some(device_memory(out.get()?, size)))
    }

    pub fn allocates_rows(self, out: UserPointer<u64>, pitch: UserPointer<u64>, rows: u64) -> i32 {
        self.allocates(|| Some(device_memory(out.get()?, pitch.get()?.checked_mul(rows)?)))
    }

    /// Another process's device memory, which the device that opened it can use.
    pub fn imports(self, out: UserPointer<u64>) -> i32 {
        self.allocates(|| {
            let begin = out.get()?;
            Some(device_memory(
                begin,
                cuda_driver::describe(begin)?.span.len(),
            ))
        })
    }

    /// Under stream capture the address has no memory yet, and the driver does not know it.
    pub fn takes_from_pool(
        self,
        out: UserPointer<u64>,
        size: Option<u64>,
        pool: Option<u64>,
    ) -> i32 {
        self.allocates(|| {
            let begin = out.get()?;
            let described = cuda_driver::describe(begin)?;
            let pool = pool.unwrap_or(0);
            let memory = match described.value.memory {
                Memory::Device {
                    owner: Owner::Cuda { ordinal },
                    ..
                } => cuda_driver::pool_memory(pool, Some(ordinal)),
                Memory::Pinned { .. } => cuda_driver::pool_memory(pool, None),
                memory => memory,
            };
            let span = Span::sized(begin, size.unwrap_or(described.span.len()));
            Some(Block::new(memory, None).at(span))
        })
    }

    pub fn maps_virtual(self, span: Span) -> i32 {
        let memory = Memory::Virtual(Grants::default());
        self.allocates(|| Some(Block::new(memory, None).at(span)))
    }
}
