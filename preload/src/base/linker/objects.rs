//! The ELF objects that the loader has mapped.

use super::tables::{Import, Tables};
use crate::base::sys;
use libc::{Elf64_Phdr, dl_phdr_info};
use object::elf::{NT_GNU_BUILD_ID, NoteHeader64};
use object::{NativeEndian, pod};
use omplens_core::POINTER_SIZE;
use omplens_core::span::Span;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// A loaded object. It exists only while the loader's lock keeps it mapped.
pub struct Object<'a> {
    bias: u64,
    name: &'a CStr,
    segments: &'a [Elf64_Phdr],
    /// Where the calling thread has this object's thread-local variables, or 0.
    thread_locals: u64,
    /// The objects that the process has loaded so far.
    pub loads: u64,
    /// The objects that it has unloaded so far.
    pub unloads: u64,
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
    static __ehdr_start: u8;
    static _DYNAMIC: u64;
}

/// Calls `inspect` on the loaded objects in load order, until it gives something.
pub fn find<T>(mut inspect: impl FnMut(&Object) -> Option<T>) -> Option<T> {
    type Visit<'a> = &'a mut dyn FnMut(&Object) -> bool;

    extern "C" fn step(info: *mut dl_phdr_info, _: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader describes a mapped object.
        let object = unsafe { Object::new(&*info) };
        // SAFETY: `visit` is the closure below.
        let visit = unsafe { &mut *visit.cast::<Visit>() };
        visit(&object).into()
    }

    // A panic must not pass through the loader, which would be left locked.
    let mut outcome = Ok(None);
    let mut visit: Visit = &mut |object| {
        outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| inspect(object)));
        !matches!(outcome, Ok(None))
    };
    // SAFETY: `step` runs only during this call, while `visit` is alive.
    unsafe { libc::dl_iterate_phdr(Some(step), (&raw mut visit).cast()) };
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

pub fn for_each(visit: &mut dyn FnMut(&Object)) {
    find::<std::convert::Infallible>(|object| {
        visit(object);
        None
    });
}

pub fn count() -> u64 {
    let mut count = 0;
    for_each(&mut |_| count += 1);
    count
}

/// Whether the address lies in one of the calling thread's thread-local variables.
pub fn is_thread_local(address: u64) -> bool {
    find(|object| object.thread_locals()?.contains(address).then_some(())).is_some()
}

/// Returns once no other thread is in the middle of loading a library.
pub fn wait_for_loader() {
    // SAFETY: the output is a live, zeroed struct. The call is made only for the lock that it
    // takes.
    unsafe { libc::dladdr((&raw const _DYNAMIC).cast(), &mut std::mem::zeroed()) };
}

/// Linkers put a library's code between its header and its dynamic section.
pub fn is_our_code(address: u64) -> bool {
    let header = &raw const __ehdr_start as u64;
    Span::between(header, &raw const _DYNAMIC as u64).contains(address)
}

fn is_ours(tables: &Tables) -> bool {
    tables.address() == &raw const _DYNAMIC as u64
}

pub fn our_tables() -> Option<Tables<'static>> {
    at_start().find(is_ours)
}

/// As this library was loaded. It takes no lock.
pub fn our_path() -> Option<&'static [u8]> {
    let ours = link_maps().find(|map| map.dynamic == &raw const _DYNAMIC as u64)?;
    // SAFETY: the name is a C string, and this library is never unloaded.
    Some(unsafe { CStr::from_ptr(ours.name) }.to_bytes())
}

/// Finds one of libc's functions, or the next interposer of it, without calling anything:
/// sanitizers call `dlsym` before their own interceptors work.
pub fn next_libc_function(name: &[u8]) -> Option<u64> {
    let after_us = at_start().skip_while(|tables| !is_ours(tables)).skip(1);
    let all_libraries = at_start().skip(1);
    after_us
        .chain(all_libraries)
        .find_map(|tables| tables.symbol(name))
}

