//! The iterations of a loop that one team or thread runs. They are counted from 0.

/// A run of iterations, which repeats until the loop ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Part {
    pub first: u64,
    pub length: u64,
    pub stride: u64,
    pub has_last: bool,
}

impl Part {
    /// One run, cut to a loop of `trips` iterations.
    pub fn stretch(trips: u64, first: u64, length: u64) -> Self {
        let first = first.min(trips);
        let length = length.min(trips - first);
        Self {
            first,
            length,
            stride: trips,
            has_last: length > 0 && first + length == trips,
        }
    }

    /// For member `index` of `count`, in `schedule(static)` or `schedule(static, chunk)`.
    pub fn of_static(trips: u64, chunk: Option<u64>, index: u32, count: u32) -> Self {
        let (index, count) = (u64::from(index), u64::from(count));
        let Some(chunk) = chunk.map(|it| it.clamp(1, trips.max(1))) else {
            let (least, rest) = (trips / count, trips % count);
            let first = index * least + index.min(rest);
            return Self::stretch(trips, first, least + u64::from(index < rest));
        };
        Self {
            stride: chunk.saturating_mul(count).min(trips),
            has_last: trips > 0 && (trips - 1) / chunk % count == index,
            ..Self::stretch(trips, chunk.saturating_mul(index), chunk)
        }
    }

    /// Its iteration, if it has exactly one.
    pub fn only_iteration(self, trips: u64) -> Option<u64> {
        (self.length == 1 && self.stride >= trips - self.first).then_some(self.first)
    }

    /// Gives its next run, as a first iteration and a length.
    pub fn take_run(&mut self, trips: u64) -> Option<(u64, u64)> {
        let first = self.first;
        let length = self.length.min(trips.saturating_sub(first));
        self.first = first.saturating_add(self.stride);
        (length > 0).then_some((first, length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_iteration_is_run_once_and_one_member_has_the_last() {
        for trips in 1..40 {
            for count in [1, 2, 3, 7, 64] {
                for chunk in [None, Some(0), Some(1), Some(3), Some(u64::MAX)] {
                    let mut all = Vec::new();
                    for index in 0..count {
                        let mut part = Part::of_static(trips, chunk, index, count);
                        let (only, has_last) = (part.only_iteration(trips), part.has_last);
                        let runs = std::iter::from_fn(|| part.take_run(trips));
                        let own =
                            Vec::from_iter(runs.flat_map(|(first, length)| first..first + length));
                        assert_eq!(has_last, own.contains(&(trips - 1)));
                        assert_eq!(only, (own.len() == 1).then(|| own[0]));
                        all.extend(own);
                    }
                    all.sort_unstable();
                    assert_eq!(all, Vec::from_iter(0..trips));
                }
            }
        }
    }
}
