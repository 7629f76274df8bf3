//! Finding each domain's best source, or the reason why it has none.

use std::time::Duration;

use rawpmc_model::processor::{Identity, Vendor};
use rawpmc_model::{Code, CpuList, Error};

use super::counter::{EnergyCounter, REGISTER_RANGE, time_to_draw};
use super::domain::{Domain, Interface, Quantity};
use super::host::{Host, Refusal};
use crate::topology::Place;

const INTEL_UNITS: u32 = 0x606;
const AMD_UNITS: u32 = 0xC001_0299;

const FEATURE_CONTROL: u32 = 0x3A;
const SGX_ENABLED: u32 = 18;
const MISC_PACKAGE_CONTROLS: u32 = 0xBC;
const FILTERING_ENABLED: u32 = 0;
const ARCH_CAPABILITIES: u32 = 0x10A;
const CAN_FILTER: u32 = 11;

/// From this many CPUs on, a socket may well sustain more than 200 W.
const LARGE_SOCKET: usize = 32;

/// What to open.
#[derive(Clone, Copy, Debug)]
pub struct SensorRequest<'a> {
    /// `package` is the socket of this CPU, and the other sockets are numbered: `package-1`. With `None`
    /// all are numbered, unless there is only one.
    pub cpu: Option<usize>,
    /// The sources to try, in order.
    pub sources: &'a [Interface],
    /// Whether to leave out every domain but the package.
    pub packages_only: bool,
}

impl SensorRequest<'_> {
    /// Every domain, through the best source.
    pub const MACHINE: Self = Self { cpu: None, sources: Interface::ALL, packages_only: false };
    /// For a process that is about to drop its privilege, and so must not hold the MSR device.
    pub const PACKAGES_WITHOUT_MSR: Self =
        Self { cpu: None, sources: &[Interface::Perf, Interface::Powercap], packages_only: true };
}

/// What a counter measures.
#[derive(Clone, Debug)]
pub(super) struct Label {
    /// The name in results. The dies of one socket have the same name, and their energy is added.
    pub name: String,
    pub domain: Domain,
    pub package: usize,
    pub source: Interface,
    /// The CPUs whose work it includes. It is set only where the measured thread is expected to stay on them.
    pub covers: Option<CpuList>,
    /// One step of the register.
    pub step: Quantity,
    /// Whether the processor distorts the counter against side channels.
    pub is_filtered: bool,
    pub idle_watts: Option<f64>,
}

/// What each counter measures, and why the other domains have no counter.
#[derive(Clone, Debug, Default)]
pub(super) struct Catalog {
    pub labels: Vec<Label>,
    pub absent: Vec<(String, Error)>,
}

struct Search<'a> {
    host: &'a dyn Host,
    request: &'a SensorRequest<'a>,
    identity: Identity,
    places: Vec<Place>,
}

/// Opens the counters, in the order of the catalog's labels.
pub(super) fn discover(host: &dyn Host, request: &SensorRequest) -> (Vec<EnergyCounter>, Catalog) {
    let search = Search { host, request, identity: host.identity(), places: host.places() };
    let (mut counters, mut catalog) = (Vec::new(), Catalog::default());
    let domains = Domain::of(search.identity.vendor);
    let domains = if request.packages_only { &domains[..1] } else { domains };
    let sockets = search.sockets();
    let mut has_rapl = false;
    for (rank, &socket) in sockets.iter().enumerate() {
        for &domain in domains {
            let is_single = matches!(domain, Domain::Core | Domain::Platform);
            let is_own = rank == 0 && (request.cpu.is_some() || sockets.len() == 1);
            let name = match (is_single, is_own) {
                (true, _) if rank > 0 => continue,
                (false, false) => format!("{}-{}", domain.name(), socket.package),
                _ => domain.name().to_owned(),
            };
            let before = catalog.labels.len();
            let outcome = search.parts(domain, socket).into_iter().try_for_each(|place| {
                let (counter, mut label) = search.open(&name, domain, place)?;
                label.covers.take_if(|_| rank > 0);
                counters.push(counter);
                catalog.labels.push(label);
                Ok(())
            });
            has_rapl |= matches!(outcome, Ok(()) | Err(Refusal::Forbidden));
            if let Err(refusal) = outcome {
                // A socket's figure needs all its dies.
                counters.truncate(before);
                catalog.labels.truncate(before);
                catalog.absent.push((name, explain(&refusal, has_rapl, request.sources)));
            }
        }
    }
    (counters, catalog)
}

