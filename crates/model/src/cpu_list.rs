//! Sets of CPUs, written as the kernel and `taskset -c` write them: `0,2-5`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// Linux on x86-64 supports at most this many CPUs.
pub const MOST_CPUS: usize = 8192;

/// A set of logical CPUs, in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CpuList(Vec<usize>);

impl CpuList {
    /// Just `cpu`.
    pub fn of(cpu: usize) -> Self {
        Self(vec![cpu])
    }

    /// The CPUs, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = usize> + '_ {
        self.0.iter().copied()
    }

    /// Whether `cpu` is one of them.
    pub fn contains(&self, cpu: usize) -> bool {
        self.0.binary_search(&cpu).is_ok()
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<usize> for CpuList {
    fn from_iter<I: IntoIterator<Item = usize>>(cpus: I) -> Self {
        Self(Vec::from_iter(BTreeSet::from_iter(cpus)))
    }
}

impl FromStr for CpuList {
    type Err = Error;

    /// Blank text is the empty set, as in sysfs.
    fn from_str(text: &str) -> Result<Self> {
        let refuse = |cause: String| Error::invalid(cause).with_cure("a list such as 1 or 0,2-5");
        let number = |digits: &str| match digits.trim().parse::<usize>().ok() {
            Some(cpu) if cpu < MOST_CPUS => Ok(cpu),
            Some(cpu) => Err(refuse(format!("there is no CPU {cpu}: Linux stops at {}", MOST_CPUS - 1))),
            None => Err(refuse(format!("`{}` is not a list of CPUs", text.trim()))),
        };
        let mut cpus = BTreeSet::new();
        for part in text.split(',').filter(|part| !part.trim().is_empty()) {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (first, last) = (number(first)?, number(last)?);
            if first > last {
                return Err(refuse(format!("the CPU range {first}-{last} runs backwards")));
            }
            cpus.extend(first..=last);
        }
        Ok(Self::from_iter(cpus))
    }
}

impl fmt::Display for CpuList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, run) in self.0.chunk_by(|a, b| a + 1 == *b).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, run[0])?;
            if let [_, .., last] = run {
                write!(f, "-{last}")?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_lists_as_typed_and_writes_them_as_the_kernel_does() {
        let cpus: CpuList = " 5, 0 ,2 - 4,\r\n".parse().unwrap();
        assert_eq!(cpus.iter().collect::<Vec<_>>(), [0, 2, 3, 4, 5]);
        assert_eq!(cpus.to_string(), "0,2-5");
    }

    #[test]
    fn refuses_what_is_not_a_list() {
        for text in ["a", "1-", "-1", "3-1", "0--0", "1 2", "0-99999999999", "8192"] {
            assert!(text.parse::<CpuList>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn whatever_parses_survives_printing(text in "[0-9, -]{0,12}") {
            if let Ok(cpus) = text.parse::<CpuList>() {
                prop_assert_eq!(cpus.to_string().parse::<CpuList>().unwrap(), cpus);
            }
        }
    }
}
