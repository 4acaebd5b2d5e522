//! Numbers that differ from one request or key to the next.

mod member_plan;
mod numbers;

use alloc::{format, string::String, sync::Arc, vec::Vec};

pub use member_plan::MemberPlan;
pub(crate) use member_plan::NUMBERS;
pub(crate) use numbers::Numbers;

use crate::error::{Error, Quoted, Result, error};
use crate::options::Options;
use crate::parse::{name_hash, same_name};

/// So that a byte can say which of them, if any, a limit goes by.
const MAX_MEMBERS: usize = 254;

/// Numbers for some members of a limiter, by name. It is cheap to clone, and fits any engine.
///
/// A member's name gives its limit. `NAME.limit`, `.per`, `.burst`, `.timeZone` and `.startDay` give each number, and a
/// limiter with one member takes those without the name.
///
/// ```
/// use paceline::{Options, Plan, Request};
///
/// let paid = Plan::new(&Options::new().with("rate", 100).with("monthly.limit", 50_000).with("monthly.startDay", 31))?;
/// let request = Request::new().key("c42").plan(&paid);
/// # Ok::<(), paceline::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan(Arc<Parts>);

#[derive(Debug, Default, PartialEq, Eq)]
struct Parts {
    entries: Vec<Entry>,
    /// Its meaning for a limiter with one member, if every name is that of a number.
    bare: Option<MemberPlan>,
}

/// Which part of a request's plan a limit goes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PlanPart(u8);

impl PlanPart {
    pub const NONE: Self = Self(u8::MAX);
    pub const BARE: Self = Self(u8::MAX - 1);

    pub fn entry(at: usize) -> Self {
        Self(at as u8)
    }

    #[inline]
    pub fn of(self, plan: Option<&Plan>) -> &MemberPlan {
        let part = plan.and_then(|plan| match self {
            Self::BARE => plan.bare(),
            Self(at) => plan.entries().get(usize::from(at)).map(|entry| &entry.plan),
        });
        part.unwrap_or(const { &MemberPlan::NONE })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub name: String,
    pub hash: u64,
    pub plan: MemberPlan,
}

impl Plan {
    /// Checks the numbers. Their members are looked for when it is used.
    pub fn new(options: &Options) -> Result<Self> {
        let is_bare = options.iter().next().is_some() && options.iter().all(|(name, _)| is_number(name));
        let bare = is_bare.then(|| MemberPlan::read(options).map_err(|error| in_plan("", &error)));
        // A member can be named "limit" or "burst", so both meanings are kept.
        let parts = match (read_entries(options), bare) {
            (Ok(entries), bare) => Parts { entries, bare: bare.and_then(Result::ok) },
            (Err(_), Some(bare)) => Parts { entries: Vec::new(), bare: Some(bare?) },
            (Err(error), None) => return Err(error),
        };
        Ok(Self(Arc::new(parts)))
    }

    /// Options that give the same plan. A member that has only a limit is given by its name alone.
    pub fn options(&self) -> Options {
        let mut options = Options::new();
        for Entry { name, plan, .. } in &self.0.entries {
            let numbers = plan.options();
            for (number, value) in numbers.iter() {
                let is_alone = number == "limit" && numbers.iter().count() == 1;
                options.set(&if is_alone { name.clone() } else { format!("{name}.{number}") }, value.clone());
            }
        }
        self.bare().map_or(options, MemberPlan::options)
    }

    /// Whether both are clones of one plan, which is quicker to tell than whether they are equal.
    #[doc(hidden)]
    #[inline]
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The same for all its clones, and for no other plan while one of them lasts.
    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Each member's name and numbers, for a host that passes them on typed. Bare numbers have an empty name.
    #[doc(hidden)]
    #[inline]
    pub fn members(&self) -> impl Iterator<Item = (&str, &MemberPlan)> {
        let named = if self.bare().is_some() { &[] } else { self.entries() };
        self.bare().map(|plan| ("", plan)).into_iter().chain(named.iter().map(|it| (&*it.name, &it.plan)))
    }

    /// The plan of members with these names. One with no name is its limiter's only member.
    pub(crate) fn of(members: Vec<(Option<String>, MemberPlan)>) -> Self {
        let mut parts = Parts::default();
        for (name, plan) in members {
            match name {
                Some(name) => parts.entries.push(Entry { hash: name_hash(&name), name, plan }),
                None => parts.bare = Some(plan),
            }
        }
        Self(Arc::new(parts))
    }

    #[inline(always)]
    pub(crate) fn entries(&self) -> &[Entry] {
        &self.0.entries
    }

    #[inline(always)]
    pub(crate) fn bare(&self) -> Option<&MemberPlan> {
        self.0.bare.as_ref()
    }
}

fn read_entries(options: &Options) -> Result<Vec<Entry>> {
    let mut members: Vec<(&str, Options)> = Vec::new();
    for (path, value) in options.iter() {
        // A name can have a dot too, so what follows one is taken for a number's name only if it cannot be part of it.
        let is_limit = value.number(path).is_ok_and(|number| number.is_some());
        let split = path.rsplit_once('.').filter(|(_, last)| is_number(last) || !is_limit);
        let (name, number) = split.unwrap_or((path, "limit"));
        let at = members.iter().position(|(known, _)| same_name(known, name)).unwrap_or(members.len());
        if at == MAX_MEMBERS {
            return Err(error!(InvalidRequest, "a plan may name {MAX_MEMBERS} members"));
        } else if at == members.len() {
            members.push((name, Options::new()));
        }
        if members[at].1.get(number).is_some() {
            return Err(in_plan(name, &error!(InvalidRequest, "{} is given twice", Quoted(number))));
        }
        members[at].1.set(number, value.clone());
    }
    let read = |(name, options): (&str, Options)| {
        let plan = MemberPlan::read(&options).map_err(|error| in_plan(name, &error))?;
        Ok(Entry { name: name.trim_ascii().into(), hash: name_hash(name), plan })
    };
    members.into_iter().map(read).collect()
}

fn is_number(name: &str) -> bool {
    NUMBERS.iter().any(|number| same_name(number, name))
}

/// An error about a member's numbers, as one about the request that has them.
pub(crate) fn in_plan(member: &str, error: &Error) -> Error {
    let names: Vec<&str> = error.named_options().iter().map(String::as_str).collect();
    match member {
        "" => error!(InvalidRequest, "in the plan: {error}"),
        _ => error!(InvalidRequest, "in the plan for {}: {error}", Quoted(member)),
    }
    .naming(&names)
}
