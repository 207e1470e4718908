//! How grave a finding is.

use super::replay::Known;
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    Deserialize,
    Eq,
    Hash,
    Ord,
    PartialEq,
    PartialOrd,
    Serialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Note,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }

    /// What is left of it for a finding that rests on a fact. Only what was seen supports more than
    /// a note.
    pub fn given(self, fact: Known) -> Self {
        match fact {
            Known::Seen => self,
            Known::Inferred | Known::Unknown => Self::Note,
        }
    }
}
