//! `rawpmc_rows`: a table with a row for each block of a benchmark.

use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rawpmc::ffi::bench;
use rawpmc::{Rows, Target};

use crate::boundary::{
    Failure, In, Out, Result, Status, Stream, Text, answer, array, cannot_print, required, status_of,
};
use crate::options::COptions;

/// `rawpmc_parameter`.
#[repr(C)]
pub struct Parameter {
    name: Text,
    value: Text,
}

pub struct Table {
    rows: Rows<'static>,
    is_in_block: bool,
}

fn lock(table: In<'_, Mutex<Table>>) -> Result<MutexGuard<'_, Table>> {
    Ok(required(table, "handle")?.lock().unwrap_or_else(PoisonError::into_inner))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_rows_open_with(
    table: Out<'_, Option<Box<Mutex<Table>>>>,
    options: *const COptions,
    options_size: usize,
    stream: Stream,
) -> Status {
    answer(table, None, || {
        // SAFETY: the header's promise.
        let (options, target) = unsafe { COptions::read(options, options_size) }?.resolve()?;
        let rows = bench::open_rows(options, target.unwrap_or(Target::ThreadAndChildren.into()))?;
        Ok(Some(Box::new(Mutex::new(Table { rows: rows.to(stream.writer()?), is_in_block: false }))))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_rows_close(table: Option<Box<Mutex<Table>>>) {
    status_of(|| {
        drop(table);
        Ok(())
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn rawpmc_rows_start(table: In<'_, Mutex<Table>>) -> Status {
    status_of(|| {
        let mut table = lock(table)?;
        table.is_in_block = true;
        bench::start_block(&mut table.rows);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rawpmc_rows_end(
    table: In<'_, Mutex<Table>>,
    scale: u64,
    parameters: *const Parameter,
    count: usize,
) -> Status {
    status_of(|| {
        let mut table = lock(table)?;
        if !mem::take(&mut table.is_in_block) {
            return Err(Failure::invalid("no block has begun\n  try: rawpmc_rows_start"));
        }
        bench::stop_block(&mut table.rows);
        let text = |text: &Text| Result::Ok(String::from_utf8_lossy(text.bytes("parameter")?).into_owned());
        // SAFETY: the header's promise.
        let parameters = unsafe { array(parameters, count) }.iter();
        let cells = parameters.map(|it| Ok((text(&it.name)?, text(&it.value)?))).collect::<Result<_>>()?;
        bench::print_block(&mut table.rows, scale, cells).map_err(cannot_print)
    })
}