impl Search<'_> {
    /// One CPU of each socket. The request's own comes first.
    fn sockets(&self) -> Vec<Place> {
        let own = self.places.iter().find(|place| Some(place.cpu) == self.request.cpu);
        first_of_each(own.copied(), &self.places, |place| Some(place.package))
    }

    /// A CPU for each counter of `domain` in the socket of `socket`.
    fn parts(&self, domain: Domain, socket: Place) -> Vec<Place> {
        match domain {
            // The board has one meter, which only the first socket is sure to be wired to.
            Domain::Platform => vec![self.places[0]],
            _ if self.identity.vendor != Vendor::Intel => vec![socket],
            _ => first_of_each(Some(socket), &self.places, |place| {
                (place.package == socket.package).then_some(place.die)
            }),
        }
    }

    /// The CPUs of the socket of `place` that are near enough to it.
    fn beside(&self, place: Place, is_near: impl Fn(&Place) -> bool) -> CpuList {
        let socket = self.places.iter().filter(|other| other.package == place.package);
        socket.filter(|other| is_near(other)).map(|other| other.cpu).collect()
    }

    /// The CPUs that read the same counter as `place`.
    fn sharing(&self, domain: Domain, place: Place) -> CpuList {
        self.beside(place, |other| match domain {
            Domain::Core => (other.die, other.core) == (place.die, place.core),
            _ => self.identity.vendor != Vendor::Intel || other.die == place.die,
        })
    }

    fn open(&self, name: &str, domain: Domain, place: Place) -> Result<(EnergyCounter, Label), Refusal> {
        let mut refusal = Refusal::NotOffered;
        for &source in self.request.sources {
            let opened = match source {
                Interface::Msr => self.through_msr(domain, place),
                Interface::Perf => self.through_perf(domain, place),
                Interface::Powercap => self.through_powercap(domain, place),
            };
            match opened {
                Ok((counter, step)) => {
                    let label = Label {
                        name: name.into(),
                        domain,
                        package: place.package,
                        source,
                        covers: self.covers(domain, place, source),
                        step,
                        is_filtered: source == Interface::Msr && self.is_filtered(place.cpu),
                        idle_watts: None,
                    };
                    return Ok((counter, label));
                }
                Err(other) => refusal = refusal.max(other),
            }
        }
        Err(refusal)
    }

    fn covers(&self, domain: Domain, place: Place, source: Interface) -> Option<CpuList> {
        match (domain, source) {
            (Domain::Platform, _) => None,
            // The driver reads every zone of a socket on its first CPU.
            (Domain::Core, Interface::Powercap) => {
                let first = self.places.iter().find(|other| other.package == place.package)?;
                Some(self.sharing(domain, *first))
            }
            (Domain::Core, _) => Some(self.sharing(domain, place)),
            _ => Some(self.beside(place, |_| true)),
        }
    }

    fn through_msr(&self, domain: Domain, place: Place) -> Result<(EnergyCounter, Quantity), Refusal> {
        let vendor = self.identity.vendor;
        let units =
            self.host.msr(place.cpu, if vendor == Vendor::Intel { INTEL_UNITS } else { AMD_UNITS })?;
        let exponent = (units().ok_or(Refusal::NoRegister)? >> 8 & 0x1F) as u32;
        let step = domain.step(&self.identity, exponent);
        let gauge = self.host.msr(place.cpu, domain.register(vendor))?;
        let mut counter =
            EnergyCounter::new(self.host, gauge, step, REGISTER_RANGE).ok_or(Refusal::NoRegister)?;
        if counter.began_at_zero() {
            return Err(Refusal::AlwaysZero);
        }
        if self.request.sources.contains(&Interface::Perf)
            && let Ok(gauge) = self.host.perf(domain, &self.sharing(domain, place))
        {
            counter.back_with(gauge, self.longest_gap_of_perf(place, step));
        }
        Ok((counter, step))
    }

    fn through_perf(&self, domain: Domain, place: Place) -> Result<(EnergyCounter, Quantity), Refusal> {
        let gauge = self.host.perf(domain, &self.sharing(domain, place))?;
        // perf keeps the exponent to itself. These are the ones that processors have.
        let step = domain.step(&self.identity, if self.identity.vendor == Vendor::Intel { 14 } else { 16 });
        let mut counter =
            EnergyCounter::new(self.host, gauge, Quantity::PERF_UNIT, 1 << 64).ok_or_else(unreadable)?;
        counter.longest_gap = counter.longest_gap.min(self.longest_gap_of_perf(place, step));
        Ok((counter, step))
    }

    /// Linux takes the register's rise as a signed number, on a timer that is set for 200 W
    /// (`arch/x86/events/rapl.c`). A socket that sustains more makes even perf's count lose wraps.
    fn longest_gap_of_perf(&self, place: Place, step: Quantity) -> Duration {
        let is_large = self.beside(place, |_| true).len() >= LARGE_SOCKET;
        if is_large { time_to_draw(REGISTER_RANGE / 2, step) } else { Duration::MAX }
    }

    fn through_powercap(&self, domain: Domain, place: Place) -> Result<(EnergyCounter, Quantity), Refusal> {
        // Linux's powercap driver, unlike its perf driver, misses Broadwell-DE's own unit for DRAM.
        if (domain, self.identity.family, self.identity.model) == (Domain::Dram, 6, 0x56) {
            return Err(Refusal::Failed("powercap gives four times too much on this processor".into()));
        }
        let (gauge, largest) = self.host.powercap(domain, place)?;
        let step = Quantity(u128::from(largest) * Quantity::MICROJOULE.0 / (REGISTER_RANGE - 1));
        let range = u128::from(largest) + (step.0 / Quantity::MICROJOULE.0).max(1);
        let counter =
            EnergyCounter::new(self.host, gauge, Quantity::MICROJOULE, range).ok_or_else(unreadable)?;
        if counter.began_at_zero() { Err(Refusal::AlwaysZero) } else { Ok((counter, step)) }
    }

    /// Whether Intel's defence against PLATYPUS distorts the counters.
    fn is_filtered(&self, cpu: usize) -> bool {
        let is_set = |address, bit: u32| {
            self.host
                .msr(cpu, address)
                .ok()
                .and_then(|gauge| gauge())
                .is_some_and(|value| value >> bit & 1 == 1)
        };
        self.identity.vendor == Vendor::Intel
            && is_set(ARCH_CAPABILITIES, CAN_FILTER)
            && (is_set(MISC_PACKAGE_CONTROLS, FILTERING_ENABLED) || is_set(FEATURE_CONTROL, SGX_ENABLED))
    }
}

