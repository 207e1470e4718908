//! What each mention of a name does with its variable.

use super::{Syntax, descendants};
use tree_sitter::Node;

pub const ASSIGNMENTS: [&str; 2] = ["assignment_expression", "assignment_statement"];
/// Their first child is the variable that they are a part of.
const PARTS: [&str; 5] = [
    "subscript_expression",
    "field_expression",
    "call_expression",
    "derived_type_member_expression",
    "parenthesized_expression",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Declared,
    Read,
    Assigned,
    /// `x += y`, `x++` or `x = f(x, y)`, with the operator that a reduction would have.
    Updated(Option<&'static str>),
    /// It counts a loop's steps.
    Counts,
    /// One of its elements or members is assigned or updated.
    PartWritten,
    /// Its address is taken, or a procedure gets it, so it may be read or written.
    Lent,
}

#[derive(Clone, Copy)]
pub struct Mention<'a> {
    pub node: Node<'a>,
    pub role: Role,
}

fn is_field(parent: Node, field: &str, child: Node) -> bool {
    parent
        .children_by_field_name(field, &mut parent.walk())
        .any(|it| it == child)
}

fn reduction_for(operator: &str) -> Option<&'static str> {
    let known = [
        "+", "*", "&", "|", "^", "&&", "||", "max", "min", ".and.", ".or.", "iand", "ior", "ieor",
    ];
    let plain = match operator.trim_start_matches("std::") {
        "-" | "++" | "--" => "+",
        "fmax" | "fmaxf" => "max",
        "fmin" | "fminf" => "min",
        other => other,
    };
    known.into_iter().find(|it| *it == plain)
}

impl Syntax {
    /// In the order of the source. The `x` on the right of `x = x + y` is part of the update.
    pub(super) fn mentions<'a>(&self, scope: Node<'a>, name: &str) -> Vec<Mention<'a>> {
        let name = self.comparable(name);
        let mut mentions: Vec<Mention> = Vec::new();
        let mut update_ends = 0;
        for node in
            descendants(scope).filter(|it| it.kind() == "identifier" && self.text(*it) == name)
        {
            if node.start_byte() < update_ends {
                continue;
            }
            let role = self.role_of(node, &name);
            if let (Role::Updated(_), Some(update)) = (role, node.parent()) {
                update_ends = update.end_byte();
            }
            mentions.push(Mention { node, role });
        }
        mentions
    }

    pub(super) fn role_of(&self, node: Node, name: &str) -> Role {
        let Some(parent) = node.parent() else {
            return Role::Read;
        };
        let is_first = parent.named_child(0) == Some(node);
        let is_in_loop_head = parent.parent().is_some_and(|it| {
            is_field(it, "initializer", parent) || is_field(it, "update", parent)
        });
        let operator = self.operator_of(parent);
        match parent.kind() {
            _ if is_field(parent, "declarator", node) => Role::Declared,
            "init_declarator" | "sized_declarator" | "reference_declarator" | "parameters"
                if is_first =>
            {
                Role::Declared
            }
            "loop_control_expression" if is_first => Role::Counts,
            "update_expression" | "assignment_expression" if is_in_loop_head && is_first => {
                Role::Counts
            }
            // A reduction's running value is no use, as in `queue[count++]`.
            "update_expression" | "assignment_expression" if is_first && !is_statement(parent) => {
                Role::Updated(None)
            }
            "update_expression" => Role::Updated(Some("+")),
            "assignment_expression" if is_first && operator != "=" => {
                let is_once = self.uses_in(parent, name).count() == 1;
                Role::Updated(reduction_for(operator.trim_end_matches('=')).filter(|_| is_once))
            }
            kind if ASSIGNMENTS.contains(&kind) && is_first => {
                self.role_in_assignment(parent, name)
            }
            "pointer_association_statement" if is_first => Role::Assigned,
            "pointer_expression" if operator == "&" => Role::Lent,
            "binary_expression" if operator == ">>" && !is_first => Role::Lent,
            "input_item_list" => Role::Assigned,
            "argument_list"
                if parent
                    .parent()
                    .is_some_and(|it| self.may_change_arguments(it)) =>
            {
                Role::Lent
            }
            _ if is_part_of_target(node) => Role::PartWritten,
            _ => Role::Read,
        }
    }

    /// A C++ function may take a reference.
    fn may_change_arguments(&self, call: Node) -> bool {
        let is_reader = call
            .named_child(0)
            .is_some_and(|it| is_known_reader(&self.text(it)));
        call.kind() == "subroutine_call" || !(self.is_fortran || is_reader)
    }

    fn role_in_assignment(&self, assignment: Node, name: &str) -> Role {
        let Some(value) = assignment.child_by_field_name("right") else {
            return Role::Assigned;
        };
        match Vec::from_iter(self.uses_in(value, name))[..] {
            [] => Role::Assigned,
            [old] => Role::Updated(self.reduction_from(old, value)),
            _ => Role::Updated(None),
        }
    }

    fn uses_in<'a>(&self, scope: Node<'a>, name: &str) -> impl Iterator<Item = Node<'a>> {
        descendants(scope).filter(move |it| it.kind() == "identifier" && self.text(*it) == name)
    }

    /// The one operator that leads from a variable's old value to its new one, as in `x + a - b`.
    fn reduction_from(&self, old: Node, value: Node) -> Option<&'static str> {
        let user = old.parent()?;
        if user.kind() == "argument_list" {
            let call = user.parent().filter(|it| *it == value)?;
            return reduction_for(&self.text(call.named_child(0)?));
        }
        let whole = reduction_for(&self.operator_of(value))?;
        let mut node = old;
        while node != value {
            let parent = node.parent()?;
            let operator = self.operator_of(parent);
            let is_negated = operator == "-" && !is_field(parent, "left", node);
            (reduction_for(&operator) == Some(whole) && !is_negated).then_some(())?;
            node = parent;
        }
        Some(whole)
    }

    fn operator_of(&self, node: Node) -> String {
        node.child_by_field_name("operator")
            .map_or(String::new(), |it| self.text(it))
    }
}

/// Functions that read their arguments, and launch no kernel.
pub fn is_known_reader(name: &str) -> bool {
    const READERS: &str = "printf fprintf snprintf puts fwrite write assert abs fabs fabsf sqrt sqrtf pow exp log sin cos \
                           max min fmax fmin fmaxf fminf isnan isfinite sizeof";
    READERS
        .split(' ')
        .any(|it| it == name.trim_start_matches("std::"))
}

fn is_statement(node: Node) -> bool {
    node.parent()
        .is_some_and(|it| ["expression_statement", "comma_expression"].contains(&it.kind()))
}

/// The variable that an element or a member is a part of.
pub fn root_of(mut node: Node) -> Option<Node> {
    while PARTS.contains(&node.kind()) || node.kind() == "pointer_expression" {
        node = node.named_child(0)?;
    }
    (node.kind() == "identifier").then_some(node)
}

fn is_part_of_target(mut node: Node) -> bool {
    while let Some(parent) = node.parent().filter(|it| it.named_child(0) == Some(node)) {
        if ASSIGNMENTS.contains(&parent.kind()) || parent.kind() == "update_expression" {
            return true;
        }
        if !PARTS.contains(&parent.kind()) && parent.kind() != "pointer_expression" {
            break;
        }
        node = parent;
    }
    false
}
