//! Which findings are new, and which are gone.

use super::finding::Finding;
use super::report::Report;
use crate::input::place::file_name;
use std::collections::{BTreeMap, VecDeque};

/// What two findings must share to be one, from the strictest on. None of them has the line.
const LIKENESSES: [Likeness; 3] = [
    Likeness {
        function: true,
        statement: true,
    },
    // Its directive was edited.
    Likeness {
        function: true,
        statement: false,
    },
    // Its function was renamed.
    Likeness {
        function: false,
        statement: true,
    },
];

#[derive(Clone, Copy)]
struct Likeness {
    function: bool,
    statement: bool,
}

#[derive(Default)]
pub struct Compared {
    /// Also those that have become graver.
    pub new: Vec<Finding>,
    pub gone: Vec<Finding>,
    pub kept: usize,
}

impl Likeness {
    /// `None` if nothing would be left to tell a function's findings from another's.
    fn key(self, finding: &Finding) -> Option<Vec<String>> {
        let place = &finding.place;
        let mut key = vec![
            finding.rule.into(),
            place.file.as_deref().map_or("", file_name).into(),
            finding.subject.clone().unwrap_or_default(),
        ];
        if self.function {
            key.extend(place.function.clone());
        } else if place.source.is_none() {
            return None;
        }
        if self.statement {
            let statement = place.source.as_deref().unwrap_or_default();
            key.push(statement.split_whitespace().collect());
        }
        Some(key)
    }
}

pub fn compare(old: &[Finding], new: &[Finding]) -> Compared {
    let mut partners: Vec<Option<usize>> = vec![None; new.len()];
    let mut is_taken = vec![false; old.len()];
    let (old_order, new_order) = (in_source_order(old), in_source_order(new));
    for likeness in LIKENESSES {
        let mut waiting: BTreeMap<_, VecDeque<usize>> = BTreeMap::new();
        for index in old_order.iter().copied().filter(|it| !is_taken[*it]) {
            if let Some(key) = likeness.key(&old[index]) {
                waiting.entry(key).or_default().push_back(index);
            }
        }
        for index in new_order.iter().copied() {
            if partners[index].is_none()
                && let Some(key) = likeness.key(&new[index])
                && let Some(partner) = waiting.get_mut(&key).and_then(VecDeque::pop_front)
            {
                partners[index] = Some(partner);
                is_taken[partner] = true;
            }
        }
    }

    let mut compared = Compared::default();
    for (finding, partner) in new.iter().zip(partners) {
        if partner.is_some_and(|it| old[it].severity >= finding.severity) {
            compared.kept += 1;
        } else {
            compared.new.push(finding.clone());
        }
    }
    for (finding, is_taken) in old.iter().zip(is_taken) {
        if !is_taken {
            compared.gone.push(finding.clone());
        }
    }
    compared
}

fn in_source_order(findings: &[Finding]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..findings.len());
    order.sort_by_key(|index| findings[*index].place.line);
    order
}

/// How `run` saw less than `other`, so that a finding which it lacks may still be in its program.
pub fn shortfall(run: &Report, other_run: &Report) -> Option<&'static str> {
    let (own, other) = (&run.summary, &other_run.summary);
    let checked_host = |report: &Report| report.processes.iter().any(|it| it.checked_host);
    let checked_races = |report: &Report| report.processes.iter().any(|it| it.checked_races);
    let shortfalls = [
        (
            own.constructs == 0 && other.constructs > 0,
            "ran no target construct",
        ),
        (own.dry_run && !other.dry_run, "had no device"),
        (!own.deep && other.deep, "was made without --deep"),
        (
            own.checked_kernels == 0 && own.kernels > 0 && other.checked_kernels > 0,
            "did not check kernels with --sanitize",
        ),
        (
            !checked_host(run) && checked_host(other_run),
            "did not check the host",
        ),
        (
            !checked_races(run) && checked_races(other_run),
            "did not look for races",
        ),
        (
            !own.complete && other.complete,
            "has a trace that is not complete",
        ),
    ];
    let first = shortfalls.into_iter().find(|(holds, _)| *holds);
    first.map(|(_, shortfall)| shortfall)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::severity::Severity;
    use crate::input::place::Place;

    fn finding(line: u32, function: &str, statement: &str) -> Finding {
        Finding {
            rule: "leak",
            subject: Some("u".into()),
            place: Place {
                file: Some("a.c".into()),
                line: Some(line),
                function: Some(function.into()),
                source: Some(statement.into()),
                ..Place::default()
            },
            ..Finding::default()
        }
    }

    fn counts(old: &[Finding], new: &[Finding]) -> [usize; 3] {
        let compared = compare(old, new);
        [compared.new.len(), compared.gone.len(), compared.kept]
    }

    #[test]
    fn a_finding_outlasts_a_move_an_edit_or_a_renaming() {
        let old = [finding(3, "f", "map(u)")];
        assert_eq!(counts(&old, &[finding(9, "f", " map( u )")]), [0, 0, 1]);
        assert_eq!(counts(&old, &[finding(9, "f", "map(u, v)")]), [0, 0, 1]);
        assert_eq!(counts(&old, &[finding(9, "g", "map(u)")]), [0, 0, 1]);
        assert_eq!(counts(&old, &[finding(9, "g", "map(u, v)")]), [1, 1, 0]);
    }

    #[test]
    fn a_second_one_like_an_old_one_is_new() {
        let old = [finding(5, "f", "map(u)")];
        let new = [finding(2, "f", "map(to: u)"), finding(6, "f", "map(u)")];
        assert_eq!(counts(&old, &new), [1, 0, 1]);
        assert_eq!(compare(&old, &new).new[0].place.line, Some(2));
    }

    #[test]
    fn one_that_has_become_graver_is_new() {
        let note = [finding(3, "f", "map(u)")];
        let mut error = note.clone();
        error[0].severity = Severity::Error;
        assert_eq!(counts(&note, &error), [1, 0, 0]);
        assert_eq!(counts(&error, &note), [0, 0, 1]);
    }
}
