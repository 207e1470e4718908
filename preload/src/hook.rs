//! How a hook is declared, and the pointer arguments that hooks read.

use std::ffi::{CStr, c_char};

/// What a hook returns when no library defines the real function, as after a weak-symbol probe.
pub trait Missing {
    const RESULT: Self;
}

impl Missing for () {
    const RESULT: Self = ();
}

impl Missing for u64 {
    const RESULT: Self = 0;
}

impl Missing for i32 {
    /// "Not initialised" in both CUDA interfaces, and a failure in OpenMP's.
    const RESULT: Self = 3;
}

/// A pointer that the program passed to a hook. Only hooks receive one, and they read it only
/// where the real function reads or has written the same memory.
#[repr(transparent)]
pub struct Passed<T>(*const T);

impl<T> Clone for Passed<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Passed<T> {}

// SAFETY: it is only an address; what may be read through it does not depend on the thread.
unsafe impl<T> Send for Passed<T> {}

impl<T: Copy> Passed<T> {
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn get(self) -> Option<T> {
        self.at(0)
    }

    /// An element of an array whose length the same call gave.
    pub fn at(self, index: usize) -> Option<T> {
        // SAFETY: the real function accesses this element too; see the type's comment.
        (!self.0.is_null()).then(|| unsafe { self.0.add(index).read_unaligned() })
    }

    /// Stands in for a program's array while the real function runs.
    pub fn replacement(array: &[T]) -> Self {
        Self(array.as_ptr())
    }

    pub fn writable(value: &mut T) -> Self {
        Self(std::ptr::from_mut(value))
    }

    pub const fn null() -> Self {
        Self(std::ptr::null())
    }
}

impl Passed<c_char> {
    pub fn bytes<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: the real function reads this C string too, and it outlives the call.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn text(self) -> Option<String> {
        self.bytes()
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }
}

/// Gives the address of a C function its type.
///
/// # Safety
/// `F` must be the function pointer type that matches the function at `address`.
pub unsafe fn function<F: Copy>(address: u64) -> F {
    const { assert!(size_of::<F>() == size_of::<u64>()) };
    // SAFETY: the sizes agree, and the caller vouches for the type.
    unsafe { std::mem::transmute_copy(&address) }
}

/// Exports each function. Its body gets the [`Caller`](crate::arch::Caller) and the real function.
/// `from` corrects the caller of a function that compilers reach by a tail call.
macro_rules! hooks {
    ($(fn $name:ident($($arg:ident: $ty:ty),*) $(-> $result:ty)? $(, from $origin:expr)? => |$caller:pat_param, $real:ident| $body:expr;)*) => {$(
        const _: () = {
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            extern "C" fn $name() {
                jump_with_caller!(hook)
            }

            extern "C-unwind" fn hook($($arg: $ty,)* caller: $crate::arch::Caller) $(-> $result)? {
                $(let caller = ($origin)(caller);)?
                let Some(address) = $crate::linker::definition(caller, stringify!($name)) else {
                    return $crate::hook::Missing::RESULT;
                };
                // SAFETY: a hook is declared with the prototype of the function whose name it has.
                let $real: extern "C-unwind" fn($($ty),*) $(-> $result)? = unsafe { $crate::hook::function(address) };
                let $caller = caller;
                $body
            }
        };
    )*};
}
