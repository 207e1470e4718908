//! `omplens.toml`.

use super::files;
use anyhow::{Result, ensure};
use serde::Deserialize;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "omplens.toml";
const LARGEST_FILE: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Configuration {
    #[serde(default)]
    pub ignore: Vec<Ignore>,
}

/// Matches a finding that meets all of its conditions.
#[derive(Default, Deserialize, PartialEq)]
#[serde(
    deny_unknown_fields,
    expecting = "a table with `rule`, `file` or `subject`"
)]
pub struct Ignore {
    pub rule: Option<String>,
    pub file: Option<String>,
    pub subject: Option<String>,
}

/// Its conditions, as the file has them.
impl fmt::Display for Ignore {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut conditions = Vec::new();
        for (key, value) in [
            ("rule", &self.rule),
            ("file", &self.file),
            ("subject", &self.subject),
        ] {
            if let Some(value) = value {
                conditions.push(format!("{key} = {value:?}"));
            }
        }
        out.write_str(&conditions.join(" and "))
    }
}

/// The one in the working folder, or in the nearest folder above it.
pub fn nearest() -> Option<PathBuf> {
    let here = std::env::current_dir().ok()?;
    here.ancestors()
        .map(|folder| folder.join(FILE_NAME))
        .find(|file| file.is_file())
}

pub fn read(path: &Path) -> Result<Configuration> {
    let mut text = String::new();
    files::decoded(File::open(path)?)
        .take(LARGEST_FILE + 1)
        .read_to_string(&mut text)?;
    ensure!(
        text.len() as u64 <= LARGEST_FILE,
        "it is larger than the limit of 1 MiB"
    );
    let configuration: Configuration = toml::from_str(&text)?;
    ensure!(
        !configuration.ignore.contains(&Ignore::default()),
        "an [[ignore]] needs a `rule`, `file` or `subject`"
    );
    Ok(configuration)
}
