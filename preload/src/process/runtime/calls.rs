//! Our own calls into the OpenMP runtime.

use super::note_untraced;
use crate::base::arch::Caller;
use crate::base::linker::{self, Object};
use crate::base::memory;
use crate::process::trace;
use omplens_core::lineage::Lineage;
use omplens_core::llvm::Behaviour;
use omplens_core::map::{Entry, Flags};
use omplens_core::span::Span;
use omplens_core::trace as records;
use once_cell::race::OnceBox;

/// A symbol that every libomptarget has and that no tool wraps.
const SIGNATURE: &str = "__tgt_init_all_rtls";
const SUCCESS: i32 = 0;
const NULL: u64 = 0;
/// What `__kmpc_get_target_offload` gives for `OMP_TARGET_OFFLOAD=disabled`.
const POLICY_DISABLED: i32 = 0;

type Memcpy = extern "C" fn(
    to: u64,
    from: u64,
    size: u64,
    to_offset: u64,
    from_offset: u64,
    to_device: i32,
    from_device: i32,
) -> i32;

/// The beginning or end of a data directive.
type DataCall = extern "C" fn(
    location: u64,
    device: i64,
    count: i32,
    bases: *mut u64,
    begins: *const u64,
    sizes: *const i64,
    map_types: *const u64,
    names: u64,
    mappers: u64,
);

/// The one libomptarget of the process that is traced: the first that is met.
pub struct Runtime {
    pub behaviour: Behaviour,
    lineage: Lineage,
    code: Span,
    signature: u64,
    device_count: extern "C" fn() -> i32,
    default_device: extern "C" fn() -> i32,
    policy: Option<extern "C" fn() -> i32>,
    in_parallel: Option<extern "C" fn() -> i32>,
    allocate: extern "C" fn(size: u64, device: i32) -> u64,
    free: extern "C" fn(address: u64, device: i32),
    memcpy: Memcpy,
    mapped_pointer: Option<extern "C" fn(host: u64, device: i32) -> u64>,
    data_begin: DataCall,
    data_end: DataCall,
}

static TRACED: OnceBox<Runtime> = OnceBox::new();

