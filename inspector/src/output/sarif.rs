//! SARIF 2.1.0, for code scanning.

use super::manual::Page;
use super::wording::{about_fix, notices, occurrences, unchecked};
use crate::analysis::finding::Finding;
use crate::analysis::remedy::Edit;
use crate::analysis::report::Report;
use crate::input::files::on_disk;
use crate::input::place::Place;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const ESCAPED_IN_PATHS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_');

/// Paths are made relative to `root`.
pub fn log(report: &Report, rules: &[Page], root: &Path) -> Value {
    let rules: Value = rules.iter().map(rule).collect();
    let mut notifications = Vec::new();
    for notice in notices(report) {
        notifications.push(notification("note", &notice));
    }
    notifications.extend(unchecked(report).map(|verdict| notification("error", &verdict)));

    let mut results = Vec::new();
    let mut namesakes: BTreeMap<u64, u64> = BTreeMap::new();
    for finding in &report.findings {
        let fingerprint = finding.fingerprint();
        let number = namesakes.entry(fingerprint).or_default();
        *number += 1;
        let mut result = result(finding, root);
        // Code scanning reads only this key.
        result["partialFingerprints"] =
            json!({"primaryLocationLineHash": format!("{fingerprint:016x}:{number}")});
        results.push(result);
    }
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {
                "driver": {"name": "omplens", "version": env!("CARGO_PKG_VERSION"), "rules": rules},
            },
            "invocations": [{
                "executionSuccessful": report.summary.checked,
                "toolExecutionNotifications": notifications,
            }],
            "columnKind": "unicodeCodePoints",
            "results": results,
        }],
    })
}

fn rule(page: &Page) -> Value {
    json!({
        "id": page.name,
        "shortDescription": {"text": page.summary()},
        "fullDescription": {"text": page.description()},
        "help": {"text": page.text, "markdown": page.text},
    })
}

fn notification(level: &str, notice: &str) -> Value {
    json!({"level": level, "message": {"text": escaped(notice)}})
}

/// In a message, brackets would make a link and braces a placeholder.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}")
}

fn result(finding: &Finding, root: &Path) -> Value {
    let mut lines = vec![escaped(&finding.message)];
    lines.extend(finding.notes.iter().map(|note| escaped(note)));
    let mut others = Vec::new();
    for (id, related) in finding.related.iter().enumerate() {
        let text = escaped(&related.message);
        // Code scanning shows a related location only where the message links to it.
        lines.push(format!(
            "[{}]({id}): {text}",
            escaped(&related.place.to_string())
        ));
        let mut other = location(&related.place, root);
        other["id"] = id.into();
        other["message"] = json!({"text": text});
        others.push(other);
    }
    lines.push(escaped(&occurrences(finding)));
    lines.push(format!("help: {}", escaped(&finding.help)));
    lines.extend(about_fix(finding).map(|it| format!("fix: {}", escaped(&it))));
    let mut result = json!({
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": {"text": lines.join("\n")},
        "locations": [location(&finding.place, root)],
        "relatedLocations": others,
        "properties": {"subject": finding.subject, "count": finding.count},
    });
    if !finding.edits().is_empty() {
        let changes: Value = finding.edits().iter().map(|it| change(it, root)).collect();
        result["fixes"] =
            json!([{"description": {"text": escaped(&finding.help)}, "artifactChanges": changes}]);
    }
    result
}

fn change(edit: &Edit, root: &Path) -> Value {
    json!({
        "artifactLocation": location(&edit.place, root)["physicalLocation"]["artifactLocation"],
        "replacements": [{
            "deletedRegion": {
                "startLine": edit.line,
                "startColumn": edit.column,
                "endLine": edit.end_line,
                "endColumn": edit.end_column,
            },
            "insertedContent": {"text": edit.text},
        }],
    })
}

fn location(place: &Place, root: &Path) -> Value {
    let mut location = json!({});
    // Code scanning drops a result without a file, so the binary stands in for an unknown source.
    let binary = place.module.as_ref().map(PathBuf::from);
    if let Some(path) = place.path().or(binary).map(|path| on_disk(&path)) {
        location["physicalLocation"] = physical_location(&place.relative_to(&path, root), place);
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
    location["region"] = region(place);
    location
}

/// From the place's column to the end of its statement. Code scanning wants all four numbers, also
/// for a file that stands for the whole program.
fn region(place: &Place) -> Value {
    let is_in_source = place.file.is_some();
    let line = place.line.filter(|_| is_in_source).unwrap_or(1).max(1) as usize;
    let column = place.column.filter(|_| is_in_source).unwrap_or(1).max(1) as usize;
    let statement = place.source.as_deref().unwrap_or_default();
    let (further_lines, last_line) = statement.lines().enumerate().last().unwrap_or_default();
    let mut end_column = last_line.chars().count() + 1;
    if further_lines == 0 {
        end_column = end_column.max(column + 1);
    }
    json!({
        "startLine": line,
        "startColumn": column,
        "endLine": line + further_lines,
        "endColumn": end_column,
    })
}
