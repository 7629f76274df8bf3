//! Which processors an imported list is for.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use rawpmc_model::events::{Models, table_models, table_names};

use super::{ImportOptions, Kind};

/// Intel keeps a list in `SKL/events/`, below the map file.
const MAP_FILE_DEPTH: usize = 3;

pub(super) struct Processors {
    pub(super) file_name: String,
    /// The new table's name.
    pub(super) name: String,
    pub(super) models: Vec<String>,
    /// The built-in table that the list's name points to, if no model is known.
    pub(super) extends: Option<&'static str>,
    /// The processors' maker, if nothing more is known.
    pub(super) vendor: Option<&'static str>,
}

impl Processors {
    pub(super) fn of(path: &Path, options: &ImportOptions<'_>, is_intels: bool) -> Result<Self> {
        let path = path.canonicalize().unwrap_or_else(|_| path.into());
        let file_name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let stem = stem_of(&path);
        let mut models = options.models.to_vec();
        if models.is_empty() {
            models = mapped_models(&path, &file_name)?;
        }
        if models.is_empty() {
            models = models_in_name(&file_name);
        }
        let models = models.into_iter().map(|it| with_kind(it, options.kind)).collect::<Result<Vec<_>>>()?;
        // One file of Linux's is named for a topic, and its directory for the processor.
        let by_directory = || builtin_named(&stem_of(path.parent()?), options.kind);
        let extends = builtin_named(&stem, options.kind).or_else(by_directory).filter(|_| models.is_empty());
        let vendor = (is_intels && models.is_empty() && extends.is_none()).then_some("GenuineIntel");
        let name = options.kind.map_or_else(|| stem.clone(), |kind| format!("{stem}/{}", kind.name()));
        Ok(Self { file_name, name, models, extends, vendor })
    }

    pub(super) fn warning(&self) -> Option<String> {
        (self.models.is_empty() && self.extends.is_none()).then(|| {
            format!(
                "nothing says which processor {} is for, so the table will apply to any{}; name one with --model",
                self.file_name,
                if self.vendor.is_some() { " of Intel's" } else { "" }
            )
        })
    }
}

/// `skylake`, of `Skylake_core.json` `skylake_core_v59.json` or `skylake_metrics.json`.
fn stem_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let name = name.replace("_metrics_perf", "").replace("_metrics", "");
    name.split_once("_core").map_or(name.trim_end_matches(".json"), |(stem, _)| stem).to_owned()
}

/// Tools that download Intel's lists call them `GenuineIntel-6-5E-core.json`, `GenuineIntel-6-55-4-core.json`
/// or `GenuineIntel-6-97-hybridcore-Atom.json`.
fn models_in_name(file_name: &str) -> Vec<String> {
    let words: Vec<_> = file_name.split(['-', '_', '.', ' ']).collect();
    let Some((model, rest)) = words.split_at_checked(3) else { return Vec::new() };
    let mut key = model.join("-");
    if Models::parse(&key).is_none() {
        return Vec::new();
    }
    let steppings = rest.first().map_or("", |word| word.trim_matches(['[', ']']));
    if !steppings.is_empty() && steppings.chars().all(|digit| digit.is_ascii_hexdigit()) {
        key += &format!("-[{steppings}]");
    }
    let has = |wanted: &&str| rest.iter().any(|word| word.eq_ignore_ascii_case(wanted));
    // Alone, `core` says only that these are not uncore events.
    let role = ["lowpower", "atom"]
        .into_iter()
        .find(has)
        .or(["hybridcore", "core"].iter().all(has).then_some("core"));
    row_models(&key, role.unwrap_or_default())
}

/// `model` with its kind of core. A hybrid model needs one, or one kind would get the other's codes.
fn with_kind(model: String, kind: Option<Kind>) -> Result<String> {
    let is_hybrid = || {
        let bare = model.split('-').take(3).collect::<Vec<_>>().join("-");
        let mut known = table_names().flat_map(|table| table_models(table).split(' '));
        known.any(|known| known.eq_ignore_ascii_case(&format!("{bare}/atom")))
    };
    match kind {
        _ if model.contains('/') => Ok(model),
        Some(kind) => Ok(format!("{model}/{}", kind.name())),
        None if is_hybrid() => {
            bail!("{model} has more than one kind of core\n  try: --kind core or --kind atom")
        }
        None => Ok(model),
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
    let unreadable = |cause| anyhow!("cannot read {}: {cause}\n  try: --model", map.display());
    read_map(&map, file_name).map_err(unreadable)
}

fn read_map(map: &Path, file_name: &str) -> Result<Vec<String>> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).trim(csv::Trim::All).from_path(map)?;
    let rows = reader.into_records().collect::<csv::Result<Vec<_>>>()?;
    let column = |name| rows.iter().find_map(|row| row.iter().position(|it| it.eq_ignore_ascii_case(name)));
    let (Some(key), Some(file)) = (column("Family-model"), column("Filename")) else {
        bail!("it has no columns Family-model and Filename, separated by commas");
    };
    let (kind, role) = (column("EventType"), column("Core Role Name"));
    let mut models = Vec::new();
    for row in &rows {
        let cell = |index: Option<usize>| index.and_then(|index| row.get(index)).unwrap_or_default();
        if cell(Some(file)).rsplit('/').next() == Some(file_name) {
            let is_hybrid = cell(kind).eq_ignore_ascii_case("hybridcore");
            ensure!(!is_hybrid || !cell(role).is_empty(), "{} has no Core Role Name", cell(Some(key)));
            models.extend(row_models(cell(Some(key)), cell(role)));
        }
    }
    models.iter().try_for_each(|model| model.parse::<Models>().map(drop)).map_err(anyhow::Error::msg)?;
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
