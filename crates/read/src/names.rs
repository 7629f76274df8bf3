//! The one rule by which a getter, a gate or a formula finds an event or a metric.

/// The item that `wanted` stands for, where `names` gives an item's name and its label.
///
/// An item answers to its name, to what its term `name=` says, and to its label, in any letter case.
/// Where several answer, that order decides, and the exact spelling of a name comes first.
pub fn find_named<'a, T>(
    items: impl IntoIterator<Item = T>,
    wanted: &str,
    names: impl Fn(&T) -> (&'a str, &'a str),
) -> Option<T> {
    let ranked = items.into_iter().filter_map(|item| Some((rank(names(&item), wanted)?, item)));
    ranked.min_by_key(|&(rank, _)| rank).map(|(_, item)| item)
}

fn rank((name, label): (&str, &str), wanted: &str) -> Option<u8> {
    let is_it = |other| is_same(other, wanted.as_bytes());
    match () {
        () if name == wanted => Some(0),
        () if is_it(name.as_bytes()) => Some(1),
        () if given_name(name).is_some_and(is_it) => Some(2),
        () => is_it(label.as_bytes()).then_some(3),
    }
}

/// Gives the value of the `name=` term, such as `busy` for `cpu/task-clock,name=busy/`.
fn given_name(name: &str) -> Option<&[u8]> {
    let terms = name.as_bytes().split(|&byte| byte == b'/').nth(1)?.rsplit(|&byte| byte == b',');
    let mut pairs =
        terms.filter_map(|term| term.split_at_checked(term.iter().position(|&byte| byte == b'=')?));
    pairs.find(|(key, _)| is_same(key.trim_ascii(), b"name")).map(|(_, given)| given[1..].trim_ascii())
}

#[inline(never)]
fn is_same(name: &[u8], wanted: &[u8]) -> bool {
    !name.is_empty() && name.eq_ignore_ascii_case(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_comes_before_a_given_name_and_that_before_a_label() {
        let events = [
            ("r003c", "busy"),
            ("cpu/page-faults, name = Busy/", "Busy (user)"),
            ("cycles", "Core Cycles"),
            ("cycles:h", ""),
            ("cycles:H", ""),
        ];
        let find = |wanted| find_named(events, wanted, |event| *event).map(|event| event.0);
        assert_eq!(find("busy"), Some(events[1].0));
        assert_eq!([find("CYCLES"), find("core cycles")], [Some("cycles"); 2]);
        assert_eq!(find("cycles:H"), Some("cycles:H"));
        assert_eq!([find(""), find("page-faults")], [None; 2]);
    }
}
