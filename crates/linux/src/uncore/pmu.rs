//! The PMUs that the kernel lists in sysfs, with their formats, events and CPUs.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use rawpmc_model::processor::{Cpuid, Vendor, identity};
use rawpmc_model::uncore::{Attributes, Listed, Terms, stem};
use rawpmc_model::{Code, CpuList, Error, Result};

use crate::sysfs;
use crate::topology::Topology;

const CONFIGS: [&str; 3] = ["config", "config1", "config2"];

/// The start of a PMU's name, the module that registers it, and the vendor whose processors have it.
const DRIVERS: [(&str, &str, Option<Vendor>); 4] = [
    ("uncore_", "intel_uncore", Some(Vendor::Intel)),
    ("cstate_", "intel_cstate", Some(Vendor::Intel)),
    ("amd_", "amd_uncore", Some(Vendor::Amd)),
    ("power", "rapl", None),
];

/// The PMUs of one machine.
#[derive(Debug)]
pub struct Pmus {
    all: Vec<Pmu>,
    /// The socket of each online CPU.
    pub(super) sockets: BTreeMap<usize, usize>,
    vendor: Vendor,
    is_guest: bool,
}

/// One directory of `event_source/devices`.
#[derive(Debug)]
pub(super) struct Pmu {
    pub name: String,
    directory: PathBuf,
}

/// How the kernel says that the counts of an event are to be shown.
#[derive(Debug, PartialEq)]
pub(super) struct Unit {
    pub scale: f64,
    pub name: String,
}

impl Pmus {
    /// Those of this machine.
    pub fn here() -> Self {
        Self::under(Path::new("/"), identity().vendor, Cpuid::here().has_hypervisor())
    }

    /// Those of the machine whose `sys` directory is in `root`.
    pub(super) fn under(root: &Path, vendor: Vendor, is_guest: bool) -> Self {
        let devices = root.join("sys/bus/event_source/devices");
        let pmu = |name: String| Pmu { directory: devices.join(&name), name };
        let read = |path: &Path| fs::read_to_string(root.join(path.strip_prefix("/").unwrap_or(path)));
        let sockets = Topology(&read).places().iter().map(|place| (place.cpu, place.package)).collect();
        Self { all: names_in(&devices).into_iter().map(pmu).collect(), sockets, vendor, is_guest }
    }

    /// Each kind of PMU that counts for a socket, a cache or the like, with the number of its boxes.
    pub fn kinds(&self) -> BTreeMap<&str, usize> {
        let mut kinds = BTreeMap::new();
        for pmu in self.all.iter().filter(|pmu| pmu.directory.join("cpumask").exists()) {
            *kinds.entry(stem(&pmu.name)).or_default() += 1;
        }
        kinds
    }

    /// The PMUs that any processor of this vendor should have and this kernel lacks, with the cause and the cure.
    pub fn missing(&self) -> Vec<(&'static str, Error)> {
        let usual: &[_] = match self.vendor {
            // One message about the memory controllers says enough of a virtual machine.
            _ if self.is_guest => &[],
            Vendor::Intel => &["cstate_core", "cstate_pkg"],
            _ => &["amd_l3", "amd_df"],
        };
        usual.iter().filter_map(|&name| Some((name, self.boxes(name).err()?))).collect()
    }

    /// The events that the kernel names, for each kind of PMU other than a core's.
    pub fn list(&self) -> Vec<Listed> {
        let kinds = BTreeMap::from_iter(self.all.iter().map(|pmu| (stem(&pmu.name), pmu)));
        let mut all = Vec::new();
        for (kind, pmu) in kinds.into_iter().filter(|(kind, _)| !kind.starts_with("cpu")) {
            let terms = |event| sysfs::read::<String>(pmu.directory.join("events").join(event));
            for event in pmu.events() {
                all.push(Listed::new(
                    &format!("{kind}/{event}/"),
                    "kernel",
                    terms(event).unwrap_or_default(),
                ));
            }
        }
        all
    }

