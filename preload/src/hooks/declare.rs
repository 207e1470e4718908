//! How a hook is declared.

use crate::base::arch::Caller;

/// The beginnings of the names of the CUDA and OpenMP functions that we export.
pub const PREFIXES: [&str; 6] = ["cu", "__cuda", "omp_", "llvm_omp_", "__tgt_", "GOMP_"];
/// The one export that works where no other library defines it.
pub const STANDALONE: &[u8] = b"omp_target_is_accessible";

/// What a hook returns when no library defines the real function.
pub trait Missing {
    const RESULT: Self;
}

impl Missing for () {
    const RESULT: Self = ();
}

impl Missing for u64 {
    const RESULT: Self = 0;
}

impl Missing for i64 {
    const RESULT: Self = 0;
}

impl Missing for i32 {
    /// "Not initialised" in both CUDA interfaces, and a failure in OpenMP's.
    const RESULT: Self = 3;
}

/// One call of a hooked function.
#[derive(Clone, Copy)]
pub struct Hooked<Real, Forward> {
    pub name: &'static str,
    pub caller: Caller,
    /// The function that the caller would have reached without us.
    pub real: Real,
    /// Calls `real` with the program's own arguments.
    pub forward: Forward,
}

impl<Real, Forward: FnOnce() -> Result, Result> Hooked<Real, Forward> {
    pub fn forward(self) -> Result {
        (self.forward)()
    }
}

/// Exports each function. Its body gets the call as a [`Hooked`].
/// `from` corrects the caller of a function that compilers reach by a tail call.
macro_rules! hooks {
    ($(
        fn $name:ident($($arg:ident: $ty:ty),* $(,)?) $(-> $result:ty)? $(, from $origin:expr)?
            => |$call:ident| $body:expr;
    )*) => {$(
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            extern "C" fn $name() {
                jump_with_caller!(hook)
            }

            extern "C-unwind" fn hook($($arg: $ty,)* caller: $crate::base::arch::Caller) $(-> $result)? {
                $(let caller = ($origin)(caller);)?
                let name = stringify!($name);
                let Some(address) = $crate::base::linker::behind_hook(caller, name) else {
                    return $crate::hooks::declare::Missing::RESULT;
                };
                type Real = extern "C-unwind" fn($($ty),*) $(-> $result)?;
                // SAFETY: a hook is declared with the prototype of the function whose name it has.
                let real: Real = unsafe { $crate::base::linker::function(address) };
                let forward = move || real($($arg),*);
                let $call = $crate::hooks::declare::Hooked { name, caller, real, forward };
                $body
            }
        };
    )*};
}
