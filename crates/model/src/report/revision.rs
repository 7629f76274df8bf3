//! Which version of a program a result is about.

/// What the user called a result, and the commit that it was measured at. In a merged result, each is `None` unless
/// it is the same throughout.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Revision {
    /// The user's own words.
    pub label: Option<String>,
    /// The hash of the git commit.
    pub commit: Option<String>,
    /// When that was committed, in seconds since 1970.
    pub commit_time: Option<u64>,
    /// Whether tracked files differed from the commit.
    pub is_dirty: bool,
}

impl Revision {
    /// The commit as `git describe --always --dirty` gives it: `3f2a91c`, or `3f2a91c-dirty`.
    pub fn short_commit(&self) -> Option<String> {
        let commit = self.commit.as_deref()?;
        let is_hash = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        let short = commit.get(..7).filter(|_| is_hash).unwrap_or(commit);
        Some(format!("{short}{}", if self.is_dirty { "-dirty" } else { "" }))
    }

    /// The label and the short commit, if there is either.
    pub fn in_words(&self) -> Option<String> {
        self.label
            .clone()
            .into_iter()
            .chain(self.short_commit())
            .reduce(|label, commit| label + ", " + &commit)
    }
}
