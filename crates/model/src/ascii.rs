//! Two functions of the standard library, kept out of line: each inlined copy is half a kilobyte.

/// Whether two names differ in letter case at most.
#[inline(never)]
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.eq_ignore_ascii_case(b)
}

/// `digits` may have a sign, and blanks around it.
pub fn parse_integer<T: TryFrom<i64>>(digits: &str, radix: u32) -> Option<T> {
    #[inline(never)]
    fn widest(digits: &str, radix: u32) -> Option<i64> {
        let digits = digits.trim();
        // Or `-0` would pass for an unsigned number.
        i64::from_str_radix(digits, radix).ok().filter(|&number| number != 0 || !digits.starts_with('-'))
    }
    widest(digits, radix)?.try_into().ok()
}
