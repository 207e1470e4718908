//! Two of a kernel's threads race. All conflicts on one variable in one kernel are one finding.

use super::super::content;
use super::super::findings::{Findings, Subject};
use super::cure::{self, Cure};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::{Clash, Clauses, Contender, Known, Process, Step};
use crate::analysis::severity::Severity;
use omplens_core::trace::{Excuse, Habit, Operation};
use std::rc::Rc;

const NAMELESS: &str = "the kernel's own memory";
const NO_SOURCE: &str = "without the source, an atomic load or store looks like a plain one";
const BESIDE_ATOMIC: &str =
    "only the write is atomic; that does no harm if an old value will do for the read";
const ROUNDING: &str =
    "if it is an integer to which real numbers are added, a `reduction` rounds differently";
const UNSURE: &str = "only you can tell which cure keeps the program's meaning";

#[derive(Default)]
pub struct Variables(Vec<Variable>);

struct Variable {
    launch: Rc<Clauses>,
    device: i64,
    name: Rc<str>,
    races: Vec<Race>,
}

struct Race {
    clash: Rc<Clash>,
    cure: Cure,
    /// Why it may do no harm.
    doubt: Option<&'static str>,
}

impl Variables {
    pub fn gather(&mut self, step: &Step) {
        // The threads that have read what another wrote, with atomics that look like plain moves.
        let mut informed = Vec::new();
        for clash in &step.clashes {
            let later = (clash.seen.later.team, clash.seen.later.member);
            if clash.sides().iter().all(|it| it.is_atomic()) {
                informed.extend((!clash.later.writes()).then_some(later));
            } else if !is_the_compilers(clash, step.site().is_fortran) {
                let excuse = informed.contains(&later).then_some(Excuse::MayBeOrdered);
                let cure = Cure::of(clash, is_scalar(clash));
                let doubt = own_excuse(clash)
                    .or(excuse)
                    .map(cure::explain)
                    .or(doubt_about(clash, cure));
                let clash = clash.clone();
                self.variable(step, name_of(&clash))
                    .races
                    .push(Race { clash, cure, doubt });
            }
        }
    }

    fn variable(&mut self, step: &Step, name: Rc<str>) -> &mut Variable {
        let is_it = |it: &Variable| it.launch.site.id == step.site().id && it.name == name;
        let index = self.0.iter().position(is_it).unwrap_or_else(|| {
            self.0.push(Variable {
                launch: step.clauses.clone(),
                device: step.device,
                name,
                races: Vec::new(),
            });
            self.0.len() - 1
        });
        &mut self.0[index]
    }

    pub fn report(&self, process: &Process, findings: &mut Findings) {
        for variable in &self.0 {
            let Some(race) = variable.gravest() else {
                continue;
            };
            let subject = Subject {
                site: &variable.launch.site,
                name: &variable.name,
                device: Some(variable.device),
            };
            let severity = Severity::Warning.given(Known::seen_unless(race.doubt.is_some()));
            let reported = findings.report_seen(severity, subject, || variable.describe(race));
            let finding = &mut findings[reported];
            variable.locate(finding, &race.clash);
            if race.doubt.is_none() {
                finding.add_remedy(variable.reduction(process).unwrap_or(Remedy::none(UNSURE)));
            }
        }
    }
}

/// Every thread of flang's stores a loop's counter, and a descriptor holds none of the program's data.
fn is_the_compilers(clash: &Clash, is_fortran: bool) -> bool {
    let is_counter = clash
        .sides()
        .iter()
        .all(|it| it.is_generated() && it.writes() && !it.seen.is_reducing);
    (is_counter && is_fortran) || clash.mapping.as_ref().is_some_and(|it| it.is_pointer())
}

/// A flag is a scalar, or is tested before it is set. Code that sets an element, and further down
/// reads another thread's, needs that value.
fn own_excuse(clash: &Clash) -> Option<Excuse> {
    let line_of = |side: &Contender| side.source.place.line;
    let is_read_afterwards = clash
        .sides()
        .iter()
        .any(|it| line_of(it) > line_of(clash.writer()));
    let is_flag = is_scalar(clash) || !is_read_afterwards;
    clash
        .seen
        .excuse
        .filter(|it| *it != Excuse::Constant || is_flag)
}

fn doubt_about(clash: &Clash, cure: Cure) -> Option<&'static str> {
    let [earlier, later] = clash.sides();
    let reader = clash.sides().into_iter().find(|it| !it.writes());
    let may_be_atomic = |it: &Contender| {
        it.is_atomic() || (it.statement.is_none() && it.seen.operation != Operation::Update)
    };
    if may_be_atomic(earlier) && may_be_atomic(later) && clash.seen.habit != Habit::Updates {
        Some(NO_SOURCE)
    } else if reader.is_some() && clash.writer().is_atomic() && cure != Cure::Barrier {
        Some(BESIDE_ATOMIC)
    } else {
        // A load that was moved out of a condition stands before its loop.
        let is_hoisted = |it: &Contender| {
            (it.has_lost_its_line && it.seen.may_be_unused)
                || it.statement.as_ref().is_some_and(|it| it.is_directive)
        };
        reader
            .is_some_and(is_hoisted)
            .then(|| cure::explain(Excuse::MadeUp))
    }
}

fn target_of(side: &Contender) -> Option<&str> {
    side.statement.as_ref()?.target.as_deref()
}

