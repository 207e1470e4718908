//! Asks the program's MPI library which bytes a buffer's datatype covers.

use super::marks;
use super::state::STATE;
use crate::base::arch::Caller;
use crate::base::{linker, memory};
use crate::process::device_memory::arena;
use omplens_core::effect::Effect;
use omplens_core::library::Call;
use omplens_core::library::mpi::{self, Buffer, Communicators, Persistent};
use omplens_core::span::Span;
use std::ffi::c_int;

const SUCCESS: c_int = 0;
/// MPICH's handle of `MPI_COMM_SELF`. Open MPI's is the address of a variable.
const MPICH_SELF: u64 = 0x4400_0001;

type AskNumber = extern "C" fn(handle: u64, answer: &mut c_int) -> c_int;
type AskExtent = extern "C" fn(datatype: u64, lower: &mut i64, extent: &mut i64) -> c_int;
type Unpack = extern "C" fn(
    *const u8,
    c_int,
    position: &mut c_int,
    out: u64,
    count: c_int,
    datatype: u64,
    communicator: u64,
) -> c_int;

struct Library;

impl Library {
    fn number(name: &'static str, handle: u64) -> Option<u64> {
        // SAFETY: callers name functions of this type.
        let ask: AskNumber = unsafe { linker::function(linker::definition(Caller::NONE, name)?) };
        let mut answer = 0;
        (ask(handle, &mut answer) == SUCCESS).then_some(())?;
        answer.try_into().ok()
    }

    /// A lower bound and a length.
    fn extent(name: &'static str, datatype: u64) -> Option<(i64, u64)> {
        // SAFETY: callers name functions of this type.
        let ask: AskExtent = unsafe { linker::function(linker::definition(Caller::NONE, name)?) };
        let (mut lower, mut extent) = (0, 0);
        (ask(datatype, &mut lower, &mut extent) == SUCCESS).then_some(())?;
        Some((lower, extent.try_into().ok()?))
    }

    /// The runs of bytes that a buffer has, or none if none of them can have a mark.
    fn runs(buffer: Buffer) -> Option<Vec<Span>> {
        // A GPU-aware MPI takes device addresses.
        if buffer.count == 0 || arena::holds(buffer.address) {
            return Some(Vec::new());
        }
        let size = Self::number("PMPI_Type_size", buffer.datatype)?.checked_mul(buffer.count)?;
        let (_, stride) = Self::extent("PMPI_Type_get_extent", buffer.datatype)?;
        let (lower, last) = Self::extent("PMPI_Type_get_true_extent", buffer.datatype)?;
        let length = stride.checked_mul(buffer.count - 1)?.checked_add(last)?;
        let whole = Span::sized(buffer.address.wrapping_add_signed(lower), length);
        if size == length {
            return Some(vec![whole]);
        }
        if !marks::any_has(whole, u64::MAX) {
            return Some(Vec::new());
        }

        // Unpacking shows where a derived type's bytes go.
        let mut packed = memory::buffer(size)?;
        packed.fill(u8::MAX);
        let mut unpacked = memory::buffer(length)?;
        let out = (unpacked.as_mut_ptr() as u64).wrapping_sub(lower as u64);
        let own = linker::definition(Caller::NONE, "ompi_mpi_comm_self").unwrap_or(MPICH_SELF);
        let is_known = own != MPICH_SELF || u32::try_from(buffer.datatype).is_ok();
        is_known.then_some(())?;
        // SAFETY: that function has this type.
        let unpack: Unpack =
            unsafe { linker::function(linker::definition(Caller::NONE, "PMPI_Unpack")?) };
        let status = unpack(
            packed.as_ptr(),
            size.try_into().ok()?,
            &mut 0,
            out,
            buffer.count.try_into().ok()?,
            buffer.datatype,
            own,
        );
        (status == SUCCESS).then_some(())?;
        let mut runs = Vec::new();
        let mut begin = whole.begin;
        for run in unpacked.chunk_by(|a, b| a == b) {
            if run[0] != 0 {
                runs.push(Span::sized(begin, run.len() as u64));
            }
            begin += run.len() as u64;
        }
        Some(runs)
    }
}

impl Communicators for Library {
    fn rank(&self, communicator: u64) -> Option<u64> {
        Self::number("PMPI_Comm_rank", communicator)
    }

    fn size(&self, communicator: u64) -> Option<u64> {
        Self::number("PMPI_Comm_size", communicator)
    }
}

/// `None` for a function that is not MPI's, or not known.
pub fn effects(name: &str, call: &Call) -> Option<Vec<Effect>> {
    let buffers = match mpi::persistent(name, call) {
        Some(Persistent::Made { request, buffer }) => {
            STATE.lock().requests.insert(request, buffer);
            Vec::new()
        }
        Some(Persistent::Started { first, count }) => started(first, count),
        None => mpi::buffers(name, call, &Library)?,
    };
    let mut effects = Vec::new();
    for buffer in buffers {
        for run in Library::runs(buffer)? {
            effects.push(Effect::new(buffer.operation, run.begin, run.len()));
        }
    }
    Some(effects)
}

fn started(first: u64, count: u64) -> Vec<Buffer> {
    let is_open_mpi = linker::definition(Caller::NONE, "ompi_mpi_comm_self").is_some();
    let handle_size = if is_open_mpi {
        size_of::<u64>()
    } else {
        size_of::<c_int>()
    };
    let handles = Span::sized(first, count * handle_size as u64);
    let state = STATE.lock();
    state
        .requests
        .range(handles.begin..handles.end)
        .filter_map(|(_, it)| *it)
        .collect()
}
