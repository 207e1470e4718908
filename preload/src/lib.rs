//! `libomplens.so`: hooks that record a program's offloading and answer `omp_target_is_accessible`.
//!
//! It lives in someone else's process. Whatever takes a lock runs inside [`guard::own`], and no
//! lock is held across a forwarded call. The modules that may use `unsafe` are marked where they
//! are declared.

#[allow(unsafe_code)]
#[macro_use]
mod arch;
#[allow(unsafe_code)]
#[macro_use]
mod hook;
#[allow(unsafe_code)]
mod crash;
mod cuda;
mod deep;
#[allow(unsafe_code)]
mod exec;
mod guard;
mod images;
#[allow(unsafe_code)]
mod lifecycle;
mod linker;
mod lock;
#[allow(unsafe_code)]
mod memory;
mod openmp;
#[allow(unsafe_code)]
mod passed;
mod query;
mod sanitize;
mod settings;
#[allow(unsafe_code)]
mod sys;
mod trace;
mod tracker;
mod unobserved;
