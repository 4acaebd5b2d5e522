//! The store over a table of rows. The tests of `paceline/sqlite` compare long histories with the engine's.

mod control;
mod definitions;
mod overrides;
mod records;
mod rig;
mod turns;
