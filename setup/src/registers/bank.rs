//! Reading and writing the registers of one CPU, which it shares with the kernel and other tools.

use std::fmt;

use rawpmc_model::record::PRELOAD;
use rawpmc_model::{Counter, Error};
use x86::msr::IA32_PERF_CAPABILITIES;

use super::image::Image;
use super::layout::{Control, Layout, Msr, Register, global_bit};
use crate::machine::Machine;

const FULL_WIDTH_WRITES: u64 = 1 << 13;
/// The bit of the global control that enables `PERF_METRICS`. It belongs with the slots counter.
const METRICS: u64 = 1 << 48;
const SLOTS: Counter = Counter::Fixed(3);
const PROOF_INSTRUCTIONS: u64 = 20_000;

type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy)]
pub(crate) struct Bank<'m> {
    pub(crate) machine: &'m dyn Machine,
    pub(crate) cpu: usize,
    pub(crate) layout: Layout,
}

/// A register that does not hold what was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Difference {
    pub(crate) register: Register,
    pub(crate) name: String,
    pub(crate) msr: Msr,
    pub(crate) expected: u64,
    pub(crate) found: u64,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { register, name, msr, expected, found } = self;
        if let Register::Control(counter @ Counter::Fixed(_)) = register {
            write!(f, "the part for {counter} of ")?;
        }
        write!(f, "{name} ({msr}) holds {found:#x} instead of {expected:#x}")
    }
}

