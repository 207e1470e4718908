//! Everything that is written. A renderer knows findings and layouts, and no rule.

pub mod access;
pub mod binary;
pub mod console;
mod digest;
pub mod export;
pub mod html;
pub mod layout;
pub mod machine;
pub mod manual;
pub mod patch;
mod picture;
pub mod sarif;
pub mod terminal;
pub mod wording;
