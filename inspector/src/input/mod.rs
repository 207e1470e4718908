//! Everything that is read: traces, the configuration, binaries and this machine.

pub mod binary;
pub mod config;
pub mod debuginfo;
pub mod directive;
pub mod elf;
pub mod expression;
pub mod files;
pub mod lines;
pub mod machine;
pub mod names;
pub mod obstacle;
pub mod place;
pub mod syntax;
