//! The `OMPLENS_*` variables, read once.

use crate::guard::warn_once;
use once_cell::race::OnceBox;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq)]
pub enum Observe {
    Off,
    Sampled,
    All,
}

pub struct Settings {
    /// Absolute, because the program may change directory. `None` writes no trace.
    pub folder: Option<PathBuf>,
    /// Set by `omplens run` to tell its own processes' files from others.
    pub run: Option<String>,
    pub deep: bool,
    pub observe: Observe,
    pub size_cap: u64,
    pub may_map: bool,
}

pub fn get() -> &'static Settings {
    // Unlike a `OnceLock`, this cannot be left locked by a fork.
    static SETTINGS: OnceBox<Settings> = OnceBox::new();
    SETTINGS.get_or_init(|| Box::new(read()))
}

fn read() -> Settings {
    let folder = std::env::var_os("OMPLENS_TRACE").filter(|folder| !folder.is_empty());
    let folder = PathBuf::from(folder.unwrap_or("omplens-trace".into()));
    let observe = |text: &str| match text {
        "all" => Some(Observe::All),
        "sampled" => Some(Observe::Sampled),
        _ => (switch(text) == Some(false)).then_some(Observe::Off),
    };
    Settings {
        folder: (folder.as_os_str() != "off")
            .then(|| std::path::absolute(&folder).unwrap_or(folder)),
        run: setting("OMPLENS_RUN", "a name without `/`", |run| {
            (!run.contains('/')).then(|| run.to_owned())
        }),
        deep: setting("OMPLENS_DEEP", "0 or 1", switch).unwrap_or(false),
        observe: setting("OMPLENS_OBSERVE", "off, sampled or all", observe)
            .unwrap_or(Observe::Sampled),
        size_cap: setting("OMPLENS_MAX_SIZE", "a size such as 500M or 4G", size).unwrap_or(1 << 30),
        may_map: setting("OMPLENS_MMAP", "0 or 1", switch).unwrap_or(true),
    }
}

fn setting<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    let value = parse(text.trim());
    if value.is_none() {
        warn_once(format_args!(
            "{name}={text:?} is ignored: expected {expected}"
        ));
    }
    value
}

fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "yes" | "true" => Some(true),
        "0" | "off" | "no" | "false" => Some(false),
        _ => None,
    }
}

fn size(text: &str) -> Option<u64> {
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit())
            .unwrap_or(text.len()),
    );
    let unit = unit.trim().to_ascii_uppercase();
    let power = ["", "K", "M", "G", "T"]
        .iter()
        .position(|known| *known == unit.trim_end_matches(['I', 'B']))?;
    number.parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}
