//! A map list, which is passed as six parallel arrays.

use crate::base::user_pointer::{Array, Elements, Text};
use omplens_core::descriptor;
use omplens_core::llvm::Behaviour;
use omplens_core::map::{Dimension, Entry, Flags};
use omplens_core::realign::Mapped;
use omplens_core::span::Span;
use omplens_core::trace::Construct;

pub type MapperFn =
    extern "C-unwind" fn(handle: u64, base: u64, begin: u64, size: i64, map_type: u64, name: Text);

const MOST_DIMENSIONS: i64 = 32;

/// One item of a map list, as it is passed.
#[derive(Clone, Copy)]
pub struct Item {
    base: u64,
    begin: u64,
    size: i64,
    map_type: u64,
    pub name: Text,
}

impl Item {
    /// # Safety
    /// These must be what the program is passing to the runtime, which has not returned yet.
    pub unsafe fn new(base: u64, begin: u64, size: i64, map_type: u64, name: Text) -> Self {
        Self {
            base,
            begin,
            size,
            map_type,
            name,
        }
    }

    pub fn mapped(&self) -> Mapped {
        Mapped {
            base: self.base,
            span: Span::sized(self.begin, self.size.max(0) as u64),
            flags: Flags(self.map_type),
        }
    }

    /// Lets the item's mapper give its components to `handle`.
    pub fn call(&self, mapper: MapperFn, handle: u64) {
        mapper(
            handle,
            self.base,
            self.begin,
            self.size,
            self.map_type,
            self.name,
        );
    }

    /// Follows only the addresses that a runtime with a device follows too. `acting` is what that
    /// does with the item, if anything.
    pub fn decode(&self, behaviour: &Behaviour, acting: Option<Construct>) -> Entry {
        let mut entry = Entry::new(self.base, self.begin, self.size, self.map_type);
        let understood = Entry {
            flags: behaviour.understood(entry.flags),
            ..Entry::default()
        };
        if acting.is_some_and(Construct::enters) && understood.attaches() && self.base != 0 {
            // SAFETY: the base of such an entry is the address of a pointer.
            entry.pointer = Some(unsafe { (self.base as *const u64).read_unaligned() });
        }
        if understood.has(Flags::NON_CONTIG) && (1..=MOST_DIMENSIONS).contains(&self.size) {
            let first = self.begin as *const Dimension;
            // SAFETY: such an entry begins with as many dimensions as its size says.
            let dimensions = unsafe { std::slice::from_raw_parts(first, self.size as usize) };
            entry.dimensions = dimensions.to_vec();
        }
        entry
    }
}

/// Gives each Fortran array of a list that is being passed its bounds.
pub fn add_bounds(entries: &mut [Entry]) {
    for index in 0..entries.len() {
        if let [.., first, second, data] = &mut entries[..=index]
            && first.has(Flags::TO | Flags::FROM)
            && let Some(span) = descriptor::mapped_by(first, second, data)
        {
            // SAFETY: the program asks the runtime to copy these bytes.
            let bytes =
                unsafe { std::slice::from_raw_parts(span.begin as *const u8, span.len() as usize) };
            data.bounds = descriptor::bounds(bytes).map(Box::new);
        }
    }
}

/// In the order of `KernelArgs`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arrays {
    pub bases: Elements<u64>,
    pub begins: Elements<u64>,
    pub sizes: Elements<i64>,
    pub types: Elements<u64>,
    pub names: Elements<Text>,
    pub mappers: Elements<Option<MapperFn>>,
}

/// The arrays together with their length.
#[derive(Clone, Copy)]
pub struct List {
    length: usize,
    bases: Array<u64>,
    begins: Array<u64>,
    sizes: Array<i64>,
    types: Array<u64>,
    names: Array<Text>,
    mappers: Array<Option<MapperFn>>,
}

