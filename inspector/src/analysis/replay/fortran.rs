//! Names what flang leaves unnamed: implicit maps, the components that its mappers add, and the
//! data behind each descriptor.

use super::clause::{Item, Site};
use super::pointers::slot_of;
use crate::input::debuginfo::model::{Parameter, Shape, Type};
use crate::input::expression;
use omplens_core::map::{Entry, Flags, Map};
use omplens_core::span::Span;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

/// Where names come from.
pub trait Sources {
    /// The item that this text would be in the directive, with its type if that fits the entry.
    fn item(&self, text: &str, entry: &Entry) -> Item;
    fn type_of(&self, text: &str) -> Option<Arc<Type>>;
    fn parameters(&self, site: &Site) -> Vec<Parameter>;
    fn names_in_kernel(&self, site: &Site) -> Vec<String>;
    /// From an earlier directive or the symbol table.
    fn name_at(&self, address: u64) -> Option<Rc<str>>;
}

/// A derived type, or an array of one, whose components can be told by their addresses.
struct Holder {
    span: Span,
    text: String,
    element: Arc<Type>,
}

/// `stated` has the text of each entry of `list` that has any.
pub fn complete(
    sources: &dyn Sources,
    site: &Site,
    list: &[Entry],
    stated: &[Option<&str>],
    maps: &[Map],
    items: &mut [Item],
) {
    let variables = variables(sources, site, list, stated);
    let mut holders = BTreeMap::new();
    let mut latest_root = None;
    for (index, map) in maps.iter().enumerate() {
        let entry = &map.entry;
        let root = root_of(list, map.listed_at);
        let Some(variable) = &variables[root] else {
            items[index].fortran = true;
            continue;
        };
        if latest_root.replace(root) != Some(root) {
            holders.clear();
            holders.extend(variable_holder(sources, variable, &list[root]));
        }

        let slot = slot_of(maps, index);
        let own = stated[map.listed_at].filter(|_| map.component.is_none());
        let text = match own {
            _ if map.combined && map.parent.is_none() => variable.to_string(),
            Some(text) => text.into(),
            None => stated_descriptor(maps, stated, index)
                .or_else(|| component(&holders, slot.unwrap_or(entry.span())))
                .unwrap_or_else(|| variable.to_string()),
        };
        if own.is_none() || map.combined {
            items[index] = sources.item(&text, entry);
        }
        if map.combined {
            items[index].object = None;
        } else if slot.is_some() {
            items[index] = data_item(sources, &text, entry);
            holders.extend(data_holder(&items[index], entry));
        } else if items[index].object.is_none() {
            // A dummy argument's size may be known only at run time.
            items[index].object = data_item(sources, &text, entry).object;
        }
    }
}

fn root_of(list: &[Entry], index: usize) -> usize {
    let parent = list[index].parent();
    parent.filter(|parent| *parent < index).unwrap_or(index)
}

/// The variable of each entry that is no member.
fn variables(
    sources: &dyn Sources,
    site: &Site,
    list: &[Entry],
    stated: &[Option<&str>],
) -> Vec<Option<Rc<str>>> {
    let mut variables = matched(list, &sources.parameters(site));
    for (index, text) in stated.iter().enumerate() {
        let Some(text) = text else { continue };
        // A mapper is applied to all of the item.
        let variable = match expression::parse(text) {
            _ if list[index].mapper && list[index].member_of == 0 => text,
            Some(parsed) => parsed.variable,
            None => continue,
        };
        variables[root_of(list, index)] = Some(variable.into());
    }
    for (index, entry) in list.iter().enumerate() {
        let root = root_of(list, index);
        if variables[root].is_none() && entry.is_mapped() && (root == index || entry.attaches()) {
            variables[root] = sources.name_at(entry.object_base());
        }
    }
    let is_unnamed = |index: &usize| {
        let entry = &list[*index];
        variables[*index].is_none() && entry.has(Flags::TARGET_PARAM) && entry.is_mapped()
    };
    let unnamed = Vec::from_iter((0..list.len()).filter(is_unnamed));
    if !unnamed.is_empty() {
        let sizes = Vec::from_iter(unnamed.iter().map(|it| list[*it].span().len()));
        let spare = spare_variables(sources, site, &variables);
        for (index, name) in unnamed.into_iter().zip(in_order(&sizes, &spare)) {
            variables[index] = name.map(Rc::from);
        }
    }
    variables
}

