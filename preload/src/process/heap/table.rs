//! A number for every 16 bytes of the address space, without a lock. Parts of it are allocated as
//! they are needed, and never freed.

use crate::base::{memory, sys};
use omplens_core::shadow::aligned_parts;
use omplens_core::span::Span;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

pub const GRANULE: u64 = 16;

/// Together they cover 48-bit addresses.
const CELLS_A_PAGE: usize = 1 << 14;
const PAGES_A_DIRECTORY: usize = 1 << 15;
const DIRECTORIES: usize = 1 << 15;

type Page = [AtomicU32; CELLS_A_PAGE];
type Directory = [Lazy<Page>; PAGES_A_DIRECTORY];

static ROOT: [Lazy<Directory>; DIRECTORIES] = [const { Lazy::new() }; DIRECTORIES];

/// Only for the two types above, for which zero bytes are a valid value.
struct Lazy<T>(AtomicPtr<T>);

impl<T> Lazy<T> {
    const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    fn get(&self) -> Option<&T> {
        // SAFETY: it is null, or was set below to a mapping that is never removed.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    fn get_or_make(&self) -> Option<&T> {
        self.get().or_else(|| self.make())
    }

    #[cold]
    fn make(&self) -> Option<&T> {
        let _errno = sys::keep_errno();
        let pages: NonNull<u8> = memory::map_zeros(size_of::<T>())?;
        let swapped = self.0.compare_exchange(
            ptr::null_mut(),
            pages.as_ptr().cast(),
            Ordering::Release,
            Ordering::Relaxed,
        );
        if swapped.is_err() {
            // SAFETY: another thread was first, so nothing refers to these pages.
            unsafe { memory::unmap(pages, size_of::<T>()) };
        }
        self.get()
    }
}

struct Position {
    directory: usize,
    page: usize,
    cell: usize,
}

impl Position {
    fn of(address: u64) -> Self {
        let granule = (address / GRANULE) as usize;
        Self {
            directory: granule / CELLS_A_PAGE / PAGES_A_DIRECTORY,
            page: granule / CELLS_A_PAGE % PAGES_A_DIRECTORY,
            cell: granule % CELLS_A_PAGE,
        }
    }
}

/// `None` where no cell nearby has ever been made, which is as good as 0.
pub fn cell(address: u64) -> Option<&'static AtomicU32> {
    let at = Position::of(address);
    let directory = ROOT.get(at.directory)?.get()?;
    Some(&directory[at.page].get()?[at.cell])
}

/// The cells of a range within one page, each with the address that it stands for.
#[inline]
fn cells(part: Span) -> impl DoubleEndedIterator<Item = (u64, &'static AtomicU32)> {
    let at = Position::of(part.begin);
    let first = part.begin / GRANULE;
    let count = (part.end.div_ceil(GRANULE) - first) as usize;
    let page = ROOT
        .get(at.directory)
        .and_then(|it| it.get()?[at.page].get());
    let cells = page.map_or(&[][..], |page| &page[at.cell..at.cell + count]);
    let with_address = move |(index, cell)| ((first + index as u64) * GRANULE, cell);
    cells.iter().enumerate().map(with_address)
}

/// Visits the cells of a range that are not 0.
#[inline]
pub fn for_each_set(span: Span, mut visit: impl FnMut(u64, &'static AtomicU32)) {
    for part in aligned_parts(span, CELLS_A_PAGE as u64 * GRANULE) {
        for (address, cell) in cells(part) {
            if cell.load(Ordering::Relaxed) != 0 {
                visit(address, cell);
            }
        }
    }
}

/// The last such cell of a range that is shorter than a page, with its value.
pub fn last_set(span: Span) -> Option<(u64, u32)> {
    const PAGE: u64 = CELLS_A_PAGE as u64 * GRANULE;
    let boundary = (span.end.saturating_sub(1) / PAGE * PAGE).max(span.begin);
    let parts = [
        Span::between(boundary, span.end),
        Span::between(span.begin, boundary),
    ];
    let backwards = parts
        .into_iter()
        .filter(|it| !it.is_empty())
        .flat_map(|it| cells(it).rev());
    let mut values = backwards.map(|(address, cell)| (address, cell.load(Ordering::Relaxed)));
    values.find(|(_, value)| *value != 0)
}

/// `None` if memory is short.
pub fn make_cell(address: u64) -> Option<&'static AtomicU32> {
    let at = Position::of(address);
    let directory = ROOT.get(at.directory)?.get_or_make()?;
    Some(&directory[at.page].get_or_make()?[at.cell])
}
