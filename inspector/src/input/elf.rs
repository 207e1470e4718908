//! An ELF file, mapped until the program ends.

use crate::os::map_file;
use anyhow::{Context, Result, anyhow, ensure};
use object::elf::{self, Dyn64, DynamicTag};
use object::read::StringTable;
use object::{LittleEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol};
use omplens_core::span::Span;
use std::path::{Path, PathBuf};

pub struct Elf {
    pub path: PathBuf,
    pub bytes: &'static [u8],
    pub file: object::File<'static>,
}

pub struct Section {
    pub address: u64,
    pub bytes: &'static [u8],
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(path, map_file(path)?)
    }

    /// The device image that is embedded at these addresses.
    pub fn embedded(&self, image: Span) -> Option<Self> {
        let mut segments = self.file.segments();
        let bytes = segments.find_map(|it| it.data_range(image.begin, image.len()).ok()?)?;
        Self::parse(&self.path, bytes).ok()
    }

    fn parse(path: &Path, bytes: &'static [u8]) -> Result<Self> {
        ensure!(
            bytes.starts_with(&elf::ELFMAG),
            "not an ELF executable or shared library"
        );
        let file =
            object::File::parse(bytes).map_err(|error| anyhow!("a damaged ELF file: {error}"))?;
        Ok(Self {
            path: path.into(),
            bytes,
            file,
        })
    }

    pub fn section(&self, name: &str) -> Result<Option<Section>> {
        let Some(section) = self.file.section_by_name(name) else {
            return Ok(None);
        };
        let bytes = section.data().ok();
        Ok(Some(Section {
            address: section.address(),
            bytes: bytes.with_context(|| format!("a damaged ELF file: {name} lies outside it"))?,
        }))
    }

    /// None if the section is missing or damaged.
    pub fn bytes_of(&self, name: &str) -> &'static [u8] {
        match self.section(name) {
            Ok(Some(section)) => section.bytes,
            _ => &[],
        }
    }

    /// The file's bytes from an address to the end of its section.
    pub fn at(&self, address: u64) -> Option<&'static [u8]> {
        for section in self.file.sections() {
            let is_loaded = section.address() != 0;
            if is_loaded
                && let Ok(bytes) = section.data()
                && Span::sized(section.address(), bytes.len() as u64).contains(address)
            {
                return Some(&bytes[(address - section.address()) as usize..]);
            }
        }
        None
    }

    pub fn build_id(&self) -> Option<String> {
        let id = self.file.build_id().ok()??;
        Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// The libraries that it links.
    pub fn needed(&self) -> Vec<String> {
        self.dynamic_strings(elf::DT_NEEDED)
    }

    /// Whether it links a library whose name starts so.
    pub fn needs(&self, prefix: &str) -> bool {
        self.needed().iter().any(|name| name.starts_with(prefix))
    }

    pub fn imports(&self, name: &str) -> bool {
        self.has_dynamic_symbol(name, true)
    }

    pub fn exports(&self, name: &str) -> bool {
        self.has_dynamic_symbol(name, false)
    }

    fn has_dynamic_symbol(&self, name: &str, is_undefined: bool) -> bool {
        let mut symbols = self.file.dynamic_symbols();
        symbols.any(|it| it.is_undefined() == is_undefined && it.name() == Ok(name))
    }

    pub fn soname(&self) -> Option<String> {
        self.dynamic_strings(elf::DT_SONAME).pop()
    }

    fn dynamic_strings(&self, tag: DynamicTag) -> Vec<String> {
        let entries: &[Dyn64<LittleEndian>] =
            object::pod::slice_from_all_bytes(self.bytes_of(".dynamic")).unwrap_or_default();
        let strings = self.bytes_of(".dynstr");
        let strings: StringTable = StringTable::new(strings);
        let mut found = Vec::new();
        for entry in entries {
            if entry.d_tag.get(LittleEndian) == tag
                && let Ok(text) = strings.get(entry.d_val.get(LittleEndian) as u32)
            {
                found.push(String::from_utf8_lossy(text).into_owned());
            }
        }
        found
    }

    pub fn has_dwarf(&self) -> bool {
        self.file
            .section_by_name(".debug_info")
            .is_some_and(|section| section.file_range().is_some())
    }
}
