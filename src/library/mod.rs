//! What library functions do with the pointers that they are given.
//!
//! A function is known only by its exact name, and only if every byte that it touches can be told
//! before it runs. So `sscanf`, whose stores depend on its result, is unknown, as is any function
//! that is not listed. The caller must assume that an unknown function reads and writes all that it
//! was given.

mod call;
mod format;
pub mod host;
mod inert;
pub mod mpi;
#[cfg(test)]
mod tests;

pub use call::{Arguments, Call, Memory};
pub use inert::{FLANG_PROBE, is_inert};

use crate::effect::Effect;
use crate::trace::Operation;

const INT: u64 = 4;
const FLOAT: u64 = 4;
const DOUBLE: u64 = 8;
const LONG_DOUBLE: u64 = 16;
const OPENMP_LOCK: u64 = 8;
const MUTEX: u64 = 40;

/// Whether it ends by throwing an exception.
pub fn throws(name: &str) -> bool {
    let is_helper = name.starts_with("_ZSt") && name.contains("throw_");
    is_helper || matches!(name, "__cxa_throw" | "__cxa_rethrow")
}

/// What a function always does through one of its first two pointers.
pub struct FixedAccess {
    pub argument: usize,
    pub operation: Operation,
    pub size: u64,
}

/// Empty unless these are all that the function touches.
pub fn fixed_accesses(name: &str) -> &'static [FixedAccess] {
    const fn store(argument: usize, size: u64) -> FixedAccess {
        FixedAccess {
            argument,
            operation: Operation::Write,
            size,
        }
    }
    match name {
        "sincosf" => const { &[store(0, FLOAT), store(1, FLOAT)] },
        "sincos" => const { &[store(0, DOUBLE), store(1, DOUBLE)] },
        "sincosl" => const { &[store(0, LONG_DOUBLE), store(1, LONG_DOUBLE)] },
        "modff" => const { &[store(0, FLOAT)] },
        "modf" => const { &[store(0, DOUBLE)] },
        "modfl" => const { &[store(0, LONG_DOUBLE)] },
        "frexp" | "frexpf" | "frexpl" | "remquo" | "remquof" | "remquol" | "lgamma_r"
        | "lgammaf_r" | "lgammal_r" => const { &[store(0, INT)] },
        "rand_r" => &[FixedAccess {
            argument: 0,
            operation: Operation::Update,
            size: INT,
        }],
        _ => &[],
    }
}

/// The functions that kernels call so often that their effects must be known without a search.
#[derive(Clone, Copy)]
pub enum Common {
    Copies,
    Fills,
    Compares,
    Allocates,
}

impl Common {
    pub fn of(name: &str) -> Option<Self> {
        match name {
            "memcpy" | "memmove" | "mempcpy" | "__memcpy_chk" | "__memmove_chk"
            | "__mempcpy_chk" => Some(Self::Copies),
            "memset" | "__memset_chk" => Some(Self::Fills),
            "memcmp" | "bcmp" => Some(Self::Compares),
            _ => inert::allocates(name).then_some(Self::Allocates),
        }
    }

    #[inline]
    pub fn effects(self, [first, second, third, ..]: [u64; 6]) -> [Option<Effect>; 2] {
        match self {
            Self::Copies => [Some(Effect::copy(second, first, third)), None],
            Self::Fills => [Some(Effect::write(first, third)), None],
            Self::Compares => [first, second].map(|it| Some(Effect::read(it, third))),
            Self::Allocates => [None, None],
        }
    }
}

