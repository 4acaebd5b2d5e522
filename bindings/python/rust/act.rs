//! The ways in which a lease can end.

use paceline::Outcome;
use pyo3::exceptions::PyGeneratorExit;
use pyo3::prelude::*;

use crate::errors::{Input, LimitError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Act {
    Release,
    Refund,
    Report(Outcome),
}

impl Act {
    pub fn failure(kind: Option<&Bound<PyAny>>) -> PyResult<Self> {
        let outcome = match kind {
            None => Outcome::Failure,
            Some(kind) if kind.eq("throttled")? => Outcome::Throttled,
            Some(kind) => {
                return Err(Input::Argument("a failure's kind").must_be("\"throttled\" or None", kind));
            }
        };
        Ok(Self::Report(outcome))
    }

    /// What it says of the work that it ended with `error`, which is `None` if it went well.
    pub fn after(error: &Bound<PyAny>) -> Self {
        if error.is_none() {
            Self::Report(Outcome::Success)
        } else if error.is_instance_of::<LimitError>() || error.is_instance_of::<PyGeneratorExit>() {
            // Neither another limiter's refusal nor a reader who has had enough says how healthy a service is.
            Self::Release
        } else {
            // This includes a cancellation, which is how a deadline ends a call that hangs.
            Self::Report(Outcome::Failure)
        }
    }
}
