//! Loading each table once. One request is resolved, split and placed in separate steps, and by many threads.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use super::table::Table;
use super::user::UserText;
use crate::error::Result;
use crate::processor::Processor;

/// Enough for the three kinds of core of a hybrid, and for the software events.
const MOST_KEPT: usize = 4;

/// The latest tables, each with the users' files that went into it.
static KEPT: Mutex<Vec<(Vec<UserText>, Arc<Table>)>> = Mutex::new(Vec::new());

impl Table {
    /// As [`load`](Self::load), but it gives an earlier table if the processor and the files' text are the same.
    pub(crate) fn shared(processor: Option<&Processor>, tables: &[PathBuf]) -> Result<Arc<Self>> {
        let (processor, texts) = (processor.cloned().unwrap_or_default(), UserText::all(tables)?);
        // Nobody waits for the lock, since in a forked child its holder may not exist.
        if let Ok(kept) = KEPT.try_lock()
            && let Some((_, table)) = kept.iter().find(|(own, it)| it.processor == processor && *own == texts)
        {
            return Ok(Arc::clone(table));
        }
        let table = Arc::new(Self::of_texts(processor, &texts)?);
        if let Ok(mut kept) = KEPT.try_lock() {
            kept.insert(0, (texts, Arc::clone(&table)));
            kept.truncate(MOST_KEPT);
        }
        Ok(table)
    }
}