/// `None` for a function that is not known.
pub fn effects(name: &str, call: &Call) -> Option<Vec<Effect>> {
    let registers = call.arguments.registers;
    if let Some(common) = Common::of(name) {
        return Some(common.effects(registers).into_iter().flatten().collect());
    }
    let fixed = fixed_accesses(name);
    if !fixed.is_empty() {
        let effect = |it: &FixedAccess| Effect::new(it.operation, registers[it.argument], it.size);
        return Some(fixed.iter().map(effect).collect());
    }
    let [first, second, third, fourth, ..] = registers;
    let effects = match name {
        "bzero" => vec![Effect::write(first, second)],
        "memchr" => {
            let length = call.length_up_to(first, third, |byte| byte == second as u8);
            vec![Effect::read(first, length)]
        }

        "strlen" | "strrchr" | "puts" | "fputs" => vec![call.string(first)],
        "strnlen" => vec![Effect::read(first, call.string_size_up_to(first, second))],
        "strchr" => {
            let ends = |byte| byte == 0 || byte == second as u8;
            vec![Effect::read(
                first,
                call.length_up_to(first, u64::MAX, ends),
            )]
        }
        "strcmp" => compared(call, u64::MAX),
        "strncmp" => compared(call, third),
        "atoi" | "atol" | "atoll" => vec![Effect::read(first, decimal_length(call, first))],
        "strtol" | "strtoll" | "strtoul" | "strtoull" if second == 0 && third as u32 == 10 => {
            vec![Effect::read(first, decimal_length(call, first))]
        }
        "strcpy" | "stpcpy" | "__strcpy_chk" | "__stpcpy_chk" => {
            vec![Effect::copy(second, first, call.string_size(second))]
        }
        "strncpy" | "__strncpy_chk" => vec![
            Effect::read(second, call.string_size_up_to(second, third)),
            Effect::write(first, third),
        ],
        "strcat" | "__strcat_chk" => {
            let end = first.wrapping_add(call.string_size(first) - 1);
            let appended = Effect::copy(second, end, call.string_size(second));
            vec![call.string(first), appended]
        }

        "fwrite" => vec![Effect::read(first, second.saturating_mul(third))],
        "write" => vec![Effect::read(second, third)],
        "printf" => format::printed(call, 0)?,
        "fprintf" | "__printf_chk" => format::printed(call, 1)?,
        "__fprintf_chk" => format::printed(call, 2)?,

        "nan" | "nanf" | "nanl" => vec![call.string(first)],

        "__atomic_load" => vec![Effect::copy(second, third, first)],
        "__atomic_store" => vec![Effect::copy(third, second, first)],
        "__atomic_exchange" => vec![
            Effect::copy(second, fourth, first),
            Effect::copy(third, second, first),
        ],
        "__atomic_compare_exchange" => vec![
            Effect::update(second, first),
            Effect::update(third, first),
            Effect::read(fourth, first),
        ],
        "pthread_mutex_lock" | "pthread_mutex_trylock" | "pthread_mutex_unlock" => {
            vec![Effect::update(first, MUTEX)]
        }

        "omp_get_schedule" => vec![Effect::write(first, INT), Effect::write(second, INT)],
        "omp_init_lock" | "omp_init_nest_lock" => vec![Effect::write(first, OPENMP_LOCK)],
        "omp_set_lock"
        | "omp_unset_lock"
        | "omp_test_lock"
        | "omp_destroy_lock"
        | "omp_set_nest_lock"
        | "omp_unset_nest_lock"
        | "omp_test_nest_lock"
        | "omp_destroy_nest_lock" => vec![Effect::update(first, OPENMP_LOCK)],

        _ if is_inert(name) || throws(name) => Vec::new(),
        _ => return None,
    };
    Some(effects)
}

/// Two strings are read up to the first byte that differs or ends them.
fn compared(call: &Call, most: u64) -> Vec<Effect> {
    let [first, second, ..] = call.arguments.registers;
    let mut others = call.bytes_from(second);
    let length = call.length_up_to(first, most, |byte| others.next() != Some(byte) || byte == 0);
    vec![Effect::read(first, length), Effect::read(second, length)]
}

/// Blanks, a sign and digits, and the byte that ends them.
fn decimal_length(call: &Call, begin: u64) -> u64 {
    const VERTICAL_TAB: u8 = 0x0b;
    let mut has_begun = false;
    call.length_up_to(begin, u64::MAX, |byte| {
        let is_blank = byte.is_ascii_whitespace() || byte == VERTICAL_TAB;
        let may_lead = is_blank || matches!(byte, b'+' | b'-');
        let goes_on = byte.is_ascii_digit() || (may_lead && !has_begun);
        has_begun |= !is_blank;
        !goes_on
    })
}
