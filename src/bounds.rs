//! The shape of a Fortran array. Its form is part of the trace format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ArrayBounds {
    /// The host address of its first element.
    pub first: u64,
    pub element_size: u64,
    pub axes: Vec<Axis>,
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Axis {
    pub lower: i64,
    pub extent: u64,
}
