//! A patch for `git apply` and `patch -p1`, and an account of what it does and leaves.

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
        let path = file.path.as_os_str().as_encoded_bytes();
        text.extend(file_line("--- ", &[b"a/", path].concat()));
        text.extend(file_line("+++ ", &[b"b/", path].concat()));
        // The library's own two lines leave a name with spaces bare, which `patch` cuts short.
        let diff = diffy::create_patch_bytes(&file.old, &file.new).to_bytes();
        text.extend(
            diff.split_inclusive(|byte| *byte == b'\n')
                .skip(2)
                .flatten(),
        );
    }
    text
}

/// An unusual name is quoted as git does it.
fn file_line(lead: &str, name: &[u8]) -> Vec<u8> {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let mut spelled = String::new();
    for byte in name {
        if is_plain(byte) || *byte == b' ' {
            spelled.push(char::from(*byte));
        } else {
            spelled += &format!("\\{byte:03o}");
        }
    }
    let quote = if name.iter().all(is_plain) { "" } else { "\"" };
    format!("{lead}{quote}{spelled}{quote}\n").into_bytes()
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
    if patch.unasked > 0 {
        let copies = counted(patch.unasked, "needless copy");
        lines.push(format!("--waste would remove {copies}"));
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
