//! The pure logic of checking the host: the marks of its bytes, and what orders `nowait` constructs.

pub mod marks;
pub mod tasks;
