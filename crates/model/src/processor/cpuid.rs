//! Decoding CPUID. Field positions are those of Intel's SDM vol. 2A and AMD's APM vol. 3.

use super::{CoreKind, Identity, KernelView, Pmu, PmuDirectory, Processor, Vendor, hybrid};

/// EAX, EBX, ECX and EDX.
pub type Leaf = [u32; 4];

const EAX: usize = 0;
const EBX: usize = 1;
const ECX: usize = 2;
const EDX: usize = 3;

const EXTENDED: u32 = 0x8000_0000;

/// The CPUID leaves of one logical CPU.
#[derive(Clone, Copy)]
pub struct Cpuid<'a> {
    execute: &'a dyn Fn(u32, u32) -> Leaf,
    last_basic: u32,
    last_extended: u32,
}

impl Cpuid<'static> {
    /// The real instruction. Each leaf is read on whichever CPU the thread is on at that moment.
    pub fn here() -> Self {
        Self::new(&|leaf, subleaf| {
            let answer = x86::cpuid::native_cpuid::cpuid_count(leaf, subleaf);
            [answer.eax, answer.ebx, answer.ecx, answer.edx]
        })
    }
}

impl<'a> Cpuid<'a> {
    /// `execute` takes a leaf and a subleaf.
    pub fn new(execute: &'a dyn Fn(u32, u32) -> Leaf) -> Self {
        Self { execute, last_basic: execute(0, 0)[EAX], last_extended: execute(EXTENDED, 0)[EAX] }
    }

    /// Describes CPU number `cpu`, which must be the one that executes CPUID.
    pub fn processor(&self, cpu: usize, kernel: &KernelView) -> Processor {
        let mut identity = self.identity();
        if let Some(pmu) = kernel.pmu_of(cpu) {
            identity.pmu_name.clone_from(&pmu.name);
            // CPUID goes first: Linux 6.12 files Arrow Lake H's two kinds of Atom under one PMU.
            identity.kind = identity.kind.or(pmu.kind);
        }
        Processor { pmu: self.pmu(&identity, kernel.smt, kernel.pmu_of(cpu), true), identity }
    }

    /// The model and the kind of core, with no `pmu_name`.
    pub fn identity(&self) -> Identity {
        let [_, ebx, ecx, edx] = self.leaf(0, 0);
        let vendor = match [ebx, edx, ecx].map(u32::to_le_bytes).as_flattened() {
            b"GenuineIntel" => Vendor::Intel,
            b"AuthenticAMD" | b"HygonGenuine" => Vendor::Amd,
            _ => Vendor::Other,
        };
        let signature = self.leaf(1, 0)[EAX];
        let base_family = field(signature, 8, 4);
        let family = base_family + if base_family == 0xF { field(signature, 20, 8) } else { 0 };
        let model = field(signature, 4, 4) | if family >= 6 { field(signature, 16, 4) << 4 } else { 0 };
        let stepping = field(signature, 0, 4);
        let mut identity = Identity { vendor, family, model, stepping, kind: None, pmu_name: None };
        if vendor == Vendor::Intel && (hybrid::is_hybrid_model(&identity) || self.has_two_kinds()) {
            let native = self.leaf(0x1A, 0)[EAX];
            identity.kind = Some(hybrid::kind(&identity, field(native, 24, 8), field(native, 0, 24)));
        }
        identity
    }

