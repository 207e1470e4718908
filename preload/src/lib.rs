//! `libomplens.so`: hooks that record a program's offloading and answer `omp_target_is_accessible`.
//!
//! It lives in someone else's process. Whatever takes a lock runs inside [`base::guard::own`], and no
//! lock is held across a forwarded call. The modules that may use `unsafe` are marked where they
//! are declared.
//!
//! Each of these layers uses only those before it, which a test checks.

#[macro_use]
mod base;

mod process;

mod checks;

mod observe;

mod hooks;
