//! The container in which LLVM 15 and later embed a device image.

use crate::little_endian::{u16_at, u32_at, usize_at};
use std::ffi::CStr;

const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];

/// Offsets in the container's header.
mod header {
    pub const VERSION: usize = 4;
    pub const TOTAL_SIZE: usize = 8;
    pub const ENTRIES: usize = 16;
    /// From version 2; before it, there is one entry.
    pub const ENTRY_COUNT: usize = 24;
    pub const SIZE: usize = 32;
}

/// Offsets in an entry, which describes one image.
mod entry {
    pub const IMAGE_KIND: usize = 0;
    pub const STRINGS: usize = 8;
    pub const STRING_COUNT: usize = 16;
    pub const IMAGE: usize = 24;
    pub const IMAGE_SIZE: usize = 32;
    pub const SIZE: usize = 40;
}

/// Offsets in a pair of the entry's strings.
mod pair {
    pub const KEY: usize = 0;
    pub const VALUE: usize = 8;
    pub const SIZE_IN_VERSION_1: usize = 16;
    pub const SIZE_IN_VERSION_2: usize = 24;
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum ImageKind {
    Object,
    Bitcode,
    Cubin,
    Fatbinary,
    Ptx,
    SpirV,
    Unknown,
}

impl From<u16> for ImageKind {
    fn from(number: u16) -> Self {
        match number {
            1 => Self::Object,
            2 => Self::Bitcode,
            3 => Self::Cubin,
            4 => Self::Fatbinary,
            5 => Self::Ptx,
            6 => Self::SpirV,
            _ => Self::Unknown,
        }
    }
}

#[derive(Debug)]
pub struct Container<'a> {
    /// The bytes that it occupies.
    pub size: usize,
    pub images: Vec<Image<'a>>,
}

#[derive(Debug)]
pub struct Image<'a> {
    pub kind: ImageKind,
    pub bytes: &'a [u8],
    pub triple: Option<&'a str>,
    pub arch: Option<&'a str>,
}

/// Reads the container at the start of `bytes`; `None` if it is damaged or of an unknown version.
pub fn parse(bytes: &[u8]) -> Option<Container<'_>> {
    if !bytes.starts_with(&MAGIC) {
        return None;
    }
    let (count, pair_size) = match u32_at(bytes, header::VERSION)? {
        1 => (1, pair::SIZE_IN_VERSION_1),
        2 => (
            usize_at(bytes, header::ENTRY_COUNT)?,
            pair::SIZE_IN_VERSION_2,
        ),
        _ => return None,
    };
    let size = usize_at(bytes, header::TOTAL_SIZE)?;
    if size < header::SIZE {
        return None;
    }
    let bytes = bytes.get(..size)?;
    let entries = bytes.get(usize_at(bytes, header::ENTRIES)?..)?;
    let entries = entries.get(..count.checked_mul(entry::SIZE)?)?;
    let mut images = Vec::new();
    for entry in entries.chunks_exact(entry::SIZE) {
        let from_image = bytes.get(usize_at(entry, entry::IMAGE)?..)?;
        images.push(Image {
            kind: u16_at(entry, entry::IMAGE_KIND)?.into(),
            bytes: from_image.get(..usize_at(entry, entry::IMAGE_SIZE)?)?,
            triple: string_named(bytes, entry, pair_size, "triple"),
            arch: string_named(bytes, entry, pair_size, "arch"),
        });
    }
    // An entry may hold nothing but strings.
    images.retain(|image| !image.bytes.is_empty());
    Some(Container { size, images })
}

fn string_named<'a>(bytes: &'a [u8], entry: &[u8], pair_size: usize, key: &str) -> Option<&'a str> {
    let pairs = bytes.get(usize_at(entry, entry::STRINGS)?..)?;
    let count = usize_at(entry, entry::STRING_COUNT)?;
    for pair in pairs.chunks_exact(pair_size).take(count) {
        if string_at(bytes, usize_at(pair, pair::KEY)?) == Some(key) {
            return string_at(bytes, usize_at(pair, pair::VALUE)?);
        }
    }
    None
}

fn string_at(bytes: &[u8], offset: usize) -> Option<&str> {
    let text = CStr::from_bytes_until_nul(bytes.get(offset..)?).ok()?;
    text.to_str().ok()
}
