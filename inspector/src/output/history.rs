//! A variable's life, in words and as JSON.

use super::sheet::Sheet;
use super::wording::numbered;
use crate::analysis::history::{Access, Deed, Episode, Extremes, Reason, Story};
use crate::input::place::Place;
use crate::text::{Align, bytes, counted, quoted_list};
use omplens_core::trace::Operation;
use serde::Serialize;
use std::collections::BTreeSet;

const ALIASES_NAMED: usize = 8;
const FIRST_ACCESSES: &str =
    "of the host's accesses, only the first after each kernel or copy is listed";
const BY_ADDRESS: &str = "mappings under different names are taken for one variable because they \
                          have one address; with --deep, a free in between would part them";

#[derive(Serialize)]
pub struct Page {
    name: String,
    /// What directives call it and its parts.
    names: Vec<String>,
    events: Vec<Event>,
    accesses: BTreeSet<Access>,
    notices: BTreeSet<String>,
    #[serde(skip)]
    story: Story,
}

#[derive(Serialize)]
struct Event {
    action: Deed,
    #[serde(flatten)]
    place: Place,
    /// The repeats that it stands for.
    count: u64,
    directive: &'static str,
    name: String,
    /// Of all those copies.
    bytes: Option<u64>,
    /// The mapping's count afterwards.
    references: Option<Extremes>,
    reason: Option<&'static str>,
    devices: BTreeSet<i64>,
}

impl Event {
    fn of(episode: &Episode, deed: Deed, reason: Reason) -> Self {
        let tally = &episode.tally;
        Self {
            action: deed,
            place: episode.place.clone(),
            count: match deed {
                Deed::Used => tally.launches,
                _ => tally.runs,
            },
            directive: episode.directive,
            name: episode.name.clone(),
            bytes: match deed {
                Deed::CopiedIn => Some(tally.traffic.bytes_to_device),
                Deed::CopiedOut => Some(tally.traffic.bytes_from_device),
                _ => None,
            },
            references: match deed {
                Deed::Mapped | Deed::Found => tally.references_during,
                Deed::Released | Deed::Unmapped => tally.references_after,
                _ => None,
            },
            reason: explanation(reason),
            devices: tally.devices.clone(),
        }
    }

    fn words(&self) -> String {
        let mut text = String::from(match self.action {
            Deed::Mapped => "mapped",
            Deed::Found => "found present",
            Deed::Absent => "not present",
            Deed::CopiedIn => "copied in",
            Deed::Attached => "attached",
            Deed::Used => "used",
            Deed::Released => "released",
            Deed::CopiedOut => "copied out",
            Deed::Unmapped => "unmapped",
        });
        if let Some(size) = self.bytes {
            text += &format!(" {}", bytes(size));
        }
        match self.references.filter(|_| self.action != Deed::Unmapped) {
            Some(it) if it.least == it.most => text += &format!(" (count {})", it.most),
            Some(it) => text += &format!(" (count {} to {})", it.least, it.most),
            None => {}
        }
        match self.reason {
            Some(reason) => format!("{text}, {reason}"),
            None => text,
        }
    }
}

fn explanation(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::Plain => return None,
        Reason::Always => "because of `always`",
        Reason::LastReference => "as the last reference ended",
        Reason::NoTo => "not copied: the map has no `to`",
        Reason::WasPresent => "so not copied",
        Reason::HoldsAttachedPointer => "not copied: this runtime spares its attached pointer",
        Reason::StillReferenced => "not copied back: other references remain",
        Reason::IsPermanent => "not copied back: it stays mapped for good",
        Reason::NoFrom => "not copied back: the map has no `from`",
        Reason::PartlyPresent => "except in part",
        Reason::Missing => "so nothing was mapped or copied",
        Reason::ByValue => "by value",
        Reason::ThroughPointer => "through an attached pointer",
    })
}

fn events(episode: &Episode) -> impl Iterator<Item = Event> {
    let deeds = episode.deeds.iter();
    deeds.map(|(deed, reason)| Event::of(episode, deed, reason))
}

impl Page {
    pub fn new(name: &str, story: Story, mut notices: BTreeSet<String>) -> Self {
        notices.extend(doubt(&story).map(String::from));
        let events = story.episodes.iter().flat_map(events);
        Self {
            name: name.into(),
            names: story.names().into_iter().map(String::from).collect(),
            events: events.filter(|event| event.count > 0).collect(),
            accesses: story.accesses.clone(),
            notices,
            story,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![headline(&self.name, &self.story)];
        lines.extend(sheet(&self.story, usize::MAX).lines());
        lines.extend(access_lines(&self.accesses));
        lines.extend(self.notices.iter().map(|it| format!("omplens: {it}")));
        lines
    }
}

fn access_lines(accesses: &BTreeSet<Access>) -> Vec<String> {
    let mut lines = Vec::new();
    for (side, title) in [("device", "kernels"), ("host", "the host")] {
        for (verb, does) in [
            ("wrote", Operation::writes as fn(Operation) -> bool),
            ("read", Operation::reads),
        ] {
            let own = accesses
                .iter()
                .filter(|it| it.side == side && does(it.operation));
            let mut places = Vec::from_iter(own.map(|it| it.place.shown()));
            places.dedup();
            if !places.is_empty() {
                lines.push(format!("{title} {verb} it at {}", places.join(", ")));
            }
        }
    }
    if !lines.is_empty() {
        lines.push(format!("omplens: {FIRST_ACCESSES}"));
    }
    lines
}

pub fn doubt(story: &Story) -> Option<&'static str> {
    story.rests_on_addresses.then_some(BY_ADDRESS)
}

pub fn headline(name: &str, story: &Story) -> String {
    let mut text = format!("`{name}`");
    if let Some(size) = story.size_of(name) {
        text += &format!(", {}", bytes(size));
    }
    text += &numbered(" on device", &story.devices());
    if story.processes > 1 {
        text += &format!(", added up over {}", counted(story.processes, "process"));
    }
    let mut others = story.names();
    others.retain(|other| *other != name);
    if !others.is_empty() {
        text += &format!(
            "; directives also reach it through {}",
            quoted_list(&others, ALIASES_NAMED)
        );
    }
    text
}

pub fn sheet(story: &Story, most: usize) -> Sheet {
    let columns = [
        ("where", Align::Left),
        ("directive", Align::Left),
        ("times", Align::Right),
        ("as", Align::Left),
        ("devices", Align::Left),
        ("what happened", Align::Left),
    ];
    let all_devices = story.devices();
    let mut sheet = Sheet::new(&columns, most);
    for episode in &story.episodes {
        let Episode { place, tally, .. } = episode;
        let is_removed = episode.deeds.has(Deed::Unmapped);
        let told = events(episode).filter(|it| !(is_removed && it.action == Deed::Released));
        sheet.row(|| {
            vec![
                place.shown_if_known(),
                match &place.function {
                    Some(function) => format!("{} in {function}", episode.directive),
                    None => episode.directive.into(),
                },
                tally.runs.to_string(),
                episode.name.clone(),
                if tally.devices == all_devices {
                    String::new()
                } else {
                    numbered("device", &tally.devices)
                },
                Vec::from_iter(told.map(|it| it.words())).join("; "),
            ]
        });
    }
    sheet.trimmed()
}
