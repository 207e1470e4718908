//! The names that a kernel uses.

use super::{Syntax, descendants};
use crate::text::words;

impl Syntax {
    /// Those of the kernel at a line and of its directives, in the order in which they first appear.
    pub fn names_in_kernel(&self, line: u32) -> Option<Vec<String>> {
        let kernel = self.directive_at(line)?;
        let whole = kernel.bytes.start..self.body_of(kernel)?.end;
        let mut found = Vec::new();
        for placed in self.directives_in(whole.clone()) {
            let names = words(placed.directive.code()).map(|it| self.comparable(it));
            found.extend(names.map(|name| (placed.bytes.start, name)));
        }
        for node in descendants(self.function_around(whole.start)?) {
            if node.kind() == "identifier" && whole.contains(&node.start_byte()) {
                found.push((node.start_byte(), self.text(node)));
            }
        }
        found.sort_by_key(|(start, _)| *start);
        let mut names = Vec::new();
        for (_, name) in found {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        Some(names)
    }
}
