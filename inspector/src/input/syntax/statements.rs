//! What the statement on one line of a kernel writes, and whether it is atomic.

use super::mentions::{ASSIGNMENTS, Role, root_of};
use super::{Syntax, descendants, line_of};
use serde::{Deserialize, Serialize};
use tree_sitter::Node;

/// On x86-64, their loads and stores are plain moves.
const ATOMIC_CALLS: [&str; 4] = ["__atomic_", "__sync_", "atomic_load", "atomic_store"];

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Statement {
    /// The variable that it assigns or updates, wholly or in part.
    pub target: Option<String>,
    pub writes_all_of_it: bool,
    /// That of a `reduction` which would do the same.
    pub operator: Option<String>,
    pub is_atomic: bool,
    /// It is a directive or the head of a loop, so the compiler has made its stores.
    pub is_generated: bool,
    pub is_directive: bool,
}

impl Syntax {
    pub fn statement_at(&self, line: u32, column: Option<u32>) -> Statement {
        let before = self.directives.iter().rfind(|it| it.line <= line);
        let start = self.start_of_line(line);
        if let Some(placed) = before.filter(|it| start < it.bytes.end) {
            return Statement {
                is_atomic: placed.directive.has("atomic"),
                is_generated: true,
                is_directive: true,
                ..Statement::default()
            };
        }

        let text = self.code[start..]
            .split(|it| *it == b'\n')
            .next()
            .unwrap_or_default();
        let first = start + text.len() - text.trim_ascii_start().len();
        let atomic = before.filter(|it| it.directive.has("atomic") && !it.directive.has("end"));
        let is_atomic = atomic.is_some_and(|placed| {
            let next = self.directives.iter().find(|it| it.line > line);
            let is_in_block =
                next.is_some_and(|it| it.directive.has("end") && it.directive.has("atomic"));
            is_in_block
                || self
                    .statement_after(placed)
                    .is_some_and(|it| first < it.end_byte())
        });
        let words = String::from_utf8_lossy(text);
        let mut statement = Statement {
            is_atomic: is_atomic || ATOMIC_CALLS.iter().any(|it| words.contains(it)),
            ..Statement::default()
        };

        let at = column.map(|it| start + it as usize - 1);
        let Some(scope) = self.function_around(first) else {
            return statement;
        };
        let on_line = |node: &Node| line_of(*node) <= line && first < node.end_byte();
        let is_write =
            |node: &Node| ASSIGNMENTS.contains(&node.kind()) || node.kind() == "update_expression";
        let writes = Vec::from_iter(descendants(scope).filter(|it| is_write(it) && on_line(it)));
        let around = writes
            .iter()
            .rfind(|it| at.is_some_and(|at| it.byte_range().contains(&at)));
        let Some(write) = around.or(writes.last()) else {
            statement.is_generated =
                descendants(scope).any(|it| it.kind() == "do_statement" && line_of(it) == line);
            return statement;
        };
        if let Some(root) = write.named_child(0).and_then(root_of) {
            let name = self.text(root);
            let role = self.role_of(root, &name);
            statement.writes_all_of_it = root.parent() == Some(*write);
            statement.is_generated = role == Role::Counts;
            if let Role::Updated(operator) = role {
                statement.operator = operator.map(String::from);
            }
            statement.target = Some(name);
        }
        statement
    }

    /// The operator with which a `reduction` on the kernel's directive at `line` is sure to be right.
    pub fn sure_reduction(&self, line: u32, name: &str) -> Option<String> {
        let kernel = self
            .directive_at(line)
            .filter(|it| it.is_kernel() && it.has_loop())?;
        let body = self.body_of(kernel)?;
        let is_elsewhere = [
            "reduction",
            "private",
            "firstprivate",
            "lastprivate",
            "linear",
            "shared",
        ]
        .iter()
        .any(|clause| kernel.directive.lists(clause, name));
        if is_elsewhere
            || self
                .directives_in(body.clone())
                .any(|it| !it.directive.has("end"))
        {
            return None;
        }
        let function = self
            .function_around(kernel.bytes.start)
            .filter(|it| !it.has_error())?;
        let mut roles = self.mentions(function, name);
        roles.retain(|it| body.contains(&it.node.start_byte()));
        let first = roles.first()?.role;
        match first {
            Role::Updated(operator) if roles.iter().all(|it| it.role == first) => {
                operator.map(String::from)
            }
            _ => None,
        }
    }

    pub(super) fn start_of_line(&self, line: u32) -> usize {
        let earlier = self
            .code
            .split_inclusive(|it| *it == b'\n')
            .take(line as usize - 1);
        earlier.map(<[u8]>::len).sum()
    }
}
