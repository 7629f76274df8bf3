//! vpmu's register model, under as much of Linux as `setup` can notice, with faults to order.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use rawpmc_model::processor::{Cpuid, KernelView, Processor};
use rawpmc_model::record::{BOOT_ID, DIRECTORY, GENERATION_STEP, Record, record_path};
use rawpmc_model::{CpuList, Error};
use vpmu_model::{Cpu, CpuidLeaf, Place, Pmu, Profile, Ring, Vendor, Work, msr};

use super::{Access, Guard, HolderOptions, Machine, kernel};
use crate::holder::Readers;

pub(crate) const WAITER_STAT: &str = "/proc/2/stat";
pub(crate) const CPUS: usize = 4;
pub(crate) const ENERGY_FILE: &str = "/sys/class/powercap/intel-rapl:0/energy_uj";
const DEVICES: &str = "/sys/bus/event_source/devices";

/// Counted in steps: calls that change something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    /// This step fails.
    Fail(usize),
    /// This step and all later ones have no effect, as if the process were dead.
    Kill(usize),
}

/// What `reset` must restore.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Snapshot {
    registers: Vec<Vec<(u32, u64)>>,
    files: BTreeMap<PathBuf, Vec<u8>>,
    access: Access,
    holders: [Option<HolderOptions>; CPUS],
}

pub(crate) struct Model {
    profile: &'static Profile,
    cpus: RefCell<Vec<Cpu>>,
    files: RefCell<BTreeMap<PathBuf, Vec<u8>>>,
    access: Cell<Access>,
    /// For each CPU, whether perf has yet to zero the watchdog's counter.
    dirty: RefCell<[bool; CPUS]>,
    /// For each CPU, the generation that a running reader may have opened.
    published: RefCell<[Option<u64>; CPUS]>,
    pub(crate) generations: RefCell<[u64; CPUS]>,
    pub(crate) holders: RefCell<[Option<HolderOptions>; CPUS]>,
    pub(crate) notes: RefCell<String>,
    pub(crate) is_root: Cell<bool>,
    pub(crate) has_reader: Cell<bool>,
    /// Whether the counters stand still, as under some hypervisors.
    pub(crate) is_frozen: Cell<bool>,
    /// What `/proc/stat` holds after a sleep.
    pub(crate) later_stat: Cell<&'static str>,
    pub(crate) steps: Cell<usize>,
    fault: Cell<Option<Fault>>,
}

impl Model {
    /// As just booted: the watchdog has its counter, and the msr module is not loaded.
    pub(crate) fn boot(profile: &'static Profile) -> Self {
        let model = Self::boot_without_watchdog(profile);
        if !matches!(profile.pmu, Pmu::Absent) {
            model.set(kernel::NMI_WATCHDOG, "1");
            model.switch_watchdog(true);
        }
        model
    }

    /// perf has never touched its registers.
    pub(crate) fn boot_without_watchdog(profile: &'static Profile) -> Self {
        let cpu = |index| Cpu::new(profile, Place { index, cpus: CPUS, packages: 1 });
        let model = Self {
            profile,
            cpus: RefCell::new((0..CPUS).map(cpu).collect()),
            files: RefCell::default(),
            access: Cell::new(Access { group: 0, mode: 0o400 }),
            dirty: RefCell::default(),
            published: RefCell::default(),
            generations: RefCell::default(),
            holders: RefCell::default(),
            notes: RefCell::default(),
            is_root: Cell::new(true),
            has_reader: Cell::new(false),
            is_frozen: Cell::new(false),
            later_stat: Cell::new(""),
            steps: Cell::new(0),
            fault: Cell::new(None),
        };
        model.set(BOOT_ID, "first-boot");
        model.set(format!("{}/online", kernel::CPUS), "0-3");
        model.set(ENERGY_FILE, "1");
        model.start_this_process(100);
        match &profile.pmu {
            Pmu::Absent => return model,
            Pmu::Intel(pmu) if pmu.efficiency_core.is_some() => {
                for (name, cpus) in [("cpu_core", "0-1"), ("cpu_atom", "2-3")] {
                    model.set(format!("{DEVICES}/{name}/type"), "4");
                    model.set(format!("{DEVICES}/{name}/cpus"), cpus);
                }
            }
            _ => model.set(format!("{DEVICES}/cpu/type"), "4"),
        }
        model.set(model.rdpmc_file(), "1");
        model.set(kernel::NMI_WATCHDOG, "0");
        model
    }

