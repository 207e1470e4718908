//! The argument of `__tgt_target_kernel`.

use super::list::{Arrays, List};
use omplens_core::teams::Counts;

/// Version 1 ends before `flags`.
#[repr(C)]
pub struct KernelArgs {
    version: u32,
    count: u32,
    arrays: Arrays,
    trip_count: u64,
    flags: u64,
    teams: [u32; 3],
    threads: [u32; 3],
    group_memory: u32,
}

impl KernelArgs {
    const NOWAIT: u64 = 1;
    const CUDA_STYLE: u64 = 2;
    /// From this version, the list ends with a slot that the runtime fills for the kernel.
    const WITH_LAST_SLOT: u32 = 4;

    /// A copy of the program's arguments, or why their layout is not understood.
    ///
    /// # Safety
    /// `passed` must be the argument of a launch that has not returned yet.
    pub unsafe fn read(passed: *const Self) -> Result<Self, String> {
        // SAFETY: every version starts with its number.
        let version = unsafe { passed.cast::<u32>().as_ref() };
        let size = match version.copied().unwrap_or(0) {
            1 => std::mem::offset_of!(Self, flags),
            2..=5 => size_of::<Self>(),
            version => {
                return Err(format!(
                    "launches with KernelArgs version {version}, which is unknown"
                ));
            }
        };
        // SAFETY: all-zero bytes are a valid `KernelArgs`.
        let mut copy: Self = unsafe { std::mem::zeroed() };
        // SAFETY: no more is copied than this version has.
        unsafe { (&raw mut copy).cast::<u8>().copy_from(passed.cast(), size) };
        if copy.flags & Self::CUDA_STYLE != 0 {
            return Err("CUDA-style launches".into());
        }
        Ok(copy)
    }

    pub fn nowait(&self) -> bool {
        self.flags & Self::NOWAIT != 0
    }

    pub fn counts(&self) -> Counts {
        Counts::from_arguments(self.teams[0] as i32, self.threads[0] as i32)
    }

    /// How many entries must stay at the end of the list.
    pub fn reserved_slots(&self) -> usize {
        (self.version >= Self::WITH_LAST_SLOT && self.count > 0).into()
    }

    pub fn list(&self) -> List {
        // SAFETY: only `read` makes a `KernelArgs`, and only `with_list` changes one.
        unsafe { List::new(self.count as i32, self.arrays) }
    }

    /// Calls `launch` with arguments that hold another list. The runtime writes to them.
    pub fn with_list<R>(
        mut self,
        count: i32,
        arrays: Arrays,
        launch: impl FnOnce(*mut Self) -> R,
    ) -> R {
        self.count = count as u32;
        self.arrays = arrays;
        launch(&raw mut self)
    }
}
