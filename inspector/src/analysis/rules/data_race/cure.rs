//! Which change mends a race between a kernel's threads.

use crate::analysis::replay::Clash;
use omplens_core::trace::{Excuse, Habit};

/// Where a variable's conflicts suggest several, the first fits best.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Cure {
    ReductionOnTeams,
    Barrier,
    Reduction,
    Private,
    Atomic,
    /// One iteration needs what another writes.
    SerialLoop,
    SeparateKernels,
    OneWriter,
}

impl Cure {
    pub fn of(clash: &Clash, is_scalar: bool) -> Self {
        let seen = &clash.seen;
        let is_same_code = clash
            .earlier
            .source
            .place
            .is_same_line(&clash.later.source.place);
        let is_repeated = clash.earlier.writes() && (seen.is_same_loop || is_same_code);
        let is_sum = clash
            .writer()
            .statement
            .as_ref()
            .is_some_and(|it| it.operator.is_some());
        match seen.habit {
            _ if seen.earlier.is_reducing && seen.later.is_reducing => Self::ReductionOnTeams,
            _ if is_repeated && is_scalar && is_sum => Self::Reduction,
            Habit::Updates if is_repeated && is_scalar => Self::Reduction,
            Habit::Updates if is_repeated => Self::Atomic,
            Habit::WritesThenReads if is_repeated => Self::Private,
            Habit::Writes if is_repeated && is_scalar => Self::Private,
            Habit::Writes if is_repeated => Self::OneWriter,
            _ if seen.is_same_loop => Self::SerialLoop,
            _ if clash.is_within_a_team() => Self::Barrier,
            _ => Self::SeparateKernels,
        }
    }

    /// `operator` is the reduction's, if the source shows one.
    pub fn help(self, name: &str, operator: Option<&str>, sentinel: &str) -> String {
        let reduction = match operator {
            Some(operator) => format!("`reduction({operator}: {name})`"),
            None => format!("a `reduction` clause for `{name}`"),
        };
        match self {
            Self::ReductionOnTeams => {
                format!(
                    "give the `teams` directive the same `reduction` clause for `{name}`, since the inner one combines only one team's threads"
                )
            }
            Self::Barrier => format!(
                "put `{sentinel} barrier` between the two accesses, where all of the team's threads pass it, or remove a `nowait` there"
            ),
            Self::Reduction => format!(
                "if the kernel only accumulates into it, add {reduction} to each directive that divides the work; if it uses the running value, update it with `{sentinel} atomic capture`"
            ),
            Self::Private => format!(
                "if each thread needs its own, add `private({name})`, or declare it inside the loop; `lastprivate` also keeps the last iteration's value"
            ),
            Self::Atomic => {
                format!(
                    "put `{sentinel} atomic` before the update, or accumulate into a scalar or an array section that a `reduction` clause lists"
                )
            }
            Self::SerialLoop => format!(
                "one iteration needs what another writes, so this loop cannot be parallel: write to a second array in place of `{name}`, or leave that loop out of the directive"
            ),
            Self::SeparateKernels => {
                "no barrier spans teams, so split the kernel in two between the accesses".into()
            }
            Self::OneWriter => format!(
                "let only one thread write each element of `{name}`; if any thread's value will do, use `{sentinel} atomic write`"
            ),
        }
    }
}

/// Why it is only a note.
pub fn explain(excuse: Excuse) -> &'static str {
    match excuse {
        Excuse::LockSpansTeams => {
            "both hold one lock, but OpenMP's locks and `critical` order only the threads of one team; LLVM's GPU runtime happens to have one lock for all"
        }
        Excuse::MayBeOrdered | Excuse::Other => "an atomic, a lock or a `flush` may order the two",
        Excuse::Constant => "the write stores a constant, as for a flag that any thread may set",
        Excuse::SameValue | Excuse::SameConstant => {
            "in this run, the later write stored the value that was there already"
        }
        Excuse::MadeUp => "the optimiser may have added the read; a build with -O0 settles it",
    }
}
