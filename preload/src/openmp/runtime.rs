//! Our own calls into the OpenMP runtime.

use super::note_untraced;
use crate::arch::Caller;
use crate::{hook, linker, sys, trace};
use omplens_core::access::Reason;
use omplens_core::llvm::Llvm;
use omplens_core::span::Span;
use once_cell::race::OnceBox;

/// A symbol that every libomptarget has and that no tool wraps.
const SIGNATURE: &str = "__tgt_init_all_rtls";

type DataBegin = extern "C" fn(u64, i64, i32, &mut u64, &u64, &i64, &u64, u64, u64);

/// The one libomptarget of the process that is traced: the first of a known version.
pub struct Runtime {
    pub llvm: Llvm,
    signature: u64,
    pub device_count: extern "C" fn() -> i32,
    pub default_device: extern "C" fn() -> i32,
    pub allocate: extern "C" fn(u64, i32) -> u64,
    pub free: extern "C" fn(u64, i32),
    copy: extern "C" fn(u64, u64, u64, u64, u64, i32, i32) -> i32,
    mapped_pointer: Option<extern "C" fn(u64, i32) -> u64>,
    data_begin: DataBegin,
}

static TRACED: OnceBox<Runtime> = OnceBox::new();

impl Runtime {
    /// The traced runtime, if it is the one that this caller's calls go to.
    pub fn serving(caller: Caller) -> Option<&'static Self> {
        let signature = linker::definition(caller, SIGNATURE)?;
        if let Some(runtime) = TRACED
            .get()
            .filter(|runtime| runtime.signature == signature)
        {
            return Some(runtime);
        }
        let tables = linker::find_object(|object| {
            object.span().contains(signature).then(|| object.tables())
        })?;
        let soname = tables.soname().unwrap_or_default();
        let Some(runtime) =
            Llvm::from_soname(&soname).and_then(|llvm| Self::open(caller, llvm, tables))
        else {
            note_untraced(format!("calls to {soname}, which is not a known runtime"));
            return None;
        };
        let llvm = runtime.llvm.major();
        if TRACED.set(Box::new(runtime)).is_ok() {
            trace::with(|recorder| {
                recorder.write_lasting(omplens_core::trace::Runtime {
                    soname: soname.clone(),
                    llvm,
                })
            });
        }
        let traced = TRACED
            .get()
            .filter(|runtime| runtime.signature == signature);
        if traced.is_none() {
            note_untraced(format!(
                "calls to {soname}, a second offload runtime in this process"
            ));
        }
        traced
    }

    fn open(caller: Caller, llvm: Llvm, tables: linker::elf::Tables) -> Option<Self> {
        let symbol = |name: &str| tables.symbol(name.as_bytes());
        // SAFETY: each field has the prototype that the function has in every known version.
        unsafe {
            Some(Self {
                llvm,
                signature: symbol(SIGNATURE)?,
                device_count: hook::function(symbol("omp_get_num_devices")?),
                default_device: hook::function(linker::definition(
                    caller,
                    "omp_get_default_device",
                )?),
                allocate: hook::function(symbol("omp_target_alloc")?),
                free: hook::function(symbol("omp_target_free")?),
                copy: hook::function(symbol("omp_target_memcpy")?),
                mapped_pointer: symbol("omp_get_mapped_ptr").map(|address| hook::function(address)),
                data_begin: hook::function(symbol("__tgt_target_data_begin_mapper")?),
            })
        }
    }

    pub fn read_device(&self, device: i32, address: u64, length: u64) -> Option<Vec<u8>> {
        let (mut bytes, host) = (sys::buffer(length as usize)?, (self.device_count)());
        (length > 0
            && (self.copy)(
                bytes.as_mut_ptr() as u64,
                address,
                length,
                0,
                0,
                host,
                device,
            ) == 0)
            .then_some(bytes)
    }

    pub fn write_device(&self, device: i32, address: u64, bytes: &[u8]) -> bool {
        (self.copy)(
            address,
            bytes.as_ptr() as u64,
            bytes.len() as u64,
            0,
            0,
            device,
            (self.device_count)(),
        ) == 0
    }

    /// The device address of a mapped host address. No count changes.
    pub fn device_address(&self, device: i32, host: u64) -> Option<u64> {
        // RETURN_PARAM asks for the address, and MEMBER_OF keeps the count.
        const LOOK_UP: u64 = 0xffff_0000_0000_0040;
        let mut found = host;
        match self.mapped_pointer {
            _ if host == 0 => {}
            Some(mapped_pointer) => found = mapped_pointer(host, device),
            None => (self.data_begin)(0, device.into(), 1, &mut found, &host, &0, &LOOK_UP, 0, 0),
        }
        (found != 0 && found != host).then_some(found)
    }
}

/// An OpenMP runtime that is not traced, such as GCC's libgomp.
pub struct ForeignRuntime {
    device_count: extern "C" fn() -> i32,
}

impl ForeignRuntime {
    pub fn serving(caller: Caller) -> Option<Self> {
        let address = linker::definition(caller, "omp_get_num_devices")?;
        if linker::definition(caller, "GOMP_target_ext").is_some() {
            note_untraced("the mappings of GCC's libgomp".into());
        }
        // SAFETY: the standard gives the routine this prototype.
        Some(Self {
            device_count: unsafe { hook::function(address) },
        })
    }

    pub fn answer(&self, caller: Caller, span: Span, device: i32) -> Reason {
        match (self.device_count)() {
            count if device == count => Reason::Host,
            // The runtime would abort.
            count if !(0..count).contains(&device) => Reason::NoSuchDevice,
            _ => Self::own_answer(caller, span, device),
        }
    }

    /// What the runtime's own `omp_target_is_accessible` says about an existing device.
    pub fn own_answer(caller: Caller, span: Span, device: i32) -> Reason {
        let Some(address) = linker::definition(caller, "omp_target_is_accessible") else {
            return Reason::RuntimeCannotSay;
        };
        // SAFETY: the standard gives the routine this prototype.
        let routine: extern "C" fn(u64, u64, i32) -> i32 = unsafe { hook::function(address) };
        if routine(span.begin, span.len(), device) != 0 {
            Reason::RuntimeSaidYes
        } else {
            Reason::RuntimeSaidNo
        }
    }
}
