//! The layout of a machine.

/// Where a processor sits in its machine. There is one thread per core.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The processor's number, below `cpus`.
    pub index: usize,
    /// The number of processors in the machine.
    pub cpus: usize,
    /// The number of packages, which split the processors evenly and in order.
    pub packages: usize,
}

impl Place {
    /// The processor of a machine that has no other.
    pub const ONLY_CPU: Self = Self {
        index: 0,
        cpus: 1,
        packages: 1,
    };

    pub(crate) fn package(self) -> usize {
        self.index * self.packages / self.cpus
    }

    pub(crate) fn cpus_per_package(self) -> usize {
        self.cpus / self.packages
    }

    pub(crate) fn is_in_upper_half(self) -> bool {
        self.index >= self.cpus.div_ceil(2)
    }
}