    /// Makes this process number that of another process.
    pub(crate) fn start_this_process(&self, time: u64) {
        let stat = format!("1 (a) b) R{0} {time}{0}", " 0".repeat(18));
        self.set(format!("/proc/{}/stat", std::process::id()), &stat);
    }

    pub(crate) fn inject(&self, fault: Option<Fault>) {
        self.steps.set(0);
        self.fault.set(fault);
    }

    pub(crate) fn set(&self, path: impl Into<PathBuf>, text: &str) {
        self.files.borrow_mut().insert(path.into(), text.into());
    }

    pub(crate) fn get(&self, path: impl AsRef<Path>) -> Option<String> {
        self.files.borrow().get(path.as_ref()).map(|bytes| String::from_utf8_lossy(bytes).into())
    }

    pub(crate) fn rdpmc_file(&self) -> PathBuf {
        kernel::rdpmc_file(self).expect("there is a PMU")
    }

    pub(crate) fn record(&self, cpu: usize) -> Option<Record> {
        self.files.borrow().get(&record_path(cpu)).map(|bytes| Record::from_bytes(bytes).unwrap())
    }

    pub(crate) fn rdmsr(&self, cpu: usize, address: u32) -> u64 {
        self.cpus.borrow()[cpu].rdmsr(address, Duration::ZERO).unwrap()
    }

    /// As another tool would.
    pub(crate) fn wrmsr(&self, cpu: usize, address: u32, value: u64) {
        self.cpus.borrow_mut()[cpu].wrmsr(address, value).unwrap();
    }

    pub(crate) fn rdpmc(&self, cpu: usize, index: u32) -> u64 {
        self.cpus.borrow()[cpu].rdpmc(index, Ring::User, true).unwrap()
    }

    /// Switches to another process, which executes `instructions`.
    pub(crate) fn run(&self, cpu: usize, ring: Ring, instructions: u64) {
        self.clear_dirty(cpu);
        self.cpus.borrow_mut()[cpu].retire(ring, Work { instructions, branches: 0 });
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let registers = |cpu: &Cpu| {
            let mut writes = cpu.state_as_writes();
            writes.retain(|(address, _)| ![msr::APERF, msr::MPERF].contains(address));
            writes
        };
        let mut files = self.files.borrow().clone();
        files.retain(|path, _| !path.starts_with(kernel::MSR_CLASS) && !path.ends_with("setup.lock"));
        Snapshot {
            registers: self.cpus.borrow().iter().map(registers).collect(),
            files,
            access: self.access.get(),
            holders: *self.holders.borrow(),
        }
    }

    fn switch_watchdog(&self, on: bool) {
        for (index, cpu) in self.cpus.borrow_mut().iter_mut().enumerate() {
            let (control, global, running, released) = match self.profile.vendor {
                Vendor::Intel => (msr::FIXED_CTR_CTRL, msr::PERF_GLOBAL_CTRL, 0xB0, 0),
                Vendor::Amd => (msr::AMD_PERF_CTL0, msr::AMD_PERF_CNTR_GLOBAL_CTL, 0x53_0076, 0x13_0076),
            };
            cpu.wrmsr(control, if on { running } else { released }).unwrap();
            if on {
                cpu.wrmsr(self.watchdog_count(), 0xFFFA_0000_0000).unwrap();
            }
            let existing = (0..48).map(|bit| 1 << bit).filter(|&bit| cpu.wrmsr(global, bit).is_ok()).sum();
            let _absent_before_zen_4 = cpu.wrmsr(global, existing);
            self.dirty.borrow_mut()[index] = !on;
        }
    }

