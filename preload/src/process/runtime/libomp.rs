//! The host's OpenMP runtime, as a pool of threads for a kernel's teams.

use crate::base::arch::Caller;
use crate::base::guard::own;
use crate::base::linker;

/// libomp's `ident_t`.
#[repr(C)]
struct Place {
    words: [u32; 4],
    text: *const std::ffi::c_char,
}

const FROM_A_COMPILER: u32 = 2;
const NOWHERE: Place = Place {
    words: [0, FROM_A_COMPILER, 0, 0],
    text: c";unknown;unknown;0;0;;".as_ptr(),
};

type Work<'a> = &'a (dyn Fn() + Sync);
type Outlined = extern "C" fn(id: *const i32, number: *const i32, work: &Work);

/// # Safety
/// `F` must be the type of that function.
unsafe fn function<F: Copy>(name: &'static str) -> Option<F> {
    let address = own(|| linker::definition(Caller::NONE, name))??;
    // SAFETY: the caller vouches for it.
    Some(unsafe { linker::function(address) })
}

pub fn thread_id() -> i32 {
    // SAFETY: that is its prototype.
    let ask = unsafe { function::<extern "C" fn(&Place) -> i32>("__kmpc_global_thread_num") };
    ask.map_or(0, |ask| ask(&NOWHERE))
}

pub fn most_threads() -> u32 {
    // SAFETY: that is its prototype.
    let ask = unsafe { function::<extern "C" fn() -> u32>("omp_get_max_threads") };
    ask.map_or(1, |ask| ask().max(1))
}

/// As `#pragma omp parallel` does.
pub fn on_all_threads(work: Work) {
    extern "C" fn outlined(_: *const i32, _: *const i32, work: &Work) {
        work();
    }
    // SAFETY: that is its prototype.
    match unsafe { function::<extern "C" fn(&Place, i32, Outlined, ...)>("__kmpc_fork_call") } {
        Some(fork) => fork(const { &NOWHERE }, 1, outlined, &work),
        None => work(),
    }
}
