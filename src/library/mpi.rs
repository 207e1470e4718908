//! Which buffers MPI's functions read and write. Its Fortran bindings call these.
//!
//! A nonblocking call counts when it is made: the program may not touch the buffer from then on.

use super::call::Call;
use crate::POINTER_SIZE;
use crate::trace::Operation::{self, Read, Update, Write};

/// MPICH's and Open MPI's.
const IN_PLACE: [u64; 2] = [u64::MAX, 1];

/// A handle is a number or a pointer, and is only ever handed back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Buffer {
    pub operation: Operation,
    pub address: u64,
    pub count: u64,
    pub datatype: u64,
}

/// What only the library can say.
pub trait Communicators {
    fn rank(&self, communicator: u64) -> Option<u64>;
    fn size(&self, communicator: u64) -> Option<u64>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    /// A buffer, its count and its type, from this argument on.
    Plain(Operation, usize),
    /// A buffer, its count, its type and the other rank.
    Send,
    Exchange,
    Broadcast,
    /// To the root, or to all.
    Reduction {
        has_root: bool,
    },
    Gather {
        has_root: bool,
    },
    Scatter,
    AllToAll,
    /// Only what each rank sends is known.
    GatherVarying,
}

/// Its name without the profiling prefix and the suffix for large counts, and whether it has that.
fn plain_name(name: &str) -> Option<(&str, bool)> {
    let name = name.strip_prefix("PMPI_").or(name.strip_prefix("MPI_"))?;
    Some(
        name.strip_suffix("_c")
            .map_or((name, false), |it| (it, true)),
    )
}

fn shape(name: &str) -> Option<Shape> {
    Some(match name {
        "Send" | "Ssend" | "Bsend" | "Rsend" | "Isend" | "Issend" | "Ibsend" | "Irsend" | "Put"
        | "Rput" | "Accumulate" => Shape::Send,
        "Pack" => Shape::Plain(Read, 0),
        "Recv" | "Irecv" | "Mrecv" | "Imrecv" | "Get" | "Rget" => Shape::Plain(Write, 0),
        "Sendrecv_replace" | "Isendrecv_replace" => Shape::Plain(Update, 0),
        "Unpack" => Shape::Plain(Write, 3),
        "File_write" | "File_write_all" | "File_iwrite" => Shape::Plain(Read, 1),
        "File_write_at" | "File_write_at_all" | "File_iwrite_at" => Shape::Plain(Read, 2),
        "File_read" | "File_read_all" | "File_iread" => Shape::Plain(Write, 1),
        "File_read_at" | "File_read_at_all" | "File_iread_at" => Shape::Plain(Write, 2),
        "Sendrecv" | "Isendrecv" => Shape::Exchange,
        "Bcast" | "Ibcast" => Shape::Broadcast,
        "Reduce" | "Ireduce" => Shape::Reduction { has_root: true },
        "Allreduce" | "Iallreduce" | "Scan" | "Iscan" | "Exscan" | "Iexscan" => {
            Shape::Reduction { has_root: false }
        }
        "Gather" | "Igather" => Shape::Gather { has_root: true },
        "Allgather" | "Iallgather" => Shape::Gather { has_root: false },
        "Scatter" | "Iscatter" => Shape::Scatter,
        "Alltoall" | "Ialltoall" => Shape::AllToAll,
        "Gatherv" | "Igatherv" | "Allgatherv" | "Iallgatherv" => Shape::GatherVarying,
        _ => return None,
    })
}

pub fn has_buffers(name: &str) -> bool {
    plain_name(name).is_some_and(|(name, _)| shape(name).is_some() || is_persistent(name))
}

/// Whether its buffers are touched at some time after the call.
pub fn is_nonblocking(name: &str) -> bool {
    plain_name(name).is_some_and(|(name, _)| name.starts_with('I') || is_persistent(name))
}

fn is_persistent(name: &str) -> bool {
    matches!(
        name,
        "Send_init"
            | "Ssend_init"
            | "Bsend_init"
            | "Rsend_init"
            | "Recv_init"
            | "Start"
            | "Startall"
    )
}

/// A step in the life of a persistent request, which is known by the address of its handle.
#[derive(Debug, PartialEq)]
pub enum Persistent {
    Made {
        request: u64,
        buffer: Option<Buffer>,
    },
    /// So many from this address on.
    Started { first: u64, count: u64 },
}

struct Arguments<'a> {
    call: &'a Call<'a>,
    has_large_counts: bool,
}

