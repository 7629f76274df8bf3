//! Which processors an imported list is for.

use std::path::Path;

use anyhow::{Context, Result};
use rawpmc::internal::events::{Models, table_names};

use super::{Kind, Options};

/// Intel keeps a list in `SKL/events/`, below the map file.
const MAP_FILE_DEPTH: usize = 3;

pub(super) struct Target {
    pub(super) file_name: String,
    /// The new table's name.
    pub(super) name: String,
    pub(super) models: Vec<String>,
    /// The built-in table that the list's name points to, if no model is known.
    pub(super) extends: Option<&'static str>,
}

impl Target {
    pub(super) fn of(path: &Path, options: &Options<'_>) -> Result<Self> {
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let stem =
            file_name.to_ascii_lowercase().trim_end_matches(".json").trim_end_matches("_core").to_owned();
        let models = match options.models {
            [] => mapped_models(&path, &file_name)?,
            given => given.to_vec(),
        };
        let extends = builtin_named(&stem, options.kind).filter(|_| models.is_empty());
        let name = options.kind.map_or_else(|| stem.clone(), |kind| format!("{stem}/{}", kind.name()));
        Ok(Self { file_name, name, models, extends })
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.models.is_empty() && self.extends.is_none()).then(|| {
            format!(
                "nothing says which processor {} is for, so the table will apply to any; name one with --model",
                self.file_name
            )
        })
    }
}

/// Linux calls a list `alderlake`; Intel calls it `skylake` or `alderlake_gracemont`.
fn builtin_named(stem: &str, kind: Option<Kind>) -> Option<&'static str> {
    let (processor, core) = stem.split_once('_').unwrap_or((stem, ""));
    let implied = match core {
        "crestmont" if processor == "arrowlake" => Some(Kind::Lowpower),
        _ if core.ends_with("mont") => Some(Kind::Atom),
        _ if core.ends_with("cove") => Some(Kind::Core),
        _ => None,
    };
    let hybrid = kind.or(implied).map(|kind| format!("{processor}/{}", kind.name()));
    table_names().find(|&table| table == stem || hybrid.as_deref() == Some(table))
}

/// The models that Intel's `mapfile.csv` gives for the file.
fn mapped_models(path: &Path, file_name: &str) -> Result<Vec<String>> {
    let candidates = path.ancestors().skip(1).take(MAP_FILE_DEPTH).map(|folder| folder.join("mapfile.csv"));
    let Some(map) = candidates.into_iter().find(|map| path.is_file() && map.is_file()) else {
        return Ok(Vec::new());
    };
    let unreadable = || format!("cannot read {}", map.display());
    let mut reader = csv::ReaderBuilder::new()
        .flexible(true)
        .trim(csv::Trim::All)
        .from_path(&map)
        .with_context(unreadable)?;
    let mut models = Vec::new();
    for row in reader.records() {
        let row = row.with_context(unreadable)?;
        if row.get(2).and_then(|listed| listed.rsplit('/').next()) == Some(file_name) {
            models.extend(row_models(&row[0], row.get(6).unwrap_or_default()));
        }
    }
    for model in &models {
        model.parse::<Models>().map_err(anyhow::Error::msg).with_context(unreadable)?;
    }
    Ok(models)
}

/// `key` may end in a class of steppings: `GenuineIntel-6-55-[01234]`.
fn row_models(key: &str, role: &str) -> Vec<String> {
    let kind = match role.to_ascii_lowercase().as_str() {
        "" => String::new(),
        "lowpower_atom" => "/lowpower".into(),
        role => format!("/{role}"),
    };
    match key.strip_suffix(']').and_then(|key| key.split_once('[')) {
        Some((model, steppings)) => {
            steppings.chars().map(|stepping| format!("{model}{stepping}{kind}")).collect()
        }
        None => vec![format!("{key}{kind}")],
    }
}