impl Bank<'_> {
    pub(crate) fn read(self, register: Register) -> Result<u64> {
        Ok(self.read_whole(register)? & register.mask())
    }

    /// Reads the registers that `image` names, in a form that is safe to write back later.
    pub(crate) fn save(self, image: &Image) -> Result<Image> {
        let saved = image.iter().map(|(register, _)| {
            let bits = self.read(register)?;
            Ok(match register {
                Register::Control(counter) => (register, Control { counter, bits }.disarmed().bits),
                _ => (register, bits),
            })
        });
        saved.collect::<Result<Vec<_>>>().map(Image::from)
    }

    /// Stops the counters of `image`, and then writes its values. The other counters keep running.
    pub(crate) fn load(self, image: &Image) -> Result<()> {
        image.counters().try_for_each(|counter| self.write(Register::Control(counter), 0))?;
        image.iter().try_for_each(|(register, value)| match register {
            Register::Global => self.write(register, value | self.global_bits_of_others(image)?),
            _ => self.write(register, value),
        })
    }

    /// Writes `saved` back, except to counters that perf has taken since.
    pub(crate) fn restore(self, saved: &Image) -> Result<()> {
        let taken = self.used_by_others(saved)?;
        let mut image = saved.clone();
        image.retain(|register| match register {
            Register::Control(counter) | Register::Count(counter) => !taken.contains(&counter),
            // Which counter an extra register serves depends on the model, so it is left alone if perf has
            // any.
            Register::Extra(_) => !saved.counters().any(|counter| taken.contains(&counter)),
            Register::Global => true,
        });
        self.load(&image)?;
        self.clear_overflows(&image)
    }

    /// Clears the overflow flags of our counters. perf's next interrupt would otherwise find a flag that none
    /// of its events has set.
    fn clear_overflows(self, image: &Image) -> Result<()> {
        let flags = image.counters().fold(0, |flags, counter| flags | global_bit(counter));
        let Some(msr) = self.layout.overflow_reset().filter(|_| flags != 0) else { return Ok(()) };
        self.machine.write_msr(self.cpu, msr.0, flags).map_err(|cause| {
            Error::io(format_args!("clear the overflow flags ({msr}) of CPU {}", self.cpu), cause)
        })
    }

    /// Reads the controls of the counters that are enabled.
    pub(crate) fn running(self) -> Result<Vec<Control>> {
        let read = |counter| Ok(Control { counter, bits: self.read(Register::Control(counter))? });
        let controls = self.layout.counters().map(read).collect::<Result<Vec<_>>>()?;
        Ok(controls.into_iter().filter(|control| control.is_enabled()).collect())
    }

    /// Lists the counters that are running for someone else. `ours` has the registers that rawpmc had taken.
    pub(crate) fn used_by_others(self, ours: &Image) -> Result<Vec<Counter>> {
        let is_theirs = |it: &Control| it.interrupts() || ours.get(Register::Control(it.counter)).is_none();
        Ok(self.running()?.into_iter().filter(is_theirs).map(|control| control.counter).collect())
    }

    /// Compares the registers with `image`. It is no difference if perf has enabled further counters in the
    /// global control.
    pub(crate) fn differences(self, image: &Image) -> Result<Vec<Difference>> {
        let mut differences = Vec::new();
        for (register, expected) in image.settled() {
            let found = self.read(register)?;
            let relevant = if register == Register::Global { found & expected } else { found };
            if relevant != expected {
                let (name, msr) = (self.layout.name(register), self.layout.address(register));
                differences.push(Difference { register, name, msr, expected, found });
            }
        }
        Ok(differences)
    }

    /// Checks that the counters of `image` advance, and then writes `image` and reads it back.
    pub(crate) fn program(self, image: &Image) -> Result<()> {
        // perf zeroes the counters that it has used at the next switch of address space. That must happen
        // before they are ours.
        self.machine.switch_address_space(self.cpu)?;
        self.prove(&image.for_proof(self.layout))?;
        self.load_and_verify(image)
    }

    fn load_and_verify(self, image: &Image) -> Result<()> {
        self.load(image)?;
        self.differences(image)?.first().map_or(Ok(()), |difference| {
            Err(Error::unavailable(format!("CPU {} did not keep what was written: {difference}", self.cpu))
                .with_cure("stop other tools that use the counters; in a virtual machine, other events"))
        })
    }

    fn prove(self, proof: &Image) -> Result<()> {
        let counts = || proof.counters().map(|c| self.read(Register::Count(c))).collect::<Result<Vec<_>>>();
        self.load_and_verify(proof)?;
        let before = counts()?;
        self.machine.spin(self.cpu, PROOF_INSTRUCTIONS)?;
        for ((counter, before), after) in proof.counters().zip(before).zip(counts()?) {
            // Other tasks add to a count, so there is no upper bound. The loop's cycles are not known, so any
            // advance will do for them.
            let counts_instructions = matches!(counter, Counter::General(_) | Counter::Fixed(0));
            let least = if counts_instructions { PROOF_INSTRUCTIONS } else { 1 };
            if before < PRELOAD || after < before + least {
                return Err(Error::unavailable(format!(
                    "{counter} of CPU {} does not count: loaded with {PRELOAD}, it went from {before} to \
                     {after} over a loop of at least {PROOF_INSTRUCTIONS} instructions",
                    self.cpu
                ))
                .with_cure(
                    "fewer events, or bare metal: a hypervisor may show counters that it does not run",
                ));
            }
        }
        Ok(())
    }

    fn global_bits_of_others(self, image: &Image) -> Result<u64> {
        let bits = |counter| global_bit(counter) | if counter == SLOTS { METRICS } else { 0 };
        let theirs = self.used_by_others(image)?.into_iter().fold(0, |all, counter| all | bits(counter));
        Ok(self.read(Register::Global)? & theirs)
    }

    fn read_whole(self, register: Register) -> Result<u64> {
        let msr = self.layout.address(register);
        self.machine.read_msr(self.cpu, msr.0).map_err(|cause| {
            Error::io(format_args!("read {} ({msr}) of CPU {}", self.layout.name(register), self.cpu), cause)
                .with_cure(
                    "other events if the processor or hypervisor lacks this register; else `rawpmc doctor`",
                )
        })
    }

    fn write(self, register: Register, value: u64) -> Result<()> {
        let others = !register.mask();
        let value = if others == 0 { value } else { self.read_whole(register)? & others | value };
        let needs_alias = |_: &Msr| i32::try_from(value).is_err() && self.has_full_width_writes();
        let alias = self.layout.full_width_alias(register).filter(needs_alias);
        let msr = alias.unwrap_or(self.layout.address(register));
        self.machine.write_msr(self.cpu, msr.0, value).map_err(|cause| {
            let name = self.layout.name(register);
            Error::io(format_args!("write {value:#x} to {name} ({msr}) of CPU {}", self.cpu), cause)
                .with_cure(
                    "other events if the processor or hypervisor lacks these bits; else `rawpmc doctor`",
                )
        })
    }

    fn has_full_width_writes(self) -> bool {
        self.machine
            .read_msr(self.cpu, IA32_PERF_CAPABILITIES)
            .is_ok_and(|bits| bits & FULL_WIDTH_WRITES != 0)
    }
}
