//! The entry points of libomptarget and libgomp.

#[allow(unsafe_code)]
mod constructs;
mod copies;
#[allow(unsafe_code)]
mod copy_hooks;
#[allow(unsafe_code)]
mod libgomp;
#[allow(unsafe_code)]
mod routine_hooks;
mod routines;
