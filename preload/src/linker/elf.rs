//! Reads the ELF objects that the loader has mapped.

use libc::{Elf64_Phdr, Elf64_Sym};
use omplens_core::span::Span;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

const DT_NEEDED: u64 = 1;
const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_SONAME: u64 = 14;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const VERSION_HIDDEN: u16 = 0x8000;
const NT_GNU_BUILD_ID: u32 = 3;

/// A loaded object. It exists only while the loader's lock keeps it mapped.
pub struct Object<'a> {
    pub bias: u64,
    /// The objects that the process has loaded so far.
    pub loads: u64,
    name: &'a CStr,
    segments: &'a [Elf64_Phdr],
}

/// An object's dynamic section.
#[derive(Clone, Copy)]
pub struct Tables {
    bias: u64,
    dynamic: u64,
}

/// A symbol that an object refers to.
pub struct Import<'a> {
    pub name: &'a CStr,
    /// The word in which the loader puts its address.
    pub slot: u64,
}

/// The public head of glibc's `link_map`.
#[repr(C)]
struct LinkMap {
    bias: u64,
    name: *const c_char,
    dynamic: u64,
    next: *const LinkMap,
}

#[repr(C)]
struct LoaderDebug {
    version: c_int,
    first: *const LinkMap,
}

unsafe extern "C" {
    static _r_debug: LoaderDebug;
    static _DYNAMIC: u64;
}

pub fn find_object<T>(mut inspect: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&Object) -> bool;
    extern "C" fn step(info: *mut libc::dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes a mapped object, and `visit` is the closure below.
        unsafe {
            let info = &*info;
            let segments = std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
            let object = Object {
                bias: info.dlpi_addr,
                loads: info.dlpi_adds,
                name: CStr::from_ptr(info.dlpi_name),
                segments,
            };
            (*visit.cast::<Visit>())(&object).into()
        }
    }
    let mut found = None;
    let mut visit: Visit = &mut |object| {
        found = inspect(object);
        found.is_some()
    };
    // SAFETY: `step` runs only during this call, while `visit` is alive.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    found
}

/// Returns once no other thread is in the middle of loading a library.
pub fn wait_for_loader() {
    // SAFETY: the output is a live, zeroed struct. The call is made only for the lock that it takes.
    unsafe { libc::dladdr((&raw const _DYNAMIC).cast(), &mut std::mem::zeroed()) };
}

/// This library's own tables.
pub fn our_tables() -> Option<Tables> {
    objects_at_start().find(|tables| tables.dynamic == &raw const _DYNAMIC as u64)
}

/// Finds one of libc's functions, or the next interposer of it, without calling anything:
/// sanitizers call `dlsym` before their own interceptors work.
pub fn next_libc_function(name: &[u8]) -> Option<u64> {
    let later = objects_at_start()
        .skip_while(|tables| tables.dynamic != &raw const _DYNAMIC as u64)
        .skip(1);
    later
        .chain(objects_at_start().skip(1))
        .find_map(|tables| tables.symbol(name))
}

/// The loader's list without its lock. Callers stop at an object that was loaded at start-up or
/// at this one, and none of those is ever unloaded.
fn objects_at_start() -> impl Iterator<Item = Tables> {
    // SAFETY: the loader keeps the list linked; see above for why its nodes stay.
    let maps = unsafe { std::iter::successors(_r_debug.first.as_ref(), |map| map.next.as_ref()) };
    maps.map(|map| Tables {
        bias: map.bias,
        dynamic: map.dynamic,
    })
}

/// Reads from an address that an object's own tables gave.
fn read<T: Copy>(address: u64, index: u64) -> T {
    // SAFETY: the loader has already relied on these tables, and the object is still mapped.
    unsafe { (address as *const T).add(index as usize).read_unaligned() }
}

fn string<'a>(address: u64) -> &'a CStr {
    // SAFETY: as for `read`; the address lies in an object's string table.
    unsafe { CStr::from_ptr(address as *const c_char) }
}

