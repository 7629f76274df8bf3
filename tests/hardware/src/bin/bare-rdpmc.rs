//! Executes `rdpmc` with nobody's leave, and so dies unless the kernel allows that to every process.

fn main() {
    hardware_tests::rdpmc(0);
}
