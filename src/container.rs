//! The container in which LLVM 15 and later embed a device image.

pub const MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];

#[derive(Debug)]
pub struct Container<'a> {
    /// The bytes that it occupies.
    pub size: usize,
    pub image_kind: u16,
    pub image: &'a [u8],
    pub triple: Option<&'a str>,
    pub arch: Option<&'a str>,
}

/// Reads the container at the start of `bytes`; `None` if it is damaged or of an unknown version.
pub fn parse(bytes: &[u8]) -> Option<Container<'_>> {
    let word =
        |offset: usize| Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize);
    let text = |offset: usize| {
        std::ffi::CStr::from_bytes_until_nul(bytes.get(offset..)?)
            .ok()?
            .to_str()
            .ok()
    };
    let (size, entry) = (word(8)?, word(16)?);
    if !bytes.starts_with(&MAGIC)
        || word(0)? >> 32 != 1
        || !(32..=bytes.len()).contains(&size)
        || entry > size
    {
        return None;
    }
    let (strings, string_count) = (
        word(entry + 8).filter(|offset| *offset <= size)?,
        word(entry + 16)?,
    );
    let pairs = (0..string_count)
        .map_while(|index| Some((word(strings + 16 * index)?, word(strings + 16 * index + 8)?)));
    let value = |key: &str| text(pairs.clone().find(|(name, _)| text(*name) == Some(key))?.1);
    Some(Container {
        size,
        image_kind: word(entry)? as u16,
        image: bytes.get(word(entry + 24)?..)?.get(..word(entry + 32)?)?,
        triple: value("triple"),
        arch: value("arch"),
    })
}
