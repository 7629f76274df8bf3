//! Reads lines of `TABLE EVENT`, and prints for each its selector and second register in hex, or why it is refused.
//! `events/check-spellings` holds that against other tools.

use std::collections::HashMap;
use std::error::Error;
use std::io;

use rawpmc_model::Ring;
use rawpmc_model::events::{Table, processor_named};

fn main() -> Result<(), Box<dyn Error>> {
    let mut tables = HashMap::new();
    for line in io::stdin().lines() {
        let line = line?;
        let (name, event) = line.split_once(' ').ok_or("a line is a table and an event")?;
        if !tables.contains_key(name) {
            tables.insert(name.to_owned(), Table::load(Some(&processor_named(name, &[])?), &[])?);
        }
        match tables[name].resolve(event, Ring::User).map(|resolved| resolved.event.encoding()) {
            Ok(Some(encoding)) => println!("{:x} {:x}", encoding.config, encoding.extra.unwrap_or(0)),
            Ok(None) => println!("refused: it takes no counter"),
            Err(error) => println!("refused: {}", error.reason().cause),
        }
    }
    Ok(())
}
