//! What a module registers: its device images and its table of entries.

use crate::base::user_pointer::{Elements, Text};
use omplens_core::offload_entry::{self, OffloadEntry};

/// `__tgt_bin_desc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    image_count: i32,
    images: Elements<Image>,
    entries: Bytes,
}

/// `__tgt_device_image`.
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

pub struct NamedEntry {
    pub entry: OffloadEntry,
    pub name: String,
}

impl Descriptor {
    pub fn images(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: the descriptor gives the array with its length.
        let images = unsafe { self.images.with_length(self.image_count.max(0) as usize) };
        images.iter().map(|image| self.section(image.content))
    }

    pub fn entries(&self) -> impl Iterator<Item = NamedEntry> {
        offload_entry::parse(self.section(self.entries)).map(|entry| {
            // SAFETY: an entry's name is a C string in the same module.
            let name = unsafe { Text::at(entry.name_address().unwrap_or(0)) };
            NamedEntry {
                entry,
                name: name.text().unwrap_or_default(),
            }
        })
    }

    fn section(&self, bytes: Bytes) -> &[u8] {
        match bytes.end.addr().saturating_sub(bytes.begin.addr()) {
            0 => &[],
            // SAFETY: the range is a section of the module that is registering itself.
            size => unsafe { std::slice::from_raw_parts(bytes.begin, size) },
        }
    }
}
