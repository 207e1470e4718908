//! How each kind of fact is known, at one point of a trace. Only here do a run's options matter.

use crate::analysis::replay::known::{Known, Topic};
use omplens_core::trace::{Header, HostObstacle, Record};

#[derive(Clone, Copy, PartialEq)]
pub struct Coverage {
    table: Known,
    sequence: Known,
    device: Known,
    bytes: Known,
    heap: Known,
    /// Some of the host's code is checked.
    host: Known,
    /// All of it is.
    rest_of_host: Known,
}

impl Coverage {
    pub(super) fn new(header: &Header) -> Self {
        Self {
            // A child inherits mappings that only its parent's trace shows.
            table: Known::seen_unless(header.forked_from.is_some()),
            sequence: Known::Seen,
            device: Known::Seen,
            bytes: Known::seen_if(header.deep),
            heap: Known::seen_if(header.deep),
            host: Known::Unknown,
            rest_of_host: Known::Seen,
        }
    }

    pub fn of(self, topic: Topic) -> Known {
        match topic {
            Topic::Table => self.table,
            Topic::Sequence => self.sequence,
            Topic::Device => self.device,
            Topic::Bytes => self.bytes.min(self.device),
            Topic::Heap => self.heap,
            Topic::Host => self.host.min(self.rest_of_host).min(self.device),
        }
    }

    /// What rests on several facts is as sure as the weakest.
    pub fn of_all(self, topics: &[Topic]) -> Known {
        let each = topics.iter().map(|topic| self.of(*topic));
        each.min().unwrap_or(Known::Seen)
    }

    pub(super) fn doubt_table(&mut self) {
        self.table = Known::Inferred;
    }

    pub(super) fn note_record(&mut self, record: &Record) {
        match record {
            // The constructs that were left out changed no mapping, taken together.
            Record::Skipped(_) => self.sequence = Known::Unknown,
            Record::Untraced(_) | Record::Dropped(_) => self.doubt_table(),
            Record::HostChecked(_) => self.host = Known::Seen,
            Record::HostUnchecked(it)
                if !matches!(it.cause, HostObstacle::SlowTask | HostObstacle::ManyTasks) =>
            {
                self.rest_of_host = Known::Inferred;
            }
            Record::Devices(devices) => self.device = Known::seen_if(!devices.is_dry()),
            _ => {}
        }
    }
}
