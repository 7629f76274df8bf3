//! Saving under kernel settings and mounts that only a machine of our own may be given.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::process::Command;

use hardware_tests::*;

macro_rules! emulated_skylake {
    () => {{
        let machine = Machine::take();
        if machine.profile().as_deref() != Some("skylake") {
            skip!("the same on every processor");
        }
        machine
    }};
}

/// Each front end, saving to `$OUT`.
const SAVERS: [&str; 3] = [
    "RAWPMC_OUTPUT=$OUT \"$WORKLOADS\" first-calls",
    "\"$RAWPMC\" run -o $OUT -- true",
    "\"$RAWPMC\" energy -o $OUT -- true",
];

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).env("RAWPMC", built("rawpmc"));
    command.env("WORKLOADS", env!("CARGO_BIN_EXE_region-workloads"));
    command
}

#[test]
#[ignore = "changes a kernel setting"]
fn root_follows_no_link_that_the_kernel_forbids() {
    const SETTING: &str = "/proc/sys/fs/protected_symlinks";
    let _machine = emulated_skylake!();
    let scratch = tempfile::tempdir().unwrap();
    let (precious, link) = (scratch.path().join("precious"), scratch.path().join("link.json"));
    fs::set_permissions(&scratch, Permissions::from_mode(0o1777)).unwrap();
    fs::write(&precious, "precious").unwrap();
    fs::set_permissions(&precious, Permissions::from_mode(0o600)).unwrap();
    symlink(&precious, &link).unwrap();
    lchown(&link, Some(NOBODY), Some(NOBODY)).unwrap();
    let before = fs::read(SETTING).unwrap();
    fs::write(SETTING, "1").unwrap();
    let outcomes: Vec<_> = ["echo > $OUT"]
        .iter()
        .chain(&SAVERS)
        .map(|script| shell(script).env("OUT", &link).outcome())
        .collect();
    fs::write(SETTING, before).unwrap();
    assert!(outcomes.iter().all(|it| it.stderr.to_lowercase().contains("permission denied")), "{outcomes:?}");
    assert_eq!(fs::read_to_string(&precious).unwrap(), "precious");
    assert_eq!(precious.metadata().unwrap().mode() & 0o777, 0o600);
}

#[test]
#[ignore = "mounts a file system"]
fn a_full_disk_leaves_the_old_file_whole_and_run_says_when_tmpdir_is_full() {
    let _machine = emulated_skylake!();
    let scratch = tempfile::tempdir().unwrap();
    let on_small_disk = |script: &str| {
        let script = format!("mount -t tmpfs -o size=64k,nr_inodes=16 none $DISK && cd $DISK && {script}");
        shell("unshare --mount sh -c \"$SCRIPT\"").env("SCRIPT", script).env("DISK", scratch.path()).outcome()
    };
    // The second link makes it a file that is rewritten in place.
    for link in ["true", "ln out.json other"] {
        let save = "RAWPMC_OUTPUT=out.json \"$WORKLOADS\" forms >/dev/null";
        let outcome = on_small_disk(&format!(
            "echo old > out.json; {link}; cat /dev/zero > full; {save}; cat out.json"
        ));
        assert!(outcome.stdout == "old\n" && outcome.stderr.contains("cannot write"), "{outcome:?}");
    }
    for (fill, words) in
        [("cat /dev/zero > full", "(region-workload)"), ("seq 16 | xargs touch", "could not write")]
    {
        let command = format!("sh -c '{fill}; \"$WORKLOADS\" first-calls' 2>&1 >/dev/null");
        let outcome = on_small_disk(&format!("TMPDIR=$DISK \"$RAWPMC\" run -v -- {command}"));
        assert!(outcome.stdout.contains("are missing") && outcome.stdout.contains(words), "{outcome:?}");
    }
}