impl Runtime {
    /// The traced runtime, if it is the one that this caller's calls go to.
    pub fn serving(caller: Caller) -> Option<&'static Self> {
        let signature = linker::definition(caller, SIGNATURE)?;
        match TRACED.get() {
            Some(traced) if traced.signature == signature => Some(traced),
            _ => Self::adopt(caller, signature),
        }
    }

    /// The same for a caller that is offloading, which must not go unnoticed.
    pub fn offloading(caller: Caller) -> Option<&'static Self> {
        let runtime = Self::serving(caller);
        if runtime.is_none() && linker::definition(caller, SIGNATURE).is_none() {
            note_untraced("calls to an offload runtime that is not LLVM's libomptarget");
        }
        runtime
    }

    #[cold]
    fn adopt(caller: Caller, signature: u64) -> Option<&'static Self> {
        // These are libomp's.
        let default_device = linker::definition(caller, "omp_get_default_device");
        let policy = linker::definition(caller, "__kmpc_get_target_offload");
        let in_parallel = linker::definition(caller, "omp_in_parallel");
        let mut soname = String::new();
        let opened = linker::with_object_at(signature, |object| {
            let name = object
                .tables()
                .soname()
                .unwrap_or(b"a library without a name");
            soname = String::from_utf8_lossy(name).into_owned();
            Self::open(&soname, object, default_device?, policy, in_parallel)
        });
        let Some(runtime) = opened.flatten() else {
            note_untraced(format!("calls to {soname}, which is not a known runtime"));
            return None;
        };
        let lineage = runtime.lineage;
        if TRACED.set(Box::new(runtime)).is_ok() {
            trace::write_lasting(records::Runtime {
                soname: soname.clone(),
                llvm: lineage.llvm.major(),
                untested: !lineage.is_release,
                vendor: lineage.vendor,
            });
        }
        let traced = TRACED.get().filter(|traced| traced.signature == signature);
        if traced.is_none() {
            note_untraced(format!(
                "calls to {soname}, a second offload runtime in this process"
            ));
        }
        traced
    }

    fn open(
        soname: &str,
        object: &Object,
        default_device: u64,
        policy: Option<u64>,
        in_parallel: Option<u64>,
    ) -> Option<Self> {
        let symbol = |name: &str| object.tables().symbol(name.as_bytes());
        let lineage = Lineage::of(soname, |name| symbol(name).is_some())?;
        // SAFETY: each field has the prototype that the function has in every known version.
        unsafe {
            Some(Self {
                behaviour: lineage.behaviour(),
                lineage,
                code: object.span(),
                signature: symbol(SIGNATURE)?,
                device_count: linker::function(symbol("omp_get_num_devices")?),
                default_device: linker::function(default_device),
                policy: policy.map(|address| linker::function(address)),
                in_parallel: in_parallel.map(|address| linker::function(address)),
                allocate: linker::function(symbol("omp_target_alloc")?),
                free: linker::function(symbol("omp_target_free")?),
                memcpy: linker::function(symbol("omp_target_memcpy")?),
                mapped_pointer: symbol("omp_get_mapped_ptr")
                    .map(|address| linker::function(address)),
                data_begin: linker::function(symbol("__tgt_target_data_begin_mapper")?),
                data_end: linker::function(symbol("__tgt_target_data_end_mapper")?),
            })
        }
    }

    /// If not, nothing of ours may be written to its devices.
    pub fn is_tested(&self) -> bool {
        self.lineage.is_release
    }

    /// Whether one of the runtime's own routines is calling another.
    pub fn is_itself(&self, caller: Caller) -> bool {
        self.code.contains(caller.address())
    }

    pub fn is_disabled(&self) -> bool {
        self.policy
            .is_some_and(|policy| policy() == POLICY_DISABLED)
    }

    /// Maps a byte of ours for a moment, to see whether the device gets a copy of it.
    pub fn maps_in_place(&self, device: i32) -> bool {
        static BYTE: u8 = 0;
        let host = &raw const BYTE as u64;
        let device = device.into();
        let mut found = host;
        let ask = Flags::RETURN_PARAM.0;
        (self.data_begin)(NULL, device, 1, &mut found, &host, &1, &ask, NULL, NULL);
        let is_in_place = found == host;
        (self.data_end)(NULL, device, 1, &mut found, &host, &1, &0, NULL, NULL);
        is_in_place
    }

    /// Has blocks allocated for these bytes of ours, and freed again.
    pub fn map_for_a_moment(&self, device: i32, base: u64, spans: &[Span]) {
        let mut bases = vec![base; spans.len()];
        let begins = Vec::from_iter(spans.iter().map(|it| it.begin));
        let sizes = Vec::from_iter(spans.iter().map(|it| it.len() as i64));
        let types = vec![Flags::NONE.0; spans.len()];
        for call in [self.data_begin, self.data_end] {
            let (device, count) = (device.into(), spans.len() as i32);
            let (bases, begins) = (bases.as_mut_ptr(), begins.as_ptr());
            call(
                NULL,
                device,
                count,
                bases,
                begins,
                sizes.as_ptr(),
                types.as_ptr(),
                NULL,
                NULL,
            );
        }
    }

    /// This is also the host's number.
    pub fn device_count(&self) -> i32 {
        (self.device_count)()
    }

    pub fn default_device(&self) -> i32 {
        (self.default_device)()
    }

    /// Calls `inspect` with the address of a byte of a device's memory.
    pub fn with_one_byte<T>(&self, device: i32, inspect: impl FnOnce(u64) -> T) -> T {
        let byte = (self.allocate)(1, device);
        let result = inspect(byte);
        (self.free)(byte, device);
        result
    }

    /// The device copy of a host range, if the runtime has all of it in one block.
    pub fn device_copy(&self, device: i32, host: Span) -> Option<DeviceCopy<'_>> {
        if host.is_empty() {
            return None;
        }
        let first = self.device_address(device, host.begin)?;
        let last = self.device_address(device, host.end - 1)?;
        (last == first + host.len() - 1).then_some(DeviceCopy {
            runtime: self,
            device,
            host,
            address: first,
        })
    }

    /// Whether this thread is one of several in a parallel region of the host.
    pub fn is_in_parallel(&self) -> bool {
        self.in_parallel.is_some_and(|ask| ask() != 0)
    }

    /// The device address of a mapped host address. No count changes.
    pub fn device_address(&self, device: i32, host: u64) -> Option<u64> {
        // RETURN_PARAM asks for the address, and being a member keeps the count.
        const LOOK_UP: u64 = Flags::RETURN_PARAM.0 | (u16::MAX as u64) << Entry::MEMBER_OF_SHIFT;
        if host == NULL {
            return None;
        }
        let mut found = host;
        if let Some(mapped_pointer) = self.mapped_pointer {
            found = mapped_pointer(host, device);
        } else {
            let device = device.into();
            (self.data_begin)(NULL, device, 1, &mut found, &host, &0, &LOOK_UP, NULL, NULL);
        }
        (found != NULL && found != host).then_some(found)
    }
}

/// Device memory that the runtime has just confirmed to be the copy of a host range.
pub struct DeviceCopy<'a> {
    runtime: &'a Runtime,
    device: i32,
    host: Span,
    address: u64,
}

impl DeviceCopy<'_> {
    pub fn read(&self) -> Option<Vec<u8>> {
        let size = self.host.len();
        let mut bytes = memory::buffer(size)?;
        let to = bytes.as_mut_ptr() as u64;
        let host = self.runtime.device_count();
        let status = (self.runtime.memcpy)(to, self.address, size, 0, 0, host, self.device);
        (status == SUCCESS).then_some(bytes)
    }

    /// Overwrites the copy of the host bytes from `begin`.
    pub fn write(&self, begin: u64, bytes: &[u8]) -> bool {
        let size = bytes.len() as u64;
        if !self.host.covers(Span::sized(begin, size)) {
            return false;
        }
        let to = self.address + (begin - self.host.begin);
        let from = bytes.as_ptr() as u64;
        let host = self.runtime.device_count();
        (self.runtime.memcpy)(to, from, size, 0, 0, self.device, host) == SUCCESS
    }
}

/// The number of parallel regions around this thread's code.
pub fn parallel_level() -> u32 {
    let Some(address) = linker::definition(Caller::NONE, "omp_get_level") else {
        return 0;
    };
    // SAFETY: that is its prototype.
    let level: extern "C" fn() -> i32 = unsafe { linker::function(address) };
    level().max(0) as u32
}
