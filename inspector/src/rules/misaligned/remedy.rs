//! Clauses that move the start of a block to an aligned address.

use crate::debuginfo::expression::{self, Subscripted};
use crate::debuginfo::model::{Container, Role};
use crate::finding::Fix;
use crate::layout::{Demand, Whole};
use crate::replay::Clause;
use omplens_core::map::Flags;
use omplens_core::padding::PaddingRule;

/// Whether a block that starts at the copy of host address `origin` meets the demand.
pub fn aligns(origin: u64, demand: Demand) -> bool {
    origin.is_multiple_of(demand.alignment)
}

/// The help text and fixes for `victim`, which lies in the block that `creator` made.
pub fn suggest(
    victim: &Clause,
    creator: &Clause,
    demand: Demand,
    rule: PaddingRule,
) -> (String, Vec<Fix>) {
    let place = if creator.map().component.is_some() {
        "in the mapper, "
    } else {
        ""
    };
    let strictest = creator
        .parts()
        .iter()
        .filter_map(Demand::of)
        .chain([demand])
        .max_by_key(|demand| demand.alignment)
        .unwrap_or(demand);
    if let Some(fix) = earlier_section(creator, strictest) {
        return (
            format!(
                "{place}start the section on a {}-byte boundary: `{}`",
                strictest.alignment, fix.add
            ),
            vec![fix],
        );
    }
    if let Some((whole, earlier)) = of_struct(creator, strictest, rule) {
        let alternative = earlier
            .as_ref()
            .map(|fix| format!(", or add `{}`", fix.add))
            .unwrap_or_default();
        let help = format!("{place}map the whole struct, `{}`{alternative}", whole.add);
        return (help, [whole].into_iter().chain(earlier).collect());
    }

    let elements = creator
        .entry()
        .span()
        .end
        .saturating_sub(victim.entry().begin)
        / victim.object().map_or(1, |it| it.r#type.size);
    let item = if victim.entry().size == 0 {
        format!("{}[0:{elements}]", victim.label())
    } else {
        victim.text().into()
    };
    let fix = replacement(creator, &item);
    (
        format!(
            "map it as a block of its own, `{}`, in place of `{}`",
            fix.add,
            creator.text()
        ),
        vec![fix],
    )
}

/// A clause for `item` that does what `creator` did, in its place.
fn replacement(creator: &Clause, item: &str) -> Fix {
    let parts = creator.parts();
    let modifiers = [
        (Flags::ALWAYS, "always, "),
        (Flags::CLOSE, "close, "),
        (Flags::HOLD, "ompx_hold, "),
    ];
    let used = modifiers.iter().filter(|(flag, _)| {
        parts
            .iter()
            .any(|part| part.has(*flag) && !part.item().fortran)
    });
    let modifiers: String = used.map(|(_, text)| *text).collect();
    let remove = parts
        .iter()
        .filter(|part| !part.has(Flags::IMPLICIT))
        .map(|part| part.text().to_owned())
        .collect();
    Fix {
        remove,
        add: format!("map({modifiers}{}: {item})", creator.map_type()),
    }
}

/// Mapping all of a partly mapped struct, and if there is one, adding an earlier member instead.
fn of_struct(creator: &Clause, demand: Demand, rule: PaddingRule) -> Option<(Fix, Option<Fix>)> {
    let parts = creator.parts();
    let container = parts
        .iter()
        .find_map(|part| part.object()?.container.as_ref())
        .filter(|_| creator.map().combined)?;
    let whole = Whole::of(creator).filter(|whole| aligns(whole.address, demand))?;
    Some((
        replacement(creator, &container.whole),
        earlier_member(creator, container, whole.address, demand, rule),
    ))
}

fn earlier_member(
    creator: &Clause,
    container: &Container,
    address: u64,
    demand: Demand,
    rule: PaddingRule,
) -> Option<Fix> {
    let (parts, members) = (creator.parts(), container.r#type.members());
    let name_of = |name: &str| format!("{}{name}", container.prefix);
    // Clang orders inherited and nested members wrongly, so only plain ones may be joined by another.
    let is_plain = |part: &Clause| {
        members
            .iter()
            .any(|member| part.label().strip_prefix(&container.prefix) == Some(&member.name))
    };
    let member = members.iter().rev().find(|member| {
        let can_name = member.role == Role::Public
            || (member.role == Role::Private && container.prefix == "this->");
        let begin = address.wrapping_add(member.offset);
        let origin = begin - rule.padding(creator.entry().base(), begin);
        can_name
            && member.size > 0
            && begin.saturating_add(member.size) <= creator.entry().begin
            && aligns(origin, demand)
    });
    let member = member.filter(|_| parts.iter().all(is_plain))?;
    Some(Fix {
        remove: Vec::new(),
        add: format!("map(alloc: {})", name_of(&member.name)),
    })
}

/// The same section, extended downwards to an aligned element.
fn earlier_section(creator: &Clause, demand: Demand) -> Option<Fix> {
    let section = creator
        .parts()
        .into_iter()
        .min_by_key(|part| part.entry().begin)?;
    let (object, entry) = (section.object()?, section.entry());
    let Subscripted {
        array,
        lower,
        length,
    } = expression::last_subscript(section.text())?;
    let size = object.r#type.size;
    let known_lower = || Some(entry.begin.checked_sub(object.start(entry)?)? / size);
    let first: u64 = lower.parse().ok().or_else(known_lower)?;
    let back = (1..=first.min(demand.alignment))
        .find(|back| aligns(entry.begin.wrapping_sub(back.wrapping_mul(size)), demand))?;
    let period = (demand.alignment / size).max(1);
    // If the array itself is aligned, rounding down works for any value of a variable bound.
    let (lower, extra) = match lower.parse::<i64>() {
        Ok(lower) => ((lower - back as i64).to_string(), back.to_string()),
        Err(_) if first % period == back && size.is_power_of_two() && !section.item().fortran => (
            format!("({lower}) / {period} * {period}"),
            format!("({lower}) % {period}"),
        ),
        Err(_) => (format!("({lower}) - {back}"), back.to_string()),
    };
    let item = match (length.unwrap_or("1"), extra.parse::<u64>()) {
        (upper, _) if section.item().fortran => format!("{array}({lower}:{upper})"),
        ("", _) => format!("{array}[{lower}:]"),
        (length, extra_count) => match (length.parse::<u64>(), extra_count) {
            (Ok(length), Ok(extra)) => format!("{array}[{lower}:{}]", length.saturating_add(extra)),
            _ => format!("{array}[{lower}:({length}) + {extra}]"),
        },
    };
    Some(replacement(&section, &item))
}

/// No clause asks for an alignment, so the program has to provide the block.
pub fn place_by_hand(creator: &Clause, demand: Demand) -> String {
    let alignment = demand.alignment;
    let first = creator
        .parts()
        .into_iter()
        .min_by_key(|part| part.entry().begin)
        .unwrap_or_else(|| creator.clone());
    if creator.has(Flags::PRIVATE) || first.item().fortran {
        return format!(
            "declare it with an alignment that the device keeps, or map it into a block of your own that is aligned to {alignment}"
        );
    }
    let address = match expression::last_subscript(first.text()) {
        Some(Subscripted { array, lower, .. }) => {
            format!("&{array}[{}]", if lower.is_empty() { "0" } else { lower })
        }
        None => format!("&{}", first.text()),
    };
    let size = creator.entry().size;
    format!(
        "to run on this device, give it an aligned block before the directive, `void *block = omp_target_alloc({size} + {alignment}, device); \
         omp_target_associate_ptr({address}, block, {size}, ((size_t){address} - (size_t)block) % {alignment}, device);`, and map it with `always`"
    )
}
