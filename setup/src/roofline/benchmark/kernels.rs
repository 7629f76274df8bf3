//! The assembly kernels, behind safe calls. Only those that this processor can execute are handed out.

#![allow(unsafe_code)]

use std::arch::{asm, is_x86_feature_detected};

use crate::roofline::roof::{Level, Precision, Width};

pub(super) const LINE: usize = 64;
/// The length of a stream's arrays is a multiple of this.
pub(super) const BLOCK: usize = 8 * LINE;

/// A slot for each of sixteen vector registers.
#[repr(align(64))]
struct Registers([u8; 16 * LINE]);

impl Registers {
    /// No sum or product of twos is subnormal, which would be slow.
    fn twos(precision: Precision) -> Self {
        let two = match precision {
            Precision::Double => &2_f64.to_ne_bytes()[..],
            Precision::Single => &2_f32.to_ne_bytes()[..],
        };
        Self(std::array::from_fn(|at| two[at % two.len()]))
    }
}

/// A kernel of `arithmetic.s`.
pub(super) struct Arithmetic {
    pub(super) name: &'static str,
    pub(super) precision: Precision,
    pub(super) width: Width,
    /// Of one iteration.
    flops: usize,
    registers: Registers,
    body: unsafe fn(&mut Registers, usize),
}

impl Arithmetic {
    pub(super) fn supported() -> Vec<Self> {
        let mut all = Vec::from_iter([Self::of_width::<0>(), Self::of_width::<128>()]);
        all.extend(is_x86_feature_detected!("avx").then(Self::of_width::<256>));
        all.extend(is_x86_feature_detected!("avx512f").then(Self::of_width::<512>));
        all.into_iter().flatten().collect()
    }

    /// `BITS` is 0 for scalars.
    fn of_width<const BITS: usize>() -> Vec<Self> {
        Self::mixes::<BITS, true>().into_iter().chain(Self::mixes::<BITS, false>()).collect()
    }

    /// Zen and the latest Intel cores have adders beside their FMA units, and peak only when both are busy.
    fn mixes<const BITS: usize, const IS_DOUBLE: bool>() -> Vec<Self> {
        let mut all = vec![Self::new::<BITS, IS_DOUBLE, false, 2>("multiply + add")];
        if is_x86_feature_detected!("fma") {
            all.push(Self::new::<BITS, IS_DOUBLE, true, 16>("FMA"));
            all.push(Self::new::<BITS, IS_DOUBLE, true, 3>("2 FMA + add"));
            all.push(Self::new::<BITS, IS_DOUBLE, true, 2>("FMA + add"));
        }
        all
    }

    fn new<const BITS: usize, const IS_DOUBLE: bool, const FUSED: bool, const ADD_EVERY: usize>(
        name: &'static str,
    ) -> Self {
        let (precision, bits) = if IS_DOUBLE { (Precision::Double, 64) } else { (Precision::Single, 32) };
        let width = if BITS == 0 { Width::Scalar } else { Width::Vector(BITS) };
        let (adds, lanes) = (chains(FUSED) / ADD_EVERY, (BITS / bits).max(1));
        let flops = lanes * (adds + (chains(FUSED) - adds) * if FUSED { 2 } else { 1 });
        let body = arithmetic::<BITS, IS_DOUBLE, FUSED, ADD_EVERY>;
        Self { name, precision, width, flops, registers: Registers::twos(precision), body }
    }

    /// Gives the number of floating-point operations that it did.
    pub(super) fn run(&self, iterations: usize) -> usize {
        self.run_on(&mut Registers(self.registers.0), iterations)
    }

    fn run_on(&self, registers: &mut Registers, iterations: usize) -> usize {
        assert!(iterations > 0);
        // SAFETY: `supported` has checked that the processor has its instructions.
        unsafe { (self.body)(registers, iterations) };
        iterations * self.flops
    }
}

/// A core with one adder and one multiplier needs as many chains of one kind as of the other.
const fn chains(is_fused: bool) -> usize {
    if is_fused { 15 } else { 14 }
}

