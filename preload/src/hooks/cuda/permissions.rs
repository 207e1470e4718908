//! The calls that change who may use memory that exists already.

use super::Call;
use crate::base::user_pointer::Array;
use crate::process::cuda_driver::{self, Location};
use crate::process::regions::{Peer, TRACKER};
use omplens_core::access::{Attachment, Grants, Memory};
use omplens_core::span::Span;

const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
const NO_RIGHTS: u32 = 0;

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    location: Location,
    rights: u32,
}

pub fn attachment(flags: u32) -> Attachment {
    match flags {
        ATTACH_HOST => Attachment::Host,
        ATTACH_SINGLE => Attachment::Stream,
        _ => Attachment::Global,
    }
}

fn apply(grants: &mut Grants, list: Array<Access>) {
    for access in list.iter() {
        if let Some(ordinal) = access.location.ordinal() {
            grants.set(ordinal, access.rights != NO_RIGHTS);
        }
    }
}

/// From the current context to another.
fn peer(to: u64) -> Option<Peer> {
    Some(Peer {
        ordinal: cuda_driver::current_ordinal()?,
        from: cuda_driver::current_context(),
        to,
    })
}

impl<Forward: FnOnce() -> i32> Call<Forward> {
    /// An attachment always covers a whole allocation.
    pub fn attaches(self, address: u64, flags: u32) -> i32 {
        self.then(|| {
            let mut tracker = TRACKER.lock();
            if let Some(mut region) = tracker.regions.get(address).copied()
                && matches!(region.value.memory, Memory::Managed(_))
            {
                region.value.memory = Memory::Managed(attachment(flags));
                tracker.regions.insert(region.span, region.value);
            }
        })
    }

    pub fn enables_peer(self, context: u64) -> i32 {
        self.then(|| {
            if let Some(peer) = peer(context) {
                TRACKER.lock().peers.push(peer);
            }
        })
    }

    pub fn disables_peer(self, context: u64) -> i32 {
        self.then(|| {
            if let Some(peer) = peer(context) {
                TRACKER.lock().peers.retain(|known| *known != peer);
            }
        })
    }

    pub fn sets_pool_access(self, changed: u64, list: Array<Access>) -> i32 {
        self.then(|| {
            let mut tracker = TRACKER.lock();
            apply(tracker.pools.entry(changed).or_default(), list);
            for block in tracker.regions.values_mut() {
                if let Memory::Pool { pool, grants } = &mut block.memory
                    && *pool == changed
                {
                    apply(grants, list);
                }
            }
        })
    }

    /// The pool's blocks live on until each is freed, but its handle may be reused.
    pub fn destroys_pool(self, pool: u64) -> i32 {
        self.then(|| {
            TRACKER.lock().pools.remove(&pool);
        })
    }

    pub fn sets_virtual_access(self, span: Span, list: Array<Access>) -> i32 {
        self.then(|| {
            TRACKER.lock().regions.update(span, |block| {
                if let Memory::Virtual(grants) = &mut block.memory {
                    apply(grants, list);
                }
            });
        })
    }
}
