//! The profile and the variables' histories.

use super::{MOST_ITEMS, left_out, limited, with_code};
use crate::analysis::history::{Gathered, Story};
use crate::analysis::profile::Profile;
use crate::output::sheet::Sheet;
use crate::output::{history, profile};
use crate::text::Align;
use maud::{Markup, html};
use std::cmp::Reverse;
use std::collections::BTreeSet;

const PROFILE_ROWS: usize = 20;
const HISTORY_ROWS: usize = 30;

pub fn profile(profile: &Profile) -> Markup {
    html! {
        ul { @for line in profile::totals(profile) { li { (capitalised(&line)) } } }
        @for notice in &profile.notices { p.notice { (with_code(notice)) } }
        @for section in profile::sections(profile, PROFILE_ROWS) {
            h3 { (capitalised(&section.title)) }
            (table(&section.sheet))
        }
    }
}

/// Those that were copied most come first.
pub fn histories(gathered: &Gathered) -> Markup {
    let mut stories = Vec::from_iter(&gathered.stories);
    stories.retain(|(_, story)| story.has_memory());
    stories.sort_by_cached_key(|(_, story)| Reverse(story.bytes()));
    // Each name of one variable has the same story, and its headline lists the others.
    let mut told = BTreeSet::new();
    stories.retain(|(_, story)| {
        let rows = story.episodes.iter();
        told.insert(Vec::from_iter(rows.map(|it| (it.place.key(), &it.name))))
    });
    html! {
        @if stories.is_empty() { p { "No directive mapped a variable." } }
        @for notice in &gathered.notices { p.notice { (notice) } }
        (limited(&stories, MOST_ITEMS, |(name, it)| story(name, it)))
    }
}

fn story(name: &str, story: &Story) -> Markup {
    html! {
        details.card {
            summary { (with_code(&history::headline(name, story))) }
            (table(&history::sheet(story, HISTORY_ROWS)))
            @if let Some(doubt) = history::doubt(story) { p.notice { (doubt) } }
        }
    }
}

fn table(sheet: &Sheet) -> Markup {
    html! {
        div.wide {
            table.sheet {
                tr {
                    @for (title, align) in &sheet.columns {
                        th.number[*align == Align::Right] { (capitalised(title)) }
                    }
                }
                @for row in &sheet.rows {
                    tr {
                        @for (cell, (_, align)) in row.iter().zip(&sheet.columns) {
                            td.number[*align == Align::Right] { (with_code(cell)) }
                        }
                    }
                }
            }
        }
        (left_out(sheet.left_out))
    }
}

fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    let first = characters.next().map(|it| it.to_ascii_uppercase());
    first.into_iter().chain(characters).collect()
}
