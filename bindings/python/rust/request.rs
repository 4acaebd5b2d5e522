//! The arguments of a request, read once and lent to the core as often as it takes.

use paceline::{Cost, Key, Nanos, Plan, Request};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{IntoPyDict, PyDict, PyInt, PyString, PyTuple, PyType};

use crate::cached::Cached;
use crate::errors::{Input, bad_request};
use crate::plans;
use crate::values::{self, Given};

const MAX_NAMES: usize = 1024;

type Argument<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

pub enum OwnedCost {
    Permits(u64),
    Units(Vec<(PyBackedStr, u64)>),
}

enum OwnedKey {
    None,
    One(PyBackedStr),
    Named(Vec<(PyBackedStr, PyBackedStr)>),
}

pub struct OwnedRequest {
    cost: OwnedCost,
    key: OwnedKey,
    plan: Option<Plan>,
    priority: i32,
    pub timeout: Option<Nanos>,
    /// As the caller gave it, for the caller's own functions. A mapping is copied, as the caller may change it.
    given_key: Option<Py<PyAny>>,
}

impl OwnedCost {
    #[inline]
    pub fn read(cost: &Bound<PyAny>) -> PyResult<Self> {
        let input = Input::Argument("the cost");
        if !cost.is_instance_of::<PyInt>()
            && let Some(units) = named(cost, input)?
        {
            let read = |(unit, permits): (PyBackedStr, Bound<PyAny>)| {
                let permits = values::count(&permits, Input::Argument(&format!("the cost in \"{unit}\"")))?;
                Ok((unit, permits))
            };
            return units.into_iter().map(read).collect::<PyResult<_>>().map(Self::Units);
        }
        values::count(cost, input).map(Self::Permits)
    }

    #[inline]
    pub fn lend<T>(&self, act: impl FnOnce(Cost) -> T) -> T {
        let units: Vec<_>;
        act(match self {
            Self::Permits(permits) => Cost::Permits(*permits),
            Self::Units(costs) => {
                units = costs.iter().map(|(unit, permits)| (&**unit, *permits)).collect();
                Cost::Units(&units)
            }
        })
    }
}

impl OwnedKey {
    /// Also returns the `given_key`. A name whose key is `None` is left out, unless the key `must_be_whole`.
    #[inline]
    fn read(key: &Bound<PyAny>, must_be_whole: bool) -> PyResult<(Self, Py<PyAny>)> {
        let input = Input::Argument("the key");
        if !key.is_instance_of::<PyString>()
            && !key.is_instance_of::<PyInt>()
            && let Some(keys) = named(key, input)?
        {
            let copy = keys.iter().map(|(by, key)| (by, key)).into_py_dict(key.py())?;
            let read = |(by, key): (PyBackedStr, Bound<PyAny>)| {
                let key = values::key(&key, Input::Argument(&format!("the key \"{by}\"")))?;
                Ok((by, key))
            };
            let given = keys.into_iter().filter(|(_, key)| must_be_whole || !key.is_none());
            return Ok((Self::Named(given.map(read).collect::<PyResult<_>>()?), copy.into_any().unbind()));
        }
        Ok((Self::One(values::key(key, input)?), key.clone().unbind()))
    }
}

impl OwnedRequest {
    pub const PLAIN: Self = Self {
        cost: OwnedCost::Permits(1),
        key: OwnedKey::None,
        plan: None,
        priority: 0,
        timeout: None,
        given_key: None,
    };

