//! The loader's and the process's own functions.

#[allow(unsafe_code)]
mod dlsym;
#[allow(unsafe_code)]
mod exec;
#[allow(unsafe_code)]
mod lifecycle;
mod weak_symbols;