/// The loader's list without its lock. Callers run in our constructor, or stop at this library or
/// at one that was loaded at start-up, and none of those is ever unloaded.
fn link_maps() -> impl Iterator<Item = &'static LinkMap> {
    // SAFETY: the loader keeps the list linked; see above for why its nodes stay.
    unsafe { std::iter::successors(_r_debug.first.as_ref(), |map| map.next.as_ref()) }
}

/// The same as each object's tables.
pub fn at_start() -> impl Iterator<Item = Tables<'static>> {
    // SAFETY: the loader states these two of a mapped object.
    link_maps().map(|map| unsafe { Tables::new(map.bias, map.dynamic) })
}

impl<'a> Object<'a> {
    /// # Safety
    /// `info` must come from the loader, whose lock is held for `'a`.
    unsafe fn new(info: &'a dl_phdr_info) -> Self {
        Self {
            bias: info.dlpi_addr,
            // SAFETY: the name is a C string, empty for the executable.
            name: unsafe { CStr::from_ptr(info.dlpi_name) },
            // SAFETY: the loader gives the table together with its length.
            segments: unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) },
            thread_locals: info.dlpi_tls_data as u64,
            loads: info.dlpi_adds,
            unloads: info.dlpi_subs,
        }
    }

    /// What the loader added to the file's addresses.
    pub fn bias(&self) -> u64 {
        self.bias
    }

    /// Whether the loader has bound its import of one of our exports to another library.
    pub fn bypasses_us(&self, name: &[u8]) -> bool {
        let is_elsewhere =
            |target| target != 0 && !is_our_code(target) && !self.span().contains(target);
        let mut imports = self.tables().imports();
        imports.any(|it| it.name() == name && is_elsewhere(it.target()))
    }

    pub fn is_libc(&self) -> bool {
        let soname = self.tables().soname();
        soname.is_some_and(|soname| soname.starts_with(b"libc.so"))
    }

    pub fn is_executable(&self) -> bool {
        self.name.is_empty()
    }

    pub fn is_ours(&self) -> bool {
        is_ours(&self.tables())
    }

    /// As it was opened.
    pub fn name(&self) -> &'a Path {
        Path::new(OsStr::from_bytes(self.name.to_bytes()))
    }

    /// Whether the host plugin has loaded it, from `/tmp` or since LLVM 23 from `TMPDIR`.
    pub fn is_device_image(&self) -> bool {
        let name = self.name().file_name().unwrap_or_default();
        name.as_bytes().starts_with(b"tmpfile")
    }

    /// Whether the address lies in a constant of its own.
    pub fn is_read_only(&self, address: u64) -> bool {
        let holds_it = |segment: &Elf64_Phdr| self.span_of(segment).contains(address);
        let mut loaded = self.segments(libc::PT_LOAD);
        loaded.any(|it| holds_it(it) && it.p_flags & libc::PF_W == 0)
            || self.segments(libc::PT_GNU_RELRO).any(holds_it)
    }

    pub fn first_segment(&self) -> Span {
        let first = self.segments(libc::PT_LOAD).next();
        first.map_or(Span::default(), |segment| self.span_of(segment))
    }

    pub fn path(&self) -> PathBuf {
        let name = if self.is_executable() {
            Path::new("/proc/self/exe")
        } else {
            self.name()
        };
        name.canonicalize().unwrap_or_else(|_| name.into())
    }

    /// From its lowest to its highest loaded byte.
    pub fn span(&self) -> Span {
        let mut loaded = self.segments(libc::PT_LOAD).map(|it| self.span_of(it));
        let first = loaded.next().unwrap_or_default();
        Span::between(first.begin, loaded.last().unwrap_or(first).end)
    }

    pub fn tables(&self) -> Tables<'a> {
        let dynamic = self.segments(libc::PT_DYNAMIC).next();
        let address = dynamic.map_or(0, |segment| self.span_of(segment).begin);
        // SAFETY: this is the dynamic section of an object that stays mapped for `'a`.
        unsafe { Tables::new(self.bias, address) }
    }

    /// Makes an import lead to `replacement`, if it leads to `real` or is still to be bound.
    pub fn redirect(&self, import: &Import, real: u64, replacement: u64) -> bool {
        let target = import.target();
        let is_own_definition = self.tables().symbol(import.name()) == Some(target);
        let is_unbound = self.span().contains(target) && !is_own_definition;
        (target == real || is_unbound) && self.rebind(import, replacement)
    }

    /// Stores another address in one of its imports, unless that cannot be done safely.
    pub fn rebind(&self, import: &Import, target: u64) -> bool {
        let slot = import.slot();
        let holds_slot = |segment: &&Elf64_Phdr| self.span_of(segment).contains(slot);
        let segment = self.segments(libc::PT_LOAD).find(holds_slot);
        let is_writable = segment.is_some_and(|segment| segment.p_flags & libc::PF_W != 0);
        if !is_writable || !slot.is_multiple_of(POINTER_SIZE) {
            return false;
        }

        // The loader made the page read-only if all of it lies below the end of RELRO.
        let page_size = sys::page_size();
        let page = Span::sized(slot - slot % page_size, page_size);
        let relro = self.segments(libc::PT_GNU_RELRO).find(holds_slot);
        let is_sealed = relro.is_some_and(|relro| page.end <= self.span_of(relro).end);
        let protect = |rights| {
            // SAFETY: the page is data of this object, and stays readable.
            unsafe { libc::mprotect(page.begin as *mut c_void, page_size as usize, rights) == 0 }
        };
        if is_sealed && !protect(libc::PROT_READ | libc::PROT_WRITE) {
            return false;
        }
        // SAFETY: the slot is an aligned, writable word, which other threads only load.
        unsafe { AtomicU64::from_ptr(slot as *mut u64) }.store(target, Ordering::SeqCst);
        if is_sealed {
            protect(libc::PROT_READ);
        }
        true
    }

    pub fn build_id(&self) -> Option<String> {
        let id = self.segments(libc::PT_NOTE).find_map(|segment| {
            let span = self.span_of(segment);
            // SAFETY: a note segment lies in a loaded, readable one.
            let notes =
                unsafe { std::slice::from_raw_parts(span.begin as *const u8, span.len() as usize) };
            find_build_id(notes, segment.p_align.max(4) as usize)
        })?;
        Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// Those of the calling thread.
    pub fn thread_locals(&self) -> Option<Span> {
        let segment = self.segments(libc::PT_TLS).next()?;
        (self.thread_locals != 0).then(|| Span::sized(self.thread_locals, segment.p_memsz))
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &'a Elf64_Phdr> + use<'a> {
        let segments = self.segments.iter();
        segments.filter(move |segment| segment.p_type == kind)
    }

    fn span_of(&self, segment: &Elf64_Phdr) -> Span {
        Span::sized(self.bias.wrapping_add(segment.p_vaddr), segment.p_memsz)
    }
}

fn find_build_id(mut notes: &[u8], alignment: usize) -> Option<&[u8]> {
    loop {
        let (header, from_name) = pod::from_bytes::<NoteHeader64<NativeEndian>>(notes).ok()?;
        let name = from_name.get(..header.n_namesz.get(NativeEndian) as usize)?;
        let start = (size_of_val(header) + name.len()).next_multiple_of(alignment);
        let end = start + header.n_descsz.get(NativeEndian) as usize;
        if name == b"GNU\0" && header.n_type.get(NativeEndian) == NT_GNU_BUILD_ID {
            return notes.get(start..end);
        }
        notes = notes.get(end.next_multiple_of(alignment)..)?;
    }
}

/// Gives the address of a C function its type.
///
/// # Safety
/// `F` must be the function pointer type that matches the function at `address`.
pub unsafe fn function<F: Copy>(address: u64) -> F {
    const { assert!(size_of::<F>() == size_of::<u64>()) };
    // SAFETY: the sizes agree, and the caller vouches for the type.
    unsafe { std::mem::transmute_copy(&address) }
}
