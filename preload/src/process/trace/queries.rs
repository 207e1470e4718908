//! Lists the first queries from each call site, and counts the rest.

use super::Recorder;
use crate::base::lock::Map;
use omplens_core::access::Reason;
use omplens_core::trace::Query;

const LISTED: u64 = 8;

#[derive(Clone, Copy)]
pub struct Asked {
    pub caller: u64,
    pub begin: u64,
    pub size: u64,
    pub device: i32,
    pub reason: Reason,
    pub region: Option<u64>,
}

struct Tally {
    latest: Asked,
    total: u64,
    unwritten: u64,
}

/// Queries that agree in these are counted together.
#[derive(Eq, Hash, PartialEq)]
struct Kind {
    caller: u64,
    device: i32,
    reason: Reason,
}

#[derive(Default)]
pub struct Repeats(Map<Kind, Tally>);

impl Recorder {
    pub fn query(&mut self, asked: Asked) {
        let kind = Kind {
            caller: asked.caller,
            device: asked.device,
            reason: asked.reason,
        };
        let tally = self.repeats.0.entry(kind).or_insert(Tally {
            latest: asked,
            total: 0,
            unwritten: 0,
        });
        tally.latest = asked;
        tally.total += 1;
        tally.unwritten += 1;
        // Writing at each doubling keeps at least half of the count through a crash.
        if tally.total <= LISTED || tally.total.is_power_of_two() || self.exited {
            let count = std::mem::take(&mut tally.unwritten);
            self.write_query(asked, count);
        }
    }

    pub(super) fn flush_repeats(&mut self) {
        for tally in std::mem::take(&mut self.repeats.0).into_values() {
            if tally.unwritten > 0 {
                self.write_query(tally.latest, tally.unwritten);
            }
        }
    }

    fn write_query(&mut self, asked: Asked, count: u64) {
        let query = Query {
            code: self.code(asked.caller),
            at: self.now(),
            begin: asked.begin,
            size: asked.size,
            device: asked.device,
            answer: asked.reason.is_accessible(),
            reason: asked.reason,
            region: asked.region,
            count,
        };
        self.write(query);
    }
}
