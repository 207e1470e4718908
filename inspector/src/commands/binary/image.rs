//! Facts inside a device image.

use object::read::elf::{ElfFile64, FileHeader};
use object::{
    LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind,
};
use omplens_core::container::Container;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

const ASSUMPTIONS: [&str; 4] = [
    "teams_oversubscription",
    "threads_oversubscription",
    "no_thread_state",
    "no_nested_parallelism",
];

#[derive(Serialize)]
pub struct Image {
    pub triple: Option<String>,
    pub architecture: Option<String>,
    pub kind: &'static str,
    pub size: u64,
    /// Optimisation can reset these settings to 0 or remove them, so only a set one is known.
    debug_kind: Option<u32>,
    assumptions: BTreeMap<&'static str, Option<bool>>,
}

impl Image {
    pub fn settings(&self) -> String {
        let assumed = self
            .assumptions
            .iter()
            .filter(|(_, set)| set.is_some())
            .map(|(name, _)| format!("assumes {}", name.replace('_', " ")));
        let set: Vec<String> = self
            .debug_kind
            .map(|kind| format!("debug kind {kind}"))
            .into_iter()
            .chain(assumed)
            .collect();
        match set.is_empty() {
            true => "debug kind and assumptions unknown".into(),
            false => set.join(", ") + "; the rest is off or unknown",
        }
    }
}

pub struct Parsed {
    pub image: Image,
    elf: Option<ElfFile64<'static, LittleEndian>>,
    /// Each defined symbol's section, and its address.
    symbols: HashMap<&'static str, (SectionIndex, u64)>,
}

impl Parsed {
    pub fn new(bytes: &'static [u8], container: Option<&Container>) -> Self {
        let elf = ElfFile64::<LittleEndian>::parse(bytes).ok();
        let machine = elf
            .as_ref()
            .map(|elf| elf.elf_header().e_machine(LittleEndian).0);
        let kind = match (machine, container.map(|container| container.image_kind)) {
            (Some(190), _) | (_, Some(3)) => "cubin",
            (Some(_), _) => "ELF object",
            (_, Some(2)) => "LLVM bitcode",
            (_, Some(4)) => "fatbinary",
            (_, Some(5)) => "PTX",
            (_, Some(6)) => "SPIR-V",
            _ => "unknown kind",
        };
        // Without a container, the image's header tells only the processor.
        let processor = machine.and_then(|machine| {
            [
                (62, "x86_64"),
                (183, "aarch64"),
                (190, "nvptx64"),
                (224, "amdgcn"),
            ]
            .into_iter()
            .find(|it| it.0 == machine)
        });
        let stated = |text: Option<&str>| {
            text.filter(|text| !matches!(*text, "" | "generic"))
                .map(String::from)
        };
        let defined = elf
            .iter()
            .flat_map(|elf| elf.symbols().chain(elf.dynamic_symbols()));
        let symbols = defined
            .filter_map(|symbol| {
                Some((
                    symbol.name().ok()?,
                    (symbol.section_index()?, symbol.address()),
                ))
            })
            .collect();
        let image = Image {
            triple: stated(container.and_then(|it| it.triple))
                .or(processor.map(|(_, name)| name.into())),
            architecture: stated(container.and_then(|it| it.arch)),
            kind,
            size: bytes.len() as u64,
            debug_kind: None,
            assumptions: BTreeMap::new(),
        };
        let mut parsed = Self {
            image,
            elf,
            symbols,
        };
        parsed.image.debug_kind = parsed.setting("debug_kind");
        parsed.image.assumptions = ASSUMPTIONS
            .map(|name| {
                (
                    name,
                    parsed.setting(&format!("assume_{name}")).map(|_| true),
                )
            })
            .into();
        parsed
    }

    /// The initial bytes of a variable, unless they are all zero and so not in the file.
    fn value(&self, name: &str) -> Option<&'static [u8]> {
        let (section, address) = *self.symbols.get(name)?;
        let section = self
            .elf
            .as_ref()?
            .section_by_index(section)
            .ok()
            .filter(|section| section.kind() != SectionKind::UninitializedData)?;
        section
            .data()
            .ok()?
            .get(address.checked_sub(section.address())? as usize..)
    }

    fn setting(&self, name: &str) -> Option<u32> {
        Some(u32::from_le_bytes(
            *self.value(&format!("__omp_rtl_{name}"))?.first_chunk()?,
        ))
        .filter(|value| *value != 0)
    }

    pub fn mode(&self, kernel: &str) -> Option<&'static str> {
        let in_environment = self
            .value(&format!("{kernel}_kernel_environment"))
            .and_then(|environment| environment.get(2));
        match in_environment.or_else(|| self.value(&format!("{kernel}_exec_mode"))?.first())? {
            0 => Some("bare"),
            1 => Some("generic"),
            2 | 6 => Some("SPMD"),
            3 => Some("generic made SPMD"),
            _ => None,
        }
    }

    /// Follows calls through the program's own functions. In a cubin, each function has a section,
    /// and each call a relocation. The device runtime has uses of its own, which do not count.
    pub fn calls_alloc_shared(&self, kernel: &str) -> bool {
        let Some(elf) = self.elf.as_ref().filter(|_| self.image.kind == "cubin") else {
            return false;
        };
        let (mut waiting, mut seen) = (vec![kernel], HashSet::new());
        while let Some(function) = waiting.pop() {
            let section = self
                .symbols
                .get(function)
                .and_then(|(section, _)| elf.section_by_index(*section).ok());
            for (_, relocation) in section
                .iter()
                .filter(|section| section.kind() == SectionKind::Text)
                .flat_map(ObjectSection::relocations)
            {
                let RelocationTarget::Symbol(index) = relocation.target() else {
                    continue;
                };
                match elf.symbol_by_index(index).and_then(|symbol| symbol.name()) {
                    Ok("__kmpc_alloc_shared") => return true,
                    Ok(name)
                        if !["__kmpc_", "omp_", "_ZN4ompx", "_ZN4_OMP"]
                            .iter()
                            .any(|it| name.starts_with(it))
                            && seen.insert(name) =>
                    {
                        waiting.push(name)
                    }
                    _ => {}
                }
            }
        }
        false
    }
}