/// # Safety
///
/// The processor has vectors of `BITS` bits, and FMA if `FUSED`.
unsafe fn arithmetic<const BITS: usize, const IS_DOUBLE: bool, const FUSED: bool, const ADD_EVERY: usize>(
    registers: &mut Registers,
    iterations: usize,
) {
    // SAFETY: it touches only `registers`, which is aligned, and registers that a call may change.
    unsafe {
        asm!(
            include_str!("arithmetic.s"),
            bits = const BITS,
            is_double = const IS_DOUBLE as u8,
            is_vex = const (FUSED || BITS > 128) as u8,
            fused = const FUSED as u8,
            add_every = const ADD_EVERY,
            chains = const chains(FUSED),
            in("rdi") registers,
            in("rsi") iterations,
            clobber_abi("sysv64"),
            options(nostack),
        );
    }
}

/// A kernel of `stream.s`.
pub(super) struct Stream {
    pub(super) name: String,
    pub(super) arrays: usize,
    pub(super) stores: bool,
    /// How many bytes it loads and stores for each byte of one array.
    accesses: usize,
    /// The innermost level for which that is the traffic.
    pub(super) innermost: Level,
    body: unsafe fn(*mut u8, usize, usize, usize),
}

/// Where the arrays of a stream lie in a buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Arrays {
    pub(super) start: usize,
    pub(super) length: usize,
    /// The distance from one array to the next.
    pub(super) stride: usize,
}

impl Stream {
    pub(super) fn supported() -> Vec<Self> {
        let mut all = Self::patterns::<16, LINE>();
        all.extend(if is_x86_feature_detected!("avx") {
            Self::patterns::<32, 32>()
        } else {
            Self::patterns::<16, 16>()
        });
        if is_x86_feature_detected!("avx512f") {
            all.extend(Self::patterns::<64, 64>());
        }
        all
    }

    /// Each accesses `BYTES` bytes in every `STEP`. Which of them is fastest depends on the core and the level.
    fn patterns<const BYTES: usize, const STEP: usize>() -> Vec<Self> {
        let mut all = vec![
            Self::new::<BYTES, STEP, 0b0001, false, false>("load"),
            Self::new::<BYTES, STEP, 0b0011, false, false>("2 loads"),
            Self::new::<BYTES, STEP, 0b1111, false, false>("4 loads"),
            Self::new::<BYTES, STEP, 0b0000, true, false>("store"),
            Self::new::<BYTES, STEP, 0b0001, true, false>("update"),
            Self::new::<BYTES, STEP, 0b0010, true, false>("copy"),
            Self::new::<BYTES, STEP, 0b0011, true, false>("load + update"),
            Self::new::<BYTES, STEP, 0b0110, true, false>("triad"),
        ];
        if BYTES == STEP {
            all.push(Self::new::<BYTES, STEP, 0b0000, true, true>("non-temporal store"));
            all.push(Self::new::<BYTES, STEP, 0b0010, true, true>("non-temporal copy"));
            all.push(Self::new::<BYTES, STEP, 0b0110, true, true>("non-temporal triad"));
        }
        all
    }

    fn new<
        const BYTES: usize,
        const STEP: usize,
        const LOADS: u8,
        const STORES: bool,
        const BYPASSES: bool,
    >(
        pattern: &str,
    ) -> Self {
        // Beyond L1 a whole line moves, however little of it is accessed.
        let (width, innermost) = match BYTES < STEP {
            true => ("once a line".into(), Level::Cache(2)),
            false => {
                (Width::Vector(8 * BYTES).to_string(), if BYPASSES { Level::Dram } else { Level::Cache(1) })
            }
        };
        Self {
            name: format!("{pattern}, {width}"),
            arrays: (LOADS | 1).ilog2() as usize + 1,
            stores: STORES,
            accesses: LOADS.count_ones() as usize + usize::from(STORES),
            innermost,
            body: stream::<BYTES, STEP, LOADS, STORES, BYPASSES>,
        }
    }