    /// The boxes that `name` stands for. As in perf, it may lack `uncore_` and the final number, and have wildcards.
    ///
    /// The rest must be exact, since `uncore_imc_free_running_0` sees the same traffic as `uncore_imc_0`.
    pub(super) fn boxes(&self, name: &str) -> Result<Vec<&Pmu>> {
        let called = |name: &str| {
            let matches =
                |own: &str| glob::Pattern::new(name).is_ok_and(|it| it.matches(&own.to_ascii_lowercase()));
            let is_it = |own: &str| own.eq_ignore_ascii_case(name) || matches(own) || matches(stem(own));
            let alias = |pmu: &Pmu| sysfs::read::<String>(pmu.directory.join("alias"));
            let boxes =
                self.all.iter().filter(|pmu| is_it(&pmu.name) || alias(pmu).is_some_and(|it| is_it(&it)));
            Some(Vec::from_iter(boxes)).filter(|boxes| !boxes.is_empty())
        };
        called(name).or_else(|| called(&format!("uncore_{name}"))).ok_or_else(|| self.why_missing(name))
    }

    /// Whether the driver that would register `name` has registered any PMU.
    pub(super) fn has_driver_of(&self, name: &str) -> bool {
        let is_loaded = |start| self.all.iter().any(|pmu| pmu.name.starts_with(start));
        DRIVERS.iter().any(|&(start, ..)| name.starts_with(start) && is_loaded(start))
    }

    fn why_missing(&self, name: &str) -> Error {
        let stems = || self.all.iter().map(|pmu| stem(&pmu.name));
        let list = |start| {
            Vec::from_iter(BTreeSet::from_iter(stems().filter(|it| it.starts_with(start)))).join(", ")
        };
        let driver = DRIVERS.iter().find(|(start, ..)| name.starts_with(start));
        let Some(&(start, module, vendor)) = driver.filter(|_| !name.contains('*')) else {
            return Error::invalid(format!("no PMU is called `{name}`")).with_cure(list(""));
        };
        let missing = |why: &str| Code::NoPmu.because(format!("the kernel has no PMU `{name}`: {why}"));
        Error::from(if vendor.is_some_and(|vendor| vendor != self.vendor) {
            missing("it is another vendor's")
        } else if self.has_driver_of(name) {
            missing(&format!("on this processor, {module} has only {}", list(start)))
                .with_cure("a newer kernel")
        } else if self.is_guest {
            missing("a virtual machine shows none").with_cure(format!("bare metal, with the module {module}"))
        } else {
            missing(&format!("the module {module} is not loaded, or does not know this processor"))
                .with_cure(format!("sudo modprobe {module}, or a newer kernel"))
        })
    }

    /// One CPU for each domain of `pmu`. The kernel would accept any other too, and count its domain twice.
    pub(super) fn readers(&self, pmu: &Pmu) -> Result<CpuList> {
        match sysfs::read::<CpuList>(pmu.directory.join("cpumask")) {
            Some(cpus) if cpus.is_empty() => {
                Err(Error::unavailable(format!("all CPUs that could read `{}` are offline", pmu.name)))
            }
            Some(cpus) => Ok(cpus),
            None => Ok(self.sockets.keys().copied().collect()),
        }
    }
}

impl Pmu {
    /// Whether its name has the number of a box.
    pub(super) fn is_numbered(&self) -> bool {
        stem(&self.name) != self.name
    }

