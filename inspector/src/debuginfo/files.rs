//! Finds the binary that a trace means, and its DWARF wherever the build put it.

use super::die::{Reader, Sections, Unit};
use crate::os::map_file;
use crate::place::file_name;
use gimli::SectionId;
use object::{Object, ObjectSection};
use omplens_core::trace::Module;
use std::borrow::Cow;
use std::convert::Infallible;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

pub struct Elf {
    pub path: PathBuf,
    pub bytes: &'static [u8],
    pub file: object::File<'static>,
}

impl Elf {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        Self::parse(path, map_file(path)?)
    }

    pub fn parse(path: &Path, bytes: &'static [u8]) -> anyhow::Result<Self> {
        anyhow::ensure!(
            bytes.starts_with(b"\x7fELF"),
            "not an ELF executable or shared library"
        );
        let file = object::File::parse(bytes)
            .map_err(|error| anyhow::anyhow!("a damaged ELF file: {error}"))?;
        Ok(Self {
            path: path.into(),
            bytes,
            file,
        })
    }

    /// The module's file, or why there is none to trust.
    pub fn of_module(module: &Module, search: &[PathBuf]) -> Result<Self, String> {
        let moved = search
            .iter()
            .flat_map(|place| [place.join(file_name(&module.path)), place.clone()]);
        let mut stale = false;
        for path in [PathBuf::from(&module.path)].into_iter().chain(moved) {
            let Ok(elf) = Self::open(&path) else { continue };
            // A copy has a new date, so without a build id the user's word is taken for it.
            let unchanged = || {
                path != Path::new(&module.path)
                    || path.metadata().ok().map(|file| file.mtime()) == module.modified
            };
            if elf.build_id() == module.build_id && (module.build_id.is_some() || unchanged()) {
                return Ok(elf);
            }
            stale = true;
        }
        Err(format!(
            "{} {}, so its types and lines are unknown; give the folder of the original with --search-path",
            module.path,
            if stale {
                "was rebuilt since the run"
            } else {
                "was not found"
            }
        ))
    }

    pub fn build_id(&self) -> Option<String> {
        Some(
            self.file
                .build_id()
                .ok()??
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
        )
    }

    /// The libraries that it links.
    pub fn needed(&self) -> Vec<String> {
        self.dynamic_strings(1)
    }

    pub fn soname(&self) -> Option<String> {
        self.dynamic_strings(14).pop()
    }

    fn dynamic_strings(&self, tag: u64) -> Vec<String> {
        let data = |name| {
            self.file
                .section_by_name(name)
                .and_then(|section| section.data().ok())
                .unwrap_or_default()
        };
        let (entries, strings) = (data(".dynamic").as_chunks::<8>().0, data(".dynstr"));
        let offsets = entries
            .chunks_exact(2)
            .filter(|entry| u64::from_le_bytes(entry[0]) == tag);
        let text = |offset: u64| {
            std::ffi::CStr::from_bytes_until_nul(strings.get(offset as usize..)?).ok()
        };
        offsets
            .filter_map(|entry| {
                Some(
                    text(u64::from_le_bytes(entry[1]))?
                        .to_string_lossy()
                        .into_owned(),
                )
            })
            .collect()
    }

    /// What each unit says about its compiler.
    pub fn producers(&self) -> Vec<String> {
        self.dwarf()
            .units()
            .iter()
            .filter_map(|unit| Some(unit.root()?.text(gimli::DW_AT_producer)?.into()))
            .collect()
    }

    pub fn has_dwarf(&self) -> bool {
        self.file
            .section_by_name(".debug_info")
            .and_then(|section| section.file_range())
            .is_some()
    }

    /// The separate debug file, by build id or by debuglink.
    pub fn debug_file(&self, search: &[PathBuf]) -> Option<Self> {
        let beside = self.path.parent()?;
        let roots = || {
            search
                .iter()
                .map(PathBuf::as_path)
                .chain([Path::new(SYSTEM_DEBUG_FOLDER)])
        };
        let by_id = self.build_id().and_then(|id| {
            let relative = format!(".build-id/{}/{}.debug", id.get(..2)?, id.get(2..)?);
            roots()
                .filter_map(|root| Self::open(&root.join(&relative)).ok())
                .find(|elf| elf.build_id().as_ref() == Some(&id))
        });
        by_id.or_else(|| {
            let (name, checksum) = self.file.gnu_debuglink().ok()??;
            let name = std::str::from_utf8(name).ok()?;
            let mirrored =
                Path::new(SYSTEM_DEBUG_FOLDER).join(beside.strip_prefix("/").unwrap_or(beside));
            let folders = [beside.into(), beside.join(".debug"), mirrored]
                .into_iter()
                .chain(search.iter().cloned());
            let mut candidates = folders.filter_map(|folder| Self::open(&folder.join(name)).ok());
            candidates.find(|elf| elf.has_dwarf() && crc32fast::hash(elf.bytes) == checksum)
        })
    }

    fn section(&self, name: Option<&str>) -> Result<Reader, Infallible> {
        let section =
            name.and_then(|name| self.file.section_by_name(name)?.uncompressed_data().ok());
        let bytes: &[u8] = match section.unwrap_or_default() {
            Cow::Borrowed(mapped) => mapped,
            Cow::Owned(unpacked) => unpacked.leak(),
        };
        Ok(Reader::new(bytes, gimli::LittleEndian))
    }

    pub fn dwarf(&self) -> &'static Sections {
        // Location lists are a large part of optimised code's DWARF, and are never needed.
        let name = |id: SectionId| {
            (!matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists)).then(|| id.name())
        };
        let Ok(dwarf) = gimli::Dwarf::load(|id| self.section(name(id)));
        Sections::new(dwarf)
    }
}

