//! The result model, and its forms for people and programs.

mod model;

pub use model::*;
