//! What the program's imports of `mmap` and of OpenMP's allocators are redirected to, under
//! `--sanitize`.

use super::redirection::{Real, Replacement};
use crate::base::guard::own;
use crate::base::linker;
use crate::observe::memory::area_allocated;
use crate::process::areas;
use omplens_core::span::Span;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Each function has only integer arguments. `ends` is the range that it is about to give up, and
/// `makes` the size of what it returns.
macro_rules! allocators {
    ($(fn $name:ident($($argument:ident),*) $(ends $ended:expr)? $(, makes $size:expr)?;)*) => {
        #[allow(unused_variables, reason = "most arguments are only passed on")]
        pub fn replacement(name: &[u8]) -> Option<Replacement> {
            $(if name == stringify!($name).as_bytes() {
                static REAL: Real = Real(AtomicU64::new(0));
                extern "C" fn hook($($argument: u64),*) -> u64 {
                    $(own(|| areas::remove($ended));)?
                    type Function = extern "C" fn($($argument: u64),*) -> u64;
                    // SAFETY: it is the function whose name and prototype this hook has.
                    let real: Function = unsafe { linker::function(REAL.0.load(Relaxed)) };
                    let result = real($($argument),*);
                    $(made(result, $size);)?
                    result
                }
                return Some((stringify!($name), hook as *const () as u64, &REAL));
            })*
            None
        }
    };
}

allocators! {
    fn mmap(hint, size, rights, flags, file, offset), makes size;
    fn mmap64(hint, size, rights, flags, file, offset), makes size;
    fn mremap(old, old_size, size, flags, place) ends Span::sized(old, old_size), makes size;
    fn munmap(begin, size) ends Span::sized(begin, size);

    fn omp_alloc(size, allocator), makes size;
    fn omp_aligned_alloc(alignment, size, allocator), makes size;
    fn omp_calloc(count, size, allocator), makes count.saturating_mul(size);
    fn omp_aligned_calloc(alignment, count, size, allocator), makes count.saturating_mul(size);
    fn omp_realloc(old, size, allocator, old_allocator) ends Span::sized(old, 1), makes size;
    fn omp_free(begin, allocator) ends Span::sized(begin, 1);
    fn __kmpc_alloc(thread, size, allocator), makes size;
    fn __kmpc_aligned_alloc(thread, alignment, size, allocator), makes size;
    fn __kmpc_free(thread, begin, allocator) ends Span::sized(begin, 1);
}

fn made(begin: u64, size: u64) {
    if begin != 0 && begin != libc::MAP_FAILED as u64 {
        area_allocated(Span::sized(begin, size));
    }
}
