//! Lists the first queries from each call site, and counts the rest.

use super::Recorder;
use crate::guard::Map;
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

#[derive(Default)]
pub struct Repeats(Map<(u64, i32, Reason), Tally>);

impl Recorder {
    pub fn query(&mut self, asked: Asked) {
        let key = (asked.caller, asked.device, asked.reason);
        let tally = self.repeats.0.entry(key).or_insert(Tally {
            latest: asked,
            total: 0,
            unwritten: 0,
        });
        *tally = Tally {
            latest: asked,
            total: tally.total + 1,
            unwritten: tally.unwritten + 1,
        };
        // Writing at each doubling keeps at least half of the count through a crash.
        if tally.total <= LISTED || tally.total.is_power_of_two() || self.exited {
            let count = std::mem::take(&mut tally.unwritten);
            self.write_query(asked, count);
        }
    }

    pub(super) fn flush_repeats(&mut self) {
        for tally in std::mem::take(&mut self.repeats.0)
            .into_values()
            .filter(|tally| tally.unwritten > 0)
        {
            self.write_query(tally.latest, tally.unwritten);
        }
    }

    fn write_query(&mut self, asked: Asked, count: u64) {
        let Asked {
            caller,
            begin,
            size,
            device,
            reason,
            region,
        } = asked;
        let (code, at, answer) = (self.code(caller), self.now(), reason.is_accessible());
        self.write(Query {
            code,
            at,
            begin,
            size,
            device,
            answer,
            reason,
            region,
            count,
        });
    }
}
