//! Names the elements of a mapped array, also those that lie outside it.

use super::leaf::{self, Content, Path};
use crate::analysis::replay::{Clause, Touch};
use crate::input::debuginfo::model::{Shape, Type};
use omplens_core::bounds::{ArrayBounds, Axis};
use omplens_core::span::Span;
use std::sync::Arc;

/// How the host's addresses are numbered.
pub struct Indexing {
    name: String,
    /// The address of the element with the lowest subscripts.
    first: u64,
    pub element_size: u64,
    form: Form,
}

enum Form {
    C(Arc<Type>),
    Fortran(Vec<Axis>),
}

impl Indexing {
    /// `None` if the block of the access is no array, or its type is unknown.
    pub fn of(touch: &Touch, name: &str) -> Option<Self> {
        if let Some(bounds) = touch.seen.array.as_ref().filter(|it| it.element_size > 0) {
            return Some(Self::described(name, bounds));
        }
        let origin = touch.mapping.as_ref()?.origin();
        if let Some(Shape::Array(element)) = touch.variable_type.as_ref().map(|it| &it.shape)
            && element.size > 0
            && !touch.source.place.is_fortran()
        {
            return Some(Self {
                name: name.into(),
                first: origin.entry().object_base(),
                element_size: element.size,
                form: Form::C(element.clone()),
            });
        }
        Self::declared(name, origin)
    }

    /// The same for what a clause maps.
    pub fn of_clause(clause: &Clause) -> Option<Self> {
        Self::declared(clause.label(), clause)
    }

    fn described(name: &str, bounds: &ArrayBounds) -> Self {
        Self {
            name: name.into(),
            first: bounds.first,
            element_size: bounds.element_size,
            form: Form::Fortran(bounds.axes.clone()),
        }
    }

    fn declared(name: &str, clause: &Clause) -> Option<Self> {
        if let Some(bounds) = clause
            .entry()
            .bounds
            .as_ref()
            .filter(|it| it.element_size > 0)
        {
            return Some(Self::described(name, bounds));
        }
        let object = clause.object()?;
        let mut element = match &object.r#type.shape {
            _ if object.is_section => &object.r#type,
            Shape::Array(element) => element,
            _ => return None,
        };
        let mut form = Form::C(element.clone());
        if clause.item().fortran {
            element = element.element();
            form = Form::Fortran(object.axes.clone());
        }
        let indexing = Self {
            name: name.into(),
            first: object.start(clause.entry())?,
            element_size: element.size,
            form,
        };
        let has_axes = !matches!(&indexing.form, Form::Fortran(axes) if axes.is_empty());
        (has_axes && indexing.element_size > 0).then_some(indexing)
    }

    /// `rows[2].data`, or `u(3,9)`.
    pub fn element(&self, address: u64) -> String {
        let text = self.subscripted(address);
        let Form::C(element) = &self.form else {
            return text;
        };
        let path = Path {
            text: text.clone(),
            is_fortran: false,
        };
        let offset = self.offset(address).rem_euclid(self.element_size as i64);
        match leaf::descend(element, path, offset as u64, address) {
            Content::Leaf(leaf) => leaf.path,
            Content::Hole | Content::Unknown => text,
        }
    }

    /// `rows[2]`, or `u(3,9)`.
    pub fn subscripted(&self, address: u64) -> String {
        let index = self.index(address);
        match &self.form {
            Form::Fortran(axes) => {
                let all = subscripts(axes, index).into_iter().map(|it| it.to_string());
                format!("{}({})", self.name, Vec::from_iter(all).join(","))
            }
            Form::C(_) => format!("{}[{index}]", self.name),
        }
    }

    /// `u(1:8,0:8)` if a range is such a section, and else `u(3,1)` to `u(2,2)`. With the quotes.
    pub fn range(&self, span: Span) -> String {
        let last = span.end.wrapping_sub(1);
        if self.is_section(span) {
            return format!("`{}`", self.section(span));
        }
        format!(
            "`{}` to `{}`",
            self.subscripted(span.begin),
            self.subscripted(last)
        )
    }

    fn is_section(&self, span: Span) -> bool {
        let Form::Fortran(axes) = &self.form else {
            return true;
        };
        let first = subscripts(axes, self.index(span.begin));
        let last = subscripts(axes, self.index(span.end.wrapping_sub(1)));
        let mut count: i64 = 1;
        for (low, high) in first.iter().zip(&last) {
            count = count.saturating_mul(high.saturating_sub(*low).saturating_add(1));
        }
        count as u64 == self.count(span)
    }

    /// `ramp[0:101]`, or `u(1:8,0:8)`.
    pub fn section(&self, span: Span) -> String {
        let first = self.index(span.begin);
        let Form::Fortran(axes) = &self.form else {
            return format!("{}[{first}:{}]", self.name, self.count(span));
        };
        let last = self.index(span.end.wrapping_sub(1));
        let mut ranges = Vec::new();
        for (low, high) in subscripts(axes, first)
            .into_iter()
            .zip(subscripts(axes, last))
        {
            ranges.push(format!("{low}:{high}"));
        }
        format!("{}({})", self.name, ranges.join(","))
    }

    pub fn count(&self, span: Span) -> u64 {
        span.len() / self.element_size
    }

    fn offset(&self, address: u64) -> i64 {
        address.wrapping_sub(self.first) as i64
    }

    fn index(&self, address: u64) -> i64 {
        self.offset(address)
            .div_euclid((self.element_size as i64).max(1))
    }
}

/// Only the last one can leave its bounds.
fn subscripts(axes: &[Axis], mut index: i64) -> Vec<i64> {
    let mut subscripts = Vec::new();
    for (position, axis) in axes.iter().enumerate() {
        let extent = (axis.extent as i64).max(1);
        let is_last = position + 1 == axes.len();
        let step = if is_last {
            index
        } else {
            index.rem_euclid(extent)
        };
        subscripts.push(axis.lower.wrapping_add(step));
        index = index.div_euclid(extent);
    }
    subscripts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fortran_elements_go_by_their_own_bounds() {
        let bounds = ArrayBounds {
            first: 1000,
            element_size: 8,
            axes: vec![
                Axis {
                    lower: 1,
                    extent: 8,
                },
                Axis {
                    lower: 0,
                    extent: 10,
                },
            ],
        };
        let u = Indexing::described("u", &bounds);
        assert_eq!(u.element(1000 + (9 * 8 + 2) * 8), "u(3,9)");
        assert_eq!(u.element(1000 - 8), "u(8,-1)");
        assert_eq!(u.section(Span::sized(1000, 72 * 8)), "u(1:8,0:8)");
        assert_eq!(u.range(Span::sized(1016, 16)), "`u(3:4,0:0)`");
        assert_eq!(u.range(Span::sized(1016, 64)), "`u(3,0)` to `u(2,1)`");
    }
}