/// An array or a derived type that a kernel uses.
struct Used {
    name: String,
    /// `None` if it is known only at run time.
    size: Option<u64>,
}

/// Those that no entry is known to stand for.
fn spare_variables(sources: &dyn Sources, site: &Site, taken: &[Option<Rc<str>>]) -> Vec<Used> {
    let mut spare = Vec::new();
    for name in sources.names_in_kernel(site) {
        let is_taken = taken.iter().flatten().any(|it| **it == name);
        if !is_taken
            && let Some(found) = sources.type_of(&name)
            && found.shape != Shape::Scalar
        {
            let is_fixed = found.shape != Shape::Opaque && found.size > 0;
            let size = is_fixed.then_some(found.size);
            spare.push(Used { name, size });
        }
    }
    spare
}

/// flang maps variables in the order in which the kernel first names them. If they do not pair off
/// with the entries, only a size that one entry and one variable have tells.
fn in_order<'a>(sizes: &[u64], used: &'a [Used]) -> Vec<Option<&'a str>> {
    let fits = |size: u64, variable: &Used| variable.size.is_none_or(|it| it == size);
    // A dummy argument seems spare when its entry has the name that the caller mapped it under.
    let has_a_size = |it: &&Used| it.size.is_some_and(|size| sizes.contains(&size));
    for candidates in [
        Vec::from_iter(used),
        Vec::from_iter(used.iter().filter(has_a_size)),
    ] {
        let mut pairs = sizes.iter().zip(&candidates);
        if sizes.len() == candidates.len() && pairs.all(|(size, it)| fits(*size, it)) {
            return Vec::from_iter(candidates.iter().map(|it| Some(it.name.as_str())));
        }
    }
    let only_one = |size: &u64| {
        let fitting = Vec::from_iter(used.iter().filter(|it| fits(*size, it)));
        let rivals = sizes.iter().filter(|it| *it == size).count();
        match fitting[..] {
            [variable] if rivals == 1 && variable.size.is_some() => Some(variable.name.as_str()),
            _ => None,
        }
    };
    Vec::from_iter(sizes.iter().map(only_one))
}

/// A kernel's parameters are in the order of its entries, but a value may have none. Optimisation
/// drops others too, and then no name can be trusted.
fn matched(list: &[Entry], parameters: &[Parameter]) -> Vec<Option<Rc<str>>> {
    let mut names = vec![None; list.len()];
    let is_passed = |entry: &Entry| entry.has(Flags::TARGET_PARAM);
    let is_value = |entry: &Entry| entry.has(Flags::LITERAL);
    let addresses = list.iter().filter(|it| is_passed(it) && !is_value(it));
    let Some(mut for_values) = parameters.len().checked_sub(addresses.count()) else {
        return names;
    };
    let mut parameters = parameters.iter().peekable();
    for (entry, name) in list.iter().zip(&mut names).filter(|(it, _)| is_passed(it)) {
        let size = parameters.peek().and_then(|it| it.size);
        if is_value(entry) {
            if for_values == 0 || size.is_none() {
                continue;
            }
            for_values -= 1;
        } else if size.is_some_and(|size| size != entry.span().len()) {
            break;
        }
        *name = parameters.next().map(|it| it.name.as_str().into());
    }
    if parameters.next().is_some() {
        names.fill(None);
    }
    names
}

/// The text of the descriptor that an address or its data follows.
fn stated_descriptor(maps: &[Map], stated: &[Option<&str>], index: usize) -> Option<String> {
    let data = (index..maps.len())
        .take(2)
        .find(|at| maps[*at].entry.attaches())?;
    let descriptor = &maps[data.checked_sub(2)?];
    let is_own =
        descriptor.component.is_none() && slot_of(maps, data)?.covers(descriptor.entry.span());
    stated[descriptor.listed_at]
        .filter(|_| is_own)
        .map(String::from)
}

