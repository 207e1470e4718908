//! The dynamic section of a loaded object, and the tables that it leads to.
//!
//! The loader has already relied on all of them, so their addresses and indices are trusted.

use crate::base::user_pointer::Text;
use object::NativeEndian as NE;
use object::elf::{self, Dyn64, DynamicTag, GnuHashHeader, HashHeader, Rela64, Sym64, Versym};
use std::ffi::{CStr, c_char};
use std::marker::PhantomData;

type Symbol = Sym64<object::NativeEndian>;

/// The low bit of a GNU hash value marks the end of its chain.
const ENDS_CHAIN: u32 = 1;

#[derive(Clone, Copy)]
pub struct Tables<'a> {
    bias: u64,
    dynamic: u64,
    mapped: PhantomData<&'a u8>,
}

/// A symbol that an object refers to.
pub struct Import<'a> {
    symbol: &'a Symbol,
    name: u64,
    slot: u64,
}

impl<'a> Import<'a> {
    pub fn name(&self) -> &'a [u8] {
        // SAFETY: the address lies in the string table of an object that is mapped for `'a`.
        unsafe { string(self.name) }
    }

    /// The word in which the loader puts its address.
    pub fn slot(&self) -> u64 {
        self.slot
    }

    /// The address that is there now.
    pub fn target(&self) -> u64 {
        // SAFETY: the loader has written to the slot.
        unsafe { (self.slot as *const u64).read_unaligned() }
    }

    pub fn is_weak(&self) -> bool {
        self.symbol.st_bind() == elf::STB_WEAK && !is_defined(self.symbol)
    }
}

/// # Safety
/// The table must have such an element for as long as the result is used.
unsafe fn element<'a, T>(table: u64, index: u64) -> &'a T {
    // SAFETY: the caller vouches for it.
    unsafe { &*(table as *const T).add(index as usize) }
}

/// # Safety
/// A C string must be there for as long as the result is used.
unsafe fn string<'a>(address: u64) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(address as *const c_char) }.to_bytes()
}

fn is_defined(symbol: &Symbol) -> bool {
    symbol.st_shndx.get(NE) != elf::SHN_UNDEF
}

impl<'a> Tables<'a> {
    /// # Safety
    /// `dynamic` must be 0, or the dynamic section of an object with this bias that is mapped for
    /// `'a`.
    pub(super) unsafe fn new(bias: u64, dynamic: u64) -> Self {
        Self {
            bias,
            dynamic,
            mapped: PhantomData,
        }
    }

    pub fn address(self) -> u64 {
        self.dynamic
    }

