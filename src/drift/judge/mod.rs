//! Decides whether a symptom is a change, and says what changed.
//!
//! `suspicion` says which symptoms a response could start, and a `spell` follows each. `verdict`
//! asks three questions of it: is it more than `chance`, was it the provider (`cause`), and has
//! the tool done this before (`habit`). `story` joins the symptoms of one cause into one change.

mod cause;
mod chance;
mod describe;
mod expected;
mod habit;
mod reason;
mod response;
mod spell;
mod story;
mod suspicion;
mod text;
mod verdict;

pub(crate) use expected::Expected;
pub(crate) use habit::Habits;
pub use reason::Level;
pub(crate) use reason::Reason;
pub(crate) use response::Response;
pub(crate) use spell::{Extent, Spell, Spells, Start, Subject};
pub(crate) use verdict::Judge;
