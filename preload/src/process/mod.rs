//! What is known of the process, and the trace in which it is written down.

pub mod accessibility;
pub mod areas;
#[allow(unsafe_code)]
pub mod code_memory;
#[allow(unsafe_code)]
pub mod cuda_driver;
#[allow(unsafe_code)]
pub mod debugger;
pub mod device_memory;
pub mod heap;
pub mod images;
#[allow(unsafe_code)]
pub mod realign;
pub mod regions;
pub mod runtime;
pub mod settings;
#[allow(unsafe_code)]
pub mod threads;
pub mod touches;
pub mod trace;
pub mod unobserved;
pub mod unseen_writers;
