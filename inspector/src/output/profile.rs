//! The profile's tables.

use super::sheet::Sheet;
use super::wording::moved;
use crate::analysis::profile::memory::{self, Peak};
use crate::analysis::profile::{Function, ProcessCost, Profile, Total};
use crate::analysis::traffic::Traffic;
use crate::input::place::file_name;
use crate::text::{Align, bytes, counted, duration};

const ROWS_IN_A_TERMINAL: usize = 10;
/// A smaller share of a kernel's time that may be its maps' is not worth a remark.
const NOTABLE_SHARE: u64 = 20;

pub struct Section {
    pub title: String,
    pub sheet: Sheet,
}

pub fn lines(profile: &Profile) -> Vec<String> {
    page(profile, sections(profile, ROWS_IN_A_TERMINAL))
}

pub fn lines_by_function(profile: &Profile) -> Vec<String> {
    page(profile, vec![functions(profile)])
}

fn page(profile: &Profile, sections: Vec<Section>) -> Vec<String> {
    let mut lines = totals(profile);
    for section in sections {
        lines.extend([String::new(), section.title]);
        lines.extend(section.sheet.lines());
    }
    lines.extend(profile.notices.iter().map(|it| format!("omplens: {it}")));
    lines
}

pub fn totals(profile: &Profile) -> Vec<String> {
    let total = &profile.total.cost;
    let mut lines = vec![format!("copied: {}", both_ways(&total.data))];
    if total.pointers.copies() > 0 || total.attachments > 0 {
        lines.push(format!(
            "pointers and descriptors, apart from that: {}; {}",
            both_ways(&total.pointers),
            counted(total.attachments, "attachment")
        ));
    }
    if total.nanoseconds() > 0 {
        let mut line = format!(
            "time: {} in kernels, {} in maps and copies",
            duration(total.kernel_nanoseconds),
            duration(total.mapping_nanoseconds)
        );
        if total.unsplit_nanoseconds > 0 {
            let unsplit = duration(total.unsplit_nanoseconds);
            line += &format!(", {unsplit} in launches where the two were not told apart");
        }
        lines.push(line);
    }
    lines
}

fn both_ways(traffic: &Traffic) -> String {
    format!(
        "{} to the device, {} back",
        moved(traffic.bytes_to_device, traffic.copies_to_device),
        moved(traffic.bytes_from_device, traffic.copies_from_device)
    )
}

/// Each has at most `most` rows.
pub fn sections(profile: &Profile, most: usize) -> Vec<Section> {
    let mut sections = vec![kernels(profile, most), directives(profile, most)];
    for it in &profile.peaks {
        sections.push(peak(profile, it, most));
    }
    if profile.processes.len() > 1 {
        sections.push(spread(&profile.processes));
    }
    sections.retain(|section| !section.sheet.rows.is_empty());
    sections
}

fn time(nanoseconds: u64) -> String {
    if nanoseconds == 0 {
        return String::new();
    }
    duration(nanoseconds)
}

fn is_notable(unsplit: u64, whole: u64) -> bool {
    unsplit > whole / NOTABLE_SHARE
}

fn kernels(profile: &Profile, most: usize) -> Section {
    let columns = [
        ("where", Align::Left),
        ("function", Align::Left),
        ("launches", Align::Right),
        ("time", Align::Right),
        ("each", Align::Right),
        ("", Align::Left),
    ];
    let mut sheet = Sheet::new(&columns, most);
    for kernel in &profile.kernels {
        let has_maps = is_notable(kernel.unsplit_nanoseconds, kernel.nanoseconds);
        sheet.row(|| {
            vec![
                kernel.place.shown(),
                kernel.place.function.clone().unwrap_or_default(),
                kernel.launches.to_string(),
                time(kernel.nanoseconds),
                time(kernel.nanoseconds / kernel.launches),
                String::from(if has_maps { "with its maps" } else { "" }),
            ]
        });
    }
    Section {
        title: "kernels, the slowest first".into(),
        sheet: sheet.trimmed(),
    }
}

fn directives(profile: &Profile, most: usize) -> Section {
    let columns = [
        ("where", Align::Left),
        ("directive", Align::Left),
        ("runs", Align::Right),
        ("allocations", Align::Right),
        ("to the device", Align::Right),
        ("from the device", Align::Right),
        ("time", Align::Right),
    ];
    let mut sheet = Sheet::new(&columns, most);
    for directive in &profile.directives {
        let cost = &directive.cost;
        let data = &cost.data;
        sheet.row(|| {
            vec![
                directive.place.shown(),
                directive.directive.clone(),
                cost.runs.to_string(),
                cost.allocations.to_string(),
                copies(data.bytes_to_device, data.copies_to_device),
                copies(data.bytes_from_device, data.copies_from_device),
                if is_notable(cost.unsplit_nanoseconds, cost.nanoseconds()) {
                    "not measured".into()
                } else {
                    time(cost.mapping_nanoseconds)
                },
            ]
        });
    }
    Section {
        title: "maps and copies, the costliest first".into(),
        sheet: sheet.trimmed(),
    }
}