    /// Passes over `arrays` of `buffer`, and gives the number of bytes that it loaded and stored.
    pub(super) fn run(&self, buffer: &mut [u8], arrays: Arrays, passes: usize) -> usize {
        let Arrays { start, length, stride } = arrays;
        let first = buffer[start..][..(self.arrays - 1) * stride + length].as_mut_ptr();
        assert!(first.addr().is_multiple_of(LINE) && stride.is_multiple_of(LINE));
        assert!(length.is_multiple_of(BLOCK) && length > 0 && passes > 0);
        // SAFETY: the lines above check the arrays, and `supported` has checked the instructions.
        unsafe { (self.body)(first, length, stride, passes) };
        passes * length * self.accesses
    }
}

/// # Safety
///
/// The processor has vectors of `BYTES` bytes, and the arguments are as `stream.s` asks. All arrays are
/// aligned to a line, and the caller has them to itself.
unsafe fn stream<
    const BYTES: usize,
    const STEP: usize,
    const LOADS: u8,
    const STORES: bool,
    const BYPASSES: bool,
>(
    first: *mut u8,
    length: usize,
    stride: usize,
    passes: usize,
) {
    // SAFETY: it touches only the arrays, and registers that a call may change. It fences its non-temporal stores.
    unsafe {
        asm!(
            include_str!("stream.s"),
            bytes = const BYTES,
            step = const STEP,
            loads = const LOADS,
            stores = const STORES as u8,
            bypasses = const BYPASSES as u8,
            in("rdi") first,
            in("rsi") first.add(length),
            in("rdx") stride,
            in("rcx") passes,
            clobber_abi("sysv64"),
            options(nostack),
        );
    }
}

#[cfg(test)]
mod tests {
    use memmap2::MmapMut;

    use super::*;

    /// From twos, an addition or a multiplication makes 4 and an FMA makes 6. So each operation adds 2.
    #[test]
    fn each_kernel_does_the_operations_that_it_claims() {
        for kernel in Arithmetic::supported() {
            let mut registers = Registers::twos(kernel.precision);
            let claimed = kernel.run_on(&mut registers, 1);
            let lanes: Vec<f64> = match kernel.precision {
                Precision::Double => {
                    registers.0.as_chunks().0.iter().map(|&it| f64::from_ne_bytes(it)).collect()
                }
                Precision::Single => {
                    registers.0.as_chunks().0.iter().map(|&it| f32::from_ne_bytes(it).into()).collect()
                }
            };
            let done: f64 = lanes.iter().map(|lane| (lane - 2.0) / 2.0).sum();
            assert_eq!(done, claimed as f64, "{} {:?} {}", kernel.name, kernel.precision, kernel.width);
        }
    }

    #[test]
    fn a_stream_stores_to_each_line_of_its_first_array_and_nowhere_else() {
        for kernel in Stream::supported() {
            let mut buffer = MmapMut::map_anon(16 * BLOCK).unwrap();
            let bytes =
                kernel.run(&mut buffer, Arrays { start: BLOCK, length: 2 * BLOCK, stride: 3 * BLOCK }, 5);
            let changed = Vec::from_iter((0..buffer.len()).step_by(LINE).filter(|&at| buffer[at] != 0));
            let (loads, stores) =
                match kernel.name.trim_start_matches("non-temporal ").split(',').next().unwrap() {
                    "load" => (1, 0),
                    "2 loads" => (2, 0),
                    "4 loads" => (4, 0),
                    "store" => (0, 1),
                    "update" | "copy" => (1, 1),
                    _ => (2, 1),
                };
            let first_array = Vec::from_iter((BLOCK..BLOCK + stores * 2 * BLOCK).step_by(LINE));
            assert_eq!((changed, bytes), (first_array, 5 * 2 * BLOCK * (loads + stores)), "{}", kernel.name);
        }
    }
}
