//! Each command does what the manual says.

mod access;
mod binary;
mod build;
mod command_line;
mod diff;
mod flags;
mod folders;
mod history;
mod install;
mod profile;
mod ranks;
mod sharing;
mod table;
