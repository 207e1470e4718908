//! The two calls with which the runtime gets and frees the blocks that `--realign` moves.

use super::Call;
use crate::base::user_pointer::UserPointer;
use crate::process::realign::{self, Allocator, pool};
use crate::process::regions::SUCCESS;
use crate::process::settings;
use omplens_core::padding::GPU_BLOCK_ALIGNMENT;

const OUT_OF_MEMORY: i32 = 2;

impl<Forward: FnOnce() -> i32> Call<Forward> {
    /// `real` is the same call for another size, and `give` changes its result.
    pub fn allocates_in_place(
        self,
        out: UserPointer<u64>,
        size: u64,
        give: impl FnOnce(u64),
        real: impl FnOnce(u64) -> i32,
    ) -> i32 {
        let place = realign::place_for(Allocator::Cuda, size);
        let Some(place) = place.filter(|_| size > 0) else {
            return self.allocates_on_device(out, size);
        };
        let mut status = OUT_OF_MEMORY;
        let allocate = |size| {
            status = self.instead(|| real(size)).allocates_on_device(out, size);
            out.get().filter(|_| status == SUCCESS)
        };
        match pool::allocate(place, size, GPU_BLOCK_ALIGNMENT, allocate) {
            Some(address) => give(address),
            None => return status,
        }
        SUCCESS
    }

    /// `real` is the same call for another address.
    pub fn frees_in_place(self, address: u64, real: impl FnOnce(u64) -> i32) -> i32 {
        if !settings::is_realigning() {
            return self.frees(address);
        }
        match pool::release(address) {
            Some(block) => self.instead(|| real(block)).frees(block),
            None => SUCCESS,
        }
    }

    fn instead<Other>(self, forward: Other) -> Call<Other> {
        Call {
            name: self.name,
            forward,
        }
    }
}
