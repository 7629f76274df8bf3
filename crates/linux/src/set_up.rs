//! Which CPUs of this machine `rawpmc setup` has programmed.

use std::{fs, io};

use rawpmc_model::record::{BOOT_ID, DIRECTORY, Record, cpu_of_record, record_path};
use rawpmc_model::{CpuList, Error, Result};

use crate::sysfs;

/// The CPUs that have a record.
pub fn set_up_cpus() -> CpuList {
    let entries = fs::read_dir(DIRECTORY).into_iter().flatten().flatten();
    entries.filter_map(|entry| cpu_of_record(&entry.path())).collect()
}

/// Reads the record of `cpu`, if it is set up in this boot.
pub fn load_record(cpu: usize) -> Result<Option<Record>> {
    let path = record_path(cpu);
    let bytes = match fs::read(&path) {
        Ok(bytes) => bytes,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(Error::io(format_args!("read {}", path.display()), cause)),
    };
    let record = Record::from_bytes(&bytes)
        .map_err(|error| error.with_cure(format_args!("sudo rawpmc setup -c {cpu}")))?;
    let boot_id: String =
        sysfs::read(BOOT_ID).ok_or_else(|| Error::unavailable(format_args!("{BOOT_ID} cannot be read")))?;
    Ok((boot_id == record.boot_id).then_some(record))
}