/// The full unit behind a `-gsplit-dwarf` skeleton, from its `.dwo` file or the binary's `.dwp`.
pub fn split_unit(
    skeleton: &'static Unit,
    binary: &Path,
    search: &[PathBuf],
) -> Option<&'static Unit> {
    let (id, parent) = (skeleton.raw.dwo_id?, &skeleton.sections.dwarf);
    let name = parent
        .attr_string(&skeleton.raw, skeleton.raw.dwo_name().ok()??)
        .ok()?
        .to_string_lossy();
    let folders = || {
        binary
            .parent()
            .into_iter()
            .chain(search.iter().map(PathBuf::as_path))
    };
    let moved = folders().map(|folder| folder.join(file_name(&name)));
    let objects = [Path::new(&skeleton.directory().unwrap_or_default()).join(&*name)]
        .into_iter()
        .chain(moved);
    let from_objects = objects.filter_map(|path| {
        let elf = Elf::open(&path).ok()?;
        let Ok(mut dwarf) = gimli::Dwarf::load(|id| elf.section(id.dwo_name()));
        dwarf.make_dwo(parent);
        Some(dwarf)
    });
    let from_packages = folders().filter_map(|folder| {
        let elf = Elf::open(&folder.join(format!("{}.dwp", binary.file_name()?.display()))).ok()?;
        let load = |id: SectionId| elf.section(id.dwo_name()).map_err(|_| gimli::Error::Io);
        gimli::DwarfPackage::load(load, Reader::new(&[], gimli::LittleEndian))
            .ok()?
            .find_cu(id, parent)
            .ok()?
    });
    from_objects.chain(from_packages).find_map(|dwarf| {
        let sections = Sections::new(dwarf);
        let header = sections
            .units()
            .iter()
            .find(|unit| unit.raw.dwo_id == Some(id))?
            .raw
            .header;
        let mut raw = sections.dwarf.unit(header).ok()?;
        raw.copy_relocated_attributes(&skeleton.raw);
        Some(&*Box::leak(Box::new(Unit { sections, raw })))
    })
}
