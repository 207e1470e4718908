//! One module for each command.

pub mod access;
pub mod binary;
pub mod doctor;
pub mod explain;
pub mod export;
pub mod layout;
pub mod report;
pub mod run;
