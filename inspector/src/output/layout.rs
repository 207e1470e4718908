//! The page of `omplens layout`.

use super::picture;
use super::wording::portability;
use crate::analysis::layout::collector;
use crate::analysis::layout::collector::Drawn;
use crate::analysis::replay::Analysed;
use crate::text::counted;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize)]
pub struct Page {
    layouts: Vec<Drawn>,
    notices: BTreeSet<String>,
}

impl Page {
    pub fn new(processes: Vec<Analysed<Vec<Drawn>>>, mut notices: BTreeSet<String>) -> Self {
        let mut drawings = Vec::new();
        for process in processes {
            drawings.extend(process.output);
            notices.extend(process.summary.account.notices);
        }
        Self {
            layouts: collector::merged(drawings),
            notices,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for drawn in &self.layouts {
            let layout = &drawn.layout;
            let times = counted(drawn.count, "time");
            lines.push(format!(
                "{}: `{}`, allocated {times}",
                layout.place, layout.subject
            ));
            for line in picture::full(layout) {
                lines.push(format!("  {line}"));
            }
            lines.push(format!("  {}", portability(drawn)));
            lines.push(String::new());
        }
        lines.extend(self.notices.iter().cloned());
        lines.push(counted(self.layouts.len(), "mapped struct"));
        lines
    }
}
