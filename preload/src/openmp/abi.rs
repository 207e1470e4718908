//! The structures that compiled code passes to libomptarget.

use crate::hook::Passed;
use omplens_core::map::{Dimension, Entry, Flags};
use omplens_core::offload_entry::{self, OffloadEntry};
use std::ffi::{CStr, c_char};

pub type Text = Passed<c_char>;
pub type MapperFn =
    extern "C-unwind" fn(handle: u64, base: u64, begin: u64, size: i64, map_type: u64, name: Text);

/// `ident_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ident {
    reserved: [i32; 4],
    pub source: Text,
}

/// One item of a map list, as it is passed.
#[derive(Clone, Copy)]
pub struct RawEntry {
    pub base: u64,
    pub begin: u64,
    pub size: i64,
    pub map_type: u64,
    pub name: Text,
}

impl RawEntry {
    /// Reads what the runtime is about to read too: on `entering`, the pointers that it attaches.
    pub fn decode(&self, entering: bool) -> Entry {
        const MOST_DIMENSIONS: i64 = 32;
        let mut entry = Entry::new(self.base, self.begin, self.size, self.map_type);
        if entering && entry.attaches() && self.base != 0 {
            // SAFETY: the base of such an entry is the address of a pointer.
            entry.pointer = Some(unsafe { (self.base as *const u64).read_unaligned() });
        }
        if entry.has(Flags::NON_CONTIG) && (1..=MOST_DIMENSIONS).contains(&self.size) {
            // SAFETY: such an entry begins with as many dimensions as its size says.
            entry.dimensions = unsafe {
                std::slice::from_raw_parts(self.begin as *const Dimension, self.size as usize)
            }
            .to_vec();
        }
        entry
    }
}

/// The parallel arrays of a map list, in the order of `KernelArgs`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arrays {
    pub bases: Passed<u64>,
    pub begins: Passed<u64>,
    pub sizes: Passed<i64>,
    pub types: Passed<u64>,
    pub names: Passed<Text>,
    pub mappers: Passed<Option<MapperFn>>,
}

impl Arrays {
    pub fn entry(&self, index: usize) -> Option<RawEntry> {
        Some(RawEntry {
            base: self.bases.at(index)?,
            begin: self.begins.at(index)?,
            size: self.sizes.at(index)?,
            map_type: self.types.at(index)?,
            name: self.names.at(index).unwrap_or(Passed::null()),
        })
    }
}

/// Copies of a launch's arrays with one more entry, which maps nothing.
pub struct Extended {
    bases: Vec<u64>,
    begins: Vec<u64>,
    sizes: Vec<i64>,
    types: Vec<u64>,
    names: Option<Vec<Text>>,
}

impl Extended {
    pub fn new(arrays: &Arrays, count: usize) -> Self {
        fn copy<T: Copy>(array: Passed<T>, count: usize, last: T) -> Vec<T> {
            (0..count)
                .filter_map(|index| array.at(index))
                .chain([last])
                .collect()
        }
        static ANYWHERE: u8 = 0;
        let address = &raw const ANYWHERE as u64;
        Self {
            bases: copy(arrays.bases, count, address),
            begins: copy(arrays.begins, count, address),
            sizes: copy(arrays.sizes, count, 0),
            types: copy(arrays.types, count, 0),
            names: (arrays.names.address() != 0).then(|| copy(arrays.names, count, Passed::null())),
        }
    }

    pub fn arrays(&self) -> Arrays {
        Arrays {
            bases: Passed::replacement(&self.bases),
            begins: Passed::replacement(&self.begins),
            sizes: Passed::replacement(&self.sizes),
            types: Passed::replacement(&self.types),
            names: self
                .names
                .as_deref()
                .map_or(Passed::null(), Passed::replacement),
            mappers: Passed::null(),
        }
    }
}

/// The argument of `__tgt_target_kernel`. Version 1 ends before `flags`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelArgs {
    version: u32,
    pub count: u32,
    pub arrays: Arrays,
    trip_count: u64,
    flags: u64,
    dimensions_and_memory: [u32; 8],
}

impl KernelArgs {
    const NOWAIT: u64 = 1;
    const CUDA_STYLE: u64 = 2;

    /// A copy of the program's arguments, or why their layout is not understood.
    pub fn read(args: Passed<Self>) -> Result<Self, String> {
        // SAFETY: every version starts with its number, and no more is copied than that version has.
        // All-zero bytes are a valid `KernelArgs`.
        let copy = unsafe {
            let size = match (args.address() as *const u32)
                .as_ref()
                .copied()
                .unwrap_or(0)
            {
                1 => std::mem::offset_of!(Self, flags),
                2 | 3 => size_of::<Self>(),
                version => {
                    return Err(format!(
                        "launches with KernelArgs version {version}, which is unknown"
                    ));
                }
            };
            let mut copy: Self = std::mem::zeroed();
            (&raw mut copy)
                .cast::<u8>()
                .copy_from(args.address() as *const u8, size);
            copy
        };
        if copy.flags & Self::CUDA_STYLE != 0 {
            Err("CUDA-style launches".into())
        } else {
            Ok(copy)
        }
    }

    pub fn nowait(&self) -> bool {
        self.flags & Self::NOWAIT != 0
    }

    /// The runtime writes to its argument.
    pub fn as_argument(&mut self) -> Passed<Self> {
        Passed::writable(self)
    }
}

/// `__tgt_bin_desc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    image_count: i32,
    images: Passed<Image>,
    entries: Bytes,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Image {
    content: Bytes,
    entries: Bytes,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Bytes {
    begin: *const u8,
    end: *const u8,
}

impl Bytes {
    fn get<'a>(self) -> &'a [u8] {
        match (self.end as usize).saturating_sub(self.begin as usize) {
            0 => &[],
            // SAFETY: the range is a section of the module that is registering itself.
            size => unsafe { std::slice::from_raw_parts(self.begin, size) },
        }
    }
}

impl Descriptor {
    pub fn images(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.image_count.max(0) as usize)
            .filter_map(|index| Some(self.images.at(index)?.content.get()))
    }

    /// Each entry with its name.
    pub fn entries(&self) -> impl Iterator<Item = (OffloadEntry, String)> {
        offload_entry::parse(self.entries.get()).map(|entry| match entry {
            OffloadEntry::Kernel { name, .. } | OffloadEntry::Global { name, .. } if name != 0 => {
                // SAFETY: an entry's name is a C string in the same module.
                (
                    entry,
                    unsafe { CStr::from_ptr(name as *const c_char) }
                        .to_string_lossy()
                        .into_owned(),
                )
            }
            _ => (entry, String::new()),
        })
    }
}
