//! Two counts in one register, for `regions::fast`.
//!
//! It uses SSE2 only: every x86-64 processor has that, and unlike wider vectors it does not change
//! the frequency of the core that is being measured.

use std::arch::asm;
use std::arch::x86_64::{
    __m128d, __m128i, _mm_add_epi64, _mm_castpd_si128, _mm_castsi128_pd, _mm_extract_epi16, _mm_max_pd,
    _mm_min_pd, _mm_or_si128, _mm_srli_epi64, _mm_sub_epi64, _mm_sub_pd,
};
use std::mem::transmute;
use std::sync::atomic::AtomicU64;

/// Two lanes of 64 bits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pair(__m128i);

macro_rules! sse2 {
    ($operation:expr) => {
        // SAFETY: SSE2 is part of x86-64, and any 128 bits are a valid value of each type used.
        unsafe { $operation }
    };
}

impl Pair {
    pub const ZERO: Self = Self::new([0; 2]);

    #[inline(always)]
    pub const fn new(lanes: [u64; 2]) -> Self {
        Self(sse2!(transmute::<[u64; 2], __m128i>(lanes)))
    }

    #[inline(always)]
    pub fn lanes(self) -> [u64; 2] {
        sse2!(transmute::<__m128i, [u64; 2]>(self.0))
    }

    /// Does two relaxed loads in one instruction.
    #[inline(always)]
    pub fn load(from: &[AtomicU64; 2]) -> Self {
        let pair;
        // SAFETY: it reads only `from`, and the processor does not tear an aligned word.
        unsafe {
            asm!("movdqu {}, [{}]", out(xmm_reg) pair, in(reg) from, options(nostack, readonly, preserves_flags));
        }
        Self(pair)
    }

    /// Does four [`load`](Self::load)s from one base register.
    #[inline(always)]
    pub fn load_four(from: &[[AtomicU64; 2]; 4]) -> [Self; 4] {
        let (a, b, c, d);
        // SAFETY: as in `load`.
        unsafe {
            asm!(
                "movdqu {0}, [{4}]", "movdqu {1}, [{4} + 16]", "movdqu {2}, [{4} + 32]", "movdqu {3}, [{4} + 48]",
                out(xmm_reg) a, out(xmm_reg) b, out(xmm_reg) c, out(xmm_reg) d, in(reg) from,
                options(nostack, readonly, preserves_flags),
            );
        }
        [Self(a), Self(b), Self(c), Self(d)]
    }

    /// Does two relaxed stores in one instruction.
    #[inline(always)]
    pub fn store(self, to: &[AtomicU64; 2]) {
        // SAFETY: it writes only `to`, and the processor does not tear an aligned word.
        unsafe { asm!("movdqu [{}], {}", in(reg) to, in(xmm_reg) self.0, options(nostack, preserves_flags)) };
    }

    /// Stores each of two pairs at the start of its column, from one base register.
    #[inline(always)]
    pub fn store_two<const WORDS: usize>([a, b]: [Self; 2], columns: &[[AtomicU64; WORDS]; 2]) {
        const { assert!(WORDS >= 2) };
        // SAFETY: as in `store`.
        unsafe {
            asm!(
                "movdqu [{0}], {1}", "movdqu [{0} + {3}], {2}",
                in(reg) columns, in(xmm_reg) a.0, in(xmm_reg) b.0, const 8 * WORDS,
                options(nostack, preserves_flags),
            );
        }
    }

    #[inline(always)]
    pub fn wrapping_add(self, other: Self) -> Self {
        Self(sse2!(_mm_add_epi64(self.0, other.0)))
    }

    #[inline(always)]
    pub fn wrapping_sub(self, other: Self) -> Self {
        Self(sse2!(_mm_sub_epi64(self.0, other.0)))
    }

    #[inline(always)]
    pub fn or(self, other: Self) -> Self {
        Self(sse2!(_mm_or_si128(self.0, other.0)))
    }

    /// The bits that are set in either lane.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        let [low, high] = self.lanes();
        low | high
    }

    /// Sixteen bits of each lane, from bit `FROM` up.
    #[inline(always)]
    pub fn field<const FROM: i32>(self) -> [usize; 2] {
        let shifted = sse2!(_mm_srli_epi64::<FROM>(self.0));
        let (low, high) = sse2!((_mm_extract_epi16::<0>(shifted), _mm_extract_epi16::<4>(shifted)));
        [low.cast_unsigned() as usize, high.cast_unsigned() as usize]
    }

    /// The smaller in each lane, taking the lanes as the bits of an `f64`.
    #[inline(always)]
    pub fn float_min(self, other: Self) -> Self {
        Self(sse2!(_mm_castpd_si128(_mm_min_pd(self.floats(), other.floats()))))
    }

    #[inline(always)]
    pub fn float_max(self, other: Self) -> Self {
        Self(sse2!(_mm_castpd_si128(_mm_max_pd(self.floats(), other.floats()))))
    }

    #[inline(always)]
    pub fn float_sub(self, other: Self) -> Self {
        Self(sse2!(_mm_castpd_si128(_mm_sub_pd(self.floats(), other.floats()))))
    }

    #[inline(always)]
    fn floats(self) -> __m128d {
        sse2!(_mm_castsi128_pd(self.0))
    }
}