    /// The processor's name for itself; empty if it has none.
    pub fn brand(&self) -> String {
        let words = (2..=4).flat_map(|part| self.leaf(EXTENDED + part, 0));
        let bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).take_while(|&byte| byte != 0).collect();
        String::from_utf8_lossy(&bytes).trim().into()
    }

    /// Whether this is a virtual machine.
    pub fn has_hypervisor(&self) -> bool {
        bit(self.leaf(1, 0)[ECX], 31)
    }

    /// The counters of a core of `identity.kind`. `is_that_kind` says that such a core executes CPUID. If it
    /// may be another, the counters are deduced from the leaves that are the same on every kind.
    pub(super) fn pmu(
        &self,
        identity: &Identity,
        smt: bool,
        directory: Option<&PmuDirectory>,
        is_that_kind: bool,
    ) -> Option<Pmu> {
        let mut pmu = match identity.vendor {
            Vendor::Intel => self.intel_pmu()?,
            // CPUID does not show the legacy counters, but the kernel has tried them.
            Vendor::Amd => self.amd_pmu().filter(|pmu| pmu.version > 0 || directory.is_some())?,
            Vendor::Other => return None,
        };
        pmu.smt = smt && matches!(identity.kind, None | Some(CoreKind::Core));
        if identity.kind.is_some() && self.has_two_kinds() {
            hybrid::add_own_counters(identity, &mut pmu);
        }
        if is_that_kind && identity.vendor == Vendor::Intel {
            self.refine_by_leaf_23(&mut pmu);
        }
        pmu.probe = directory.filter(|_| self.has_hypervisor()).and_then(|it| it.probe);
        Some(pmu)
    }

    fn intel_pmu(&self) -> Option<Pmu> {
        let [eax, missing_events, fixed_bitmap, edx] = self.leaf(0xA, 0);
        let [version, general, general_width, known_events] = eax.to_le_bytes();
        if version == 0 || general == 0 {
            return None;
        }
        let contiguous = if version >= 2 { low_bits(field(edx, 0, 5)) } else { 0 };
        let features = self.leaf(7, 0)[EDX];
        let (rtm_always_aborts, has_tsx_force_abort) = (bit(features, 11), bit(features, 13));
        Some(Pmu {
            version,
            general: low_bits(general.into()),
            fixed: contiguous | if version >= 5 { fixed_bitmap } else { 0 },
            general_width,
            fixed_width: (edx >> 5).to_le_bytes()[0],
            architectural_events: low_bits(known_events.into()) & !missing_events,
            any_thread: version >= 3 && !bit(edx, 15),
            tsx_clobbers_counter_3: has_tsx_force_abort && !rtm_always_aborts,
            ..Pmu::default()
        })
    }

    /// Leaf 0xA gives what all cores have in common, and leaf 0x23 describes the core that executes it.
    fn refine_by_leaf_23(&self, pmu: &mut Pmu) {
        if self.leaf(7, 0)[EAX] == 0 || !bit(self.leaf(7, 1)[EAX], 8) {
            return;
        }
        let [subleaves, features, ..] = self.leaf(0x23, 0);
        (pmu.umask2, pmu.equal) = (bit(features, 0), bit(features, 1));
        if bit(subleaves, 1) {
            [pmu.general, pmu.fixed, _, _] = self.leaf(0x23, 1);
        }
        if bit(subleaves, 3) {
            pmu.architectural_events = self.leaf(0x23, 3)[EAX];
        }
    }

    fn amd_pmu(&self) -> Option<Pmu> {
        let has_core_counters = bit(self.leaf(EXTENDED + 1, 0)[ECX], 23);
        let perfmon = self.leaf(EXTENDED + 0x22, 0);
        let (version, count) = match (has_core_counters, bit(perfmon[EAX], 0)) {
            (true, true) => (2, field(perfmon[EBX], 0, 4)),
            (true, false) => (1, 6),
            (false, _) => (0, 4),
        };
        (count > 0).then(|| Pmu { version, general: low_bits(count), general_width: 48, ..Pmu::default() })
    }

    pub(super) fn has_two_kinds(&self) -> bool {
        bit(self.leaf(7, 0)[EDX], 15)
    }

    /// Past its last leaf an Intel processor repeats that leaf's data, so this returns zeros there.
    fn leaf(&self, leaf: u32, subleaf: u32) -> Leaf {
        let last = if leaf >= EXTENDED { self.last_extended } else { self.last_basic };
        if leaf <= last { (self.execute)(leaf, subleaf) } else { Leaf::default() }
    }
}

fn bit(word: u32, index: u32) -> bool {
    field(word, index, 1) == 1
}

fn field(word: u32, lowest: u32, width: u32) -> u32 {
    word >> lowest & low_bits(width)
}

fn low_bits(count: u32) -> u32 {
    !u32::MAX.unbounded_shl(count)
}
