//! The package's exceptions, which `_errors.py` defines.

use std::collections::HashSet;

use paceline::ErrorKind;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;

pyo3::import_exception!(paceline._errors, InputError);
pyo3::import_exception!(paceline._errors, ClosedError);
pyo3::import_exception!(paceline._errors, LimitError);

/// What a value was given as.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// The option of this name.
    Option(&'a str),
    /// An argument of a call, in words.
    Argument(&'a str),
    /// The number of a plan that has this path.
    InPlan(&'a str),
}

impl<'a> Input<'a> {
    pub fn new(name: &'a str, is_option: bool) -> Self {
        if is_option { Self::Option(name) } else { Self::Argument(name) }
    }

    /// How a message starts.
    pub fn subject(self) -> String {
        match self {
            Self::Option(name) => format!("\"{name}\""),
            Self::Argument(words) => words.into(),
            Self::InPlan(path) => format!("in the plan, \"{path}\""),
        }
    }

    /// Raises what one of the core's parsers has said of the value.
    #[cold]
    pub fn raise(self, error: &paceline::Error) -> PyErr {
        let message = error.message().to_owned();
        match self {
            Self::Option(name) => {
                InputError::new_err((ErrorKind::InvalidOption.as_str(), message, name.to_owned()))
            }
            Self::Argument(_) | Self::InPlan(_) => bad_request(message),
        }
    }

    #[cold]
    pub fn must_be(self, accepted: &str, given: &Bound<PyAny>) -> PyErr {
        let (function, name) = match self {
            Self::Option(name) => ("bad_option", name.into()),
            Self::Argument(_) | Self::InPlan(_) => ("bad_argument", self.subject()),
        };
        let module = given.py().import("paceline._errors");
        let error = module.and_then(|module| module.call_method1(function, (name, accepted, given)));
        error.map_or_else(|failure| failure, PyErr::from_value)
    }
}

#[cold]
pub fn bad_request(message: impl Into<String>) -> PyErr {
    InputError::new_err((ErrorKind::InvalidRequest.as_str(), message.into()))
}

#[cold]
pub fn raise(error: paceline::Error) -> PyErr {
    raise_spelled(error, snake_case)
}

/// A path in a definition is left as the file has it.
#[cold]
pub fn raise_in_definition(error: paceline::Error) -> PyErr {
    raise_spelled(error, str::to_owned)
}

fn raise_spelled(error: paceline::Error, spell: fn(&str) -> String) -> PyErr {
    match error.kind() {
        ErrorKind::Closed => ClosedError::new_err(()),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(error.message().to_owned()),
        kind => {
            // The core gives the names that the message has, so that each can be spelled as Python does.
            let (mut message, mut rest) = (String::new(), error.message());
            for option in error.named_options() {
                if let Some((before, after)) = rest.split_once(option) {
                    message.extend([before, &spell(option)]);
                    rest = after;
                }
            }
            InputError::new_err((kind.as_str(), message + rest, error.option().map(spell)))
        }
    }
}

pub fn snake_case(name: &str) -> String {
    let mut spelled = String::new();
    let mut is_in_word = false;
    for letter in name.chars() {
        if is_in_word && letter.is_ascii_uppercase() {
            spelled.extend(['_', letter.to_ascii_lowercase()]);
        } else {
            spelled.push(letter);
        }
        is_in_word = letter.is_ascii_lowercase() || letter.is_ascii_digit();
    }
    spelled
}

/// The errors of steps that must all be taken. As with nested `finally` blocks, the last is raised, and has
/// the earlier ones among its contexts.
#[derive(Default)]
pub struct Errors(Option<PyErr>);

impl Errors {
    #[inline]
    pub fn note<T>(&mut self, py: Python, result: PyResult<T>) -> Option<T> {
        result.map_err(|error| self.push(py, error)).ok()
    }

    #[cold]
    fn push(&mut self, py: Python, error: PyErr) {
        let Some(earlier) = self.0.take() else { return self.0 = Some(error) };
        let mut seen = HashSet::new();
        let mut is_new = |error: &PyErr| seen.insert(error.value(py).as_ptr());
        let contexts =
            |error: &PyErr| std::iter::successors(Some(error.clone_ref(py)), |link| link.context(py));
        contexts(&earlier).take_while(&mut is_new).for_each(drop);
        // Each may have contexts already, and the two may end in the same ones.
        self.0 = Some(match contexts(&error).take_while(is_new).last() {
            Some(last) => {
                last.set_context(py, Some(earlier));
                error
            }
            None => earlier,
        });
    }

    #[inline]
    pub fn finish(self) -> PyResult<()> {
        self.0.map_or(Ok(()), Err)
    }
}

/// Runs the work of a `Drop`, which may come while an exception unwinds the stack, and has no caller to raise to.
pub fn finalize(work: impl FnOnce(Python) -> PyResult<()>) {
    Python::try_attach(|py| {
        let unwinding = PyErr::take(py);
        if let Err(error) = work(py) {
            error.write_unraisable(py, None);
        }
        if let Some(error) = unwinding {
            error.restore(py);
        }
    });
}
