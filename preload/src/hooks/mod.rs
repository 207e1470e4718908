//! The functions that the program reaches in place of the real ones. Each copies its arguments into
//! safe values, forwards the call once, and leaves the rest to the layers before it.

#[allow(unsafe_code)]
#[macro_use]
mod declare;
#[allow(unsafe_code)]
mod allocator;
#[allow(unsafe_code)]
mod areas;
mod cuda;
#[allow(unsafe_code)]
mod host_plugin;
mod imports;
mod loader;
mod openmp;
mod redirection;
#[allow(unsafe_code)]
mod tasks;
