//! Limiters as JSON.

mod describing;
mod histories;
mod random;
mod reading;
mod rig;
mod schema;
mod updating;
mod waiters;
