//! Finds a kernel's result in a scalar that the kernel got by value.

use super::mentions::{Mention, Role};
use super::{Placed, Syntax, ancestors, descendants, line_of};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use tree_sitter::Node;

const LOOPS: [&str; 5] = [
    "for_statement",
    "while_statement",
    "do_statement",
    "for_range_loop",
    "do_loop",
];
const OTHER_BRANCHES: [&str; 5] = [
    "else_clause",
    "elseif_clause",
    "preproc_else",
    "preproc_elif",
    "case_statement",
];
const PRIVATE_CLAUSES: [&str; 3] = ["private", "firstprivate", "linear"];

/// A kernel writes it and has no use for it, and the host's next use of it is a read.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct WrittenScalar {
    pub write_line: u32,
    /// `None` if the code in between could not be parsed.
    pub read_line: Option<u32>,
    /// The operator of a `reduction` clause that would mend it, if `map` alone would not.
    pub reduction: Option<String>,
}

impl Syntax {
    /// For the kernel whose directive is at `line`.
    pub fn lost_scalar(&self, line: u32, name: &str) -> Option<WrittenScalar> {
        let kernel = self.directive_at(line).filter(|it| it.is_kernel())?;
        let body = self.body_of(kernel)?;
        let mut inner = self.directives_in(body.clone());
        let is_private = |it: &Placed| {
            PRIVATE_CLAUSES
                .iter()
                .any(|clause| it.directive.lists(clause, name))
        };
        let is_only_shared =
            !kernel.directive.mentions(name) || kernel.directive.lists("shared", name);
        if !is_only_shared || inner.any(is_private) {
            return None;
        }

        let function = self.function_around(kernel.bytes.start)?;
        let all = self.mentions(function, name);
        let inside = Vec::from_iter(
            all.iter()
                .copied()
                .filter(|it| body.contains(&it.node.start_byte())),
        );
        let (write, operator) = self.result_among(&inside)?;
        let next = self.next_on_host(function, &all, write.node, &body)?;
        let is_sum = matches!(write.role, Role::Updated(_));
        if !(matches!(next.role, Role::Read | Role::Updated(_))
            || (next.role == Role::Lent && is_sum))
        {
            return None;
        }

        let between = body.start.min(next.node.start_byte())..body.end.max(next.node.end_byte());
        let is_in_doubt =
            descendants(function).any(|it| it.is_error() && between.contains(&it.start_byte()));
        let mut inner = self.directives_in(body);
        let is_combined =
            inner.any(|it| it.directive.has("atomic") || it.directive.lists("reduction", name));
        Some(WrittenScalar {
            write_line: line_of(write.node),
            read_line: (!is_in_doubt).then(|| line_of(next.node)),
            reduction: operator
                .filter(|_| kernel.has_loop() && !is_combined)
                .map(String::from),
        })
    }

    /// The first write, and the operator of all. `None` if the kernel has a use of its own for it.
    fn result_among<'a>(
        &self,
        inside: &[Mention<'a>],
    ) -> Option<(Mention<'a>, Option<&'static str>)> {
        let writes = Vec::from_iter(
            inside
                .iter()
                .filter(|it| matches!(it.role, Role::Assigned | Role::Updated(_))),
        );
        // As in `if (y > x) x = y`.
        let guards_a_write = |read: &Mention| {
            let test = ancestors(read.node).find(|it| it.kind() == "if_statement");
            test.is_some_and(|test| {
                writes.iter().any(|it| {
                    it.node.start_byte() > read.node.start_byte()
                        && it.node.end_byte() <= test.end_byte()
                })
            })
        };
        let is_result = inside.iter().all(|it| match it.role {
            Role::Assigned | Role::Updated(_) => true,
            Role::Read => guards_a_write(it),
            _ => false,
        });
        let first = **writes.first().filter(|_| is_result)?;
        let has_one_operator = inside.iter().all(|it| it.role == first.role);
        match first.role {
            Role::Updated(operator) if has_one_operator => Some((first, operator)),
            _ => Some((first, None)),
        }
    }

    /// The mention that the host comes to next, further down or in the next step of a loop.
    fn next_on_host<'a>(
        &self,
        function: Node,
        all: &[Mention<'a>],
        write: Node,
        body: &Range<usize>,
    ) -> Option<Mention<'a>> {
        let kernels = self.kernels_in(function);
        let is_elsewhere = |branch: Node| {
            let is_beside = branch
                .parent()
                .is_some_and(|it| it.byte_range().contains(&write.start_byte()));
            OTHER_BRANCHES.contains(&branch.kind())
                && is_beside
                && !branch.byte_range().contains(&write.start_byte())
        };
        let mut on_host = all.to_vec();
        on_host.retain(|it| {
            !kernels
                .iter()
                .any(|kernel| kernel.contains(&it.node.start_byte()))
                && !ancestors(it.node).any(is_elsewhere)
        });
        let first_in = |bytes: Range<usize>| {
            on_host
                .iter()
                .copied()
                .find(|it| bytes.contains(&it.node.start_byte()))
        };

        let declared = on_host
            .iter()
            .rfind(|it| it.role == Role::Declared && it.node.end_byte() < body.start);
        let block =
            declared.and_then(|it| ancestors(it.node).find(|it| it.kind() == "compound_statement"));
        let scope = block
            .filter(|it| it.end_byte() >= body.end)
            .unwrap_or(function);
        let around = ancestors(write)
            .filter(|it| it.start_byte() < body.start && it.start_byte() > scope.start_byte());
        for repeated in around.filter(|it| LOOPS.contains(&it.kind())) {
            let rest = first_in(body.end..repeated.end_byte());
            let again =
                first_in(repeated.start_byte()..body.start).filter(|it| it.role == Role::Read);
            if let Some(next) = rest.or(again) {
                return Some(next);
            }
        }
        first_in(body.end..scope.end_byte())
    }
}
