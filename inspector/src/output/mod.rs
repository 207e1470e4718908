//! Everything that is written. A renderer knows findings and layouts, and no rule.

pub mod access;
pub mod binary;
pub mod console;
pub mod diff;
mod digest;
pub mod export;
pub mod history;
pub mod html;
pub mod in_place;
pub mod layout;
pub mod machine;
pub mod manual;
pub mod patch;
mod picture;
pub mod profile;
pub mod sarif;
mod sheet;
pub mod table;
pub mod terminal;
pub mod wording;