    /// The counter for `terms` in the domain of `cpu`.
    pub(super) fn encode(&self, terms: &Terms, cpu: usize) -> Result<Attributes> {
        let perf_type = sysfs::read(self.directory.join("type"))
            .ok_or_else(|| Error::unavailable(format!("the type of `{}` cannot be read", self.name)))?;
        let mut config = [0; 3];
        for (key, value) in self.values(terms)? {
            let (index, bits) = self.field(&key).ok_or_else(|| self.unknown(&key))?;
            // The drivers drop the bits that they do not know, and would count another event.
            if u64::BITS - value.leading_zeros() > u32::try_from(bits.len()).unwrap_or(u32::MAX) {
                let cause =
                    format!("`{key}` of `{}` has {} bits, too few for {value:#x}", self.name, bits.len());
                return Err(Error::invalid(cause).with_cure("a smaller value, or a newer kernel"));
            }
            for (from, to) in bits.iter().enumerate() {
                config[index] |= (value >> from & 1) << to;
            }
        }
        Ok(Attributes { perf_type, config, cpu })
    }

    /// The unit of the kernel's event that `terms` name, if it has one.
    pub(super) fn unit(&self, terms: &Terms) -> Option<Unit> {
        let event = terms.words.iter().find_map(|word| self.event_file(word))?;
        let beside = |extension| self.directory.join(format!("events/{event}.{extension}"));
        let scale = sysfs::read(beside("scale")).filter(|scale: &f64| scale.is_finite()).unwrap_or(1.0);
        Some(Unit { scale, name: sysfs::read(beside("unit"))? })
    }

    /// The value of each field, with the kernel's event written out.
    fn values(&self, terms: &Terms) -> Result<BTreeMap<String, u64>> {
        let (flags, events): (Vec<_>, Vec<_>) =
            terms.words.iter().partition(|word| self.field(word).is_some());
        let mut all = match events[..] {
            [] => terms.clone(),
            [event] => terms.over(&self.event(event)?),
            [first, second, ..] => {
                let cause = format!("`{first}` and `{second}` cannot both name the event");
                return Err(Error::invalid(cause).with_cure("one event between each pair of slashes"));
            }
        };
        let flags = flags.into_iter().chain(all.words.iter().filter(|word| !terms.words.contains(word)));
        all.values.extend(flags.map(|flag| (flag.clone(), 1)));
        match all.required.iter().find(|key| !all.values.contains_key(*key)) {
            Some(key) => Err(Error::invalid(format!("it needs `{key}`")).with_cure(format!("add {key}=N"))),
            None => Ok(all.values),
        }
    }

    fn event(&self, name: &str) -> Result<Terms> {
        let file = self.event_file(name).ok_or_else(|| self.unknown(name))?;
        if self.directory.join(format!("events/{file}.snapshot")).exists() {
            return Err(Error::unavailable(format!("`{name}` is a gauge, and not a count that grows")));
        }
        sysfs::read::<String>(self.directory.join("events").join(file)).unwrap_or_default().parse()
    }

    fn event_file(&self, name: &str) -> Option<String> {
        self.events().into_iter().find(|file| file.eq_ignore_ascii_case(name))
    }

    fn events(&self) -> Vec<String> {
        let is_event =
            |name: &String| ![".scale", ".unit", ".per-pkg", ".snapshot"].iter().any(|it| name.ends_with(it));
        names_in(&self.directory.join("events")).into_iter().filter(is_event).collect()
    }

    /// Which of the three configs a field is in, and its bits from the lowest up.
    fn field(&self, key: &str) -> Option<(usize, CpuList)> {
        let whole = CONFIGS.contains(&key).then(|| format!("{key}:0-63"));
        let format = whole.or_else(|| sysfs::read(self.directory.join("format").join(key)))?;
        let (config, bits) = format.split_once(':')?;
        let bits = bits.parse().ok().filter(|bits: &CpuList| bits.iter().all(|bit| bit < 64))?;
        Some((CONFIGS.iter().position(|&known| known == config)?, bits))
    }

    fn unknown(&self, word: &str) -> Error {
        let terms = names_in(&self.directory.join("format")).into_iter().map(|term| term + "=N");
        let known = self.events().into_iter().chain(terms).chain(["config=N".into()]);
        Error::invalid(format!("`{}` has no event or term `{word}`", stem(&self.name)))
            .with_cure(Vec::from_iter(known).join(", "))
    }
}

fn names_in(directory: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}
