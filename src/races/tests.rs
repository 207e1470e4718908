use super::*;
use crate::span::Span;
use crate::trace::Operation::{self, Read, Update, Write};
use crate::trace::{Excuse, Habit};

const X: u64 = 0x1000;
const Y: u64 = 0x2000;
const TEAM_STACK: u64 = 0x9000;
/// All of the test's memory holds this after each batch.
const VALUE: u64 = 7;

struct Fake;

impl Memory for Fake {
    fn is_teams_own(&self, address: u64) -> bool {
        address >= TEAM_STACK
    }

    fn value_of(&self, _: Span) -> Option<u64> {
        Some(VALUE)
    }
}

fn access(operation: Operation, address: u64, size: u64) -> Logged {
    Logged {
        address,
        previous: 0,
        instruction: operation as u32,
        shape: Shape::new(operation, size),
    }
}

fn flagged(mut access: Logged, flags: u8) -> Logged {
    access.shape = access.shape.with(flags, true);
    access
}

fn who(team: u32, thread: u32, phase: u32) -> Who {
    Who {
        team,
        thread,
        phase,
        ..Who::default()
    }
}

fn races(threads: &[(Who, &[Logged])]) -> Vec<Found> {
    let mut detector = Detector::default();
    for (who, batch) in threads {
        detector.examine(&mut Strand::default(), who, batch, batch.len(), &Fake);
    }
    detector.found
}

/// For two threads that do the same.
fn excuses(first: Who, second: Who, batch: &[Logged]) -> Vec<Option<Excuse>> {
    let found = races(&[(first, batch), (second, batch)]);
    found.iter().map(|it| it.excuse).collect()
}

#[test]
fn a_barrier_orders_the_threads_of_one_team_only() {
    let batch = [access(Write, X, 8)];
    assert_eq!(excuses(who(0, 0, 1), who(0, 1, 1), &batch), [None]);
    assert_eq!(excuses(who(0, 0, 1), who(0, 1, 2), &batch), []);
    assert_eq!(excuses(who(0, 0, 1), who(1, 0, 2), &batch), [None]);
    assert_eq!(
        excuses(who(0, 0, 1), who(1, 0, 1), &[access(Write, TEAM_STACK, 8)]),
        []
    );
}

#[test]
fn only_shared_bytes_race() {
    let (first, second) = (who(0, 0, 0), who(0, 1, 0));
    let meet = |one, other| {
        races(&[(first, &[one]), (second, &[other])])
            .pop()
            .map(|it| it.span.begin)
    };
    assert_eq!(meet(access(Write, X, 1), access(Write, X + 1, 2)), None);
    assert_eq!(meet(access(Read, X, 8), access(Read, X, 8)), None);
    assert_eq!(
        meet(access(Write, X + 6, 1), access(Read, X, 32)),
        Some(X + 6)
    );
}

#[test]
fn a_read_is_kept_for_a_later_threads_write() {
    let update = [access(Read, X, 4), access(Write, X, 4)];
    let found = races(&[(who(0, 0, 0), &update[..1]), (who(0, 1, 0), &update)]);
    assert_eq!(found[0].earlier.operation, Read);
    assert_eq!(found[0].habit, Habit::Updates);
}

#[test]
fn atomics_do_not_race_nor_do_the_load_before_and_the_store_that_unlocks() {
    let swap = flagged(access(Update, X, 8), Shape::ATOMIC | Shape::ACQUIRES);
    let batch = [
        access(Read, X, 8),
        swap,
        access(Update, Y, 8),
        access(Write, X, 8),
    ];
    assert_eq!(
        excuses(who(0, 0, 0), who(1, 0, 0), &batch),
        [Some(Excuse::MayBeOrdered)]
    );
    // The atomic is on one side of it only.
    assert_eq!(excuses(who(0, 0, 0), who(1, 0, 0), &batch[..3]), [None]);
}

#[test]
fn a_lock_holds_within_a_team() {
    let holding = |team, thread, lock| Who {
        locks: [Some(lock), None],
        ..who(team, thread, 0)
    };
    let with = |lock, team| {
        excuses(
            holding(0, 0, lock),
            holding(team, 1, lock),
            &[access(Update, X, 4)],
        )
    };
    assert_eq!(with(Lock::Named(1), 0), []);
    assert_eq!(with(Lock::Named(1), 1), [Some(Excuse::LockSpansTeams)]);
    assert_eq!(with(Lock::Reduction, 1), [None]);
    assert_eq!(with(Lock::TeamsReduction, 1), []);
}

#[test]
fn storing_what_is_there_is_excused() {
    let silent = Logged {
        previous: VALUE,
        ..access(Write, X, 4)
    };
    let of = |access| excuses(who(0, 0, 0), who(0, 1, 0), &[access]);
    assert_eq!(of(silent), [Some(Excuse::SameValue)]);
    assert_eq!(
        of(flagged(silent, Shape::CONSTANT)),
        [Some(Excuse::SameConstant)]
    );
    assert_eq!(of(flagged(access(Write, X, 4), Shape::CONSTANT)), [None]);
}

#[test]
fn a_new_block_has_no_past() {
    let mut detector = Detector::default();
    for thread in 0..2 {
        detector.forget(Span::sized(X - 16, 600));
        let batch = [access(Write, X - 16, 600)];
        detector.examine(&mut Strand::default(), &who(0, thread, 0), &batch, 1, &Fake);
    }
    assert!(detector.found.is_empty());
}

#[test]
fn a_thread_spins_if_it_sees_nothing_new() {
    let counting = |flags| {
        Vec::from_iter((0..100).map(|previous| Logged {
            previous,
            ..flagged(access(Update, X, 4), flags)
        }))
    };
    assert!(is_spinning(&[access(Read, X, 4); 100]));
    assert!(is_spinning(&counting(0)));
    assert!(!is_spinning(&counting(Shape::ATOMIC)));
    assert!(!is_spinning(&Vec::from_iter((0..100).map(|it| access(
        Read,
        X + 4 * it,
        4
    )))));
}
