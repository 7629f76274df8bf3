//! The forms of a [`Roofline`](super::placement::Roofline). The text and the page share `chart` and `words`.

mod chart;
mod data;
mod page;
mod text;
mod words;
