//! Compares each access with the earlier ones to the same bytes.

use super::log::{Logged, Shape};
use super::order::{Lock, Order, Strand, Who};
use super::shadow::{self, GRANULE, Mark, Shadow};
use crate::span::Span;
use crate::trace::{Excuse, Habit, Operation};
use rustc_hash::FxHashSet;

/// So many later accesses can tell that a load belongs to an atomic.
pub const LOOKAHEAD: usize = 6;
/// What these cost, in accesses.
const EPOCH_COST: usize = 8;
const MEETING_COST: u64 = 4;

/// What the detector asks about the program's memory.
pub trait Memory {
    /// Whether each team gets it in turn.
    fn is_teams_own(&self, address: u64) -> bool;
    /// What up to eight bytes hold now.
    fn value_of(&self, span: Span) -> Option<u64>;
}

#[derive(Clone, Copy, Debug)]
pub struct Side {
    pub who: Who,
    pub instruction: u32,
    pub operation: Operation,
    pub is_atomic: bool,
}

/// A race between two instructions.
#[derive(Debug)]
pub struct Found {
    /// What the later access touches, from the first byte that they share.
    pub span: Span,
    pub earlier: Side,
    pub later: Side,
    pub habit: Habit,
    pub excuse: Option<Excuse>,
}

#[derive(Default)]
pub struct Detector {
    shadow: Shadow,
    order: Order,
    accesses: u64,
    known: FxHashSet<(u32, u32, Option<Excuse>)>,
    /// Each pair of instructions comes once for each excuse.
    pub found: Vec<Found>,
}

/// The thread whose batch is examined.
struct Current<'a, M> {
    strand: &'a mut Strand,
    who: &'a Who,
    batch: &'a [Logged],
    /// What follows the access that is being examined.
    later: &'a [Logged],
    memory: &'a M,
}

impl Detector {
    /// What it has done so far, in accesses.
    pub fn work(&self) -> u64 {
        self.accesses + (self.order.len() * EPOCH_COST + self.shadow.len()) as u64
    }

    /// Whether it can take another batch.
    pub fn has_room_for(&self, batch: usize) -> bool {
        self.order.len() + batch < Mark::MOST_EPOCHS
    }

    pub fn forget(&mut self, span: Span) {
        self.shadow.forget(span);
    }

    pub fn release(&mut self, strand: &mut Strand, who: &Who) {
        self.order.release(strand, who);
    }

    pub fn acquire(&mut self, strand: &mut Strand, who: &Who) {
        self.order.acquire(strand, who);
    }

    /// Takes the first `count` accesses of a batch, all of which have happened.
    pub fn examine(
        &mut self,
        strand: &mut Strand,
        who: &Who,
        batch: &[Logged],
        count: usize,
        memory: &impl Memory,
    ) {
        let has_atomics = batch.iter().any(|it| it.shape.has(Shape::ATOMIC));
        let mut current = Current {
            strand,
            who,
            batch,
            later: batch,
            memory,
        };
        let mut epoch = None;
        self.accesses += count as u64;
        for (index, access) in batch[..count].iter().enumerate() {
            if current.strand.own_stack.contains(access.address)
                || (has_atomics && feeds_an_atomic(&batch[index..]))
            {
                continue;
            }
            let mut access = *access;
            current.later = &batch[index + 1..];
            if access.shape.has(Shape::ACQUIRES) {
                self.order.acquire(current.strand, who);
            }
            let now = *epoch.get_or_insert_with(|| self.order.epoch_of(current.strand, who));
            self.touch(&current, now, &mut access);
            if access.shape.has(Shape::ATOMIC) {
                current.release(&mut self.order);
                epoch = None;
            }
        }
    }

    #[inline]
    fn touch(&mut self, current: &Current<impl Memory>, epoch: u32, access: &mut Logged) {
        let span = access.span();
        let writes = access.shape.has(Shape::WRITES);
        let is_teams_own = current.memory.is_teams_own(span.begin);
        let mut granule = span.begin - span.begin % GRANULE;
        self.accesses += span.len() / size_of::<u128>() as u64;
        while granule < span.end {
            let bytes = shadow::bytes_in(granule, span);
            let cell = self.shadow.cell(granule);
            let shadow::Cell { writer, reader } = *cell;
            // A plain store opens a lock that the thread has closed with an atomic.
            if writes
                && writer.has(Shape::ATOMIC)
                && self.order.is_of(writer.epoch(), current.strand)
            {
                access.shape = access.shape.with(Shape::ATOMIC, writer.bytes() == bytes);
            }
            let is_concurrent = |mark: Mark| {
                mark.bytes() & bytes != 0
                    && self
                        .order
                        .is_concurrent(mark.epoch(), current.who, is_teams_own)
            };
            let (meets_writer, meets_reader) = (is_concurrent(writer), is_concurrent(reader));
            let mark = Mark::new(epoch, access.shape.flags(), bytes, access.instruction);
            if writes {
                cell.writer = mark.after(writer);
            } else if !meets_reader {
                // Otherwise the other thread's read must stay, for this thread's own write to meet.
                cell.reader = mark.after(reader);
            }
            if meets_writer {
                self.meet(current, writer, access, granule);
            }
            if meets_reader && writes {
                self.meet(current, reader, access, granule);
            }
            granule += GRANULE;
        }
    }

