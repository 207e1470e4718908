//! SARIF 2.1.0, for code scanning.

use super::manual::Page;
use super::wording::{notices, occurrences};
use crate::analysis::finding::Finding;
use crate::analysis::report::Report;
use crate::input::place::Place;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::path::Component;
use std::path::{Path, PathBuf};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// Paths are made relative to `root`.
pub fn log(report: &Report, rules: &[Page], root: &Path) -> Value {
    let rules: Value = rules.iter().map(rule).collect();
    let notifications: Value = notices(report).iter().map(|it| notification(it)).collect();
    let results: Value = report.findings.iter().map(|it| result(it, root)).collect();
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {
                "driver": {"name": "omplens", "version": env!("CARGO_PKG_VERSION"), "rules": rules},
            },
            "invocations": [{
                "executionSuccessful": true,
                "toolExecutionNotifications": notifications,
            }],
            "results": results,
        }],
    })
}

fn rule(page: &Page) -> Value {
    json!({
        "id": page.name,
        "shortDescription": {"text": page.summary()},
        "help": {"text": page.text, "markdown": page.text},
    })
}

fn notification(notice: &str) -> Value {
    json!({"level": "note", "message": message(notice)})
}

/// In a message, brackets would make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let escaped = text
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}");
    json!({"text": escaped})
}

fn result(finding: &Finding, root: &Path) -> Value {
    let mut lines = vec![finding.message.clone()];
    lines.extend(finding.notes.iter().cloned());
    lines.push(occurrences(finding));
    lines.push(format!("help: {}", finding.help));
    let mut others = Vec::new();
    for (id, related) in finding.related.iter().enumerate() {
        let mut other = location(&related.place, root);
        other["id"] = id.into();
        other["message"] = message(&related.message);
        others.push(other);
    }
    json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": message(&lines.join("\n")),
        "locations": [location(&finding.place, root)],
        "relatedLocations": others,
        "properties": {"subject": finding.subject, "count": finding.count},
    })
}

fn location(place: &Place, root: &Path) -> Value {
    let mut location = json!({});
    // Code scanning drops a result without a file, so the binary stands in for an unknown source.
    let binary = place.module.as_ref().map(PathBuf::from);
    if let Some(path) = place.path().or(binary) {
        location["physicalLocation"] = physical_location(&relative(&path, place, root), place);
    }
    if let Some(function) = &place.function {
        location["logicalLocations"] =
            json!([{"fullyQualifiedName": function, "kind": "function"}]);
    }
    location
}

fn physical_location(path: &Path, place: &Place) -> Value {
    let uri = percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_PATHS).to_string();
    let mut location = json!({"artifactLocation": {"uri": uri, "uriBaseId": "%SRCROOT%"}});
    if place.file.is_some()
        && let Some(line @ 1..) = place.line
    {
        let column = place.column.unwrap_or(1).max(1);
        location["region"] = json!({"startLine": line, "startColumn": column});
    }
    location
}

fn relative(path: &Path, place: &Place, root: &Path) -> PathBuf {
    let mut parts = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(part) => parts.push(part),
            Component::ParentDir => {
                parts.pop();
            }
            _ => {}
        }
    }
    let whole = Path::new("/").join(PathBuf::from_iter(&parts));
    if let Ok(inside) = whole.strip_prefix(root) {
        return inside.into();
    }
    // For a file that was compiled in another checkout, the longest end of its path that exists
    // here.
    for start in 0..parts.len() {
        let tail = PathBuf::from_iter(&parts[start..]);
        if root.join(&tail).is_file() {
            return tail;
        }
    }
    if let Some(directory) = &place.directory
        && let Ok(inside) = whole.strip_prefix(directory)
    {
        return inside.into();
    }
    whole.file_name().unwrap_or_default().into()
}
