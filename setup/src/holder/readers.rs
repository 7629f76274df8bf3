//! Who may read the counters of a set-up CPU.

use std::fmt;
use std::str::FromStr;

use nix::unistd::{self, Uid};
use rawpmc_model::Error;
use serde::{Deserialize, Serialize};

use crate::user::User;

/// Who may read the counters, besides root.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Readers {
    User(u32),
    /// Every process, even one that never asks the holder. A journal of format 1 knows no other way.
    #[default]
    All,
}

impl Readers {
    pub(crate) const ROOT: Self = Self::User(0);

    /// Allows `user`, or only root if there is none.
    pub(crate) fn only(user: Option<&User>) -> Self {
        user.map_or(Self::ROOT, |user| Self::User(user.uid().as_raw()))
    }

    /// Names the readers, for use in a sentence.
    pub(crate) fn describe(self) -> String {
        let Self::User(uid) = self else { return "every local user".into() };
        let account = unistd::User::from_uid(Uid::from_raw(uid)).ok().flatten();
        account.map_or(format!("user {uid}"), |account| account.name)
    }
}

/// `all`, or a user's name or number.
impl FromStr for Readers {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // A number needs no account. The largest one is refused, since to `chown` it means "leave the owner
        // as it is".
        match text.trim().parse() {
            Ok(uid) if uid != u32::MAX => Ok(Self::User(uid)),
            _ if text.trim().eq_ignore_ascii_case("all") => Ok(Self::All),
            _ => Ok(Self::only(Some(&User::named(text.trim())?))),
        }
    }
}

impl fmt::Display for Readers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(uid) => write!(f, "{uid}"),
            Self::All => f.write_str("all"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_user_is_a_name_or_a_number_and_all_has_any_letter_case() {
        let parsed = ["root", "4321", "all", " ALL"].map(|text| text.parse::<Readers>().unwrap());
        assert_eq!(parsed, [Readers::User(0), Readers::User(4321), Readers::All, Readers::All]);
        for text in ["", "no such user", "4294967295"] {
            assert!(text.parse::<Readers>().unwrap_err().to_string().contains("there is no user"), "{text}");
        }
    }
}
