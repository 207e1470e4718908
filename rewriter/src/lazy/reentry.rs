//! Finds room in a function's original bytes for the jumps back into its copy.
//!
//! Once a function has its copy, only its calls are still of use. A jump back takes five bytes. Where
//! the next call or the next way back is nearer than that, a jump of two bytes leads to a long one
//! in other dead bytes.

use omplens_core::span::Span;
use rustc_hash::{FxHashMap, FxHashSet};

pub const LONG_JUMP: u64 = 5;
pub const SHORT_JUMP: u64 = 2;

/// Where the original can be entered again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reentry {
    pub address: u64,
    /// Where the long jump goes. Unless that is `address`, a short one leads there.
    pub jump_at: u64,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub reentries: FxHashMap<u64, Reentry>,
    /// The calls whose bytes stay as they are, by their addresses.
    pub intact_calls: FxHashSet<u64>,
    /// Nothing from this address on is patched, or needs to be.
    pub end: u64,
}

/// Which of a function's bytes are taken.
struct Bytes {
    function: Span,
    is_taken: Vec<bool>,
}

impl Bytes {
    fn take(&mut self, span: Span) -> bool {
        if !self.function.covers(span) {
            return false;
        }
        let start = (span.begin - self.function.begin) as usize;
        let bytes = &mut self.is_taken[start..][..span.len() as usize];
        let is_free = !bytes.contains(&true);
        if is_free {
            bytes.fill(true);
        }
        is_free
    }

    /// Takes room for a long jump that a short one at `address` reaches.
    fn take_near(&mut self, address: u64) -> Option<u64> {
        let from = address + SHORT_JUMP;
        let mut reached = (i8::MIN..=i8::MAX).map(|step| from.wrapping_add_signed(step.into()));
        reached.find(|at| self.take(Span::sized(*at, LONG_JUMP)))
    }
}

/// `calls` are in order, and `entries` has their return addresses and the landing pads. An entry for
/// which there is no room is left out.
pub fn plan(function: Span, calls: &[Span], mut entries: Vec<u64>) -> Plan {
    entries.sort_unstable();
    entries.dedup();
    let mut bytes = Bytes {
        function,
        is_taken: vec![false; function.len() as usize],
    };
    bytes.take(function.first(LONG_JUMP));

    let mut plan = Plan {
        end: function.end,
        ..Plan::default()
    };
    let mut short = Vec::new();
    for (index, &address) in entries.iter().enumerate() {
        let next_entry = entries.get(index + 1).copied().unwrap_or(function.end);
        let next_call = calls.get(calls.partition_point(|it| it.begin < address));
        let to_call = next_call.map_or(u64::MAX, |it| it.begin - address);
        let room = next_entry.saturating_sub(address);
        let spares_a_call = (SHORT_JUMP..LONG_JUMP).contains(&to_call);
        if room >= LONG_JUMP && !spares_a_call && bytes.take(Span::sized(address, LONG_JUMP)) {
            plan.add(address, address);
        } else if room >= SHORT_JUMP && bytes.take(Span::sized(address, SHORT_JUMP)) {
            short.push(address);
        }
    }
    // A way back matters more than a call that runs in place, which only saves time.
    for call in calls {
        if bytes.take(*call) {
            plan.intact_calls.insert(call.begin);
        }
    }
    for address in short {
        if let Some(jump_at) = bytes.take_near(address) {
            plan.add(address, jump_at);
        } else if let Some(call) = give_up_a_call(&mut plan, calls, address) {
            plan.add(address, call);
        }
    }
    plan
}

/// Gives the address of an intact call that a short jump at `address` reaches, and that has room for
/// a long one.
fn give_up_a_call(plan: &mut Plan, calls: &[Span], address: u64) -> Option<u64> {
    let distance = |call: &Span| call.begin.wrapping_sub(address + SHORT_JUMP) as i64;
    let first = calls.partition_point(|call| distance(call) < i8::MIN.into());
    let mut near = calls[first..]
        .iter()
        .take_while(|call| distance(call) <= i8::MAX.into());
    let call =
        near.find(|call| call.len() >= LONG_JUMP && plan.intact_calls.remove(&call.begin))?;
    Some(call.begin)
}

impl Plan {
    fn add(&mut self, address: u64, jump_at: u64) {
        self.reentries.insert(address, Reentry { address, jump_at });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_uses_share_a_byte_and_nearly_every_call_has_a_way_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut all, mut with_way_back) = (0, 0);
        for _ in 0..500 {
            let mut calls = Vec::new();
            let mut at = 1008;
            for _ in 0..random.usize(1..40) {
                calls.push(Span::sized(
                    at + random.u64(0..12),
                    *random.choice(&[2, 5, 5, 6]).unwrap(),
                ));
                at = calls.last().unwrap().end;
            }
            let function = Span::between(1000, at + 2);
            let plan = plan(function, &calls, calls.iter().map(|it| it.end).collect());

            let mut used = vec![function.first(LONG_JUMP)];
            used.extend(
                calls
                    .iter()
                    .filter(|it| plan.intact_calls.contains(&it.begin)),
            );
            for Reentry { address, jump_at } in plan.reentries.values().copied() {
                used.push(Span::sized(jump_at, LONG_JUMP));
                if jump_at != address {
                    used.push(Span::sized(address, SHORT_JUMP));
                    assert!(i8::try_from(jump_at as i64 - address as i64 - 2).is_ok());
                }
            }
            used.sort();
            assert!(used.iter().all(|it| function.covers(*it)));
            assert!(used.windows(2).all(|pair| pair[0].end <= pair[1].begin));
            all += calls.len();
            with_way_back += plan.reentries.len();
        }
        assert!(with_way_back * 100 > all * 97, "{with_way_back} of {all}");
    }
}
