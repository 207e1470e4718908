//! No program is harmed, no record is lost unsaid, and no input breaks the inspector.

mod harm;
mod hazards;
mod launcher;
mod loss;
mod reading;
