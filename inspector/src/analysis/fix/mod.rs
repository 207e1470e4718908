//! Turns the rules' remedies into edits that hold for every run in the traces.

pub mod hazards;
pub mod patch;
mod remedy;

pub use remedy::{Copies, Remedy};

use super::finding::{Finding, Severity};
use crate::input::directive::{Change, Directive};
use crate::input::place::Place;
use hazards::Hazards;
use remedy::{Plan, Verdict};
use serde::Serialize;

/// Edits that mend a finding together.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Fix {
    /// It removes copies, which another input may need.
    pub rests_on_runs: bool,
    pub edits: Vec<Edit>,
}

/// A replacement inside one directive. Columns count characters from 1, and the end is excluded.
#[derive(Clone, Debug, Serialize)]
pub struct Edit {
    pub file: Option<String>,
    pub directory: Option<String>,
    pub line: usize,
    pub column: usize,
    pub end_line: usize,
    pub end_column: usize,
    pub text: String,
    /// The whole directive afterwards.
    pub result: String,
    #[serde(skip)]
    pub place: Place,
    #[serde(skip)]
    pub changes: Vec<Change>,
}

/// Gives each finding its fix and the help for it, or the reason why it has none.
pub fn resolve(findings: &mut [Finding], hazards: &Hazards) {
    let has_faults = findings.iter().any(|it| it.severity > Severity::Note);
    let causes = Vec::from_iter(findings.iter().filter(|it| may_be_a_cause(it)).cloned());
    for finding in findings {
        let remedies = std::mem::take(&mut finding.remedies);
        let mut fix = Fix::default();
        for remedy in &remedies {
            match remedy.judge(hazards) {
                (remedy, Verdict::Change(plan)) => adopt(finding, &mut fix, &remedy.place, plan),
                (_, Verdict::Forbidden(hazard)) => {
                    finding.no_fix = Some(hazard.explanation().into())
                }
                (_, Verdict::Needless) => {}
            }
        }
        if finding.earlier_build && !fix.edits.is_empty() {
            finding.no_fix = Some("only an earlier build has it".into());
        } else if let Some(cause) = causes.iter().find(|it| follows_from(it, finding, &fix)) {
            finding.no_fix = Some(format!(
                "it may follow from the `{}` at {}",
                cause.rule,
                cause.place.brief()
            ));
        } else if fix.rests_on_runs && has_faults {
            finding.no_fix =
                Some("a program with faults does not show which copies it needs".into());
        }
        if finding.no_fix.is_none() && !fix.edits.is_empty() {
            finding.fix = Some(fix);
        }
    }
}

/// A fault that no map type mends.
fn may_be_a_cause(finding: &Finding) -> bool {
    finding.severity > Severity::Note && finding.remedies.is_empty()
}

/// Whether an edit could hide the effects of `cause`, and leave it in the program.
fn follows_from(cause: &Finding, finding: &Finding, fix: &Fix) -> bool {
    let is_related = |edit: &Edit| cause.subject == finding.subject || cause.mentions(&edit.place);
    cause.rule != finding.rule && fix.edits.iter().any(is_related)
}

fn adopt(finding: &mut Finding, fix: &mut Fix, place: &Place, plan: Plan) {
    if let Some(help) = plan.help.filter(|_| fix.edits.is_empty()) {
        finding.help = help;
        if !place.is_same_line(&finding.place) {
            finding.help += &format!(" at {}", place.brief());
        }
    }
    fix.rests_on_runs |= plan.removes_copies;
    let same_directive = fix.edits.iter().find(|it| it.place.is_same_line(place));
    match (edit(place, plan.changes), same_directive) {
        (Err(reason), _) => finding.no_fix = Some(reason.into()),
        (Ok(edit), None) => fix.edits.push(edit),
        (Ok(edit), Some(known)) if edit.changes == known.changes => {}
        _ => finding.no_fix = Some("the directive's runs need different edits".into()),
    }
}

fn edit(place: &Place, changes: Result<Vec<Change>, &'static str>) -> Result<Edit, &'static str> {
    let (Some(old), Some(line)) = (&place.source, place.line) else {
        return Err(
            "the directive's text was not found: a macro writes it, or its source is missing",
        );
    };
    let directive =
        Directive::at(place).ok_or("a macro or the preprocessor makes the directive")?;
    if let Some(obstacle) = directive.obstacle() {
        return Err(obstacle);
    }
    let changes = changes?;
    let new = String::from_utf8_lossy(&directive.rewritten(&changes)).into_owned();
    let start = common_length(old.chars(), new.chars());
    let kept = common_length(old[start..].chars().rev(), new[start..].chars().rev());
    let position = |at: usize| {
        let column = old[..at].rsplit('\n').next().unwrap_or_default();
        let lines = old[..at].matches('\n').count();
        (line as usize + lines, column.chars().count() + 1)
    };
    let (line, column) = position(start);
    let (end_line, end_column) = position(old.len() - kept);
    Ok(Edit {
        file: place.file.clone(),
        directory: place.directory.clone(),
        line,
        column,
        end_line,
        end_column,
        text: new[start..new.len() - kept].into(),
        result: new,
        place: place.clone(),
        changes,
    })
}

/// In bytes.
fn common_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    let common = a.zip(b).take_while(|(a, b)| a == b);
    common.map(|(character, _)| character.len_utf8()).sum()
}