/// One of `places` for each key that they have, with `first` ahead of the others.
fn first_of_each(
    first: Option<Place>,
    places: &[Place],
    key: impl Fn(&Place) -> Option<usize>,
) -> Vec<Place> {
    let mut firsts = Vec::from_iter(first);
    for place in places.iter().filter(|place| key(place).is_some()) {
        if !firsts.iter().any(|first| key(first) == key(place)) {
            firsts.push(*place);
        }
    }
    firsts
}

fn unreadable() -> Refusal {
    Refusal::Failed("it opens, but gives no value".into())
}

/// `has_rapl` is whether some other domain is known to exist.
fn explain(refusal: &Refusal, has_rapl: bool, sources: &[Interface]) -> Error {
    let (cause, cure) = match (refusal, sources) {
        (Refusal::Failed(cause), _) => return Error::io("open the energy counter", cause),
        (Refusal::Forbidden, [Interface::Perf]) => {
            ("perf keeps energy from ordinary users", Some("run as root"))
        }
        (Refusal::Forbidden, _) => (
            "Linux keeps energy from ordinary users",
            Some("run as root, or sudo rawpmc setup --energy-group GROUP"),
        ),
        (Refusal::DeviceForbidden, [Interface::Msr]) => ("only root may read MSRs", Some("run as root")),
        (Refusal::NotOffered, [Interface::Msr]) => ("there is no MSR device", Some("sudo modprobe msr")),
        (Refusal::AlwaysZero, _) if has_rapl => ("its counter is always zero on this machine", None),
        (Refusal::NoRegister, _) if has_rapl => ("this processor does not meter it", None),
        (_, [Interface::Perf]) if has_rapl => ("perf has no event for it here", None),
        _ if has_rapl => ("Linux has no counter for it on this processor", None),
        (Refusal::AlwaysZero | Refusal::NoRegister, _) => (
            "this machine has no RAPL energy counters",
            Some("bare metal; virtual machines seldom have them"),
        ),
        _ => (
            "Linux shows no RAPL energy counters here, as in most virtual machines",
            Some("on bare metal, sudo modprobe -a msr rapl intel_rapl_msr"),
        ),
    };
    let code = if *refusal == Refusal::Forbidden { Code::Forbidden } else { Code::Unavailable };
    cure.into_iter().fold(code.because(cause).into(), Error::with_cure)
}
