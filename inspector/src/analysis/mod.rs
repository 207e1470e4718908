//! Everything that is worked out from traces. Each analysis observes the one `replay`.

pub mod access;
pub mod diff;
pub mod drawings;
pub mod finding;
pub mod fix;
pub mod history;
pub mod layout;
pub mod profile;
pub mod remedy;
pub mod replay;
pub mod report;
pub mod rules;
pub mod severity;
pub mod silence;
pub mod table;
pub mod timeline;
pub mod traffic;
pub mod transfers;
