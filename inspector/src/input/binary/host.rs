//! What the host side of a binary would register with the runtime.

use super::image::Contents;
use crate::input::elf::Elf;
use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSymbol, ObjectSymbolTable, Relocation, RelocationTarget};
use omplens_core::llvm::Llvm;
use omplens_core::offload_entry::{self, OffloadEntry};
use omplens_core::span::Span;
use omplens_core::{POINTER_SIZE, container};
use std::collections::BTreeMap;
use std::ffi::CStr;

const PLAIN_ENTRIES: &str = "omp_offloading_entries";
const VERSIONED_ENTRIES: &str = "llvm_offload_entries";

pub struct Host<'a> {
    pub elf: &'a Elf,
    /// What the loader would store at each address.
    relocated: BTreeMap<u64, u64>,
}

pub struct Entry {
    pub kind: OffloadEntry,
    /// Empty for a `requires` entry.
    pub name: String,
}

/// A section as it is once it is loaded.
#[derive(Default)]
pub struct Words {
    span: Span,
    pub values: Vec<u64>,
}

impl<'a> Host<'a> {
    pub fn new(elf: &'a Elf) -> Self {
        let mut relocated = BTreeMap::new();
        for (address, relocation) in relocations(elf) {
            if !relocation.has_implicit_addend() {
                let base = symbol_of(elf, &relocation).map_or(0, |symbol| symbol.address());
                relocated.insert(address, base.wrapping_add_signed(relocation.addend()));
            }
        }
        Self { elf, relocated }
    }

    /// Where the loader would store the address of an imported function.
    pub fn slots_for(&self, function: &str) -> Vec<u64> {
        let mut slots = Vec::new();
        for (address, relocation) in relocations(self.elf) {
            if symbol_of(self.elf, &relocation).is_some_and(|it| it.name() == Ok(function)) {
                slots.push(address);
            }
        }
        slots
    }

    pub fn words(&self, name: &str) -> Result<Words> {
        let Some(section) = self.elf.section(name)? else {
            return Ok(Words::default());
        };
        let mut values = Vec::new();
        let mut address = section.address;
        for bytes in section.bytes.as_chunks().0 {
            let stored = u64::from_le_bytes(*bytes);
            values.push(*self.relocated.get(&address).unwrap_or(&stored));
            address = address.wrapping_add(POINTER_SIZE);
        }
        let span = Span::between(section.address, address);
        Ok(Words { span, values })
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for section in [PLAIN_ENTRIES, VERSIONED_ENTRIES] {
            let words = self.words(section)?.values;
            let table: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
            for kind in offload_entry::parse(&table) {
                let name = match kind.name_address() {
                    Some(address) => self.text_at(address).with_context(|| {
                        format!("a damaged ELF file: an entry of {section} has no name")
                    })?,
                    None => String::new(),
                };
                entries.push(Entry { kind, name });
            }
        }
        Ok(entries)
    }

    fn text_at(&self, address: u64) -> Option<String> {
        let text = CStr::from_bytes_until_nul(self.elf.at(address)?).ok()?;
        Some(text.to_string_lossy().into_owned())
    }

    pub fn images(&self) -> Result<Vec<Contents>> {
        let Some(section) = self.elf.section(".llvm.offloading")? else {
            return self.bare_images();
        };
        let mut rest = section.bytes;
        let mut images = Vec::new();
        // Containers are aligned, with zeros between them.
        while let Some(start) = rest.iter().position(|byte| *byte != 0) {
            let container = container::parse(&rest[start..]).with_context(|| {
                format!(
                    "a device image's container is damaged, or of a version after {}'s",
                    Llvm::NEWEST
                )
            })?;
            rest = &rest[start + container.size..];
            images.extend(container.images.into_iter().map(Contents::contained));
        }
        Ok(images)
    }

    /// LLVM 14 has no container. Its image descriptors end in the bounds of the entry table.
    fn bare_images(&self) -> Result<Vec<Contents>> {
        let table = self.words(PLAIN_ENTRIES)?.span;
        let mut images = Vec::new();
        if table.begin == 0 {
            return Ok(images);
        }
        for section in [".data.rel.ro", ".rodata"] {
            for descriptor in self.words(section)?.values.windows(4) {
                if let [begin, end, entries_begin, entries_end] = *descriptor
                    && Span::between(entries_begin, entries_end) == table
                    && let Some(image) = self.elf_in(Span::between(begin, end))
                {
                    images.push(Contents::bare(image));
                }
            }
        }
        let is_llvm_14 = super::release_linked(self.elf) == Some(Llvm::OLDEST);
        ensure!(
            table.is_empty() || !images.is_empty() || !is_llvm_14,
            "it has kernels, but its device images are damaged"
        );
        Ok(images)
    }

    fn elf_in(&self, span: Span) -> Option<&'static [u8]> {
        let bytes = self.elf.at(span.begin)?.get(..span.len() as usize)?;
        bytes.starts_with(&object::elf::ELFMAG).then_some(bytes)
    }
}

fn relocations(elf: &Elf) -> Vec<(u64, Relocation)> {
    let relocations = elf.file.dynamic_relocations();
    relocations.map(Iterator::collect).unwrap_or_default()
}

fn symbol_of<'a>(elf: &'a Elf, relocation: &Relocation) -> Option<object::Symbol<'static, 'a>> {
    let RelocationTarget::Symbol(index) = relocation.target() else {
        return None;
    };
    elf.file.dynamic_symbol_table()?.symbol_by_index(index).ok()
}
