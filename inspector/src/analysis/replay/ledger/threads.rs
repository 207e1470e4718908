//! Names the launches in which races were not looked for, and the kernels that got too few threads.

use crate::analysis::replay::clause::Site;
use crate::analysis::replay::step::Step;
use crate::text::quoted_list;
use omplens_core::trace::{Asked, Header, RaceReach};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;

const PLACES_SHOWN: usize = 3;
const SKIPPED: &str =
    "races between a kernel's threads were not looked for, because of --skip races";

#[derive(Default)]
struct Launches {
    all: u64,
    checked: u64,
}

#[derive(Default)]
pub struct Threads {
    is_skipped: bool,
    is_sanitized: bool,
    /// By the id of each site that has had a check.
    launches: FxHashMap<usize, Launches>,
    partly_checked: Places,
    with_tasks: Places,
    unserved: Places,
    missing_functions: BTreeSet<String>,
    with_one_thread: Places,
    short_of_threads: Places,
}

#[derive(Default)]
struct Places(BTreeSet<String>);

impl Places {
    fn add(&mut self, site: &Site) {
        self.0.insert(site.place.brief());
    }

    /// `sentence` gets "the kernel at a.c:3".
    fn describe(&self, sentence: impl FnOnce(String) -> String) -> Option<String> {
        let shown = Vec::from_iter(self.0.iter().take(PLACES_SHOWN).cloned()).join(", ");
        Some(sentence(match self.0.len() {
            0 => return None,
            1 => format!("the kernel at {shown}"),
            2..=PLACES_SHOWN => format!("the kernels at {shown}"),
            count => format!("the kernels at {shown} and {} more", count - PLACES_SHOWN),
        }))
    }
}

impl Threads {
    pub fn new(header: &Header) -> Self {
        Self {
            is_skipped: header.skips_races,
            is_sanitized: header.sanitize,
            ..Self::default()
        }
    }

    pub fn checks_races(&self) -> bool {
        self.is_sanitized && !self.is_skipped
    }

    pub fn note_launch(&mut self, step: &Step) {
        let site = step.site();
        if let Some(check) = &step.race_check {
            match check.reach {
                RaceReach::Whole | RaceReach::Start => {
                    self.launches.entry(site.id).or_default().checked += 1
                }
                RaceReach::OneThread => self.with_one_thread.add(site),
                RaceReach::Unserved | RaceReach::Other => self.unserved.add(site),
            }
            if check.reach == RaceReach::Start {
                self.partly_checked.add(site);
            }
            if check.has_tasks {
                self.with_tasks.add(site);
            }
            self.missing_functions.extend(check.function.clone());
        }
        if let Some(launches) = self.launches.get_mut(&site.id) {
            launches.all += 1;
        }
    }

    pub fn note_asked(&mut self, site: &Site, asked: &Asked) {
        let [teams, threads] = [asked.teams, asked.threads].map(|it| u64::from(it.unwrap_or(1)));
        // Only a `teams` region has this limit, and one team looks like none.
        let has_teams = asked.teams != Some(1) || site.source().is_some_and(|it| it.has("teams"));
        if site.is_fortran || (has_teams && teams * threads > asked.most.into()) {
            self.short_of_threads.add(site);
        }
    }

    pub fn describe(&self) -> impl Iterator<Item = String> {
        let checked: u64 = self.launches.values().map(|it| it.checked).sum();
        let all: u64 = self.launches.values().map(|it| it.all).sum();
        let functions = Vec::from_iter(self.missing_functions.iter().map(String::as_str));
        let cause = match quoted_list(&functions, PLACES_SHOWN) {
            functions if functions.is_empty() => "there was no room for their stacks".into(),
            functions => format!("omplens does not provide {functions}"),
        };
        let cure = if self.is_sanitized {
            ""
        } else {
            "; --sanitize gives the exact numbers"
        };
        let limits = [
            self.is_skipped.then(|| SKIPPED.into()),
            (checked < all).then(|| format!(
                "races were looked for in {checked} of {all} parallel launches: each kernel's 1st, 2nd, 4th and so on; --exhaustive checks all"
            )),
            self.partly_checked.describe(|it| format!(
                "races were looked for in only the first part of a large launch of {it}; --exhaustive checks all"
            )),
            self.with_tasks.describe(|it| format!("races between the tasks of one thread were not looked for in {it}")),
            self.unserved.describe(|it| format!(
                "{it} ran on libomp's threads, and races were not looked for there, because {cause}"
            )),
            self.with_one_thread.describe(|it| format!(
                "{it} ran on one thread, and races were not looked for there; link again with the options from `omplens flags`"
            )),
            self.short_of_threads.describe(|it| format!(
                "{it} got fewer teams or threads than the clauses ask for, so code that counts on them gives wrong results{cure}"
            )),
        ];
        limits.into_iter().flatten()
    }
}