    /// `cost` may be a whole `Request`.
    #[inline]
    pub fn read(
        cost: Argument,
        key: Argument,
        plan: Argument,
        priority: Argument,
        timeout: Argument,
    ) -> PyResult<Self> {
        let priority = match priority {
            None => 0,
            Some(given) => {
                values::whole(given, Input::Argument("the priority"), i32::MIN.into()..=i32::MAX.into())?
                    as i32
            }
        };
        if let Some(whole) = cost.filter(|cost| cost.is_instance_of::<PyTuple>())
            && whole.is_instance(request_type(whole.py())?)?
        {
            if key.is_some() || plan.is_some() || priority != 0 || timeout.is_some() {
                return Err(bad_request("give a Request, or key, plan, priority and timeout, but not both"));
            }
            let (cost, key, priority, timeout, plan): (Bound<_>, Option<_>, _, Option<_>, Option<_>) =
                whole.extract()?;
            if cost.is_instance_of::<PyTuple>() {
                return Err(Input::Argument("a Request's cost").must_be("an int or a dict", &cost));
            }
            return Self::read(Some(&cost), key.as_ref(), plan.as_ref(), Some(&priority), timeout.as_ref());
        }
        let cost = cost.map_or(Ok(OwnedCost::Permits(1)), OwnedCost::read)?;
        let (key, given_key) = key.map(|key| OwnedKey::read(key, false)).transpose()?.unzip();
        Ok(Self {
            cost,
            key: key.unwrap_or(OwnedKey::None),
            plan: plan.map(plans::read).transpose()?,
            priority,
            timeout: timeout
                .map(|given| values::duration(given, Input::Argument("the timeout")))
                .transpose()?,
            given_key,
        })
    }

    pub fn of(request: &Bound<PyAny>) -> PyResult<Self> {
        Self::read(Some(request), None, None, None, None)
    }

    pub fn for_key(key: Argument) -> PyResult<Self> {
        Self::read(None, key, None, None, None)
    }

    /// Leaving the key out of a control call means everyone, so one that came out empty is refused.
    pub fn for_control(key: &Given) -> PyResult<Self> {
        let Some(given) = key.get() else { return Ok(Self::PLAIN) };
        let read = (!given.is_none()).then(|| OwnedKey::read(given, true)).transpose()?;
        match read.filter(|(key, _)| !matches!(key, OwnedKey::Named(keys) if keys.is_empty())) {
            Some((key, given_key)) => Ok(Self { key, given_key: Some(given_key), ..Self::PLAIN }),
            None => {
                let given = values::printed(given)?;
                Err(bad_request(format!("the key is missing: got {given}; leave it out to mean every key")))
            }
        }
    }

    #[inline]
    pub fn lend<T>(&self, act: impl FnOnce(&Request) -> T) -> T {
        self.cost.lend(|cost| {
            let named: Vec<_>;
            let mut request = Request::new().priority(self.priority);
            (request.cost, request.timeout, request.plan) = (cost, self.timeout, self.plan.as_ref());
            request.key = match &self.key {
                OwnedKey::None => Key::None,
                OwnedKey::One(key) => Key::One(key),
                OwnedKey::Named(keys) => {
                    named = keys.iter().map(|(by, key)| (&**by, &**key)).collect();
                    Key::Named(&named)
                }
            };
            act(&request)
        })
    }

    /// As an `OwnRequest`, with `timeout` for its own. The plan is for built-in members alone.
    pub fn to_python<'py>(&self, py: Python<'py>, timeout: Option<Nanos>) -> PyResult<Bound<'py, PyAny>> {
        static OWN_REQUEST: Cached<PyType> = Cached::new();
        let cost = match &self.cost {
            OwnedCost::Permits(permits) => permits.into_pyobject(py)?.into_any(),
            OwnedCost::Units(units) => {
                units.iter().map(|(unit, permits)| (unit, permits)).into_py_dict(py)?.into_any()
            }
        };
        let class = OWN_REQUEST.import(py, "paceline._request", "OwnRequest")?;
        // Each function gets a dict of its own, which it may change.
        let key = self.given_key.as_ref().map(|key| match key.bind(py).cast::<PyDict>() {
            Ok(named) => named.copy().map(Bound::into_any),
            Err(_) => Ok(key.bind(py).clone()),
        });
        class.call1((cost, key.transpose()?, self.priority, timeout.map(values::seconds)))
    }
}

fn request_type(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static REQUEST: Cached<PyType> = Cached::new();
    REQUEST.import(py, "paceline._request", "Request")
}

type Named<'py> = Vec<(PyBackedStr, Bound<'py, PyAny>)>;

fn named<'py>(value: &Bound<'py, PyAny>, input: Input) -> PyResult<Option<Named<'py>>> {
    let read = |(name, item): values::Item<'py>| match name.cast::<PyString>() {
        Ok(name) => Ok((values::text(name)?, item)),
        Err(_) => Err(input.must_be("a mapping whose names are str", value)),
    };
    values::items(value, input, MAX_NAMES)?.map(|items| items.into_iter().map(read).collect()).transpose()
}