    fn watchdog_count(&self) -> u32 {
        if self.profile.vendor == Vendor::Intel { msr::FIXED_CTR0 + 1 } else { msr::AMD_PERF_CTL0 + 1 }
    }

    fn clear_dirty(&self, cpu: usize) {
        if self.get(self.rdpmc_file()).unwrap() != "0" && std::mem::take(&mut self.dirty.borrow_mut()[cpu]) {
            self.wrmsr(cpu, self.watchdog_count(), 0);
        }
    }

    fn step(&self) -> io::Result<()> {
        let step = self.steps.replace(self.steps.get() + 1);
        match self.fault.get() {
            Some(Fault::Fail(at)) if step == at => Err(Errno::EIO.into()),
            Some(Fault::Kill(at)) if step >= at => Err(Errno::EIO.into()),
            _ => Ok(()),
        }
    }

    fn open_msr(&self, cpu: usize) -> io::Result<()> {
        let exists = kernel::has_msr_driver(self) && kernel::online_cpus(self).unwrap().contains(cpu);
        exists.then_some(()).ok_or(Errno::ENOENT.into())
    }
}

impl Machine for Model {
    fn is_root(&self) -> bool {
        self.is_root.get()
    }

    fn note(&self, text: &str) {
        self.notes.borrow_mut().extend([text, "\n"]);
    }

    fn sleep(&self, _: Duration) {
        if !self.later_stat.get().is_empty() {
            self.set("/proc/stat", self.later_stat.get());
        }
    }

    fn try_pin(&self, _: usize) -> Guard {
        Box::new(())
    }

    fn processor(&self, cpu: usize, kernel: &KernelView) -> Result<Processor, Error> {
        let execute = |leaf, subleaf| {
            let base =
                CpuidLeaf { eax: if leaf == 0x8000_0000 { 0x8000_0008 } else { 0 }, ..Default::default() };
            let answer = self.cpus.borrow()[cpu].cpuid(leaf, subleaf, base);
            [answer.eax, answer.ebx, answer.ecx, answer.edx]
        };
        Ok(Cpuid::new(&execute).processor(cpu, kernel))
    }

    fn spin(&self, cpu: usize, instructions: u64) -> Result<(), Error> {
        self.step().map_err(|cause| Error::io("spin", cause))?;
        if !self.is_frozen.get() {
            self.cpus.borrow_mut()[cpu].retire(Ring::User, Work { instructions, branches: 0 });
        }
        Ok(())
    }

    fn switch_address_space(&self, cpu: usize) -> Result<(), Error> {
        self.step().map(|()| self.clear_dirty(cpu)).map_err(|cause| Error::io("fork", cause))
    }

    fn load_msr_driver(&self) -> io::Result<()> {
        self.step().map(|()| self.set(format!("{}/msr0/dev", kernel::MSR_CLASS), "202:0"))
    }

    fn probe_msr_writes(&self, cpu: usize) -> io::Result<()> {
        self.open_msr(cpu)
    }

    fn read_msr(&self, cpu: usize, address: u32) -> io::Result<u64> {
        self.open_msr(cpu)?;
        self.cpus.borrow()[cpu].rdmsr(address, Duration::ZERO).map_err(|_| Errno::EIO.into())
    }

    fn write_msr(&self, cpu: usize, address: u32, value: u64) -> io::Result<()> {
        self.open_msr(cpu)?;
        self.step()?;
        if address != msr::PREFETCH_CONTROL {
            assert_eq!(self.get(record_path(cpu)), None, "a reader could open CPU {cpu} now");
            assert_ne!(
                self.published.borrow()[cpu],
                Some(self.generations.borrow()[cpu]),
                "readers were not told"
            );
        }
        self.cpus.borrow_mut()[cpu].wrmsr(address, value).map_err(|_| Errno::EIO.into())
    }