impl List {
    /// # Safety
    /// These must be a map list that is being passed to the runtime, which has not returned yet.
    pub unsafe fn new(count: i32, arrays: Arrays) -> Self {
        let length = count.max(0) as usize;
        // SAFETY: each array is null or has `count` elements.
        unsafe {
            Self {
                length,
                bases: arrays.bases.with_length(length),
                begins: arrays.begins.with_length(length),
                sizes: arrays.sizes.with_length(length),
                types: arrays.types.with_length(length),
                names: arrays.names.with_length(length),
                mappers: arrays.mappers.with_length(length),
            }
        }
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn arrays(&self) -> Arrays {
        Arrays {
            bases: self.bases.start(),
            begins: self.begins.start(),
            sizes: self.sizes.start(),
            types: self.types.start(),
            names: self.names.start(),
            mappers: self.mappers.start(),
        }
    }

    pub fn item(&self, index: usize) -> Option<Item> {
        Some(Item {
            base: self.base(index)?,
            begin: self.begins.get(index)?,
            size: self.sizes.get(index)?,
            map_type: self.types.get(index)?,
            name: self.name(index),
        })
    }

    /// The runtime replaces the base of a `use_device_ptr` item with its device address.
    pub fn base(&self, index: usize) -> Option<u64> {
        self.bases.get(index)
    }

    pub fn name(&self, index: usize) -> Text {
        self.names.get(index).unwrap_or(Text::NULL)
    }

    pub fn mapper(&self, index: usize) -> Option<MapperFn> {
        self.mappers.get(index)?
    }
}

/// What the runtime gets in place of a program's list.
pub struct Substitute {
    original: Arrays,
    mappers: Vec<Option<MapperFn>>,
    longer: Option<Longer>,
}

/// Copies of the other arrays, with one more entry.
struct Longer {
    bases: Vec<u64>,
    begins: Vec<u64>,
    sizes: Vec<i64>,
    types: Vec<u64>,
    names: Vec<Text>,
}

impl Substitute {
    pub fn of(list: &List) -> Self {
        let mut mappers = Vec::with_capacity(list.length() + 1);
        mappers.extend((0..list.length()).map(|index| list.mapper(index)));
        Self {
            original: list.arrays(),
            mappers,
            longer: None,
        }
    }

    pub fn replace_mapper(&mut self, index: usize, mapper: MapperFn) {
        self.mappers[index] = Some(mapper);
    }

    /// Inserts an entry that maps nothing, so that the runtime calls `marker` as its mapper.
    pub fn insert_marker(&mut self, list: &List, index: usize, marker: MapperFn) {
        static ANYWHERE: u8 = 0;

        fn inserted<T: Copy>(array: Array<T>, index: usize, value: T) -> Vec<T> {
            let mut copy = Vec::from_iter(array.iter().take(index));
            copy.push(value);
            copy.extend(array.iter().skip(index));
            copy
        }

        let address = &raw const ANYWHERE as u64;
        self.mappers.insert(index, Some(marker));
        self.longer = Some(Longer {
            bases: inserted(list.bases, index, address),
            begins: inserted(list.begins, index, address),
            sizes: inserted(list.sizes, index, 0),
            types: inserted(list.types, index, Flags::NONE.0),
            names: inserted(list.names, index, Text::NULL),
        });
    }

    pub fn count(&self) -> i32 {
        self.mappers.len() as i32
    }

    /// Valid until this is dropped.
    pub fn arrays(&self) -> Arrays {
        let mut arrays = self.original;
        arrays.mappers = Elements::of(&self.mappers);
        if let Some(longer) = &self.longer {
            arrays.bases = Elements::of(&longer.bases);
            arrays.begins = Elements::of(&longer.begins);
            arrays.sizes = Elements::of(&longer.sizes);
            arrays.types = Elements::of(&longer.types);
            if !arrays.names.is_null() {
                arrays.names = Elements::of(&longer.names);
            }
        }
        arrays
    }
}
