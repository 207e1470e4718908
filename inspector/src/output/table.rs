//! The mappings of each process at one moment.

use super::sheet::Sheet;
use crate::analysis::replay::{Analysed, Summary};
use crate::analysis::table::{Kind, Line, Row, Snapshot};
use crate::text::{Align, bytes, counted};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// For each process.
const MOST_ROWS: usize = 200;

#[derive(Serialize)]
pub struct Page {
    mappings: Vec<Row>,
    notices: BTreeSet<String>,
    #[serde(skip)]
    sections: Vec<Section>,
}

/// A process's part of the mappings.
struct Section {
    title: String,
    length: usize,
}

impl Page {
    pub fn new(
        processes: Vec<Analysed<Snapshot>>,
        at: Option<&Line>,
        notices: BTreeSet<String>,
    ) -> Self {
        let mut page = Self {
            mappings: Vec::new(),
            notices,
            sections: Vec::new(),
        };
        for Analysed { summary, output } in processes {
            let moment = match at {
                Some(_) if output.reached == 0 => continue,
                Some(line) => reaching(line, output.reached),
                None if summary.constructs == 0 && output.rows.is_empty() => continue,
                None => end_of(&summary),
            };
            let sizes = output.rows.iter().map(|row| row.bytes);
            let amount = match output.rows.len() {
                0 => "nothing is mapped".into(),
                count => format!(
                    "{} in {}",
                    bytes(sizes.fold(0, u64::saturating_add)),
                    counted(count, "mapping")
                ),
            };
            page.sections.push(Section {
                title: format!("{}, {moment}: {amount}", summary.title()),
                length: output.rows.len(),
            });
            page.mappings.extend(output.rows);
        }
        page
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut rest = self.mappings.as_slice();
        for section in &self.sections {
            let (own, others) = rest.split_at(section.length);
            rest = others;
            lines.push(section.title.clone());
            if !own.is_empty() {
                lines.extend(sheet(own).lines());
            }
        }
        if lines.is_empty() {
            lines.push("no target construct is in the traces".into());
        }
        lines.extend(self.notices.iter().map(|it| format!("omplens: {it}")));
        lines
    }
}

fn reaching(line: &Line, times: u64) -> String {
    if times == 1 {
        return format!("on reaching {line}");
    }
    format!("on reaching {line} for the last of {times} times")
}

fn end_of(process: &Summary) -> String {
    match process.in_flight.first() {
        Some(it) => format!("inside the {} at {}", it.directive, it.place.shown()),
        None if process.exited => "at its exit".into(),
        None => "where its trace ends".into(),
    }
}

/// Mappings that differ only in their addresses and sizes share a row. The largest come first.
fn sheet(rows: &[Row]) -> Sheet {
    let mut groups: BTreeMap<_, Vec<&Row>> = BTreeMap::new();
    for row in rows {
        let key = (row.device, &row.name, row.kind, &row.place, row.count);
        groups.entry(key).or_default().push(row);
    }
    let size = |group: &[&Row]| group.iter().map(|it| it.bytes).fold(0, u64::saturating_add);
    let mut groups = Vec::from_iter(groups.into_values());
    groups.sort_by_cached_key(|group| (group[0].device, std::cmp::Reverse(size(group))));

    let columns = [
        ("name", Align::Left),
        ("size", Align::Right),
        ("count", Align::Right),
        ("device", Align::Right),
        ("host address", Align::Left),
        ("made by", Align::Left),
    ];
    let mut sheet = Sheet::new(&columns, MOST_ROWS);
    for group in groups {
        let row = group[0];
        sheet.row(|| {
            vec![
                match row.kind {
                    Kind::Pointer if row.place.is_fortran() => format!("{} (descriptor)", row.name),
                    Kind::Pointer => format!("{} (pointer)", row.name),
                    _ => row.name.clone(),
                },
                bytes(size(&group)),
                row.count.map_or("-".into(), |count| count.to_string()),
                row.device.to_string(),
                match group.len() {
                    1 => format!("{:#x}", row.begin),
                    count => counted(count, "mapping"),
                },
                match row.kind {
                    Kind::DeclareTarget => "declare target".into(),
                    _ => row.place.shown(),
                },
            ]
        });
    }
    sheet
}
