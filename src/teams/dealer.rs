//! Decides how many teams a kernel gets, and which iterations of its `distribute` loops each runs.
//!
//! A kernel that neither asks for a number nor looks at it may get any. So teams are dealt one after
//! another, each with the next few iterations, until the loops are used up. That puts neighbouring
//! iterations on different threads, where a race between them shows.

use super::loops::Part;

/// So that code outside any loop can race too.
const FEWEST_TEAMS: u32 = 2;
const MOST_TEAMS_FOR_CHUNKS: u64 = 1024;

/// What a team gets of each loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Share {
    /// Its part among so many teams.
    Even(u32),
    Stretch {
        first: u64,
        length: u64,
    },
}

#[derive(Debug)]
pub struct Dealer {
    count: Option<u32>,
    dealt: u32,
    next_iteration: u64,
    longest_loop: u64,
    /// The iterations for each further team.
    stretch: u64,
}

impl Share {
    pub fn of_loop(self, team: u32, trips: u64, chunk: Option<u64>) -> Part {
        match self {
            Self::Even(count) => Part::of_static(trips, chunk, team, count),
            Self::Stretch { first, length } => Part::stretch(trips, first, length),
        }
    }
}

impl Dealer {
    pub fn new(count: Option<u32>) -> Self {
        Self {
            count,
            dealt: 0,
            next_iteration: 0,
            longest_loop: 0,
            stretch: 1,
        }
    }

    pub fn has_more(&self) -> bool {
        match self.count {
            Some(count) => self.dealt < count,
            None => self.dealt < FEWEST_TEAMS || self.next_iteration < self.longest_loop,
        }
    }

    pub fn is_single(&self) -> bool {
        self.count == Some(1)
    }

    /// Whether the first team must run before the others can be dealt.
    pub fn needs_a_first_look(&self) -> bool {
        self.count.is_none() && self.dealt == 0
    }

    /// The next team's number and share.
    pub fn deal(&mut self) -> Option<(u32, Share)> {
        self.has_more().then_some(())?;
        let stretch = Share::Stretch {
            first: self.next_iteration,
            length: self.stretch,
        };
        self.next_iteration = self.next_iteration.saturating_add(self.stretch);
        self.dealt += 1;
        Some((self.dealt - 1, self.count.map_or(stretch, Share::Even)))
    }

    /// The first team has come to a loop. Gives its share, if that changes.
    pub fn note_loop(&mut self, trips: u64, chunk: Option<u64>) -> Option<Share> {
        let is_open = self.count.is_none() && self.dealt == 1 && self.longest_loop == 0;
        self.longest_loop = self.longest_loop.max(trips);
        // The program may count on a chunk's staying in one team.
        let chunks = trips.div_ceil(chunk.filter(|_| is_open)?.max(1));
        let count = chunks.clamp(1, MOST_TEAMS_FOR_CHUNKS) as u32;
        self.count = Some(count);
        Some(Share::Even(count))
    }

    /// The first team has handed its iterations on to its threads.
    pub fn note_threads(&mut self, threads: u32) {
        self.stretch = threads.into();
    }

    /// Nothing is checked any more, so the rest goes to a few large teams.
    pub fn hurry(&mut self, teams: u32) {
        let rest = self.longest_loop.saturating_sub(self.next_iteration);
        self.stretch = rest.div_ceil(teams.into()).max(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(dealer: &mut Dealer, trips: u64) -> Vec<u64> {
        let teams = std::iter::from_fn(|| dealer.deal());
        Vec::from_iter(teams.map(|(team, share)| share.of_loop(team, trips, None).length))
    }

    fn after_first_team(trips: u64, chunk: Option<u64>) -> Dealer {
        let mut dealer = Dealer::new(None);
        dealer.deal();
        dealer.note_loop(trips, chunk);
        dealer
    }

    #[test]
    fn a_kernel_gets_the_teams_that_it_asks_for() {
        assert_eq!(lengths(&mut Dealer::new(Some(4)), 10), [3, 3, 2, 2]);
    }

    #[test]
    fn otherwise_each_thread_gets_one_iteration() {
        assert_eq!(lengths(&mut after_first_team(4, None), 4), [1, 1, 1]);
        let mut combined = after_first_team(300, None);
        combined.note_threads(128);
        assert_eq!(lengths(&mut combined, 300), [128, 128, 43]);
    }

    #[test]
    fn the_rest_can_be_dealt_in_a_hurry() {
        let mut dealer = after_first_team(1000, None);
        dealer.hurry(2);
        assert_eq!(lengths(&mut dealer, 1000), [500, 499]);
    }

    #[test]
    fn each_chunk_gets_a_team() {
        let mut dealer = after_first_team(10, Some(4));
        assert_eq!(dealer.deal(), Some((1, Share::Even(3))));
    }
}
