//! What the host side of a binary would register with the runtime.

use super::image::Parsed;
use crate::debuginfo::Elf;
use anyhow::{Context, Result, ensure};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};
use omplens_core::container;
use omplens_core::offload_entry::{self, OffloadEntry};
use omplens_core::requires::Requirements;
use std::collections::BTreeMap;

const ENTRY_SECTIONS: [&str; 2] = ["omp_offloading_entries", "llvm_offload_entries"];
const REGISTER_REQUIRES: &str = "__tgt_register_requires";

pub struct Host<'a> {
    elf: &'a Elf,
    /// What the loader would store at each address.
    relocated: BTreeMap<u64, u64>,
    /// Where it would store the address of `__tgt_register_requires`.
    requires_slots: Vec<u64>,
}

impl<'a> Host<'a> {
    pub fn new(elf: &'a Elf) -> Self {
        let (mut relocated, mut requires_slots, symbols) =
            (BTreeMap::new(), Vec::new(), elf.file.dynamic_symbol_table());
        for (address, relocation) in elf.file.dynamic_relocations().into_iter().flatten() {
            let symbol = match relocation.target() {
                RelocationTarget::Symbol(index) => symbols
                    .as_ref()
                    .and_then(|table| table.symbol_by_index(index).ok()),
                _ => None,
            };
            requires_slots.extend(
                symbol
                    .as_ref()
                    .filter(|symbol| symbol.name() == Ok(REGISTER_REQUIRES))
                    .map(|_| address),
            );
            if !relocation.has_implicit_addend() {
                relocated.insert(
                    address,
                    symbol
                        .map_or(0, |symbol| symbol.address())
                        .wrapping_add(relocation.addend() as u64),
                );
            }
        }
        Self {
            elf,
            relocated,
            requires_slots,
        }
    }

