//! How a fact is known. Rules take their severity from this, and never ask for the run's options.

/// From the weakest to the strongest.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Known {
    /// Nothing observed it. It supports no finding, no advice and no edit.
    Unknown,
    /// Something else that was seen suggests it. It supports a note.
    Inferred,
    Seen,
}

impl Known {
    pub fn seen_if(is_seen: bool) -> Self {
        if is_seen { Self::Seen } else { Self::Unknown }
    }

    /// For a fact that other evidence suggests in any case.
    pub fn seen_unless(is_in_doubt: bool) -> Self {
        if is_in_doubt {
            Self::Inferred
        } else {
            Self::Seen
        }
    }
}

/// A kind of fact that a trace gives for a whole process, or does not.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Topic {
    /// What is mapped. It is only inferred once a construct that changed it may be missing.
    Table,
    /// That nothing else happened between two constructs.
    Sequence,
    /// What a device did. A dry run has none.
    Device,
    /// How the host's bytes and the device's compare.
    Bytes,
    /// Which of the host's heap blocks were freed.
    Heap,
    /// What the host's own code read and wrote. It is inferred where some of that ran unchecked.
    Host,
}
