//! The `nowait` constructs that nothing has waited for, and the bytes that they use.
//!
//! A construct is a task, and conflicts with all other work until a wait ends it, whether it is
//! really still running or not. Only the tasks that depend on it, directly or through others, are
//! ordered after it before that.
//!
//! Every doubt about a wait ends the task. One thread's wait counts for all threads, a host task's
//! dependences count when it is created, and tasks with one creating thread count as siblings. So
//! this misses some races, and makes up none.

use crate::span::Span;
use crate::trace::{DeviceBlock, Party};
use std::collections::BTreeSet;

pub type TaskId = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dependence {
    In(u64),
    /// `out`, `inout` and `mutexinoutset`. The last gives no order, but allows no overlap either.
    Out(u64),
    InOutSet(u64),
    AllMemory,
}

impl Dependence {
    fn orders(self, other: Self) -> bool {
        match (self, other) {
            (Self::AllMemory, _) | (_, Self::AllMemory) => true,
            (Self::In(_), Self::In(_)) | (Self::InOutSet(_), Self::InOutSet(_)) => false,
            (
                Self::In(own) | Self::Out(own) | Self::InOutSet(own),
                Self::In(others) | Self::Out(others) | Self::InOutSet(others),
            ) => own == others,
        }
    }
}

/// Bytes that one piece of work reads or writes.
#[derive(Clone, Debug)]
pub struct Use {
    /// In the order of their addresses.
    pub runs: Vec<Span>,
    /// `None` for the host's memory.
    pub block: Option<DeviceBlock>,
    pub party: Party,
}

pub struct Task {
    pub id: TaskId,
    /// The thread that created it.
    thread: u32,
    /// The number of parallel regions around its directive.
    level: u32,
    dependences: Vec<Dependence>,
    after: BTreeSet<TaskId>,
    pub uses: Vec<Use>,
}

#[derive(Clone, Copy)]
pub enum Wait<'a> {
    /// `taskwait`
    Children {
        thread: u32,
    },
    Dependences(&'a [Dependence]),
    /// The end of a `taskgroup`, which began when this was the next id.
    Since(TaskId),
    /// A barrier, or the end of a parallel region.
    FromLevel(u32),
}

#[derive(Default)]
pub struct Tasks {
    /// Oldest first.
    unfinished: Vec<Task>,
    next_id: TaskId,
}

impl Task {
    fn is_ended_by(&self, wait: Wait) -> bool {
        match wait {
            Wait::Children { thread } => self.thread == thread,
            Wait::Dependences(dependences) => {
                let orders = |own: &Dependence| dependences.iter().any(|it| it.orders(*own));
                self.dependences.iter().any(orders)
            }
            Wait::Since(first) => self.id >= first,
            Wait::FromLevel(level) => self.level >= level,
        }
    }
}

impl Use {
    /// The first bytes that it shares with some runs, which are in order.
    fn first_shared(&self, runs: &[Span]) -> Option<Span> {
        runs.iter().find_map(|run| {
            let own = self
                .runs
                .get(self.runs.partition_point(|it| it.end <= run.begin))?;
            own.overlaps(*run).then(|| own.intersection(*run))
        })
    }
}

impl Tasks {
    pub fn len(&self) -> usize {
        self.unfinished.len()
    }

    pub fn is_empty(&self) -> bool {
        self.unfinished.is_empty()
    }

    pub fn next_id(&self) -> TaskId {
        self.next_id
    }

    pub fn add(&mut self, thread: u32, level: u32, dependences: Vec<Dependence>) -> TaskId {
        let id = self.next_id;
        self.next_id += 1;
        let after = self.awaited(Wait::Dependences(&dependences));
        self.unfinished.push(Task {
            id,
            thread,
            level,
            dependences,
            after,
            uses: Vec::new(),
        });
        id
    }

    pub fn has(&self, id: TaskId) -> bool {
        self.unfinished.iter().any(|it| it.id == id)
    }

    /// It replaces the same use by a task that this one comes after, because whatever conflicts with
    /// that conflicts with this. So a long chain of tasks has few uses.
    pub fn add_use(&mut self, id: TaskId, used: Use) {
        let Some(position) = self.unfinished.iter().position(|it| it.id == id) else {
            return;
        };
        let (earlier, rest) = self.unfinished.split_at_mut(position);
        for task in earlier
            .iter_mut()
            .filter(|it| !it.uses.is_empty() && rest[0].after.contains(&it.id))
        {
            task.uses
                .retain(|it| it.party.operation != used.party.operation || it.runs != used.runs);
        }
        rest[0].uses.push(used);
    }