    /// The file's bytes from an address to the end of its section.
    fn at(&self, address: u64) -> Option<&'static [u8]> {
        let mut loaded = self
            .elf
            .file
            .sections()
            .filter(|section| section.address() != 0);
        loaded.find_map(|section| {
            section
                .data()
                .ok()?
                .get(address.checked_sub(section.address())? as usize..)
                .filter(|rest| !rest.is_empty())
        })
    }

    /// A section's address, and its words as they are once it is loaded.
    fn words(&self, name: &str) -> Result<(u64, Vec<u64>)> {
        let Some(section) = self.elf.file.section_by_name(name) else {
            return Ok((0, Vec::new()));
        };
        let data = section
            .data()
            .ok()
            .with_context(|| format!("a damaged ELF file: {name} lies outside it"))?;
        let word = |(index, bytes): (usize, &[u8; 8])| {
            self.relocated
                .get(&section.address().wrapping_add(8 * index as u64))
                .copied()
                .unwrap_or(u64::from_le_bytes(*bytes))
        };
        Ok((
            section.address(),
            data.as_chunks().0.iter().enumerate().map(word).collect(),
        ))
    }

    pub fn entries(&self) -> Result<Vec<(OffloadEntry, String)>> {
        let mut entries = Vec::new();
        for section in ENTRY_SECTIONS {
            let table: Vec<u8> = self
                .words(section)?
                .1
                .into_iter()
                .flat_map(u64::to_le_bytes)
                .collect();
            for entry in offload_entry::parse(&table) {
                let name = match entry {
                    OffloadEntry::Kernel { name, .. } | OffloadEntry::Global { name, .. } => {
                        let text = self
                            .at(name)
                            .and_then(|bytes| std::ffi::CStr::from_bytes_until_nul(bytes).ok());
                        text.with_context(|| {
                            format!("a damaged ELF file: an entry of {section} has no name")
                        })?
                        .to_string_lossy()
                        .into()
                    }
                    OffloadEntry::Requires(_) => String::new(),
                };
                entries.push((entry, name));
            }
        }
        Ok(entries)
    }

    pub fn images(&self) -> Result<Vec<Parsed>> {
        let Some(section) = self.elf.file.section_by_name(".llvm.offloading") else {
            return self.bare_images();
        };
        let (mut rest, mut images) = (
            section
                .data()
                .ok()
                .context("a damaged ELF file: .llvm.offloading lies outside it")?,
            Vec::new(),
        );
        // Containers are aligned, with zeros between them.
        while let Some(start) = rest.iter().position(|byte| *byte != 0) {
            let container = container::parse(&rest[start..]).context(
                "a device image's container is damaged, or of a version after LLVM 22's",
            )?;
            rest = &rest[start + container.size..];
            images.push(Parsed::new(container.image, Some(&container)));
        }
        Ok(images)
    }

    /// LLVM 14 has no container. Its image descriptors end in the bounds of the entry table.
    fn bare_images(&self) -> Result<Vec<Parsed>> {
        let (table, entries) = self.words(ENTRY_SECTIONS[0])?;
        let (bounds, mut images) = (
            [table, table.wrapping_add(8 * entries.len() as u64)],
            Vec::new(),
        );
        for section in [".data.rel.ro", ".rodata"]
            .into_iter()
            .filter(|_| table != 0)
        {
            for descriptor in self
                .words(section)?
                .1
                .windows(4)
                .filter(|words| words[2..] == bounds)
            {
                let image = self.at(descriptor[0]).and_then(|bytes| {
                    bytes.get(..descriptor[1].checked_sub(descriptor[0])? as usize)
                });
                images.extend(
                    image
                        .filter(|image| image.starts_with(b"\x7fELF"))
                        .map(|image| Parsed::new(image, None)),
                );
            }
        }
        ensure!(
            entries.is_empty()
                || !images.is_empty()
                || self
                    .elf
                    .needed()
                    .iter()
                    .all(|name| name != "libomptarget.so"),
            "it has kernels, but its device images are damaged"
        );
        Ok(images)
    }

    /// Up to LLVM 18 a constructor passes the flags. `None` if the file has that call in a form that is not understood.
    pub fn required_by_calls(&self) -> Option<Vec<Requirements>> {
        let constructors = self.words(".init_array").ok()?.1;
        let is_x86 = self.elf.file.architecture() == Architecture::X86_64;
        let flags: Vec<_> = constructors
            .into_iter()
            .filter(|_| is_x86)
            .filter_map(|address| self.flags_passed_by(address))
            .collect();
        (self.requires_slots.is_empty() || !flags.is_empty()).then_some(flags)
    }

    /// Looks for `mov edi, FLAGS` before a call of, or jump to, `__tgt_register_requires`.
    fn flags_passed_by(&self, function: u64) -> Option<Requirements> {
        const LONGEST_PROLOGUE: u64 = 24;
        (0..LONGEST_PROLOGUE).find_map(|offset| {
            let address = function.checked_add(offset)?;
            let [0xbf, flags, 0, 0, 0, rest @ ..] = self.at(address)? else {
                return None;
            };
            let epilogue = rest
                .iter()
                .take(2)
                .take_while(|byte| matches!(byte, 0x58 | 0x5d))
                .count() as u64;
            self.requires_slots
                .contains(&self.slot_behind(address.checked_add(5 + epilogue)?, 3)?)
                .then_some(Requirements((*flags).into()))
        })
    }

    /// The import slot that a call or jump at `address` ends up going through.
    fn slot_behind(&self, address: u64, hops: u8) -> Option<u64> {
        let target = |length: u64, displacement: &[u8]| {
            Some(
                address
                    .wrapping_add(length)
                    .wrapping_add(i32::from_le_bytes(*displacement.first_chunk()?) as u64),
            )
        };
        match self.at(address)? {
            [0xff, 0x15 | 0x25, displacement @ ..] => target(6, displacement),
            [0xe8 | 0xe9, displacement @ ..] => {
                self.slot_behind(target(5, displacement)?, hops.checked_sub(1)?)
            }
            // `endbr64` and `bnd`.
            [0xf3, 0x0f, 0x1e, 0xfa, ..] => {
                self.slot_behind(address.checked_add(4)?, hops.checked_sub(1)?)
            }
            [0xf2, ..] => self.slot_behind(address.checked_add(1)?, hops.checked_sub(1)?),
            _ => None,
        }
    }
}

/// The compilers' command lines, where they were asked to record them.
pub fn command_lines(elf: &Elf) -> Vec<String> {
    let section = elf
        .file
        .section_by_name(".GCC.command.line")
        .and_then(|section| section.data().ok());
    let recorded = section
        .unwrap_or_default()
        .split(|byte| *byte == 0)
        .map(|line| String::from_utf8_lossy(line).into_owned());
    elf.producers().into_iter().chain(recorded).collect()
}
