//! Hands out wrappers to callers that look driver functions up: by `dlsym` or `cuGetProcAddress`.

use super::driver_hooks::HOOKS;
use crate::guard::{own, warn_once};
use crate::hook::Passed;
use std::ffi::c_char;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// One name can stand for several real functions: with and without a per-thread stream, by either
/// door, in a shim and in the driver behind it. Each gets a wrapper of its own, for good.
pub const WRAPPERS: usize = 6;
/// From this version on a name may mean a prototype that we do not know.
const FIRST_UNKNOWN_VERSION: i32 = 14000;

pub struct Hook {
    pub symbol: &'static str,
    /// The version from which `cuGetProcAddress` gives this prototype for the unsuffixed name.
    pub since: i32,
    pub reals: &'static [AtomicU64; WRAPPERS],
    pub wrappers: fn() -> [u64; WRAPPERS],
}

impl Hook {
    fn wrapper_for(&self, real: u64) -> Option<u64> {
        let wrappers = (self.wrappers)();
        if real == 0 || wrappers.contains(&real) {
            return None;
        }
        let claim = |slot: &AtomicU64| {
            slot.compare_exchange(0, real, SeqCst, SeqCst)
                .err()
                .is_none_or(|it| it == real)
        };
        let index = self.reals.iter().position(claim);
        if index.is_none() {
            warn_once(format_args!(
                "{} has too many definitions, and one is not tracked",
                self.symbol
            ));
        }
        Some(wrappers[index?])
    }
}

pub fn wrapper_for_symbol(name: &[u8], real: u64) -> Option<u64> {
    HOOKS
        .iter()
        .find(|hook| hook.symbol.as_bytes() == name)?
        .wrapper_for(real)
}

/// Replaces what the real `cuGetProcAddress` found. It has already chosen by version and stream flag.
pub fn wrap_found(status: i32, name: Passed<c_char>, found: Passed<u64>, version: i32) -> i32 {
    own(|| {
        let name = name
            .bytes()
            .filter(|_| status == 0 && version < FIRST_UNKNOWN_VERSION)?;
        let named = HOOKS
            .iter()
            .filter(|hook| hook.symbol.split('_').next().map(str::as_bytes) == Some(name));
        let hook = named
            .filter(|hook| hook.since <= version)
            .max_by_key(|hook| hook.since)?;
        let wrapper = hook.wrapper_for(found.get()?)?;
        // SAFETY: the driver has just stored its answer there.
        unsafe { (found.address() as *mut u64).write_unaligned(wrapper) };
        Some(())
    });
    status
}

/// Declares driver hooks for all three doors. Each body gets the call and the real function.
macro_rules! driver_hooks {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) since $since:literal => |$call:pat_param, $real:ident| $body:expr;)*) => {
        $(
            #[allow(non_snake_case)]
            mod $name {
                use super::*;
                use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
                use $crate::cuda::doors::WRAPPERS;

                pub static REALS: [AtomicU64; WRAPPERS] = [const { AtomicU64::new(0) }; WRAPPERS];

                fn body($call: Call, $real: extern "C-unwind" fn($($ty),*) -> i32, $($arg: $ty),*) -> i32 {
                    $body
                }

                extern "C-unwind" fn wrapper<const INDEX: usize>($($arg: $ty),*) -> i32 {
                    // SAFETY: this wrapper was handed out in place of that function, whose prototype it has.
                    let real = unsafe { $crate::hook::function(REALS[INDEX].load(SeqCst)) };
                    body(Call(stringify!($name)), real, $($arg),*)
                }

                pub fn wrappers() -> [u64; WRAPPERS] {
                    [wrapper::<0>, wrapper::<1>, wrapper::<2>, wrapper::<3>, wrapper::<4>, wrapper::<5>]
                        .map(|wrapper| wrapper as *const () as u64)
                }

                hooks! {
                    fn $name($($arg: $ty),*) -> i32 => |_, real| body(Call(stringify!($name)), real, $($arg),*);
                }
            }
        )*

        pub static HOOKS: &[$crate::cuda::doors::Hook] = &[$($crate::cuda::doors::Hook {
            symbol: stringify!($name),
            since: $since,
            reals: &$name::REALS,
            wrappers: $name::wrappers,
        }),*];
    };
}
