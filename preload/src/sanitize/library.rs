//! What the C library does with a kernel's pointers.

use crate::{linker, sys};
use omplens_core::span::Span;
use omplens_core::trace::Operation;
use omplens_rewriter::{Access, Effect};

/// A longer string is checked only this far.
const LONGEST_STRING: u64 = 1 << 20;
const PIECE: u64 = 256;

/// The mathematical functions that take a pointer.
const MATH_WITH_POINTERS: [&str; 7] = ["sincos", "modf", "frexp", "remquo", "lgamma", "nan", "fe"];
/// These take no pointer to a kernel's data. Allocators trap all the same, so that their blocks are
/// known to be the kernel's.
const WITHOUT_EFFECT: [&str; 24] = [
    "malloc",
    "calloc",
    "realloc",
    "free",
    "aligned_alloc",
    "_Znw",
    "_Zna",
    "_Zdl",
    "_Zda",
    "__cxa_",
    "_Unwind_",
    "abort",
    "__assert_fail",
    "putchar",
    "fputc",
    "fflush",
    "rand",
    "usleep",
    "sleep",
    "sched_yield",
    "toupper",
    "tolower",
    "pthread_",
    "exit",
];

/// The OpenMP runtime, the compiler's arithmetic helpers, and what finds a thread's variables.
const UNWATCHED: [&str; 15] = [
    "__kmpc_",
    "omp_",
    "_ZGV",
    "__div",
    "__udiv",
    "__mod",
    "__umod",
    "__mul",
    "__pow",
    "__float",
    "__fix",
    "__extend",
    "__trunc",
    "__errno_location",
    "__tls_get_addr",
];

/// Whether calls of an import have to trap.
pub fn is_watched(name: &str) -> bool {
    let starts_with_any = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    if starts_with_any(&["__kmpc_atomic"]) || starts_with_any(&MATH_WITH_POINTERS) {
        return true;
    }
    let is_mathematical = linker::find_object(|object| {
        let tables = object.tables();
        tables
            .soname()?
            .starts_with(b"libm.so")
            .then(|| tables.symbol(name.as_bytes()))?
    });
    is_mathematical.is_none() && !starts_with_any(&UNWATCHED)
}

pub fn throws(name: &str) -> bool {
    name == "__cxa_throw" || name.contains("__throw_")
}

/// `None` for a function that is not known.
pub fn effects(name: &str, arguments: [u64; 6]) -> Option<Vec<Effect>> {
    let [first, second, third, ..] = arguments;
    let fortified = name
        .strip_prefix("__")
        .and_then(|it| it.strip_suffix("_chk"));
    let effects = match fortified.unwrap_or(name) {
        "memcpy" | "memmove" | "mempcpy" => vec![copy(second, first, third)],
        "memset" => vec![write(first, third)],
        "bzero" => vec![write(first, second)],
        "memcmp" | "bcmp" => vec![read(first, third), read(second, third)],
        "memchr" => vec![read(first, up_to(first, second as u8, third))],
        "strlen" | "puts" | "fputs" => vec![string(first)],
        "strnlen" => vec![read(first, up_to(first, 0, second))],
        "strcmp" => vec![string(first), string(second)],
        "strncmp" => vec![read(first, third.min(1)), read(second, third.min(1))],
        "strchr" | "strrchr" | "atoi" | "atof" => vec![read(first, 1)],
        "strcpy" | "stpcpy" => vec![copy(second, first, string_size(second))],
        "strncpy" => vec![read(second, up_to(second, 0, third)), write(first, third)],
        "strcat" => {
            let end = first + string_size(first) - 1;
            vec![string(first), copy(second, end, string_size(second))]
        }
        "fwrite" => vec![read(first, second.saturating_mul(third))],
        "printf" => formatted(&arguments[usize::from(fortified.is_some())..]),
        "fprintf" => formatted(&arguments[1 + usize::from(fortified.is_some())..]),
        "sincos" => vec![write(first, 8), write(second, 8)],
        "sincosf" => vec![write(first, 4), write(second, 4)],
        "modf" => vec![write(first, 8)],
        "modff" | "frexp" | "frexpf" | "remquo" | "remquof" => vec![write(first, 4)],
        "__atomic_load" => vec![copy(second, third, first)],
        "__atomic_store" => vec![copy(third, second, first)],
        "__atomic_exchange" | "__atomic_compare_exchange" => {
            vec![read(second, first), write(second, first)]
        }
        _ if WITHOUT_EFFECT.iter().any(|it| name.starts_with(it)) => Vec::new(),
        _ => return None,
    };
    Some(effects)
}

fn access(operation: Operation, begin: u64, size: u64) -> Effect {
    let span = Span::sized(begin, size);
    Effect::Access(Access { operation, span })
}

fn read(begin: u64, size: u64) -> Effect {
    access(Operation::Read, begin, size)
}

fn write(begin: u64, size: u64) -> Effect {
    access(Operation::Write, begin, size)
}

fn copy(from: u64, to: u64, size: u64) -> Effect {
    Effect::Copy {
        from: Span::sized(from, size),
        to: Span::sized(to, size),
    }
}

fn string(begin: u64) -> Effect {
    read(begin, string_size(begin))
}

/// With its terminator.
fn string_size(begin: u64) -> u64 {
    up_to(begin, 0, LONGEST_STRING)
}

/// The number of bytes up to and with the first `byte`, as far as they can be read.
fn up_to(begin: u64, byte: u8, most: u64) -> u64 {
    let mut length = 0;
    while length < most {
        let at = begin.wrapping_add(length);
        let piece = Span::sized(at, (PIECE - at % PIECE).min(most - length));
        let Some(bytes) = sys::read_memory(piece) else {
            return length + 1;
        };
        if let Some(position) = bytes.iter().position(|it| *it == byte) {
            return length + position as u64 + 1;
        }
        length += piece.len();
    }
    most
}

/// A format, and the strings among those of its arguments that are in registers.
fn formatted(arguments: &[u64]) -> Vec<Effect> {
    let format = Span::sized(arguments[0], string_size(arguments[0]));
    let mut effects = vec![read(format.begin, format.len())];
    let mut rest = arguments[1..].iter();
    let text = sys::read_memory(format).unwrap_or_default();
    let text = String::from_utf8_lossy(&text).replace("%%", "");
    for conversion in text.split('%').skip(1) {
        let Some(end) = conversion.find(|c| "diouxXcspnaAeEfFgG".contains(c)) else {
            break;
        };
        let (modifiers, kind) = conversion.split_at(end);
        if modifiers.contains(['*', '$']) {
            break;
        }
        // Floating-point numbers are passed apart from the rest.
        if kind.starts_with(|c| "aAeEfFgG".contains(c)) {
            continue;
        }
        let Some(&argument) = rest.next() else { break };
        if kind.starts_with('s') && argument != 0 && !modifiers.contains(['.', 'l']) {
            effects.push(string(argument));
        }
    }
    effects
}
