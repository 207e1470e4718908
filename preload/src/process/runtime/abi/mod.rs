//! The structures that compiled code passes to libomptarget.

mod descriptor;
mod launch;
mod list;

pub use descriptor::Descriptor;
pub use launch::KernelArgs;
pub use list::{Arrays, Item, List, MapperFn, Substitute, add_bounds};

use crate::base::user_pointer::Text;

/// `ident_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ident {
    reserved: [i32; 4],
    pub source: Text,
}
