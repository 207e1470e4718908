//! Clauses that move the start of a block to an aligned address.

use crate::analysis::layout::{Demand, Whole};
use crate::analysis::remedy::Remedy;
use crate::analysis::replay::Clause;
use crate::input::debuginfo::model::{Container, Role};
use crate::input::directive::{Change, Header};
use crate::input::expression;
use omplens_core::llvm::Behaviour;
use omplens_core::map::Flags;
use omplens_core::span::Span;
use omplens_core::trace::Construct;

const MODIFIERS: [(Flags, &str); 3] = [
    (Flags::ALWAYS, "always, "),
    (Flags::CLOSE, "close, "),
    (Flags::HOLD, "ompx_hold, "),
];

pub struct Advice {
    pub help: String,

    /// What to mind when mapping more bytes than before.
    pub caveat: Option<String>,
    /// The part of the help that is sure to change nothing else.
    pub remedy: Option<Remedy>,
}

/// For `victim`, which lies in the block that `creator` made.
pub fn suggest(victim: &Clause, creator: &Clause, demand: Demand, behaviour: &Behaviour) -> Advice {
    let strictest = creator
        .parts()
        .iter()
        .filter_map(Demand::of)
        .chain([demand])
        .max_by_key(|demand| demand.alignment)
        .unwrap_or(demand);
    let advice =
        earlier_section(creator, strictest).or_else(|| whole_struct(creator, strictest, behaviour));
    let Some(mut advice) = advice else {
        return own_block(victim, creator);
    };
    if creator.map().component.is_some() {
        advice.help.insert_str(0, "in the mapper, ");
        advice.remedy = None;
    }
    advice
}

fn own_block(victim: &Clause, creator: &Clause) -> Advice {
    // A bare pointer's length is not in the directive, and this run's must not be put there.
    let is_pointer = victim.entry().size == 0;
    let item = if is_pointer {
        format!("{}[0:n]", victim.label())
    } else {
        victim.written()
    };
    let own = replacement(creator, creator.map_type(), &item);
    Advice {
        help: format!(
            "map it as a block of its own, `{own}`, in place of `{}`",
            creator.written()
        ),
        caveat: None,
        remedy: None,
    }
}

fn realignment(creator: &Clause, changes: Option<Vec<Change>>) -> Remedy {
    Remedy::realign(&creator.site().place, creator.label(), changes)
}

/// Whether more bytes may share its copies. Those that it fetches must also be sent, and must not
/// change on the host in between.
fn may_grow(clause: &Clause) -> bool {
    let copies = clause.copies();
    !copies.from || (copies.to && is_waited_for(clause))
}

fn is_waited_for(clause: &Clause) -> bool {
    clause.site().kind == Construct::Launch
        && clause.site().source().is_some_and(|it| !it.has("nowait"))
}

/// The added bytes would come back unset if they were only fetched.
fn grown(clause: &Clause, item: &str) -> String {
    match clause.map_type() {
        "from" => replacement(clause, "tofrom", item),
        map_type => replacement(clause, map_type, item),
    }
}

fn caveat_for_growing(clause: &Clause, item: &str) -> Option<String> {
    (clause.copies().from && !is_waited_for(clause)).then(|| {
        format!("all of `{item}` would come back, so the host must not change any of it meanwhile")
    })
}

/// Lists `whole` in place of the members, if they all have one map type.
fn joined(creator: &Clause, whole: &str) -> Option<Remedy> {
    let members = creator.members();
    let is_uniform = members.iter().all(|it| it.copies() == creator.copies());
    if !is_uniform || !may_grow(creator) {
        return None;
    }
    let listed: Option<Vec<_>> = members.iter().map(Clause::listed).collect();
    let changes = listed.map(|listed| {
        let mut changes = Vec::from_iter(listed.iter().skip(1).map(|it| Change::Remove(*it)));
        changes.extend(listed.first().map(|it| Change::Respell(*it, whole.into())));
        changes
    });
    Some(realignment(creator, changes))
}

/// A clause for `item` that does what `creator` did, in its place.
fn replacement(creator: &Clause, map_type: &str, item: &str) -> String {
    let parts = creator.parts();
    let mut modifiers = String::new();
    for (flag, text) in MODIFIERS {
        if parts.iter().any(|it| it.has(flag) && !it.item().fortran) {
            modifiers += text;
        }
    }
    format!("map({modifiers}{map_type}: {item})")
}

/// Mapping all of a partly mapped struct, and if there is one, adding an earlier member instead.
fn whole_struct(creator: &Clause, demand: Demand, behaviour: &Behaviour) -> Option<Advice> {
    let members = creator.members();
    let container = members
        .iter()
        .find_map(|member| member.object()?.container.as_ref())?;
    let address = Whole::of(creator)?.address;
    if !demand.is_met_by(address) {
        return None;
    }
    let whole = grown(creator, &container.whole);
    let mut advice = Advice {
        help: format!("map the whole struct, `{whole}`"),
        caveat: caveat_for_growing(creator, &container.whole),
        remedy: joined(creator, &container.whole),
    };
    if let Some(member) = earlier_member(creator, container, address, demand, behaviour) {
        advice.help += &format!(", or add `map(alloc: {member})`");
        let header = Header {
            adds_always: false,
            map_type: "alloc",
        };
        advice.remedy = Some(realignment(
            creator,
            Some(vec![Change::Add(header, member)]),
        ));
    }
    Some(advice)
}