fn copies(size: u64, count: u64) -> String {
    match count {
        0 => String::new(),
        _ => moved(size, count),
    }
}

fn functions(profile: &Profile) -> Section {
    let columns = [
        ("function", Align::Left),
        ("file", Align::Left),
        ("launches", Align::Right),
        ("in kernels", Align::Right),
        ("in maps", Align::Right),
        ("to the device", Align::Right),
        ("from the device", Align::Right),
    ];
    let mut sheet = Sheet::new(&columns, usize::MAX);
    for Function {
        function,
        file,
        cost,
    } in &profile.functions
    {
        let data = &cost.data;
        let mut in_kernels = time(cost.launch_nanoseconds());
        if is_notable(cost.unsplit_nanoseconds, cost.nanoseconds()) {
            in_kernels += " with maps";
        }
        sheet.row(|| {
            vec![
                function.as_deref().unwrap_or("(unknown)").into(),
                file_name(file.as_deref().unwrap_or_default()).into(),
                cost.launches.to_string(),
                in_kernels,
                time(cost.mapping_nanoseconds),
                copies(data.bytes_to_device, data.copies_to_device),
                copies(data.bytes_from_device, data.copies_from_device),
            ]
        });
    }
    Section {
        title: "functions, the slowest first".into(),
        sheet: sheet.trimmed(),
    }
}

fn peak(profile: &Profile, peak: &Peak, most: usize) -> Section {
    let mut title = format!("peak {}: {}", memory::title(peak.device), bytes(peak.bytes));
    if profile.processes.len() > 1 {
        title += &format!(", in {}", profile.peak_process);
    }
    let columns = [
        ("name", Align::Left),
        ("size", Align::Right),
        ("blocks", Align::Right),
        ("made by", Align::Left),
    ];
    let mut sheet = Sheet::new(&columns, most);
    for part in &peak.parts {
        sheet.row(|| {
            vec![
                part.name.clone(),
                bytes(part.bytes),
                part.blocks.to_string(),
                part.place.shown_if_known(),
            ]
        });
    }
    Section { title, sheet }
}

/// A figure, and how it is written.
pub struct Measure {
    pub title: &'static str,
    pub of: fn(&Total) -> u64,
    pub words: fn(u64) -> String,
}

pub const TIME: Measure = Measure {
    title: "time in the runtime",
    of: |it| it.cost.nanoseconds(),
    words: duration,
};

/// What is the same in every run with the same input.
pub const COUNTS: [Measure; 7] = [
    Measure {
        title: "bytes to the device",
        of: |it| it.cost.data.bytes_to_device,
        words: bytes,
    },
    Measure {
        title: "bytes from the device",
        of: |it| it.cost.data.bytes_from_device,
        words: bytes,
    },
    Measure {
        title: "copies",
        of: |it| it.cost.data.copies(),
        words: |count| count.to_string(),
    },
    Measure {
        title: "pointer and descriptor copies",
        of: |it| it.cost.pointers.copies(),
        words: |count| count.to_string(),
    },
    Measure {
        title: "allocations",
        of: |it| it.cost.allocations,
        words: |count| count.to_string(),
    },
    Measure {
        title: "launches",
        of: |it| it.cost.launches,
        words: |count| count.to_string(),
    },
    Measure {
        title: "peak device memory",
        of: |it| it.peak_device_bytes,
        words: bytes,
    },
];

fn spread(processes: &[ProcessCost]) -> Section {
    let columns = [
        ("", Align::Left),
        ("least", Align::Right),
        ("median", Align::Right),
        ("most", Align::Right),
        ("most in", Align::Left),
    ];
    let mut sheet = Sheet::new(&columns, COUNTS.len() + 1);
    for Measure { title, of, words } in COUNTS.into_iter().chain([TIME]) {
        let mut sorted = Vec::from_iter(processes);
        sorted.sort_by_key(|it| of(&it.total));
        let last = sorted.len() - 1;
        let [least, median, most] = [0, last / 2, last].map(|at| of(&sorted[at].total));
        if most > 0 {
            let leader = if most > least {
                &sorted[last].title
            } else {
                ""
            };
            sheet.row(|| {
                vec![
                    title.into(),
                    words(least),
                    words(median),
                    words(most),
                    leader.into(),
                ]
            });
        }
    }
    Section {
        title: format!("spread over {}", counted(processes.len(), "process")),
        sheet: sheet.trimmed(),
    }
}
