//! Whether a kernel can use a range of addresses as it stands.

#[cfg(test)]
mod tests;

use crate::regions::Region;
use crate::span::Span;
use serde::{Deserialize, Serialize};

/// Whose memory a device block is.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Owner {
    Cuda { ordinal: i32 },
    OpenMp { device: i32 },
}

/// What a device can reach. The comments give the CUDA attribute.
#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    pub identity: Owner,
    /// 41
    pub unified_addressing: bool,
    /// 83
    pub managed: bool,
    /// 88: HMM or ATS
    pub pageable: bool,
    /// 89
    pub concurrent_managed: bool,
    /// 91
    pub registered_at_host_address: bool,
}

impl Gpu {
    /// A current discrete GPU, for which a host-plugin device stands.
    pub fn discrete(identity: Owner) -> Self {
        Self {
            identity,
            unified_addressing: true,
            managed: true,
            pageable: false,
            concurrent_managed: true,
            registered_at_host_address: true,
        }
    }
}

/// The CUDA devices that were given access to a pool or a virtual range.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Grants(u128);

impl Grants {
    fn bit(ordinal: i32) -> u128 {
        1u128.checked_shl(ordinal as u32).unwrap_or(0)
    }

    pub fn set(&mut self, ordinal: i32, granted: bool) {
        if granted {
            self.0 |= Self::bit(ordinal);
        } else {
            self.0 &= !Self::bit(ordinal);
        }
    }

    fn include(self, owner: Owner) -> bool {
        matches!(owner, Owner::Cuda { ordinal } if self.0 & Self::bit(ordinal) != 0)
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Attachment {
    Global,
    Host,
    Stream,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Memory {
    /// `same_address` is false where the driver gave the device another address for it.
    Pinned {
        same_address: bool,
    },
    Registered {
        same_address: bool,
        read_only: bool,
    },
    Managed(Attachment),
    Device {
        owner: Owner,
        context: u64,
    },
    Pool {
        pool: u64,
        grants: Grants,
    },
    Virtual(Grants),
    /// The host stand-in of a `__device__` or `__constant__` variable.
    Shadow,
    /// Given back by the program, although a cache or a stream still holds it.
    Freed,
}

impl Memory {
    /// The host-plugin device whose own memory it is.
    pub fn host_plugin_device(self) -> Option<i32> {
        match self {
            Self::Device {
                owner: Owner::OpenMp { device },
                ..
            } => Some(device),
            _ => None,
        }
    }
}

/// Why a query got its answer.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    Null,
    WrapsAround,
    NoSuchDevice,
    Host,
    Pinned,
    Registered,
    RegisteredReadOnly,
    OtherAddress,
    Managed,
    ManagedUnsupported,
    AttachedToHost,
    AttachedToStream,
    OwnMemory,
    PeerMemory,
    OtherDevice,
    Granted,
    NotGranted,
    Pageable,
    Ordinary,
    Unreadable,
    PastRegionEnd,
    Shadow,
    AddressableShadow,
    Freed,
    CudaNotInitialised,
    RuntimeSaidYes,
    RuntimeSaidNo,
    RuntimeCannotSay,
    /// A reason that a later version of omplens added.
    #[serde(other)]
    Unknown,
}

impl Reason {
    pub fn is_accessible(self) -> bool {
        matches!(
            self,
            Self::Host
                | Self::Pinned
                | Self::Registered
                | Self::RegisteredReadOnly
                | Self::Managed
                | Self::OwnMemory
                | Self::PeerMemory
                | Self::Granted
                | Self::Pageable
                | Self::AddressableShadow
                | Self::RuntimeSaidYes
        )
    }
}

/// What is known about a process's memory.
pub trait AddressSpace {
    /// The special memory that holds `address`, if any.
    fn memory_at(&mut self, address: u64) -> Option<Region<Memory>>;
    /// Where the first known region inside `span` begins.
    fn next_region(&mut self, span: Span) -> Option<u64>;
    fn is_readable(&mut self, span: Span) -> bool;
    /// Whether `from` has enabled peer access to `context`.
    fn has_peer_access(&mut self, from: Owner, context: u64) -> bool;
}

/// The range that a query asks about, or why no device can use it.
pub fn queried_span(begin: u64, size: u64) -> Result<Span, Reason> {
    if begin == 0 {
        return Err(Reason::Null);
    }
    let end = begin.checked_add(size.max(1)).ok_or(Reason::WrapsAround)?;
    Ok(Span { begin, end })
}

/// Walks `span` region by region. A yes carries the reason of its first piece.
pub fn decide(gpu: &Gpu, span: Span, space: &mut impl AddressSpace) -> Reason {
    let first = judge_piece(gpu, span, space);
    if !first.reason.is_accessible() {
        return first.reason;
    }
    let mut reached = first.end;
    while reached < span.end {
        let next = judge_piece(gpu, Span::between(reached, span.end), space);
        if next.reason == Reason::Ordinary {
            return Reason::PastRegionEnd;
        }
        if !next.reason.is_accessible() {
            return next.reason;
        }
        reached = next.end;
    }
    first.reason
}

/// The verdict on the start of a range, and the address up to which it holds.
struct Piece {
    reason: Reason,
    end: u64,
}

fn judge_piece(gpu: &Gpu, rest: Span, space: &mut impl AddressSpace) -> Piece {
    if let Some(region) = space.memory_at(rest.begin) {
        return Piece {
            reason: judge(gpu, region.value, space),
            end: region.span.end,
        };
    }
    if !gpu.pageable {
        return Piece {
            reason: Reason::Ordinary,
            end: rest.end,
        };
    }
    let next_region = space.next_region(rest).filter(|next| *next > rest.begin);
    let end = next_region.unwrap_or(rest.end);
    let reason = if space.is_readable(Span::between(rest.begin, end)) {
        Reason::Pageable
    } else {
        Reason::Unreadable
    };
    Piece { reason, end }
}

fn judge(gpu: &Gpu, memory: Memory, space: &mut impl AddressSpace) -> Reason {
    match memory {
        Memory::Pinned { same_address: true } if gpu.unified_addressing => Reason::Pinned,
        Memory::Registered {
            same_address,
            read_only,
        } if gpu.pageable || (same_address && gpu.registered_at_host_address) => {
            if read_only {
                Reason::RegisteredReadOnly
            } else {
                Reason::Registered
            }
        }
        Memory::Pinned { .. } | Memory::Registered { .. } => Reason::OtherAddress,
        Memory::Managed(_) if !gpu.managed => Reason::ManagedUnsupported,
        Memory::Managed(Attachment::Host) if !gpu.concurrent_managed => Reason::AttachedToHost,
        Memory::Managed(Attachment::Stream) if !gpu.concurrent_managed => Reason::AttachedToStream,
        Memory::Managed(_) => Reason::Managed,
        Memory::Device { owner, .. } if owner == gpu.identity => Reason::OwnMemory,
        Memory::Device { context, .. } if space.has_peer_access(gpu.identity, context) => {
            Reason::PeerMemory
        }
        Memory::Device { .. } => Reason::OtherDevice,
        Memory::Pool { grants, .. } | Memory::Virtual(grants) if grants.include(gpu.identity) => {
            Reason::Granted
        }
        Memory::Pool { .. } | Memory::Virtual(_) => Reason::NotGranted,
        Memory::Shadow if gpu.pageable => Reason::AddressableShadow,
        Memory::Shadow => Reason::Shadow,
        Memory::Freed => Reason::Freed,
    }
}
