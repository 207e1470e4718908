//! What gdb needs: a place to stop, and a way to unwind through rewritten code.
//!
//! gdb learns about generated code from a list of object files in the process's memory. It looks
//! for that list and its function in each library, by their names.

use object::elf::{self, FileHeader64, SectionHeader64};
use object::{NativeEndian as NE, pod};
use omplens_core::span::Span;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

const NAMES: &[u8] = b"\0.text\0.eh_frame\0.shstrtab\0";
const TEXT_NAME: u32 = 1;
const TABLE_NAME: u32 = 7;
const NAMES_NAME: u32 = 17;
const SECTIONS: usize = 4;

const INTERFACE_VERSION: u32 = 1;
const REGISTER: u32 = 1;

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: AtomicPtr<Entry>,
    file: *const u8,
    size: u64,
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: u32,
    relevant: AtomicPtr<Entry>,
    first: AtomicPtr<Entry>,
}

#[unsafe(no_mangle)]
static __jit_debug_descriptor: Descriptor = Descriptor {
    version: INTERFACE_VERSION,
    action: REGISTER,
    relevant: AtomicPtr::new(ptr::null_mut()),
    first: AtomicPtr::new(ptr::null_mut()),
};

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    std::hint::black_box(&__jit_debug_descriptor);
}

/// Runs once for each bad access that is recorded, before it happens.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn omplens_bad_access(address: u64) {
    std::hint::black_box(address);
}

/// Callers take turns. Gives a copy of the unwind table that is never freed.
pub fn announce(code: Span, table: &[u8]) -> &'static [u8] {
    let file: &'static [u8] = object_file(code, table).leak();
    let descriptor = &__jit_debug_descriptor;
    let next = descriptor.first.load(SeqCst);
    let entry = Box::into_raw(Box::new(Entry {
        next,
        previous: AtomicPtr::default(),
        file: file.as_ptr(),
        size: file.len() as u64,
    }));
    // SAFETY: entries are never freed.
    if let Some(next) = unsafe { next.as_ref() } {
        next.previous.store(entry, SeqCst);
    }
    descriptor.first.store(entry, SeqCst);
    descriptor.relevant.store(entry, SeqCst);
    __jit_debug_register_code();
    &file[TABLE_OFFSET..][..table.len()]
}

const HEADER_SIZE: usize = size_of::<FileHeader64<NE>>();
const SECTION_SIZE: usize = size_of::<SectionHeader64<NE>>();
const TABLE_OFFSET: usize = HEADER_SIZE + SECTIONS * SECTION_SIZE;

/// A file with the code's addresses and its unwind table.
fn object_file(code: Span, table: &[u8]) -> Vec<u8> {
    let mut file = vec![0; TABLE_OFFSET];
    let (header, rest) = pod::from_bytes_mut::<FileHeader64<NE>>(&mut file).expect("it has room");
    header.e_ident.magic = elf::ELFMAG;
    header.e_ident.class = elf::ELFCLASS64;
    header.e_ident.data = elf::ELFDATA2LSB;
    header.e_ident.version = elf::EV_CURRENT;
    header.e_type.set(NE, elf::ET_EXEC);
    header.e_machine.set(NE, crate::base::arch::ELF_MACHINE);
    header.e_version.set(NE, 1);
    header.e_ehsize.set(NE, HEADER_SIZE as u16);
    header.e_shoff.set(NE, HEADER_SIZE as u64);
    header.e_shentsize.set(NE, SECTION_SIZE as u16);
    header.e_shnum.set(NE, SECTIONS as u16);
    header
        .e_shstrndx
        .set(NE, elf::SymbolSection(SECTIONS as u16 - 1));

    let sections = pod::slice_from_all_bytes_mut::<SectionHeader64<NE>>(rest);
    let Ok([_, text, frames, names]) = sections else {
        unreachable!("it has room for four sections");
    };
    text.sh_name.set(NE, TEXT_NAME);
    text.sh_type.set(NE, elf::SHT_NOBITS);
    text.sh_flags.set(NE, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
    text.sh_addr.set(NE, code.begin);
    text.sh_size.set(NE, code.len());
    frames.sh_name.set(NE, TABLE_NAME);
    frames.sh_type.set(NE, elf::SHT_PROGBITS);
    frames.sh_offset.set(NE, TABLE_OFFSET as u64);
    frames.sh_size.set(NE, table.len() as u64);
    names.sh_name.set(NE, NAMES_NAME);
    names.sh_type.set(NE, elf::SHT_STRTAB);
    names.sh_offset.set(NE, (TABLE_OFFSET + table.len()) as u64);
    names.sh_size.set(NE, NAMES.len() as u64);

    file.extend(table);
    file.extend(NAMES);
    file
}
