//! Limiters as JSON.

mod reading;
