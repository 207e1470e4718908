//! Which accesses are concurrent.

use crate::span::Span;

/// What lets only one thread run some code at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lock {
    /// A `critical` section's or an `omp_lock_t`, by its address.
    Named(u64),
    Ordered,
    /// A thread adds its part to its team's result.
    Reduction,
    /// A team adds its part to the kernel's.
    TeamsReduction,
}

/// Where a team or a thread is in a worksharing loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    /// How many loops it had begun before.
    pub r#loop: u32,
    /// `None` if it runs several.
    pub iteration: Option<u64>,
}

/// Who makes an access, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Who {
    pub team: u32,
    pub thread: u32,
    /// It rises at each of the team's barriers, and where a parallel region begins and ends.
    pub phase: u32,
    pub team_turn: Option<Turn>,
    pub thread_turn: Option<Turn>,
    /// The outermost two that it holds.
    pub locks: [Option<Lock>; 2],
}

impl Who {
    pub fn holds(&self, lock: Lock) -> bool {
        self.locks.contains(&Some(lock))
    }

    pub fn common_locks(&self, other: &Self) -> impl Iterator<Item = Lock> {
        self.locks
            .into_iter()
            .flatten()
            .filter(|it| other.holds(*it))
    }

    /// In the loop that divides the work between the two.
    pub fn turn_beside(&self, other: &Self) -> Option<Turn> {
        if self.team == other.team {
            self.thread_turn
        } else {
            self.team_turn
        }
    }
}

/// What one thread keeps from batch to batch.
#[derive(Default)]
pub struct Strand {
    /// No other thread's accesses there matter, and the next thread gets the same addresses.
    pub own_stack: Span,
    number: Option<u32>,
    epoch: Option<u32>,
    has_acquired: bool,
}

impl Strand {
    pub fn on(own_stack: Span) -> Self {
        Self {
            own_stack,
            ..Self::default()
        }
    }
}

/// A stretch of one thread's work in which nothing changes about its order.
struct Epoch {
    who: Who,
    strand: u32,
}

/// In which of a team's phases its threads have synchronised with anyone.
#[derive(Clone, Copy, Default)]
struct TeamSync {
    first_acquire: Option<u32>,
    last_release: Option<u32>,
}

#[derive(Default)]
pub struct Order {
    epochs: Vec<Epoch>,
    /// For each strand: how many epochs there were at its latest release.
    released: Vec<u32>,
    teams: Vec<TeamSync>,
}

impl Order {
    pub fn len(&self) -> usize {
        self.epochs.len()
    }

    pub fn who(&self, epoch: u32) -> &Who {
        &self.epochs[epoch as usize].who
    }

    /// That of a strand's next access.
    pub fn epoch_of(&mut self, strand: &mut Strand, who: &Who) -> u32 {
        if let Some(epoch) = strand.epoch.filter(|it| self.who(*it) == who) {
            return epoch;
        }
        let number = *strand.number.get_or_insert_with(|| {
            self.released.push(0);
            self.released.len() as u32 - 1
        });
        self.epochs.push(Epoch {
            who: *who,
            strand: number,
        });
        *strand.epoch.insert(self.epochs.len() as u32 - 1)
    }

    pub fn is_of(&self, epoch: u32, strand: &Strand) -> bool {
        strand.number == Some(self.epochs[epoch as usize].strand)
    }

    /// `is_teams_own` for memory that an earlier team has handed on to this one, such as its stack.
    #[inline]
    pub fn is_concurrent(&self, epoch: u32, now: &Who, is_teams_own: bool) -> bool {
        let earlier = self.who(epoch);
        if earlier.team == now.team {
            earlier.phase == now.phase && earlier.thread != now.thread
        } else {
            !is_teams_own
        }
    }

    /// Another thread may learn that all of this one's accesses so far are done.
    pub fn release(&mut self, strand: &mut Strand, who: &Who) {
        self.team(who).last_release = Some(who.phase);
        if let Some(number) = strand.number {
            self.released[number as usize] = self.epochs.len() as u32;
        }
        strand.epoch = None;
    }

    /// This one may have learnt that of another.
    pub fn acquire(&mut self, strand: &mut Strand, who: &Who) {
        self.team(who).first_acquire.get_or_insert(who.phase);
        strand.has_acquired = true;
    }

    /// Whether a release follows the earlier access, and an acquire precedes this one.
    pub fn may_be_ordered(&self, epoch: u32, strand: &Strand, now: &Who) -> bool {
        let earlier = &self.epochs[epoch as usize];
        let of_team = |who: &Who| {
            self.teams
                .get(who.team as usize)
                .copied()
                .unwrap_or_default()
        };
        let is_released = epoch < self.released[earlier.strand as usize]
            || of_team(&earlier.who).last_release > Some(earlier.who.phase);
        let has_acquired =
            strand.has_acquired || of_team(now).first_acquire.is_some_and(|it| it < now.phase);
        is_released && has_acquired
    }

    fn team(&mut self, who: &Who) -> &mut TeamSync {
        let team = who.team as usize;
        if self.teams.len() <= team {
            self.teams.resize(team + 1, TeamSync::default());
        }
        &mut self.teams[team]
    }
}
