//! A program that only prints.

fn main() {
    println!("{}", std::process::id());
}
