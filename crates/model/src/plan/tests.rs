//! The solver against a search that tries everything.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::solver::{FreeCounters, solve};
use crate::event::Counter;
use crate::events::{Alternative, Needs};

const GENERAL: u8 = 5;

/// The hardware's rules, stated directly.
fn is_allowed(events: &[Needs], free: &FreeCounters, placed: &[(Counter, Alternative)]) -> bool {
    let has = |mask: u32, index: u8| mask >> index & 1 == 1;
    events.iter().zip(placed).enumerate().all(|(position, (needs, &(counter, choice)))| {
        let others =
            || placed.iter().enumerate().filter(move |&(other, _)| other != position).map(|(_, it)| it);
        let is_unused = |counter| others().all(|&(other, _)| other != counter);
        let keeps_its_value =
            |(msr, value)| others().filter_map(|it| it.1.extra).all(|it| it.0 != msr || it.1 == value);
        let suits = match counter {
            Counter::Fixed(index) => needs.fixed == Some(index) && has(free.fixed, index),
            Counter::General(index) => {
                let has_partner =
                    index % 2 == 0 && has(free.general, index + 1) && is_unused(Counter::General(index + 1));
                has(needs.general & free.general, index)
                    && (!needs.merged || has_partner)
                    && (!needs.leaks || !has(free.sibling, index))
                    && (!needs.alone || others().all(|(other, _)| matches!(other, Counter::Fixed(_))))
            }
        };
        suits
            && is_unused(counter)
            && needs.choices.contains(&choice)
            && choice.extra.is_none_or(keeps_its_value)
    })
}

fn brute_force(events: &[Needs], free: &FreeCounters, placed: &mut Vec<(Counter, Alternative)>) -> bool {
    let Some(needs) = events.get(placed.len()) else { return is_allowed(events, free, placed) };
    let counters = (0..GENERAL).map(Counter::General).chain(needs.fixed.map(Counter::Fixed));
    counters.flat_map(|counter| needs.choices.iter().map(move |&choice| (counter, choice))).any(|place| {
        if placed.iter().any(|taken| taken.0 == place.0) {
            return false;
        }
        placed.push(place);
        let found = brute_force(events, free, placed);
        placed.pop();
        found
    })
}

fn any_needs() -> impl Strategy<Value = Needs> {
    let registers =
        prop::sample::select(vec![&[][..], &[], &[], &[0x1a6, 0x1a7], &[0x1a6], &[0x1a7], &[0x3f7]]);
    let general = prop_oneof![Just(0b11111), 0..32_u32];
    let flags = (prop::bool::weighted(0.05), prop::bool::weighted(0.15), prop::bool::weighted(0.15));
    (prop::option::weighted(0.3, 0..3_u8), general, registers, 0..3_u64, flags).prop_map(
        |(fixed, general, registers, value, (alone, merged, leaks))| {
            let choice = |&msr: &u32| Alternative { config: msr.into(), extra: Some((msr, value)) };
            let mut choices: Vec<_> = registers.iter().map(choice).collect();
            if choices.is_empty() {
                choices.push(Alternative { config: 1, extra: None });
            }
            Needs { fixed, general, choices, alone, merged, leaks }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_solver_finds_an_assignment_exactly_when_brute_force_does(
        events in prop::collection::vec(any_needs(), 0..7),
        general in prop_oneof![Just(0b11111), 0..32_u32],
        fixed in 0..8_u32,
        sibling in 0..32_u32,
    ) {
        let free = FreeCounters { general, fixed, sibling };
        let solution = solve(&events, &free);
        prop_assert_eq!(solution.is_some(), brute_force(&events, &free, &mut Vec::new()));
        prop_assert!(solution.is_none_or(|placed| placed.len() == events.len() && is_allowed(&events, &free, &placed)));
    }
}
