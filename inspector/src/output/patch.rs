//! A patch for `git apply`, and an account of what it does and leaves.

use super::wording::{RESTS_ON_RUNS, notices};
use crate::analysis::finding::Finding;
use crate::analysis::fix::patch::Patch;
use crate::analysis::report::Report;
use crate::text::counted;

pub fn unified(patch: &Patch) -> Vec<u8> {
    let mut text = Vec::new();
    // `git apply` and `patch` skip what precedes the first file.
    if patch.rests_on_runs() {
        text.extend(format!("# omplens: {RESTS_ON_RUNS}\n").bytes());
    }
    for file in &patch.files {
        let path = file.path.display();
        let diff = diffy::DiffOptions::new()
            .set_original_filename(format!("a/{path}"))
            .set_modified_filename(format!("b/{path}"))
            .create_patch_bytes(&file.old, &file.new);
        text.extend(diff.to_bytes());
    }
    text
}

pub fn account(patch: &Patch, report: &Report, is_written: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in &patch.mended {
        lines.push(format!("{}: {}", title(finding), finding.help));
    }
    for left in &patch.left {
        lines.push(format!(
            "{}: left alone: {}",
            title(left.finding),
            left.reason
        ));
    }
    lines.extend(notices(report));
    if patch.rests_on_runs() {
        lines.push(RESTS_ON_RUNS.into());
    }
    let verb = if is_written {
        "mended"
    } else {
        "the patch mends"
    };
    lines.push(format!(
        "{verb} {} in {}; {} left alone",
        counted(patch.mended.len(), "finding"),
        counted(patch.files.len(), "file"),
        patch.left.len()
    ));
    lines
}

fn title(finding: &Finding) -> String {
    format!(
        "{}: {}[{}] `{}`",
        finding.place.shown(),
        finding.severity.name(),
        finding.rule,
        finding.subject.as_deref().unwrap_or_default()
    )
}