    fn meet(
        &mut self,
        current: &Current<impl Memory>,
        earlier: Mark,
        access: &Logged,
        granule: u64,
    ) {
        if earlier.has(Shape::ATOMIC) && access.shape.has(Shape::ATOMIC) {
            return;
        }
        let other = *self.order.who(earlier.epoch());
        let is_same_team = other.team == current.who.team;
        let mut locks = other.common_locks(current.who);
        if locks.any(|it| is_same_team || it == Lock::TeamsReduction) {
            return;
        }
        self.accesses += MEETING_COST;
        let is_silent = current.stores_what_was_there(access);
        let is_constant = |has: &dyn Fn(u8) -> bool| !has(Shape::WRITES) || has(Shape::CONSTANT);
        let are_constant =
            is_constant(&|it| earlier.has(it)) && is_constant(&|it| access.shape.has(it));
        let both_write = earlier.has(Shape::WRITES) && access.shape.has(Shape::WRITES);
        let excuse = if both_write && are_constant && is_silent {
            Some(Excuse::SameConstant)
        } else if other
            .common_locks(current.who)
            .any(|it| matches!(it, Lock::Named(_)))
        {
            Some(Excuse::LockSpansTeams)
        } else if self
            .order
            .may_be_ordered(earlier.epoch(), current.strand, current.who)
        {
            Some(Excuse::MayBeOrdered)
        } else if are_constant && !both_write {
            Some(Excuse::Constant)
        } else {
            is_silent.then_some(Excuse::SameValue)
        };
        if !self
            .known
            .insert((earlier.instruction, access.instruction, excuse))
        {
            return;
        }

        let shared = earlier.bytes() & shadow::bytes_in(granule, access.span());
        let first = granule + u64::from(shared.trailing_zeros());
        self.found.push(Found {
            span: Span::between(first, access.span().end),
            earlier: side(other, earlier.instruction, |it| earlier.has(it)),
            later: side(*current.who, access.instruction, |it| access.shape.has(it)),
            habit: habit_at(current.batch, first),
            excuse,
        });
    }
}

impl<M: Memory> Current<'_, M> {
    fn release(&mut self, order: &mut Order) {
        order.release(self.strand, self.who);
    }

    fn stores_what_was_there(&self, access: &Logged) -> bool {
        const SEARCHED: usize = 32;
        let writes_again =
            |it: &Logged| it.address == access.address && it.shape.has(Shape::WRITES);
        let head = access.span().first(size_of::<u64>() as u64);
        access.shape.has(Shape::WRITES)
            && !access.shape.has(Shape::BULK)
            && self.memory.value_of(head) == Some(access.previous)
            // Memory shows only the last of the thread's values.
            && !self.later.iter().take(SEARCHED).any(writes_again)
    }
}

/// A compare-and-swap loop begins with a plain load.
fn feeds_an_atomic(accesses: &[Logged]) -> bool {
    let load = &accesses[0];
    let mut later = accesses[1..].iter().take(LOOKAHEAD);
    !load.shape.has(Shape::WRITES)
        && later.any(|it| it.shape.has(Shape::ATOMIC) && it.address == load.address)
}

fn side(who: Who, instruction: u32, has: impl Fn(u8) -> bool) -> Side {
    let operation = match (has(Shape::READS), has(Shape::WRITES)) {
        (true, true) => Operation::Update,
        (false, true) => Operation::Write,
        (_, false) => Operation::Read,
    };
    Side {
        who,
        instruction,
        operation,
        is_atomic: has(Shape::ATOMIC),
    }
}

/// What a thread does with one byte.
fn habit_at(batch: &[Logged], address: u64) -> Habit {
    let shapes = || {
        batch
            .iter()
            .filter(|it| it.span().contains(address))
            .map(|it| it.shape)
    };
    let reads_first = shapes().next().is_some_and(|it| it.has(Shape::READS));
    let any = |flag| shapes().any(|it| it.has(flag));
    match (any(Shape::READS), any(Shape::WRITES)) {
        (true, true) if reads_first => Habit::Updates,
        (true, true) => Habit::WritesThenReads,
        (false, true) => Habit::Writes,
        (_, false) => Habit::Reads,
    }
}
