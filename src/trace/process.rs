//! The process and what it has loaded.

use crate::is_default;
use crate::lineage::Lineage;
use crate::llvm::Llvm;
use crate::requires::Requirements;
use crate::span::Span;
use crate::vendor::Vendor;
use serde::{Deserialize, Serialize};

format_types! {
    /// The first record of a process.
    #[derive(Default)]
    pub struct Header {
        /// The major version of the format.
        pub format: u32,
        /// The version of omplens that wrote it.
        pub omplens: String,
        pub program: String,
        /// With `--arguments`: its command line, or the first 4 KiB of that.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub command: Vec<String>,
        pub host: String,
        pub pid: u32,
        pub rank: Option<u32>,
        /// The process that this one was forked from, whose mappings it inherited unseen.
        pub forked_from: Option<u32>,
        /// Microseconds since 1970. Every `at` counts nanoseconds from here.
        pub started: u64,
        pub deep: bool,
        /// `--sanitize` was asked for. `checked` records say where it works.
        #[serde(default, skip_serializing_if = "is_default")]
        pub sanitize: bool,
        /// It was made with `--skip host`.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub skips_host: bool,
        /// It was made with `--skip races`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub skips_races: bool,
    }

    /// An executable or shared library.
    pub struct Module {
        pub id: u32,
        pub path: String,
        pub build_id: Option<String>,
        /// When the file was last changed, in seconds since 1970; it stands in for a missing build id.
        pub modified: Option<i64>,
        /// What the loader added to the file's addresses.
        pub bias: u64,
        /// For a device image: where it is embedded, in the addresses of the file at `path`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub image: Option<Span>,
    }

    /// A return address, as the module's file numbers it.
    #[derive(Copy, Eq, Hash, Ord, PartialOrd)]
    pub struct Code {
        pub module: u32,
        pub address: u64,
    }

    /// The libomptarget whose calls follow.
    pub struct Runtime {
        pub soname: String,
        /// The release that it is, or is most like.
        pub llvm: u32,
        /// It is no release that omplens knows.
        #[serde(default, skip_serializing_if = "is_default")]
        pub untested: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        pub vendor: Option<Vendor>,
    }

    /// The runtime uses the host's memory in place, although no module asked for that.
    pub struct ZeroCopy {}

    /// Calls that were forwarded untouched and are missing from the trace.
    pub struct Untraced {
        pub reason: String,
    }

    /// The `requires` flags that a module registers.
    pub struct Requires {
        pub code: Code,
        pub flags: Requirements,
        /// The module has kernels but told the runtime nothing.
        pub implied: bool,
    }

    /// A `declare target` variable, which is mapped while its module is loaded.
    pub struct Global {
        pub module: u32,
        pub name: String,
        pub begin: u64,
        pub size: u64,
    }

    /// A module withdrew its device code.
    pub struct Unload {
        pub module: u32,
    }

    /// The number of offload devices from here on. With none, constructs make a dry run.
    #[derive(Copy)]
    pub struct Devices {
        pub count: i32,
        /// Offloading is turned off, which makes a dry run whatever the count.
        #[serde(default, skip_serializing_if = "is_default")]
        pub disabled: bool,
        /// In a dry run: the program can call `omp_get_num_devices`, and so take another path.
        #[serde(default, skip_serializing_if = "is_default")]
        pub is_asked_for: bool,
    }

    /// What an OpenMP device is. It precedes the device's first use.
    #[derive(Copy)]
    pub struct Device {
        pub number: i32,
        pub kind: DeviceKind,
        /// Its CUDA ordinal.
        pub ordinal: Option<i32>,
        /// Whether a CUDA device reaches ordinary host memory.
        pub pageable: Option<bool>,
    }

    #[derive(Copy)]
    #[serde(rename_all = "kebab-case")]
    pub enum DeviceKind {
        HostPlugin,
        Cuda,
        #[serde(other)]
        Other,
    }

    /// Something that limits the evidence, in words.
    pub struct Notice {
        pub text: String,
    }

    /// Recording stopped here.
    pub struct Dropped {
        pub reason: String,
    }

    /// The last record of a process that exited normally.
    pub struct End {
        pub at: u64,
        /// The number of records that were not written.
        pub dropped: u64,
    }
}

impl Runtime {
    /// `None` for a version that a later omplens knows.
    pub fn lineage(&self) -> Option<Lineage> {
        Some(Lineage {
            llvm: Llvm::new(self.llvm)?,
            vendor: self.vendor,
            is_release: !self.untested,
        })
    }
}

impl Devices {
    pub fn is_dry(self) -> bool {
        self.count == 0 || self.disabled
    }

    /// Whether a dry run takes this number for a GPU's. Without a device the host's is 0, and so is
    /// the default device's.
    pub fn is_imagined(self, number: i64) -> bool {
        let is_host = self.count > 0 && number == i64::from(self.count);
        self.is_dry() && number >= 0 && !is_host
    }
}
