//! Python objects that are made at first use, and kept.
//!
//! PyO3's own cell lets go of the GIL while it is being filled. A fork at that moment leaves the child waiting for ever
//! on a thread that it does not have. Here a value is made first, and then stored without letting go.

use std::sync::OnceLock;

use pyo3::PyTypeCheck;
use pyo3::prelude::*;

pub struct Cached<T>(OnceLock<Py<T>>);

impl<T> Cached<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub fn get<'py>(&self, py: Python<'py>) -> Option<&Bound<'py, T>> {
        self.0.get().map(|kept| kept.bind(py))
    }

    /// Two threads may both call `make`. One result is kept.
    #[inline]
    pub fn get_or_make<'py, E>(
        &self,
        py: Python<'py>,
        make: impl FnOnce() -> Result<Bound<'py, T>, E>,
    ) -> Result<&Bound<'py, T>, E> {
        if let Some(kept) = self.get(py) {
            return Ok(kept);
        }
        let made = make()?.unbind();
        Ok(self.0.get_or_init(|| made).bind(py))
    }
}

impl<T: PyTypeCheck> Cached<T> {
    #[inline]
    pub fn import<'py>(&self, py: Python<'py>, module: &str, name: &str) -> PyResult<&Bound<'py, T>> {
        self.get_or_make(py, || Ok(py.import(module)?.getattr(name)?.cast_into()?))
    }
}

/// An interned string, as PyO3's macro of this name gives.
macro_rules! intern {
    ($py:expr, $text:expr) => {{
        static TEXT: $crate::cached::Cached<pyo3::types::PyString> = $crate::cached::Cached::new();
        let Ok(text) = TEXT.get_or_make($py, || {
            Ok::<_, std::convert::Infallible>(pyo3::types::PyString::intern($py, $text))
        });
        text
    }};
}
pub(crate) use intern;