impl Arguments<'_> {
    fn at(&self, position: usize) -> Option<u64> {
        let arguments = self.call.arguments;
        match position.checked_sub(arguments.registers.len()) {
            None => Some(arguments.registers[position]),
            Some(on_stack) => self
                .call
                .word(arguments.stack + on_stack as u64 * POINTER_SIZE),
        }
    }

    fn number(&self, position: usize) -> Option<u64> {
        u64::try_from(self.at(position)? as i32).ok()
    }

    /// Nothing is sent to `MPI_PROC_NULL`, which is negative.
    fn sent(&self) -> Option<Buffer> {
        self.number(3)?;
        self.buffer(Read, 0, 1)
    }

    /// The count at `count` is followed by the type.
    fn buffer(&self, operation: Operation, address: usize, count: usize) -> Option<Buffer> {
        Some(Buffer {
            operation,
            address: self.at(address)?,
            count: if self.has_large_counts {
                self.at(count)?
            } else {
                self.number(count)?
            },
            datatype: self.at(count + 1)?,
        })
    }
}

pub fn persistent(name: &str, call: &Call) -> Option<Persistent> {
    let (name, has_large_counts) = plain_name(name).filter(|(it, _)| is_persistent(it))?;
    let arguments = Arguments {
        call,
        has_large_counts,
    };
    Some(match name {
        "Start" => Persistent::Started {
            first: arguments.at(0)?,
            count: 1,
        },
        "Startall" => Persistent::Started {
            first: arguments.at(1)?,
            count: arguments.number(0)?,
        },
        _ => Persistent::Made {
            request: arguments.at(6)?,
            buffer: if name == "Recv_init" {
                arguments.buffer(Write, 0, 1)
            } else {
                arguments.sent()
            },
        },
    })
}

/// Reads come first. `None` for a function that is not known.
pub fn buffers(name: &str, call: &Call, library: &dyn Communicators) -> Option<Vec<Buffer>> {
    let (name, has_large_counts) = plain_name(name)?;
    let it = Arguments {
        call,
        has_large_counts,
    };
    let is_root = |root: usize| Some(library.rank(it.at(root + 1)?)? == it.number(root)?);
    let for_each_rank = |buffer: Buffer, communicator: usize| {
        let count = buffer
            .count
            .saturating_mul(library.size(it.at(communicator)?)?);
        Some(Buffer { count, ..buffer })
    };
    let is_in_place = |position| it.at(position).is_some_and(|it| IN_PLACE.contains(&it));
    let mut buffers = Vec::new();
    match shape(name)? {
        Shape::Plain(operation, first) => buffers.push(it.buffer(operation, first, first + 1)?),
        Shape::Send => buffers.extend(it.sent()),
        Shape::Exchange => buffers.extend(it.sent().into_iter().chain(it.buffer(Write, 5, 6))),
        Shape::Broadcast => {
            buffers.push(it.buffer(if is_root(3)? { Read } else { Write }, 0, 1)?)
        }
        Shape::Reduction { .. } if is_in_place(0) => buffers.push(it.buffer(Update, 1, 2)?),
        Shape::Reduction { has_root } => {
            buffers.push(it.buffer(Read, 0, 2)?);
            if !has_root || is_root(5)? {
                buffers.push(it.buffer(Write, 1, 2)?);
            }
        }
        Shape::Gather { has_root } => {
            if !is_in_place(0) {
                buffers.push(it.buffer(Read, 0, 1)?);
            }
            if !has_root || is_root(6)? {
                buffers.push(for_each_rank(
                    it.buffer(Write, 3, 4)?,
                    if has_root { 7 } else { 6 },
                )?);
            }
        }
        Shape::Scatter => {
            if is_root(6)? {
                buffers.push(for_each_rank(it.buffer(Read, 0, 1)?, 7)?);
            }
            if !is_in_place(3) {
                buffers.push(it.buffer(Write, 3, 4)?);
            }
        }
        Shape::AllToAll if is_in_place(0) => {
            buffers.push(for_each_rank(it.buffer(Update, 3, 4)?, 6)?)
        }
        Shape::AllToAll => {
            buffers.push(for_each_rank(it.buffer(Read, 0, 1)?, 6)?);
            buffers.push(for_each_rank(it.buffer(Write, 3, 4)?, 6)?);
        }
        Shape::GatherVarying if is_in_place(0) => {}
        Shape::GatherVarying => buffers.push(it.buffer(Read, 0, 1)?),
    }
    Some(buffers)
}
