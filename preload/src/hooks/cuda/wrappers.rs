//! Hands out wrappers to callers that look driver functions up: by `dlsym` or `cuGetProcAddress`.

use super::driver_hooks::HOOKS;
use crate::base::fault::warn_once;
use crate::base::user_pointer::{Text, UserPointer};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// One name can stand for several real functions: with and without a per-thread stream, by either
/// route, in a shim and in the driver behind it. Each gets a wrapper of its own, for good.
pub const WRAPPERS: usize = 6;
/// From this version on a name may mean a prototype that we do not know.
const FIRST_UNKNOWN_VERSION: i32 = 14000;
const UNCLAIMED: u64 = 0;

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
        for (slot, wrapper) in self.reals.iter().zip(wrappers) {
            match slot.compare_exchange(UNCLAIMED, real, SeqCst, SeqCst) {
                Err(claimed_for) if claimed_for != real => {}
                _ => return Some(wrapper),
            }
        }
        let symbol = self.symbol;
        warn_once(format_args!(
            "{symbol} has too many definitions, and one is not tracked"
        ));
        None
    }

    fn unsuffixed(&self) -> &[u8] {
        let stem = self.symbol.split('_').next();
        stem.unwrap_or(self.symbol).as_bytes()
    }
}

pub fn wrapper_for_symbol(name: &[u8], real: u64) -> Option<u64> {
    let hook = HOOKS.iter().find(|hook| hook.symbol.as_bytes() == name)?;
    hook.wrapper_for(real)
}

/// Replaces what the real `cuGetProcAddress` found. It has already chosen by version and stream
/// flag.
///
/// # Safety
/// That call must just have succeeded, with `found` as its output.
pub unsafe fn wrap_found(name: Text, found: UserPointer<u64>, version: i32) {
    if version >= FIRST_UNKNOWN_VERSION {
        return;
    }
    let is_meant = |hook: &&Hook| Some(hook.unsuffixed()) == name.bytes() && hook.since <= version;
    if let Some(hook) = HOOKS.iter().filter(is_meant).max_by_key(|hook| hook.since)
        && let Some(real) = found.get()
        && let Some(wrapper) = hook.wrapper_for(real)
    {
        // SAFETY: the driver has just stored its answer there.
        unsafe { found.set(wrapper) };
    }
}

/// Declares driver hooks for all three routes to the driver. Each body gets its [`Call`](super::Call),
/// and on request the real function.
macro_rules! driver_hooks {
    ($(
        fn $name:ident($($arg:ident: $ty:ty),* $(,)?) since $since:literal => |$call:ident $(, $real:ident)?| $body:expr;
    )*) => {
        $(
            #[allow(non_snake_case)]
            mod $name {
                #[allow(unused_imports, reason = "a prototype may have only plain types")]
                use super::*;
                use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
                use $crate::hooks::cuda::wrappers::WRAPPERS;

                type Real = extern "C-unwind" fn($($ty),*) -> i32;

                pub static REALS: [AtomicU64; WRAPPERS] = [const { AtomicU64::new(0) }; WRAPPERS];

                fn body(real: Real, $($arg: $ty),*) -> i32 {
                    let $call = $crate::hooks::cuda::Call {
                        name: stringify!($name),
                        forward: move || real($($arg),*),
                    };
                    $(let $real = real;)?
                    $body
                }

                extern "C-unwind" fn wrapper<const INDEX: usize>($($arg: $ty),*) -> i32 {
                    // SAFETY: this wrapper was handed out in place of that function, whose
                    // prototype it has.
                    let real = unsafe { $crate::base::linker::function(REALS[INDEX].load(SeqCst)) };
                    body(real, $($arg),*)
                }

                pub fn wrappers() -> [u64; WRAPPERS] {
                    [wrapper::<0>, wrapper::<1>, wrapper::<2>, wrapper::<3>, wrapper::<4>, wrapper::<5>]
                        .map(|wrapper| wrapper as *const () as u64)
                }

                hooks! {
                    fn $name($($arg: $ty),*) -> i32 => |call| body(call.real, $($arg),*);
                }
            }
        )*

        pub static HOOKS: &[$crate::hooks::cuda::wrappers::Hook] = &[$($crate::hooks::cuda::wrappers::Hook {
            symbol: stringify!($name),
            since: $since,
            reals: &$name::REALS,
            wrappers: $name::wrappers,
        }),*];
    };
}
