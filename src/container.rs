//! The container in which LLVM 15 and later embed a device image.

use crate::little_endian::{u16_at, u32_at, usize_at};
use std::ffi::CStr;

const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
const KNOWN_VERSION: u32 = 1;

/// Offsets in the container's header.
mod header {
    pub const VERSION: usize = 4;
    pub const TOTAL_SIZE: usize = 8;
    pub const ENTRY: usize = 16;
    pub const SIZE: usize = 32;
}

/// Offsets in the entry that describes its image.
mod entry {
    pub const IMAGE_KIND: usize = 0;
    pub const STRINGS: usize = 8;
    pub const STRING_COUNT: usize = 16;
    pub const IMAGE: usize = 24;
    pub const IMAGE_SIZE: usize = 32;
}

/// Offsets in a pair of the entry's strings.
mod pair {
    pub const KEY: usize = 0;
    pub const VALUE: usize = 8;
    pub const SIZE: usize = 16;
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
    pub image_kind: ImageKind,
    pub image: &'a [u8],
    pub triple: Option<&'a str>,
    pub arch: Option<&'a str>,
}

/// Reads the container at the start of `bytes`; `None` if it is damaged or of an unknown version.
pub fn parse(bytes: &[u8]) -> Option<Container<'_>> {
    if !bytes.starts_with(&MAGIC) || u32_at(bytes, header::VERSION)? != KNOWN_VERSION {
        return None;
    }
    let size = usize_at(bytes, header::TOTAL_SIZE)?;
    if size < header::SIZE {
        return None;
    }
    let bytes = bytes.get(..size)?;
    let entry = bytes.get(usize_at(bytes, header::ENTRY)?..)?;
    let from_image = bytes.get(usize_at(entry, entry::IMAGE)?..)?;
    Some(Container {
        size,
        image_kind: u16_at(entry, entry::IMAGE_KIND)?.into(),
        image: from_image.get(..usize_at(entry, entry::IMAGE_SIZE)?)?,
        triple: string_named(bytes, entry, "triple"),
        arch: string_named(bytes, entry, "arch"),
    })
}

fn string_named<'a>(bytes: &'a [u8], entry: &[u8], key: &str) -> Option<&'a str> {
    let pairs = bytes.get(usize_at(entry, entry::STRINGS)?..)?;
    let count = usize_at(entry, entry::STRING_COUNT)?;
    for pair in pairs.chunks_exact(pair::SIZE).take(count) {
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
