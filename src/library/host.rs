//! What library functions do with the pointers that the host gives them.
//!
//! Here it does no harm to take a store for longer than it is, because that only clears marks. So
//! more functions are known than for kernels.

use super::call::Call;
use super::{format, inert, mpi};
use crate::POINTER_SIZE;
use crate::effect::Effect;
use crate::span::Span;

/// Their pointers lead to no data of the program's, or their accesses are seen in other ways.
const RUNTIMES: [&str; 13] = [
    "__tgt_",
    "__kmpc_",
    "omp_",
    "ompx_",
    "llvm_omp_",
    "kmp_",
    "GOMP_",
    "__cxa_",
    "_Unwind_",
    "pthread_",
    "__cuda",
    "cuda",
    "cuMem",
];

/// Meanwhile another thread's library call may finish, such as a `read` that began before a launch.
const WAITS: &str = "\
    pthread_join pthread_tryjoin_np pthread_timedjoin_np pthread_barrier_wait pthread_cond_wait \
    pthread_cond_timedwait pthread_cond_clockwait";

/// Which marks tell whether a call needs a closer look.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Glance {
    /// The call needs none.
    Never,
    /// The first two arguments are buffers, and the third is their size.
    Pair,
    /// The argument at this position is a buffer, and the third is its size.
    Buffer(usize),
    /// The first argument is a buffer, and the next two multiply to its size.
    Elements,
    /// The first bytes behind any argument.
    Pointers,
    Always,
}

impl Glance {
    pub fn of(name: &str) -> Self {
        match name {
            "memcpy" | "memmove" | "mempcpy" | "__memcpy_chk" | "__memmove_chk"
            | "__mempcpy_chk" | "memcmp" | "bcmp" => Self::Pair,
            "memset" | "__memset_chk" => Self::Buffer(0),
            "read" | "pread" | "pread64" | "__read_chk" | "recv" | "write" | "pwrite"
            | "pwrite64" | "send" | STREAM_READ | STREAM_WRITE => Self::Buffer(1),
            "fread" | "fread_unlocked" | "fwrite" | "fwrite_unlocked" | "qsort" => Self::Elements,
            "munmap" | "bzero" | "__fread_chk" => Self::Always,
            _ if mpi::has_buffers(name) => Self::Always,
            _ if inert::allocates(name) || inert::is_inert(name) || super::throws(name) => {
                Self::Never
            }
            _ if inert::lists(WAITS, name) => Self::Pointers,
            _ if RUNTIMES.iter().any(|it| name.starts_with(it)) => Self::Never,
            _ => Self::Pointers,
        }
    }

    /// Whether `is_marked` holds for anything that it looks at. `prepared` has a bit for each
    /// register that was set for the call. This allocates nothing.
    #[inline]
    pub fn finds(
        self,
        registers: [u64; 6],
        prepared: u8,
        is_marked: impl Fn(Span) -> bool,
    ) -> bool {
        let [first, second, third, ..] = registers;
        match self {
            Self::Never => false,
            Self::Pair => {
                is_marked(Span::sized(first, third)) || is_marked(Span::sized(second, third))
            }
            Self::Buffer(position) => is_marked(Span::sized(registers[position], third)),
            Self::Elements => is_marked(Span::sized(first, second.saturating_mul(third))),
            // The first two may come straight from the caller's own arguments.
            Self::Pointers => pointers(registers, prepared | 0b11).any(is_marked),
            Self::Always => true,
        }
    }
}

/// What time-step loops call to print and to read the clock.
const SELF_CONTAINED: &str = "\
    printf fprintf __printf_chk __fprintf_chk vprintf vfprintf snprintf __snprintf_chk puts fputs \
    strlen strcmp strncmp strchr memchr getenv clock_gettime gettimeofday time times getrusage \
    MPI_Wtime PMPI_Wtime";
/// The same in C++: clocks, and output streams.
const SELF_CONTAINED_PREFIXES: [&str; 6] = [
    "_ZNSt6chrono",
    "_ZNSo",
    "_ZSt16__ostream_insert",
    "_ZSt4endl",
    "_ZStlsI",
    "_ZNKSt5ctypeIcE",
];

/// Whether a glance at its first two arguments shows all of the program's data that it can change.
pub fn writes_only_to_arguments(name: &str) -> bool {
    let has_prefix = |prefix: &&str| name.starts_with(prefix);
    inert::lists(SELF_CONTAINED, name) || SELF_CONTAINED_PREFIXES.iter().any(has_prefix)
}

const STREAM_READ: &str = "_ZNSi4readEPcl";
const STREAM_WRITE: &str = "_ZNSo5writeEPKcl";

/// The first word behind each register that has its bit in `chosen`.
pub fn pointers(registers: [u64; 6], chosen: u8) -> impl Iterator<Item = Span> {
    let positions = (0..registers.len()).filter(move |it| chosen >> it & 1 != 0);
    positions.map(move |it| Span::sized(registers[it], POINTER_SIZE))
}

/// `None` for a function that is not known.
pub fn effects(name: &str, call: &Call, prepared: u8) -> Option<Vec<Effect>> {
    let [first, second, third, fourth, ..] = call.arguments.registers;
    let printed_into = |size, position| {
        let mut effects = format::printed(call, position)?;
        effects.push(Effect::write(first, size));
        Some(effects)
    };
    let name = name
        .trim_start_matches("__isoc99_")
        .trim_start_matches("__isoc23_");
    Some(match name {
        "read" | "pread" | "pread64" | "__read_chk" | "recv" | STREAM_READ => {
            vec![Effect::write(second, third)]
        }
        "pwrite" | "pwrite64" | "send" | STREAM_WRITE => vec![Effect::read(second, third)],
        "fread" | "fread_unlocked" => vec![Effect::write(first, second.saturating_mul(third))],
        "__fread_chk" => vec![Effect::write(first, third.saturating_mul(fourth))],
        "fwrite_unlocked" => vec![Effect::read(first, second.saturating_mul(third))],
        "qsort" => vec![Effect::update(first, second.saturating_mul(third))],
        "fgets" => vec![Effect::write(first, (second as u32).into())],
        "munmap" => vec![Effect::write(first, second)],
        "sprintf" => printed_into(1, 1)?,
        "snprintf" => printed_into(second, 2)?,
        "scanf" => stores(call, prepared & !0b1),
        "sscanf" | "fscanf" => stores(call, prepared & !0b11),
        // An input stream's `>>` for a number.
        _ if name.starts_with("_ZNSirs") || name.starts_with("_ZNSi10_M_extract") => {
            stores(call, 0b10)
        }
        _ => return super::effects(name, call),
    })
}

fn stores(call: &Call, chosen: u8) -> Vec<Effect> {
    let words = pointers(call.arguments.registers, chosen);
    words.map(|it| Effect::write(it.begin, it.len())).collect()
}