fn name_of(clash: &Clash) -> Rc<str> {
    let origin = clash.mapping.as_ref().map(|it| it.origin());
    let part = origin
        .zip(clash.host_address())
        .and_then(|(it, address)| it.part_at(address));
    match part.as_ref().or(origin).filter(|it| it.label() != "this") {
        Some(clause) => clause.item().label.clone(),
        None => target_of(clash.writer()).unwrap_or(NAMELESS).into(),
    }
}

fn is_scalar(clash: &Clash) -> bool {
    let statement = clash
        .writer()
        .statement
        .as_ref()
        .filter(|it| it.target.is_some());
    statement.map_or(is_whole_block(clash), |it| it.writes_all_of_it)
}

fn is_whole_block(clash: &Clash) -> bool {
    let block = clash.seen.block;
    block.is_some_and(|it| it.span.len() <= clash.seen.span.len())
}

fn verb(side: &Contender) -> &'static str {
    match side.seen.operation {
        Operation::Write => "writes",
        Operation::Update => "updates",
        Operation::Read | Operation::Call => "reads",
    }
}

/// "iteration 3", or "thread 2 of team 0".
fn who(clash: &Clash, side: &Contender) -> String {
    let have_iterations =
        clash.seen.is_same_loop && clash.sides().iter().all(|it| it.seen.iteration.is_some());
    match side.seen.iteration {
        Some(iteration) if have_iterations => format!("iteration {iteration}"),
        _ => format!("thread {} of team {}", side.seen.member, side.seen.team),
    }
}

impl Variable {
    /// `None` if all threads only store one constant, which no order can change.
    fn gravest(&self) -> Option<&Race> {
        let harmful = self
            .races
            .iter()
            .filter(|it| it.clash.seen.excuse != Some(Excuse::SameConstant));
        harmful.min_by_key(|it| (it.doubt.is_some(), it.cure))
    }

    /// Scratch space shows as such even where all threads put the same values there.
    fn cure_for(&self, race: &Race) -> Cure {
        let has = |cure| self.races.iter().any(|it| it.cure == cure);
        let is_read_back =
            |it: &Race| it.cure == Cure::Private && it.clash.seen.habit == Habit::WritesThenReads;
        let is_scratch =
            self.races.iter().any(is_read_back) || (has(Cure::OneWriter) && has(Cure::SerialLoop));
        if is_scratch && race.cure != Cure::ReductionOnTeams {
            Cure::Private
        } else {
            race.cure
        }
    }

    fn describe(&self, race: &Race) -> Finding {
        let clash = &race.clash;
        let element = match clash.mapping.as_ref().zip(clash.host_address()) {
            Some((mapping, address)) => format!("`{}`", content::name_at(mapping, address)),
            None if &*self.name == NAMELESS => NAMELESS.into(),
            None if is_scalar(clash) => format!("`{}`", self.name),
            None => format!("an element of `{}`", self.name),
        };
        let [earlier, later] = clash.sides();
        let message = format!(
            "{} {} {element}, and {} {} it, with no synchronisation",
            who(clash, later),
            verb(later),
            who(clash, earlier),
            verb(earlier)
        );
        let operator = clash
            .writer()
            .statement
            .as_ref()
            .and_then(|it| it.operator.as_deref());
        // A clause needs the name that the kernel has for it.
        let source = &clash.writer().source;
        let is_own = is_scalar(clash) && source.place.is_users() && source.calls.is_empty();
        // A store into an array that was merged from two branches has the line of its loop.
        let is_one_variable = clash.mapping.is_none() || is_whole_block(clash);
        let own_name = target_of(clash.writer()).filter(|_| is_own && is_one_variable);
        let help = self.cure_for(race).help(
            own_name.unwrap_or(&self.name),
            operator,
            self.launch.site.sentinel(),
        );
        let counting = who(clash, later)
            .starts_with("iteration")
            .then(|| "iterations are counted from 0, and across collapsed loops".into());
        Finding::new(message, help)
            .maybe_note(counting)
            .maybe_note(
                (race.cure == Cure::Reduction && clash.seen.may_truncate).then(|| ROUNDING.into()),
            )
            .maybe_note(race.doubt.map(String::from))
    }

    fn locate(&self, finding: &mut Finding, clash: &Clash) {
        let [earlier, later] = clash.sides();
        // A library's line would not say which of the user's calls it is.
        if later.source.place.is_users() || self.launch.site.place.line.is_none() {
            finding.point_at(&later.source);
        }
        let message = format!("{} {} it here", who(clash, earlier), verb(earlier));
        finding.relate(&earlier.source.place, &message);
        if !finding.mentions(&self.launch.site.place) {
            finding.relate(&self.launch.site.place, "the kernel");
        }
    }

    /// If the kernel's own statements update a scalar in one way, and nothing else touches it.
    fn reduction(&self, process: &Process) -> Option<Remedy> {
        let site = &self.launch.site;
        let name = target_of(self.races.first()?.clash.writer())?;
        let is_own_update = |side: &Contender| {
            target_of(side) == Some(name)
                && side.source.callee.is_none()
                && side.source.calls.is_empty()
        };
        let is_plain = self
            .races
            .iter()
            .flat_map(|it| it.clash.sides())
            .all(is_own_update)
            && self
                .launch
                .iter()
                .any(|it| it.text().eq_ignore_ascii_case(name) && it.copies().from)
            && !site.is_in_template
            // An integer that is rounded at each step depends on its running value.
            && self.races.iter().all(|it| !it.clash.seen.may_truncate);
        let operator = process
            .catalog
            .sure_reduction(site, name)
            .filter(|_| is_plain)?;
        Some(Remedy::reduce(&site.place, operator, name))
    }
}