    /// Gives the tasks that the wait ends.
    pub fn wait(&mut self, wait: Wait) -> Vec<Task> {
        let awaited = self.awaited(wait);
        self.unfinished
            .extract_if(.., |it| awaited.contains(&it.id))
            .collect()
    }

    pub fn forget_oldest(&mut self) -> Task {
        self.unfinished.remove(0)
    }

    /// With all that they come after.
    fn awaited(&self, wait: Wait) -> BTreeSet<TaskId> {
        let mut ids = BTreeSet::new();
        let oldest = self.unfinished.first().map_or(0, |it| it.id);
        for task in self.unfinished.iter().rev() {
            if task.is_ended_by(wait) && ids.insert(task.id) {
                ids.extend(task.after.range(oldest..));
            }
        }
        ids
    }

    pub fn uses(&self) -> impl Iterator<Item = &Use> {
        self.unfinished.iter().flat_map(|it| &it.uses)
    }

    /// The first use that nothing orders before an access, and the bytes where they meet. `actor` is
    /// the task that makes the access.
    pub fn conflict(
        &self,
        actor: Option<TaskId>,
        runs: &[Span],
        writes: bool,
    ) -> Option<(&Use, Span)> {
        let own = match actor {
            Some(id) => Some(self.unfinished.iter().find(|it| it.id == id)?),
            None => None,
        };
        let is_unordered =
            |task: &&Task| own.is_none_or(|own| own.id != task.id && !own.after.contains(&task.id));
        let uses = self
            .unfinished
            .iter()
            .filter(is_unordered)
            .flat_map(|it| &it.uses);
        let mut opposed = uses.filter(|it| writes || it.party.operation.writes());
        opposed.find_map(|it| Some((it, it.first_shared(runs)?)))
    }

    /// This memory is gone, and its addresses may be used again.
    pub fn forget(&mut self, span: Span) {
        for task in &mut self.unfinished {
            task.uses.retain(|it| it.first_shared(&[span]).is_none());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Dependence::*;
    use super::*;
    use crate::trace::Operation;

    const BYTES: Span = Span {
        begin: 100,
        end: 200,
    };

    fn add(
        tasks: &mut Tasks,
        level: u32,
        dependences: &[Dependence],
        operation: Operation,
    ) -> TaskId {
        let id = tasks.add(1, level, dependences.to_vec());
        let party = Party {
            site: None,
            argument: None,
            operation,
            stack: Vec::new(),
            function: None,
        };
        tasks.add_use(
            id,
            Use {
                runs: vec![BYTES],
                block: None,
                party,
            },
        );
        id
    }

    #[test]
    fn two_reads_and_neighbouring_bytes_do_not_conflict() {
        let mut tasks = Tasks::default();
        add(&mut tasks, 0, &[], Operation::Read);
        assert!(tasks.conflict(None, &[BYTES], false).is_none());
        assert!(tasks.conflict(None, &[Span::sized(200, 8)], true).is_none());
        let (_, shared) = tasks.conflict(None, &[Span::sized(196, 8)], true).unwrap();
        assert_eq!(shared, Span::sized(196, 4));
    }

    #[test]
    fn dependences_order_through_other_tasks_and_end_none() {
        let mut tasks = Tasks::default();
        add(&mut tasks, 0, &[Out(1)], Operation::Write);
        tasks.add(1, 0, vec![In(1), Out(2)]);
        let ordered = tasks.add(1, 0, vec![In(2)]);
        let unordered = tasks.add(1, 0, vec![Out(3)]);
        assert!(tasks.conflict(Some(ordered), &[BYTES], false).is_none());
        assert!(tasks.conflict(Some(unordered), &[BYTES], false).is_some());
        assert!(tasks.conflict(None, &[BYTES], false).is_some());
        assert_eq!(tasks.wait(Wait::Dependences(&[In(2)])).len(), 2);
        assert!(tasks.conflict(None, &[BYTES], false).is_none());
    }

    #[test]
    fn an_inner_wait_leaves_an_outer_task() {
        let mut tasks = Tasks::default();
        add(&mut tasks, 0, &[In(1)], Operation::Write);
        let waits = [
            Wait::FromLevel(1),
            Wait::Since(tasks.next_id()),
            Wait::Children { thread: 2 },
            Wait::Dependences(&[In(1)]),
        ];
        assert!(waits.into_iter().all(|wait| tasks.wait(wait).is_empty()));
        assert_eq!(tasks.wait(Wait::Children { thread: 1 }).len(), 1);
    }
}
