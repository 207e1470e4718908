//! Facts inside a device image.

use object::elf::{self, Machine};
use object::read::elf::{ElfFile64, FileHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind,
};
use omplens_core::container::{self, ImageKind};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

const ASSUMPTIONS: [&str; 4] = [
    "teams_oversubscription",
    "threads_oversubscription",
    "no_thread_state",
    "no_nested_parallelism",
];
/// The functions of the device runtime start with one of these.
const RUNTIME_PREFIXES: [&str; 4] = ["__kmpc_", "omp_", "_ZN4ompx", "_ZN4_OMP"];

/// Where a kernel's environment has its execution mode.
const MODE_IN_ENVIRONMENT: usize = 2;
const MODE_BARE: u8 = 0;
const MODE_GENERIC: u8 = 1;
const MODE_SPMD: u8 = 2;
const MODE_GENERIC_SPMD: u8 = 3;
const MODE_SPMD_NO_LOOP: u8 = 6;

#[derive(Serialize)]
pub struct Image {
    pub triple: Option<String>,
    pub architecture: Option<String>,
    pub kind: &'static str,
    pub size: u64,
    /// Optimisation can reset these settings to 0 or remove them, so only a set one is known.
    pub debug_kind: Option<u32>,
    pub assumptions: BTreeMap<&'static str, Option<bool>>,
}

pub struct Contents {
    image: container::Image<'static>,
    elf: Option<ElfFile64<'static, LittleEndian>>,
    symbols: HashMap<&'static str, Definition>,
}

struct Definition {
    section: SectionIndex,
    address: u64,
}

impl Contents {
    pub fn bare(bytes: &'static [u8]) -> Self {
        Self::contained(container::Image {
            kind: ImageKind::Unknown,
            bytes,
            triple: None,
            arch: None,
        })
    }

    pub fn contained(image: container::Image<'static>) -> Self {
        let elf = ElfFile64::parse(image.bytes).ok();
        Self {
            image,
            symbols: elf.as_ref().map(definitions).unwrap_or_default(),
            elf,
        }
    }

    pub fn describe(&self) -> Image {
        let mut assumptions = BTreeMap::new();
        for name in ASSUMPTIONS {
            let is_set = self.setting(&format!("assume_{name}")).is_some();
            assumptions.insert(name, is_set.then_some(true));
        }
        let triple = stated(self.image.triple).or(self.processor());
        Image {
            triple: triple.map(String::from),
            architecture: stated(self.image.arch).map(String::from),
            kind: self.kind(),
            size: self.image.bytes.len() as u64,
            debug_kind: self.setting("debug_kind"),
            assumptions,
        }
    }

    fn machine(&self) -> Option<Machine> {
        Some(self.elf.as_ref()?.elf_header().e_machine(LittleEndian))
    }

    fn is_cubin(&self) -> bool {
        self.machine() == Some(elf::EM_CUDA) || self.image.kind == ImageKind::Cubin
    }

    fn kind(&self) -> &'static str {
        match self.image.kind {
            _ if self.is_cubin() => "cubin",
            _ if self.elf.is_some() => "ELF object",
            ImageKind::Bitcode => "LLVM bitcode",
            ImageKind::Fatbinary => "fatbinary",
            ImageKind::Ptx => "PTX",
            ImageKind::SpirV => "SPIR-V",
            _ => "unknown kind",
        }
    }

    /// Without a container, the image's header tells only this much of its triple.
    fn processor(&self) -> Option<&'static str> {
        match self.machine()? {
            elf::EM_X86_64 => Some("x86_64"),
            elf::EM_AARCH64 => Some("aarch64"),
            elf::EM_CUDA => Some("nvptx64"),
            elf::EM_AMDGPU => Some("amdgcn"),
            _ => None,
        }
    }

    /// The initial bytes of a variable, unless they are all zero and so not in the file.
    fn value(&self, name: &str) -> Option<&'static [u8]> {
        let symbol = self.symbols.get(name)?;
        let section = self.elf.as_ref()?.section_by_index(symbol.section).ok()?;
        let offset = symbol.address.checked_sub(section.address())?;
        section.data().ok()?.get(offset as usize..)
    }

    fn setting(&self, name: &str) -> Option<u32> {
        let bytes = self.value(&format!("__omp_rtl_{name}"))?;
        let value = u32::from_le_bytes(*bytes.first_chunk()?);
        (value != 0).then_some(value)
    }

    pub fn mode(&self, kernel: &str) -> Option<&'static str> {
        let mode = match self.value(&format!("{kernel}_kernel_environment")) {
            Some(environment) => environment.get(MODE_IN_ENVIRONMENT)?,
            None => self.value(&format!("{kernel}_exec_mode"))?.first()?,
        };
        match *mode {
            MODE_BARE => Some("bare"),
            MODE_GENERIC => Some("generic"),
            MODE_SPMD | MODE_SPMD_NO_LOOP => Some("SPMD"),
            MODE_GENERIC_SPMD => Some("generic made SPMD"),
            _ => None,
        }
    }

    /// Follows calls through the program's own functions. The device runtime has uses of its own,
    /// which do not count.
    pub fn calls_alloc_shared(&self, kernel: &str) -> bool {
        if !self.is_cubin() {
            return false;
        }
        let mut waiting = vec![kernel];
        let mut seen = HashSet::new();
        while let Some(function) = waiting.pop() {
            for callee in self.callees(function).unwrap_or_default() {
                if callee == "__kmpc_alloc_shared" {
                    return true;
                }
                let is_runtime = RUNTIME_PREFIXES.iter().any(|it| callee.starts_with(it));
                if !is_runtime && seen.insert(callee) {
                    waiting.push(callee);
                }
            }
        }
        false
    }

    /// In a cubin, each function has a section, and each call a relocation.
    fn callees(&self, function: &str) -> Option<Vec<&'static str>> {
        let elf = self.elf.as_ref()?;
        let section = elf
            .section_by_index(self.symbols.get(function)?.section)
            .ok()?;
        if section.kind() != SectionKind::Text {
            return None;
        }
        let mut callees = Vec::new();
        for (_, relocation) in section.relocations() {
            if let RelocationTarget::Symbol(index) = relocation.target()
                && let Ok(symbol) = elf.symbol_by_index(index)
                && let Ok(name) = symbol.name()
            {
                callees.push(name);
            }
        }
        Some(callees)
    }
}

fn definitions(elf: &ElfFile64<'static, LittleEndian>) -> HashMap<&'static str, Definition> {
    let mut found = HashMap::new();
    for symbol in elf.symbols().chain(elf.dynamic_symbols()) {
        if let Ok(name) = symbol.name()
            && let Some(section) = symbol.section_index()
        {
            let address = symbol.address();
            found.insert(name, Definition { section, address });
        }
    }
    found
}

fn stated(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !matches!(*text, "" | "generic"))
}