    fn read(&self, path: &Path) -> io::Result<String> {
        self.get(path).map(|text| text + "\n").ok_or(Errno::ENOENT.into())
    }

    fn read_bytes(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.files.borrow().get(path).cloned().ok_or(Errno::ENOENT.into())
    }

    fn list(&self, directory: &Path) -> Vec<PathBuf> {
        let entry = |path: &PathBuf| Some(directory.join(path.strip_prefix(directory).ok()?.iter().next()?));
        self.files.borrow().keys().filter_map(entry).collect()
    }

    fn write_setting(&self, path: &Path, value: &str) -> io::Result<()> {
        self.step()?;
        let has_changed = self.read(path)?.trim() != value;
        self.set(path, value);
        if has_changed && path == Path::new(kernel::NMI_WATCHDOG) {
            assert_eq!(*self.holders.borrow(), [None; CPUS], "the watchdog would get no counter");
            self.switch_watchdog(value == "1");
        } else if has_changed && path == self.rdpmc_file() {
            (0..CPUS).for_each(|cpu| self.clear_dirty(cpu));
            let is_enough =
                |options: HolderOptions| value == "2" || (value == "1" && options.readers != Readers::All);
            let is_safe =
                |cpu| self.record(cpu).is_none() || self.holders.borrow()[cpu].is_some_and(is_enough);
            assert!((0..CPUS).all(is_safe), "a reader would die");
        }
        Ok(())
    }

    fn access(&self, path: &Path) -> io::Result<Access> {
        self.read(path).map(|_| self.access.get())
    }

    fn set_access(&self, path: &Path, access: Access) -> io::Result<()> {
        assert_eq!(path, Path::new(ENERGY_FILE));
        self.step().map(|()| self.access.set(Access { group: access.group, ..self.access.get() }))?;
        self.step().map(|()| self.access.set(access))
    }

    fn lock(&self) -> io::Result<Guard> {
        self.step().map(|()| self.set(Path::new(DIRECTORY).join("setup.lock"), ""))?;
        Ok(Box::new(()))
    }

    fn exclude_readers(&self) -> io::Result<Option<Guard>> {
        Ok((!self.has_reader.get()).then(|| Box::new(()) as Guard))
    }

    fn wait_for_readers(&self) -> io::Result<()> {
        self.has_reader.set(false);
        Ok(())
    }

    fn start_waiter(&self) -> Result<u32, Error> {
        self.set(WAITER_STAT, &format!("2 (rawpmc) S{0} 300{0}", " 0".repeat(18)));
        Ok(2)
    }

    fn kill(&self, process: u32) {
        self.files.borrow_mut().remove(Path::new(&format!("/proc/{process}/stat")));
    }

    fn hold(&self, cpus: &CpuList, options: HolderOptions) -> Result<(), Error> {
        for cpu in cpus.iter() {
            self.advance_generation(cpu).map_err(|cause| Error::io("hold", cause))?;
            assert_eq!(self.holders.borrow_mut()[cpu].replace(options), None, "CPU {cpu} is still reserved");
        }
        Ok(())
    }

    fn end_holder(&self, cpu: usize) -> io::Result<()> {
        assert_eq!(self.get(record_path(cpu)), None, "perf could spoil a set-up");
        self.step().map(|()| self.holders.borrow_mut()[cpu] = None)
    }

    fn generation(&self, cpu: usize) -> io::Result<u64> {
        Ok(self.generations.borrow()[cpu])
    }

    fn publish(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.step().map(|()| self.files.borrow_mut().insert(path.into(), content.into()))?;
        if let Some(cpu) = (0..CPUS).find(|&cpu| record_path(cpu) == path) {
            self.published.borrow_mut()[cpu] = self.record(cpu).map(|record| record.generation);
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step().map(|()| _ = self.files.borrow_mut().remove(path))
    }

    fn advance_generation(&self, cpu: usize) -> io::Result<()> {
        self.step()?;
        self.generations.borrow_mut()[cpu] += GENERATION_STEP;
        Ok(())
    }
}
