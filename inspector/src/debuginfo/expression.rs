//! Parses a list item such as `(*p).cells[i].flux[0:n]` or `mesh%volume(2:n)`.

#[derive(Clone, Debug, PartialEq)]
pub enum Step<'a> {
    Member(&'a str),
    Dereference,
    /// A subscript, with its value if that is a literal.
    Index(Option<u64>),
    Section,
}

#[derive(Debug, PartialEq)]
pub struct Expression<'a> {
    pub variable: &'a str,
    /// Each step, with the text of the value that it applies to.
    pub steps: Vec<(&'a str, Step<'a>)>,
}

const DEEPEST_NESTING: usize = 32;

pub fn parse(text: &str) -> Option<Expression<'_>> {
    parse_nested(text, 0)
}

fn parse_nested(text: &str, depth: usize) -> Option<Expression<'_>> {
    let text = text.trim();
    if depth > DEEPEST_NESTING {
        return None;
    }
    if let Some(pointer) = text.strip_prefix('*') {
        let mut expression = parse_nested(pointer, depth + 1)?;
        expression.steps.push((pointer, Step::Dereference));
        return Some(expression);
    }
    let (mut expression, mut rest) = match text.starts_with('(') {
        true => bracketed(text)
            .and_then(|(inner, rest)| Some((parse_nested(inner, depth + 1)?, rest)))?,
        false => name(text).map(|(variable, rest)| {
            (
                Expression {
                    variable,
                    steps: Vec::new(),
                },
                rest,
            )
        })?,
    };
    while !rest.is_empty() {
        let so_far = &text[..text.len() - rest.len()];
        if rest.starts_with("->") {
            expression.steps.push((so_far, Step::Dereference));
        }
        let (step, after) = match rest
            .strip_prefix("->")
            .or_else(|| rest.strip_prefix(['.', '%']))
        {
            Some(member) => name(member).map(|(member, after)| (Step::Member(member), after))?,
            None => bracketed(rest).map(|(inside, after)| match bounds(inside) {
                Some(_) => (Step::Section, after),
                None => (
                    Step::Index(inside.trim().parse().ok().filter(|_| rest.starts_with('['))),
                    after,
                ),
            })?,
        };
        expression.steps.push((so_far, step));
        rest = after;
    }
    Some(expression)
}

/// The last part of a possibly qualified name, and what follows it.
fn name(mut text: &str) -> Option<(&str, &str)> {
    loop {
        let length = text
            .find(|c: char| !c.is_alphanumeric() && c != '_' && c != '$')
            .unwrap_or(text.len());
        let (word, rest) = text.split_at(length);
        let rest = if rest.starts_with('<') {
            bracketed(rest)?.1
        } else {
            rest
        };
        match rest.strip_prefix("::") {
            Some(inner) => text = inner,
            None => return (!word.is_empty()).then_some((word, rest)),
        }
    }
}

/// The inside of the brackets that `text` starts with, and what follows them.
fn bracketed(text: &str) -> Option<(&str, &str)> {
    let (open, close) = [('[', ']'), ('(', ')'), ('<', '>')]
        .into_iter()
        .find(|(open, _)| text.starts_with(*open))?;
    let mut depth = 0;
    let end = text.find(|c| {
        depth += i64::from(c == open) - i64::from(c == close);
        depth == 0
    })?;
    Some((&text[1..end], &text[end + 1..]))
}

/// The two sides of a section's colon, which is not one of `::` or `?:`.
fn bounds(inside: &str) -> Option<(&str, &str)> {
    let mut open = 0;
    let colon = inside.char_indices().position(|(at, c)| {
        let is_lone_colon =
            c == ':' && !inside[at + 1..].starts_with(':') && !inside[..at].ends_with(':');
        let found = is_lone_colon && open == 0;
        open +=
            i64::from("([?".contains(c)) - i64::from(")]".contains(c) || (is_lone_colon && !found));
        found
    })?;
    let (at, _) = inside.char_indices().nth(colon)?;
    Some((inside[..at].trim(), inside[at + 1..].trim()))
}

/// A list item that ends in a section or subscript, taken apart.
#[derive(Debug, PartialEq)]
pub struct Subscripted<'a> {
    pub array: &'a str,
    pub lower: &'a str,
    /// `None` for a single element, and empty for "to the end".
    pub length: Option<&'a str>,
}

pub fn last_subscript(text: &str) -> Option<Subscripted<'_>> {
    let (array, Step::Section | Step::Index(_)) = parse(text)?.steps.pop()? else {
        return None;
    };
    let (inside, _) = bracketed(text.trim().strip_prefix(array)?)?;
    let (lower, length) =
        bounds(inside).map_or((inside, None), |(lower, length)| (lower, Some(length)));
    Some(Subscripted {
        array,
        lower,
        length,
    })
}

/// The item without the sections at its end: what a finding calls it.
pub fn without_sections(mut text: &str) -> &str {
    while let Some(Subscripted {
        array,
        length: Some(_),
        ..
    }) = last_subscript(text)
    {
        text = array;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::{Step::*, *};

    fn steps(text: &str) -> (&str, Vec<Step<'_>>) {
        let expression = parse(text).unwrap();
        (
            expression.variable,
            expression.steps.into_iter().map(|(_, step)| step).collect(),
        )
    }

    #[test]
    fn c_and_fortran_items() {
        assert_eq!(steps("ns::G<int>::g.a"), ("g", vec![Member("a")]));
        assert_eq!(
            steps("(*p).m[2][i]"),
            (
                "p",
                vec![Dereference, Member("m"), Index(Some(2)), Index(None)]
            )
        );
        assert_eq!(
            steps("this->Base::q[:n]"),
            ("this", vec![Dereference, Member("q"), Section])
        );
        assert_eq!(steps("a[x ? N::i : 0]"), ("a", vec![Index(None)]));
        assert_eq!(
            steps("x(3)%v(2:n)"),
            ("x", vec![Index(None), Member("v"), Section])
        );
        assert_eq!(parse("((char *)p)[0:n]"), None);
    }

    #[test]
    fn subscripts() {
        let section = Subscripted {
            array: "s.m[1]",
            lower: "f(a[0])",
            length: Some("n + 1"),
        };
        assert_eq!(last_subscript("s.m[1][f(a[0]):n + 1]"), Some(section));
        assert_eq!(without_sections("m[1:2][:]"), "m");
        assert_eq!(without_sections("cells[3]"), "cells[3]");
    }
}
