//! SARIF 2.1.0, for code scanning.

use super::terminal::{notices, occurrences};
use crate::finding::Finding;
use crate::place::Place;
use crate::report::Report;
use crate::rules;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::path::{Component, Path, PathBuf};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// Paths are made relative to `root`.
pub fn log(report: &Report, root: &Path) -> Value {
    let rule = |rule: &&rules::Rule| json!({"id": rule.name, "shortDescription": {"text": rule.summary()}, "help": {"text": rule.manual, "markdown": rule.manual}});
    let notification = |notice: String| json!({"level": "note", "message": message(&notice)});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "omplens", "version": env!("CARGO_PKG_VERSION"), "rules": rules::ALL.iter().map(rule).collect::<Value>()}},
            "invocations": [{"executionSuccessful": true, "toolExecutionNotifications": notices(report).into_iter().map(notification).collect::<Value>()}],
            "results": report.findings.iter().map(|finding| result(finding, root)).collect::<Value>(),
        }],
    })
}

/// In a message, brackets would make a link and braces a placeholder.
fn message(text: &str) -> Value {
    json!({"text": text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")})
}

fn result(finding: &Finding, root: &Path) -> Value {
    let lines = [finding.message.clone()]
        .into_iter()
        .chain(finding.notes.iter().cloned())
        .chain([occurrences(finding), format!("help: {}", finding.help)]);
    let related = finding.related.iter().enumerate().map(|(id, related)| {
        let mut location = location(&related.place, root);
        (location["id"], location["message"]) = (id.into(), message(&related.message));
        location
    });
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": message(&lines.collect::<Vec<_>>().join("\n")),
        "locations": [location(&finding.place, root)],
        "relatedLocations": related.collect::<Value>(),
        "properties": {"subject": finding.subject, "count": finding.count},
    })
}

fn location(place: &Place, root: &Path) -> Value {
    let mut location = json!({});
    // Code scanning drops a result without a file, so the binary stands in for an unknown source.
    if let Some(path) = place
        .path()
        .or_else(|| place.module.as_ref().map(PathBuf::from))
    {
        let uri = percent_encode(
            relative(&path, place, root).as_os_str().as_encoded_bytes(),
            ESCAPED_IN_PATHS,
        )
        .to_string();
        location["physicalLocation"] =
            json!({"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}});
        if let Some(line) = place.line.filter(|line| *line > 0 && place.file.is_some()) {
            location["physicalLocation"]["region"] =
                json!({"startLine": line, "startColumn": place.column.unwrap_or(1).max(1)});
        }
    }
    if let Some(function) = &place.function {
        location["logicalLocations"] =
            json!([{"fullyQualifiedName": function, "kind": "function"}]);
    }
    location
}

/// For a file that was compiled in another checkout, the longest end of its path that exists here.
fn relative(path: &Path, place: &Place, root: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => parts.push(part),
            Component::ParentDir => _ = parts.pop(),
            _ => {}
        }
    }
    let tail = |start: usize| parts[start..].iter().collect::<PathBuf>();
    let whole = Path::new("/").join(tail(0));
    let below = |folder: &Path| whole.strip_prefix(folder).ok().map(Path::to_owned);
    let existing = || {
        (0..parts.len())
            .map(tail)
            .find(|tail| root.join(tail).is_file())
    };
    below(root)
        .or_else(existing)
        .or_else(|| below(place.directory.as_ref()?.as_ref()))
        .unwrap_or_else(|| tail(parts.len().saturating_sub(1)))
}