/// The struct is at `address`.
fn earlier_member(
    creator: &Clause,
    container: &Container,
    address: u64,
    demand: Demand,
    behaviour: &Behaviour,
) -> Option<String> {
    // Clang orders inherited and nested members wrongly, so only plain ones may be joined by
    // another.
    if !creator.parts().iter().all(|it| is_plain(it, container)) {
        return None;
    }
    // In another instance of a template, any struct but its own may have other members.
    if creator.site().is_in_template && container.prefix != "this->" {
        return None;
    }
    // Only the first member starts an aligned block in every instance.
    let mut members = container.r#type.members();
    if container.r#type.name.contains('<') {
        members = members.get(..1)?;
    }
    for member in members.iter().rev() {
        let is_own = member.role == Role::Private && container.prefix == "this->";
        let can_name = member.role == Role::Public || is_own;
        let span = Span::sized(address.wrapping_add(member.offset), member.size);
        let is_earlier = !span.is_empty() && span.end <= creator.entry().begin;
        let padding = behaviour
            .padding
            .padding(creator.entry().base(), span.begin);
        if can_name && is_earlier && demand.is_met_by(span.begin - padding) {
            return Some(format!("{}{}", container.prefix, member.name));
        }
    }
    None
}

fn is_plain(part: &Clause, container: &Container) -> bool {
    let name = part.label().strip_prefix(&container.prefix);
    let members = container.r#type.members();
    members.iter().any(|member| name == Some(&member.name))
}

/// A section's new lower bound, and the elements that it gains, as source text.
enum Extended {
    To {
        lower: String,
        gained: String,
    },
    /// An earlier start helps, but by a distance that is only this run's.
    ByVaryingDistance,
}

/// The same section, extended downwards to an aligned element.
fn earlier_section(creator: &Clause, demand: Demand) -> Option<Advice> {
    let section = creator.first_part()?;
    let written = section.written();
    let subscript = expression::last_subscript(&written)?;
    let Extended::To { lower, gained } = extend(&section, subscript.lower, demand)? else {
        return Some(Advice {
            help: format!(
                "start the section on a {}-byte boundary, by an earlier lower bound",
                demand.alignment
            ),

            caveat: None,
            remedy: None,
        });
    };
    let array = subscript.array;
    let length = subscript.length.unwrap_or("1");
    let item = if section.item().fortran {
        // Its second number is the upper bound.
        format!("{array}({lower}:{length})")
    } else if length.is_empty() {
        format!("{array}[{lower}:]")
    } else if let Ok(length) = length.parse::<u64>()
        && let Ok(gained) = gained.parse()
    {
        format!("{array}[{lower}:{}]", length.saturating_add(gained))
    } else {
        format!("{array}[{lower}:({length}) + {gained}]")
    };
    let extended = grown(&section, &item);
    let caveat = caveat_for_growing(&section, &item);
    let changes = section.listed().map(|it| vec![Change::Respell(it, item)]);
    let is_safe = may_grow(&section) && (lower == "0" || !section.site().is_in_template);
    Some(Advice {
        help: format!(
            "start the section on a {}-byte boundary: `{extended}`",
            demand.alignment
        ),
        caveat,
        remedy: is_safe.then(|| realignment(creator, changes)),
    })
}

fn extend(section: &Clause, lower: &str, demand: Demand) -> Option<Extended> {
    let object = section.object()?;
    let entry = section.entry();
    let size = object.r#type.size;
    let first: u64 = match lower.parse() {
        Ok(first) => first,
        Err(_) => entry.begin.checked_sub(object.start(entry)?)? / size,
    };
    let back = (1..=first.min(demand.alignment))
        .find(|back| demand.is_met_by(entry.begin.wrapping_sub(back.wrapping_mul(size))))?;
    if let Ok(lower) = lower.parse::<i64>() {
        return Some(Extended::To {
            lower: (lower - back as i64).to_string(),
            gained: back.to_string(),
        });
    }
    // If the array itself is aligned, rounding down works for any value of a variable bound.
    let period = (demand.alignment / size).max(1);
    let can_round = first % period == back && size.is_power_of_two() && !section.item().fortran;
    if !can_round {
        return Some(Extended::ByVaryingDistance);
    }
    Some(Extended::To {
        lower: format!("({lower}) / {period} * {period}"),
        gained: format!("({lower}) % {period}"),
    })
}

/// No clause asks for an alignment, so the program has to provide the block.
pub fn place_by_hand(creator: &Clause, demand: Demand) -> String {
    let alignment = demand.alignment;
    let first = creator.first_part().unwrap_or_else(|| creator.clone());
    if creator.has(Flags::PRIVATE) || first.item().fortran {
        return format!(
            "declare it with an alignment that the device keeps, or map it into a block of your \
             own that is aligned to {alignment}"
        );
    }
    let address = match expression::last_subscript(first.text()) {
        Some(it) if it.lower.is_empty() => format!("&{}[0]", it.array),
        Some(it) => format!("&{}[{}]", it.array, it.lower),
        None => format!("&{}", first.text()),
    };
    let size = creator.entry().size;
    format!(
        "to run on this device, give it an aligned block before the directive, `void *block = \
         omp_target_alloc({size} + {alignment}, device); omp_target_associate_ptr({address}, \
         block, {size}, ((size_t){address} - (size_t)block) % {alignment}, device);`, and map it \
         with `always`"
    )
}
