//! The pointers that the program passes to hooks.
//!
//! Safe code cannot make one that it could read through. They arrive as a hook's arguments, or
//! inside a structure that did, and are read only where the real function accesses the same memory.

use std::ffi::{CStr, c_char};

/// A pointer to one value, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct UserPointer<T>(*mut T);

// SAFETY: it is only an address; what may be read through it does not depend on the thread.
unsafe impl<T> Send for UserPointer<T> {}

impl<T: Copy> UserPointer<T> {
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn get(self) -> Option<T> {
        if self.0.is_null() {
            return None;
        }
        // SAFETY: the real function accesses this value too.
        Some(unsafe { self.0.read_unaligned() })
    }

    /// # Safety
    /// The real function must just have stored a value there.
    pub unsafe fn set(self, value: T) {
        // SAFETY: the caller vouches that the place is writable.
        unsafe { self.0.write_unaligned(value) }
    }
}

/// A C string, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub const NULL: Self = Self(std::ptr::null());

    /// # Safety
    /// The address must be 0, or that of a C string which outlives the result.
    pub unsafe fn at(address: u64) -> Self {
        Self(address as *const c_char)
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        if self.0.is_null() {
            return None;
        }
        // SAFETY: the real function reads this C string too.
        Some(unsafe { CStr::from_ptr(self.0) }.to_bytes())
    }

    pub fn text(self) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes()?).into_owned())
    }

    /// Like [`Self::is`], it calls no library, not even for the string's length.
    pub fn starts_with(self, prefix: &[u8]) -> bool {
        self.byte_after(prefix).is_some()
    }

    pub fn is(self, text: &[u8]) -> bool {
        self.byte_after(text) == Some(0)
    }

    fn byte_after(self, prefix: &[u8]) -> Option<u8> {
        if self.0.is_null() {
            return None;
        }
        let mut next = self.0.cast::<u8>();
        // SAFETY: it moves on only past a byte that does not end the string.
        unsafe {
            for expected in prefix {
                if *next != *expected || *next == 0 {
                    return None;
                }
                next = next.add(1);
            }
            Some(*next)
        }
    }
}

/// The start of an array whose length comes in another argument, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Elements<T>(*const T);

impl<T: Copy> Elements<T> {
    /// Stands in for a program's array while the real function runs.
    pub fn of(array: &[T]) -> Self {
        Self(array.as_ptr())
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// A null array is empty.
    ///
    /// # Safety
    /// It must have this many elements, for as long as the result is used.
    pub unsafe fn with_length(self, length: usize) -> Array<T> {
        Array {
            start: self,
            length: if self.0.is_null() { 0 } else { length },
        }
    }
}

/// An array that the real function may change, which a slice would not allow.
#[derive(Clone, Copy)]
pub struct Array<T> {
    start: Elements<T>,
    length: usize,
}

impl<T: Copy> Array<T> {
    pub fn get(self, index: usize) -> Option<T> {
        if index >= self.length {
            return None;
        }
        // SAFETY: the index is below the length that `with_length` was promised.
        Some(unsafe { self.start.0.add(index).read_unaligned() })
    }

    pub fn iter(self) -> impl Iterator<Item = T> {
        (0..self.length).filter_map(move |index| self.get(index))
    }

    pub fn start(self) -> Elements<T> {
        self.start
    }
}
