//! From a vendor's fields to an event of a table.

use anyhow::{Context, Error, Result, bail, ensure};
use rawpmc_model::events::format::Definition;
use rawpmc_model::events::values::{CounterSet, Numbers, number};

use super::vendor::{Entry, one_line};

/// Linux writes some fixed counters as their bit in the global control register.
const FIRST_FIXED_BIT: u64 = 32;
/// The first of each run of registers whose n-th goes with an event's n-th code.
const FIRST_REGISTERS: [u64; 2] = [0x3e0, 0x1a6];

pub(super) fn definition(entry: &Entry, with_description: bool) -> Result<Definition> {
    let mut event = Definition {
        cmask: cmask(entry)?,
        edge: flag(entry, "EdgeDetect")?,
        invert: flag(entry, "Invert")?,
        any_thread: flag(entry, "AnyThread")?,
        equal: flag(entry, "Equal")?,
        deprecated: flag(entry, "Deprecated")?,
        errata: entry.field("Errata")?.filter(|errata| !matches!(*errata, "0" | "null")).map(one_line),
        description: entry.description()?.filter(|_| with_description),
        fixed: fixed_counter(entry)?,
        ..Definition::default()
    };
    if event.fixed.is_none() {
        add_codes(entry, &mut event)?;
        event.counters = counters(entry, "Counter")?;
        event.counters_smt_off = counters(entry, "CounterHTOff")?;
        event.alone = flag(entry, "TakenAlone")?;
    }
    event.check().map_err(Error::msg)?;
    Ok(event)
}

fn flag(entry: &Entry, key: &str) -> Result<bool> {
    match entry.field(key)?.map(|text| (number(text), text)) {
        None | Some((Some(0), _)) => Ok(false),
        Some((Some(1), _)) => Ok(true),
        Some((_, text)) => bail!("{key} is `{text}`, not 0 or 1"),
    }
}

fn cmask(entry: &Entry) -> Result<u8> {
    let text = entry.field("CounterMask")?.unwrap_or("0");
    let cmask = number(text).and_then(|cmask| cmask.try_into().ok());
    cmask.with_context(|| format!("CounterMask is `{text}`, not a number up to 255"))
}

/// The numbers in a field. One of several digits must begin with `0x`, or its base would be a guess.
fn hex_list(entry: &Entry, key: &str) -> Result<Vec<u64>> {
    let is_hex = |text: &&str| text.len() == 1 || text.starts_with("0x") || text.starts_with("0X");
    let hex = |text: &str| {
        let value = Some(text.trim()).filter(is_hex).and_then(number);
        value.with_context(|| format!("{key} has `{text}`, not a hex number such as 0x24"))
    };
    entry.field(key)?.into_iter().flat_map(|list| list.split(',')).map(hex).collect()
}

fn hex(entry: &Entry, key: &str) -> Result<u64> {
    let values = hex_list(entry, key)?;
    ensure!(values.len() <= 1, "{key} has more than one value");
    Ok(values.first().copied().unwrap_or(0))
}

fn counters(entry: &Entry, key: &str) -> Result<Option<CounterSet>> {
    entry.field(key)?.map(str::parse).transpose().map_err(|cause| Error::msg(format!("{key}: {cause}")))
}

/// The index of the event's fixed counter, if it has one.
///
/// Older files number the counters from 1 and newer ones from 0, so the stated number is ambiguous. The
/// unit mask is the index plus one, except in some older files, where it is 0.
fn fixed_counter(entry: &Entry) -> Result<Option<u8>> {
    let counter = entry.field("Counter")?.unwrap_or_default().to_ascii_lowercase();
    let stated = match counter.strip_prefix("fixed counter") {
        Some(index) => number(index).with_context(|| format!("Counter is `{counter}`"))?,
        None => match number(&counter).and_then(|bit| bit.checked_sub(FIRST_FIXED_BIT)) {
            Some(index) => index + 1,
            None => return Ok(None),
        },
    };
    let from_one = Some(hex(entry, "UMask")?).filter(|&umask| umask != 0).unwrap_or(stated);
    Ok(Some(from_one.saturating_sub(1).try_into().context("its fixed counter does not exist")?))
}

fn add_codes(entry: &Entry, event: &mut Definition) -> Result<()> {
    let restriction = entry.field("ProgrammingRestriction")?.unwrap_or_default();
    ensure!(!restriction.contains("Counter"), "a table cannot express the restriction {restriction}");
    let mut registers = hex_list(entry, "MSRIndex")?;
    registers.retain(|&msr| msr != 0);
    let (codes, umasks) = (hex_list(entry, "EventCode")?, hex_list(entry, "UMask")?);
    ensure!(!codes.is_empty(), "it has neither an EventCode nor a fixed counter");
    // Later versions of Linux keep UMASK2 in the high byte of UMask.
    let umask2 =
        umasks.first().map_or(0, |umask| umask >> 8) | hex(entry, "UMaskExt")? | hex(entry, "UMask2")?;
    event.umask2 = umask2.try_into().context("its second unit mask has more than 8 bits")?;
    event.event = paired(codes, &registers)?;
    event.umask = paired(umasks.iter().map(|umask| umask & 0xff).collect(), &registers)?;
    let value = hex(entry, "MSRValue")?;
    ensure!(value == 0 || !registers.is_empty(), "it has an MSRValue and no MSRIndex");
    event.msr_value = Numbers(registers.first().map(|_| value).into_iter().collect());
    event.msr = Numbers(registers);
    Ok(())
}

/// Of alternative codes, keeps those that go with `registers`; with no register, the first.
fn paired(codes: Vec<u64>, registers: &[u64]) -> Result<Numbers> {
    if codes.len() <= 1 || codes.len() == registers.len() {
        return Ok(Numbers(codes));
    }
    if registers.is_empty() {
        return Ok(Numbers(vec![codes[0]]));
    }
    let code_for = |&msr: &u64| {
        let position = FIRST_REGISTERS.iter().find_map(|&first| msr.checked_sub(first))?;
        codes.get(usize::try_from(position).ok()?).copied()
    };
    let codes: Option<_> = registers.iter().map(code_for).collect();
    codes.map(Numbers).context("its codes do not pair up with its MSRIndex")
}