/// The innermost component that holds all of `span`.
fn component(holders: &BTreeMap<u64, Holder>, span: Span) -> Option<String> {
    let (_, holder) = holders.range(..=span.begin).next_back()?;
    if !holder.span.contains(span.begin) {
        return None;
    }
    let mut text = holder.text.clone();
    let mut within = &holder.element;
    let mut part = Span::sized((span.begin - holder.span.begin) % within.size, span.len());
    loop {
        let mut members = within.members().iter();
        let Some(member) = members.find(|it| Span::sized(it.offset, it.size).contains(part.begin))
        else {
            return Some(text);
        };
        // A descriptor may be longer than the debug information says.
        let is_descriptor = member.r#type.shape == Shape::Opaque;
        if part.end > member.offset + member.size && !is_descriptor {
            return Some(text);
        }
        text = format!("{text}%{}", member.name);
        within = &member.r#type;
        part = Span::sized(part.begin - member.offset, part.len());
    }
}

fn variable_holder(sources: &dyn Sources, variable: &str, root: &Entry) -> Option<(u64, Holder)> {
    let whole = sources.type_of(variable)?;
    let begin = if root.mapper { root.begin } else { root.base() };
    let end = root.span().end.max(begin.saturating_add(whole.size));
    holder(variable, Span::between(begin, end), whole.element())
}

fn data_holder(data: &Item, entry: &Entry) -> Option<(u64, Holder)> {
    holder(&data.label, entry.span(), &data.object.as_ref()?.r#type)
}

fn holder(text: &str, span: Span, element: &Arc<Type>) -> Option<(u64, Holder)> {
    if element.members().is_empty() || element.size == 0 {
        return None;
    }
    let name = expression::without_sections(text);
    let holder = Holder {
        span,
        text: if span.len() > element.size {
            format!("{name}(i)")
        } else {
            name.into()
        },
        element: element.clone(),
    };
    Some((span.begin, holder))
}

/// What a descriptor describes has the type of a section.
fn data_item(sources: &dyn Sources, text: &str, entry: &Entry) -> Item {
    let section = format!("{}(:)", expression::without_sections(text));
    Item {
        expression: Some(text.into()),
        ..sources.item(&section, entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_pair_off_in_order_or_by_a_size_of_their_own() {
        let used = [
            ("a", Some(32)),
            ("b", Some(32)),
            ("c", None),
            ("d", Some(8)),
        ];
        let used = used.map(|(name, size)| Used {
            name: name.into(),
            size,
        });
        let all = ["a", "b", "c", "d"].map(Some);
        assert_eq!(in_order(&[32, 32, 24, 8], &used), all);
        assert_eq!(in_order(&[32, 32], &used), all[..2]);
        assert_eq!(in_order(&[32, 8], &used), [None, None]);
        assert_eq!(in_order(&[32, 32], &used[..1]), [None, None]);
        assert_eq!(in_order(&[16, 8], &used[3..]), [None, Some("d")]);
    }

    #[test]
    fn values_without_parameters_do_not_shift_the_names() {
        let address = Entry::new(8, 8, 8, Flags::TARGET_PARAM.0);
        let value = Entry::new(0, 0, 4, (Flags::TARGET_PARAM | Flags::LITERAL).0);
        let list = [value.clone(), address.clone(), value, address];
        let names = |parameters: &[(&str, bool)]| {
            let parameters = parameters.iter().map(|(name, is_scalar)| Parameter {
                name: name.to_string(),
                size: is_scalar.then_some(4),
            });
            let names = matched(&list, &Vec::from_iter(parameters));
            Vec::from_iter(names.iter().map(|it| it.as_deref().unwrap_or("-"))).join(" ")
        };
        assert_eq!(names(&[("a", false), ("n", true), ("b", false)]), "- a n b");
        assert_eq!(names(&[("a", false), ("b", false)]), "- a - b");
        assert_eq!(names(&[("b", false)]), "- - - -");
        assert_eq!(names(&[("n", true), ("b", false)]), "- - - -");
    }
}