    pub fn soname(self) -> Option<&'a [u8]> {
        self.strings(elf::DT_SONAME).next()
    }

    pub fn needed(self) -> impl Iterator<Item = &'a [u8]> {
        self.strings(elf::DT_NEEDED)
    }

    pub fn imports(self) -> impl Iterator<Item = Import<'a>> {
        // The relative relocations come first, are the great majority, and name no symbol.
        let relative = self.value(elf::DT_RELACOUNT).unwrap_or(0) as usize;
        let data = self.relocations(elf::DT_RELA, elf::DT_RELASZ);
        let calls = self.relocations(elf::DT_JMPREL, elf::DT_PLTRELSZ);
        let symbols = self.table(elf::DT_SYMTAB).unwrap_or(0);
        let strings = self.table(elf::DT_STRTAB).unwrap_or(0);
        let relocations = data.iter().skip(relative).chain(calls);
        relocations.filter_map(move |relocation| {
            let index = relocation.r_sym(NE, false);
            if index == 0 {
                return None;
            }
            // SAFETY: a relocation's index lies in the symbol table.
            let symbol: &Symbol = unsafe { element(symbols, index.into()) };
            Some(Import {
                symbol,
                name: strings + u64::from(symbol.st_name.get(NE)),
                slot: self.bias.wrapping_add(relocation.r_offset.get(NE)),
            })
        })
    }

    /// The address of the default version of a symbol that this object defines. Calls no library.
    pub fn symbol(self, name: &[u8]) -> Option<u64> {
        let Some(gnu_hash) = self.table(elf::DT_GNU_HASH) else {
            // SAFETY: a hash table starts with its header.
            let header: &HashHeader<NE> = unsafe { element(self.table(elf::DT_HASH)?, 0) };
            let mut indices = 1..u64::from(header.chain_count.get(NE));
            // SAFETY: there is a chain for each symbol.
            return indices.find_map(|index| unsafe { self.definition(index, name) });
        };
        // SAFETY: the header is followed by the Bloom filter, the buckets, and a hash value for
        // each symbol from `symbol_base` on. Each chain ends inside the table.
        unsafe {
            let header: &GnuHashHeader<NE> = element(gnu_hash, 0);
            let bucket_count = u64::from(header.bucket_count.get(NE));
            let symbol_base = u64::from(header.symbol_base.get(NE));
            let bloom_size = header.bloom_count.get(NE) as usize * size_of::<u64>();
            let buckets = gnu_hash + (size_of_val(header) + bloom_size) as u64;

            let bucket = u64::from(elf::gnu_hash(name)).checked_rem(bucket_count)?;
            let mut index = u64::from(*element::<u32>(buckets, bucket));
            if index == 0 || index < symbol_base {
                return None;
            }
            loop {
                if let Some(address) = self.definition(index, name) {
                    return Some(address);
                }
                if element::<u32>(buckets, bucket_count + index - symbol_base) & ENDS_CHAIN != 0 {
                    return None;
                }
                index += 1;
            }
        }
    }

    /// A symbol's address, if it is the default definition of `name`.
    ///
    /// # Safety
    /// The index must lie in the symbol table.
    unsafe fn definition(self, index: u64, name: &[u8]) -> Option<u64> {
        // SAFETY: the caller vouches for the index.
        let symbol: &Symbol = unsafe { element(self.table(elf::DT_SYMTAB)?, index) };
        let spelling = self.table(elf::DT_STRTAB)? + u64::from(symbol.st_name.get(NE));
        // SAFETY: a symbol's name is a C string in the string table.
        if !is_defined(symbol) || !unsafe { Text::at(spelling) }.is(name) {
            return None;
        }
        if let Some(versions) = self.table(elf::DT_VERSYM) {
            // SAFETY: there is a version for each symbol.
            let version: &Versym<NE> = unsafe { element(versions, index) };
            if version.0.get(NE).is_hidden() {
                return None;
            }
        }
        Some(self.bias.wrapping_add(symbol.st_value.get(NE)))
    }

    fn relocations(self, table: DynamicTag, size: DynamicTag) -> &'a [Rela64<NE>] {
        let Some(table) = self.table(table) else {
            return &[];
        };
        let count = self.value(size).unwrap_or(0) as usize / size_of::<Rela64<NE>>();
        // SAFETY: the two tags give a table and its size.
        unsafe { std::slice::from_raw_parts(table as *const Rela64<NE>, count) }
    }

    /// For a tag whose values are offsets in the string table.
    fn strings(self, tag: DynamicTag) -> impl Iterator<Item = &'a [u8]> {
        let strings = self.table(elf::DT_STRTAB);
        // SAFETY: each offset is that of a C string.
        self.values(tag)
            .filter_map(move |offset| Some(unsafe { string(strings? + offset) }))
    }

    fn table(self, tag: DynamicTag) -> Option<u64> {
        let address = self.value(tag)?;
        // The loader relocates these in place, except in read-only sections such as the vDSO's.
        if address < self.bias {
            Some(address + self.bias)
        } else {
            Some(address)
        }
    }

    fn value(self, tag: DynamicTag) -> Option<u64> {
        self.values(tag).next()
    }

    fn values(self, tag: DynamicTag) -> impl Iterator<Item = u64> + use<'a> {
        let indices = if self.dynamic == 0 { 0..0 } else { 0..u64::MAX };
        indices
            // SAFETY: the section goes on up to its null entry, where this stops.
            .map(move |index| unsafe { element::<Dyn64<NE>>(self.dynamic, index) })
            .take_while(|entry| entry.d_tag.get(NE) != elf::DT_NULL)
            .filter(move |entry| entry.d_tag.get(NE) == tag)
            .map(|entry| entry.d_val.get(NE))
    }
}
