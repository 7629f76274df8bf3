//! The kinds of ceiling, and their names.

use std::fmt;
use std::iter::once;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Precision {
    #[default]
    #[value(alias = "dp")]
    Double,
    #[value(alias = "sp")]
    Single,
}

impl Precision {
    pub(super) const ALL: [Self; 2] = [Self::Double, Self::Single];

    /// What the names of its figures begin with.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Double => "dp",
            Self::Single => "sp",
        }
    }
}

/// How many bits an instruction works on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Width {
    Scalar,
    Vector(usize),
}

impl Width {
    pub(super) const ALL: [Self; 4] = [Self::Vector(512), Self::Vector(256), Self::Vector(128), Self::Scalar];
}

impl fmt::Display for Width {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scalar => f.write_str("scalar"),
            Self::Vector(bits) => write!(f, "{bits}-bit"),
        }
    }
}

/// A level of the memory hierarchy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Level {
    Cache(u8),
    Dram,
}

impl Level {
    pub(super) const ALL: [Self; 5] =
        [Self::Cache(1), Self::Cache(2), Self::Cache(3), Self::Cache(4), Self::Dram];

    /// What the names of its figures begin with.
    pub(super) fn prefix(self) -> String {
        self.to_string().to_ascii_lowercase()
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cache(level) => write!(f, "L{level}"),
            Self::Dram => f.write_str("DRAM"),
        }
    }
}

/// Something that has a ceiling. Its unit is 10^9 operations or bytes a second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) enum Roof {
    /// The best of all widths.
    Peak(Precision),
    Arithmetic(Precision, Width),
    /// The best of all mixes of loads and stores.
    Bandwidth(Level),
    /// The bandwidth of loads alone, which use only one direction of a bus.
    Loads(Level),
}

impl Roof {
    /// In the order in which people read them.
    pub(super) fn all() -> impl Iterator<Item = Self> {
        let widths = |precision| Width::ALL.map(|width| Self::Arithmetic(precision, width));
        let arithmetic =
            Precision::ALL.into_iter().flat_map(move |it| once(Self::Peak(it)).chain(widths(it)));
        arithmetic
            .chain(Level::ALL.into_iter().flat_map(|level| [Self::Bandwidth(level), Self::Loads(level)]))
    }

    pub(super) fn level(self) -> Option<Level> {
        match self {
            Self::Bandwidth(level) | Self::Loads(level) => Some(level),
            Self::Peak(_) | Self::Arithmetic(..) => None,
        }
    }

    /// Whether what reaches the ceiling of `other` counts for this one too.
    pub(super) fn covers(self, other: Self) -> bool {
        match (self, other) {
            (Self::Peak(ours), Self::Arithmetic(theirs, _)) => ours == theirs,
            (Self::Bandwidth(ours), Self::Loads(theirs)) => ours == theirs,
            _ => self == other,
        }
    }

    /// Its name in JSON and CSV.
    pub(super) fn key(self) -> String {
        match self {
            Self::Peak(precision) => format!("{}-gflops", precision.prefix()),
            Self::Arithmetic(precision, width) => format!("{}-{width}-gflops", precision.prefix()),
            Self::Bandwidth(level) => format!("{}-gb-per-s", level.prefix()),
            Self::Loads(level) => format!("{}-load-gb-per-s", level.prefix()),
        }
    }

    pub(super) fn unit(self) -> &'static str {
        if self.level().is_some() { "GB/s" } else { "GFLOP/s" }
    }
}

/// Its name for people: `DP peak`, `SP 256-bit`, `L2`.
impl fmt::Display for Roof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Peak(precision) => write!(f, "{} peak", precision.prefix().to_ascii_uppercase()),
            Self::Arithmetic(precision, width) => {
                write!(f, "{} {width}", precision.prefix().to_ascii_uppercase())
            }
            Self::Bandwidth(level) => level.fmt(f),
            Self::Loads(level) => write!(f, "{level} loads"),
        }
    }
}

impl From<Roof> for String {
    fn from(roof: Roof) -> Self {
        roof.key()
    }
}

impl TryFrom<String> for Roof {
    type Error = String;

    fn try_from(key: String) -> Result<Self, String> {
        let known = Self::all().find(|roof| roof.key().eq_ignore_ascii_case(key.trim()));
        known.ok_or_else(|| format!("there is no ceiling `{key}`"))
    }
}