impl Object<'_> {
    pub fn is_executable(&self) -> bool {
        self.name.is_empty()
    }

    pub fn path(&self) -> PathBuf {
        let name = if self.is_executable() {
            "/proc/self/exe".as_ref()
        } else {
            OsStr::from_bytes(self.name.to_bytes())
        };
        std::fs::canonicalize(name).unwrap_or_else(|_| name.into())
    }

    /// From its lowest to its highest loaded byte.
    pub fn span(&self) -> Span {
        let hull = |low: Span, high: Span| Span {
            begin: low.begin,
            end: high.end,
        };
        self.segments(libc::PT_LOAD)
            .map(|(span, _)| span)
            .reduce(hull)
            .unwrap_or_default()
    }

    pub fn tables(&self) -> Tables {
        Tables {
            bias: self.bias,
            dynamic: self
                .segments(libc::PT_DYNAMIC)
                .next()
                .map_or(0, |(span, _)| span.begin),
        }
    }

    /// Makes an import lead to `replacement`, if it leads to `real` or is still to be bound.
    pub fn redirect(&self, import: &Import, real: u64, replacement: u64) -> bool {
        let within = |kind, needs: u32| {
            self.segments(kind)
                .find(|(span, it)| span.contains(import.slot) && it.p_flags & needs == needs)
        };
        let current: u64 = read(import.slot, 0);
        let is_unbound = self.span().contains(current)
            && self.tables().symbol(import.name.to_bytes()) != Some(current);
        if within(libc::PT_LOAD, libc::PF_W).is_none()
            || !import.slot.is_multiple_of(8)
            || (current != real && !is_unbound)
        {
            return false;
        }
        // SAFETY: the slot is an aligned word of a writable segment, which other threads only load.
        // The loader made its page read-only if the whole page lies below the end of RELRO.
        unsafe {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as u64;
            let page = import.slot - import.slot % size;
            let is_sealed =
                within(libc::PT_GNU_RELRO, 0).is_some_and(|(sealed, _)| page + size <= sealed.end);
            let protect = |rights| {
                !is_sealed || libc::mprotect(page as *mut c_void, size as usize, rights) == 0
            };
            let may_write = protect(libc::PROT_READ | libc::PROT_WRITE);
            if may_write {
                AtomicU64::from_ptr(import.slot as *mut u64).store(replacement, Ordering::SeqCst);
                protect(libc::PROT_READ);
            }
            may_write
        }
    }

    pub fn build_id(&self) -> Option<String> {
        self.segments(libc::PT_NOTE).find_map(|(notes, header)| {
            let (mut note, alignment) = (notes.begin, header.p_align.max(4));
            while note + 12 <= notes.end {
                let [name_size, size, kind]: [u32; 3] = read(note, 0);
                let content = Span::sized(
                    (note + 12 + u64::from(name_size)).next_multiple_of(alignment),
                    size.into(),
                );
                if kind == NT_GNU_BUILD_ID
                    && notes.covers(content)
                    && &read::<[u8; 4]>(note + 12, 0) == b"GNU\0"
                {
                    return Some(
                        (content.begin..content.end)
                            .map(|at| format!("{:02x}", read::<u8>(at, 0)))
                            .collect(),
                    );
                }
                note = content.end.next_multiple_of(alignment);
            }
            None
        })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (Span, &Elf64_Phdr)> {
        let matching = self
            .segments
            .iter()
            .filter(move |segment| segment.p_type == kind);
        matching.map(|segment| {
            (
                Span::sized(self.bias.wrapping_add(segment.p_vaddr), segment.p_memsz),
                segment,
            )
        })
    }
}

impl Tables {
    pub fn soname(self) -> Option<String> {
        self.values(DT_SONAME)
            .next()
            .and_then(|offset| self.text(offset))
    }

    pub fn needed(self) -> impl Iterator<Item = String> {
        self.values(DT_NEEDED)
            .filter_map(move |offset| self.text(offset))
    }

    pub fn imports<'a>(self) -> impl Iterator<Item = Import<'a>> {
        let relocations = [(DT_RELA, DT_RELASZ), (DT_JMPREL, DT_PLTRELSZ)]
            .into_iter()
            .flat_map(move |(table, size)| {
                let (table, size) = self
                    .table(table)
                    .zip(self.values(size).next())
                    .unwrap_or_default();
                (0..size / 24).map(move |index| read::<[u64; 3]>(table, index))
            });
        let (symbols, strings) = self
            .table(DT_SYMTAB)
            .zip(self.table(DT_STRTAB))
            .unwrap_or_default();
        relocations
            .filter(|[_, info, _]| info >> 32 != 0)
            .map(move |[offset, info, _]| {
                let symbol: Elf64_Sym = read(symbols, info >> 32);
                Import {
                    name: string(strings + u64::from(symbol.st_name)),
                    slot: self.bias.wrapping_add(offset),
                }
            })
    }

    /// The address of the default version of a symbol that this object defines.
    pub fn symbol(self, name: &[u8]) -> Option<u64> {
        let (symbols, strings, versions) = (
            self.table(DT_SYMTAB)?,
            self.table(DT_STRTAB)?,
            self.table(DT_VERSYM),
        );
        let definition = |index: u64| {
            let symbol: Elf64_Sym = read(symbols, index);
            let spelling = (0..).map(|at| read::<u8>(strings + u64::from(symbol.st_name), at));
            let hidden =
                versions.is_some_and(|versions| read::<u16>(versions, index) & VERSION_HIDDEN != 0);
            (symbol.st_shndx != 0
                && !hidden
                && spelling
                    .take_while(|byte| *byte != 0)
                    .eq(name.iter().copied()))
            .then(|| self.bias.wrapping_add(symbol.st_value))
        };
        let Some(table) = self.table(DT_GNU_HASH) else {
            return (1..read::<u32>(self.table(DT_HASH)?, 1).into()).find_map(definition);
        };
        let [buckets, first_hashed, bloom_words, _] = read::<[u32; 4]>(table, 0).map(u64::from);
        let bucket_table = table + 16 + 8 * bloom_words;
        let hash = name.iter().fold(5381u32, |hash, byte| {
            hash.wrapping_mul(33).wrapping_add((*byte).into())
        });
        let first = u64::from(read::<u32>(
            bucket_table,
            u64::from(hash).checked_rem(buckets)?,
        ));
        let ends_chain =
            |index: u64| read::<u32>(bucket_table, buckets + index - first_hashed) & 1 != 0;
        let start = (first != 0 && first >= first_hashed).then_some(first);
        std::iter::successors(start, |index| (!ends_chain(*index)).then_some(index + 1))
            .find_map(definition)
    }

    fn values(self, tag: u64) -> impl Iterator<Item = u64> {
        let entries = (0..).map_while(move |index| {
            (self.dynamic != 0).then(|| read::<[u64; 2]>(self.dynamic, index))
        });
        entries
            .take_while(|[tag, _]| *tag != 0)
            .filter(move |entry| entry[0] == tag)
            .map(|[_, value]| value)
    }

    fn table(self, tag: u64) -> Option<u64> {
        // The loader relocates these addresses in place, except in read-only sections such as the vDSO's.
        self.values(tag).next().map(|address| {
            if address < self.bias {
                address + self.bias
            } else {
                address
            }
        })
    }

    fn text(self, offset: u64) -> Option<String> {
        Some(
            string(self.table(DT_STRTAB)? + offset)
                .to_string_lossy()
                .into_owned(),
        )
    }
}
