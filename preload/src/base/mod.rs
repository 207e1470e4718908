//! What any code needs to run inside someone else's process. It knows nothing of OpenMP.

#[allow(unsafe_code)]
#[macro_use]
pub mod arch;
pub mod fault;
#[allow(unsafe_code)]
pub mod fibres;
pub mod guard;
pub mod linker;
pub mod lock;
#[allow(unsafe_code)]
pub mod memory;
#[allow(unsafe_code)]
pub mod own_heap;
#[allow(unsafe_code)]
pub mod peek;
#[allow(unsafe_code)]
pub mod spare_stack;
#[allow(unsafe_code)]
pub mod stacks;
#[allow(unsafe_code)]
pub mod sys;
#[allow(unsafe_code)]
pub mod user_pointer;
