//! A machine made of vpmu's register model and a clock that moves only when it is told to.
//! The command's tests share this file, so it names the library's types through its parent.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use vpmu_model::{Cpu, CpuidLeaf, Profile};

use super::{CpuList, Cpuid, Domain, Gauge, Host, Identity, Place, Refusal};

#[derive(Default)]
pub struct State {
    pub now: Duration,
    pub suspended: Duration,
    pub cpu: usize,
    pub reads: u64,
    /// How long a read takes.
    pub latency: Duration,
    /// Has the last word on every register: takes the address, the model's value and the time.
    pub tamper: Option<Box<Tamper>>,
    pub offers_perf: bool,
}

type Tamper = dyn Fn(u32, Option<u64>, Duration) -> Option<u64> + Send;

#[derive(Clone)]
pub struct ModelHost {
    profile: &'static Profile,
    pub places: Vec<Place>,
    state: Arc<Mutex<State>>,
}

impl ModelHost {
    pub fn new(profile: &'static Profile, cpus: usize, packages: usize) -> Self {
        let place = |cpu| Place { cpu, package: cpu * packages / cpus, die: 0, core: cpu };
        let state =
            State { now: Duration::from_secs(5), latency: Duration::from_micros(1), ..State::default() };
        Self { profile, places: (0..cpus).map(place).collect(), state: Arc::new(Mutex::new(state)) }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn cpu(&self, index: usize) -> Cpu {
        let packages = self.places.last().unwrap().package + 1;
        Cpu::new(self.profile, vpmu_model::Place { index, cpus: self.places.len(), packages })
    }

    fn gauge(&self, value: impl Fn(&State) -> Option<u64> + Send + Sync + 'static) -> Gauge {
        let host = self.clone();
        Box::new(move || {
            let state = &mut *host.state();
            state.reads += 1;
            state.now += state.latency;
            value(state)
        })
    }
}

impl Host for ModelHost {
    fn identity(&self) -> Identity {
        let cpu = self.cpu(0);
        Cpuid::new(&|leaf, subleaf| {
            let answer = cpu.cpuid(leaf, subleaf, CpuidLeaf::default());
            [answer.eax, answer.ebx, answer.ecx, answer.edx]
        })
        .identity()
    }

    fn places(&self) -> Vec<Place> {
        self.places.clone()
    }

    fn current_cpu(&self) -> Option<usize> {
        Some(self.state().cpu)
    }

    fn now(&self) -> Duration {
        self.state().now
    }

    fn time_suspended(&self) -> Duration {
        self.state().suspended
    }

    fn sleep(&self, time: Duration) {
        self.state().now += time;
    }

    fn msr(&self, cpu: usize, address: u32) -> Result<Gauge, Refusal> {
        let cpu = self.cpu(cpu);
        Ok(self.gauge(move |state| {
            let value = cpu.rdmsr(address, state.now).ok();
            state.tamper.as_ref().map_or(value, |tamper| tamper(address, value, state.now))
        }))
    }

    /// Socket 0's package only: 40 W in 1,024 updates a second, with no wrap.
    fn perf(&self, domain: Domain, _: &CpuList) -> Result<Gauge, Refusal> {
        if domain != Domain::Package || !self.state().offers_perf {
            return Err(Refusal::NotOffered);
        }
        let count =
            |time: Duration| u64::try_from(time.as_nanos() * 1024 / 1_000_000_000 * (40 << 22)).unwrap();
        let opened = count(self.now());
        Ok(self.gauge(move |state| Some(count(state.now) - opened)))
    }

    /// The package only, converted as Linux does on Intel.
    fn powercap(&self, domain: Domain, place: Place) -> Result<(Gauge, u64), Refusal> {
        let register = self.msr(place.cpu, vpmu_model::msr::PKG_ENERGY_STATUS)?;
        let gauge: Gauge = Box::new(move || Some(register()? * 61_035 / 1000));
        (domain == Domain::Package).then_some((gauge, 262_143_328_850)).ok_or(Refusal::NotOffered)
    }
}
