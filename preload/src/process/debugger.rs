//! What gdb needs: a place to stop, and a way to unwind through rewritten code.
//!
//! gdb learns about generated code from a list of object files in the process's memory. It looks
//! for that list and its function in each library, by their names.

use object::write::elf::{FileHeader, SectionHeader, Writer};
use object::{Endianness, elf};
use omplens_core::span::Span;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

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

/// Callers take turns.
pub fn announce(code: Span, table: &[u8]) {
    let file = object_file(code, table).expect("its sizes are small");
    let file: &'static [u8] = file.leak();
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
}

/// A file with the code's addresses and its unwind table.
fn object_file(code: Span, table: &[u8]) -> object::write::Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::default(), true, &mut file);
    writer.reserve_file_header();
    let text_name = writer.add_section_name(b".text");
    let table_name = writer.add_section_name(b".eh_frame");
    writer.reserve_section_index();
    writer.reserve_section_index();
    writer.reserve_shstrtab_section_index();
    let table_offset = writer.reserve(table.len() as u64, 1);
    writer.reserve_shstrtab()?;
    writer.reserve_section_headers();

    writer.write_file_header(&FileHeader {
        e_type: elf::ET_EXEC,
        e_machine: crate::base::arch::ELF_MACHINE,
        ..FileHeader::default()
    })?;
    writer.write(table);
    writer.write_shstrtab();
    writer.write_null_section_header();
    writer.write_section_header(&SectionHeader {
        sh_name: writer.section_name_offset(Some(text_name)),
        sh_type: elf::SHT_NOBITS,
        sh_flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR,
        sh_addr: code.begin,
        sh_size: code.len(),
        ..SectionHeader::default()
    });
    writer.write_section_header(&SectionHeader {
        sh_name: writer.section_name_offset(Some(table_name)),
        sh_type: elf::SHT_PROGBITS,
        sh_offset: table_offset,
        sh_size: table.len() as u64,
        ..SectionHeader::default()
    });
    writer.write_shstrtab_section_header();
    Ok(file)
}
