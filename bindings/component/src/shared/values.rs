//! Values, between their WIT form and the core's.

use paceline::{
    Answer, Circuit, Cost, ErrorKind, Key, Member, MemberKind, Need, Plan, Reading, Reason, Reply, Request,
    Statistics, Step,
};

use super::plans;
use crate::wit::{reports, steps, types as wit};

pub type Result<T> = std::result::Result<T, wit::Error>;

pub fn error(kind: wit::ErrorKind, message: impl Into<String>) -> wit::Error {
    wit::Error { kind, message: message.into(), need: None, zones: Vec::new(), path: None }
}

impl From<paceline::Error> for wit::Error {
    #[cold]
    fn from(from: paceline::Error) -> Self {
        let kind = match (from.kind(), from.need()) {
            (_, Some(Need::Key { .. })) => wit::ErrorKind::NeedsKey,
            (_, Some(Need::Partition { .. })) => wit::ErrorKind::NeedsPartition,
            _ if from.zone_need().is_some() => wit::ErrorKind::NeedsZone,
            (ErrorKind::InvalidOption, _) => wit::ErrorKind::InvalidOption,
            (ErrorKind::InvalidSnapshot, _) => wit::ErrorKind::InvalidSnapshot,
            (ErrorKind::Closed, _) => wit::ErrorKind::Closed,
            (ErrorKind::OutOfMemory, _) => wit::ErrorKind::OutOfMemory,
            _ => wit::ErrorKind::InvalidRequest,
        };
        let need = from.need().map(|need| match need {
            Need::Key { table } => wit::Need { table: table.to_bits(), key: String::new() },
            Need::Partition { table, key } => wit::Need { table: table.to_bits(), key: key.clone() },
        });
        let zone = from.zone_need().map(|it| wit::ZoneNeed {
            name: it.name.clone(),
            since: it.from,
            until: it.until,
        });
        Self {
            need,
            zones: zone.into_iter().collect(),
            path: from.option().map(String::from),
            ..error(kind, from.message())
        }
    }
}

impl wit::Cost {
    pub fn lend<T>(&self, act: impl FnOnce(Cost) -> T) -> T {
        let units: Vec<_>;
        act(match self {
            Self::Permits(permits) => Cost::Permits(*permits),
            Self::Units(costs) => {
                units = costs.iter().map(|(unit, permits)| (unit.as_str(), *permits)).collect();
                Cost::Units(&units)
            }
        })
    }
}

impl wit::Key {
    pub fn lend<T>(&self, act: impl FnOnce(Key) -> paceline::Result<T>) -> Result<T> {
        let named: Vec<_>;
        Ok(act(match self {
            Self::None => Key::None,
            Self::One(key) => Key::One(key),
            Self::Named(keys) => {
                named = lend_pairs(keys);
                Key::Named(&named)
            }
        })?)
    }
}

impl wit::Request {
    pub fn lend<T>(&self, act: impl FnOnce(&Request) -> paceline::Result<T>) -> Result<T> {
        self.lend_under(self.checked_plan()?.as_ref(), act)
    }

    #[inline]
    pub fn checked_plan(&self) -> Result<Option<Plan>> {
        self.plan.as_deref().map(plans::cached).transpose()
    }

    /// `plan` is its own, checked already.
    pub fn lend_under<T>(
        &self,
        plan: Option<&Plan>,
        act: impl FnOnce(&Request) -> paceline::Result<T>,
    ) -> Result<T> {
        self.cost.lend(|cost| {
            self.key.lend(|key| {
                let mut request = Request::new().priority(self.priority);
                (request.cost, request.key, request.timeout) = (cost, key, self.timeout);
                request.plan = plan;
                act(&request)
            })
        })
    }
}

pub fn lend_pairs(pairs: &[(String, String)]) -> Vec<(&str, &str)> {
    pairs.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
}

macro_rules! reasons {
    ($($name:ident)*) => {
        impl From<Reason> for wit::Reason {
            #[inline]
            fn from(reason: Reason) -> Self {
                match reason {
                    $(Reason::$name => Self::$name,)*
                    _ => Self::Limited,
                }
            }
        }

        impl From<wit::Reason> for Reason {
            fn from(reason: wit::Reason) -> Self {
                match reason {
                    $(wit::Reason::$name => Self::$name,)*
                }
            }
        }

        const _: () = assert!([$(Reason::$name),*].len() == Reason::ALL.len(), "the WIT lacks a reason");
    };
}
reasons!(Impossible CircuitOpen KeysFull QueueFull Evicted Timeout Paused Limited StoreError Aborted Closed);

impl From<Reading> for wit::Reading {
    #[inline]
    fn from(Reading { limit, remaining, reset, used, .. }: Reading) -> Self {
        Self { limit, remaining, reset, used: Some(used) }
    }
}

pub fn figures(answer: &Answer) -> wit::Figures {
    wit::Figures {
        readings: answer.readings.iter().map(|&reading| reading.into()).collect(),
        decisive: answer.decisive as u32,
        waited: answer.waited,
        lag: answer.lag,
        would_deny: answer.would_deny(),
    }
}

impl From<Statistics> for wit::Counts {
    fn from(statistics: Statistics) -> Self {
        let Statistics { available, queued, succeeded, failed, waiting, running, keys, evicted, .. } =
            statistics;
        Self { available, queued, succeeded, failed, waiting, running, keys, evicted }
    }
}

impl From<Member> for reports::Member {
    fn from(Member { id, kind, name, by, unit, limit, period, holds, is_enforced, .. }: Member) -> Self {
        let kind = match kind {
            MemberKind::Partitioned => reports::MemberKind::Partitioned,
            MemberKind::Outside => reports::MemberKind::Outside,
            _ => reports::MemberKind::BuiltIn,
        };
        Self { id: id.to_bits(), kind, name, by, unit, limit, period, holds, enforced: is_enforced }
    }
}

impl From<Circuit> for reports::CircuitState {
    fn from(circuit: Circuit) -> Self {
        match circuit {
            Circuit::Closed => Self::Closed,
            Circuit::HalfOpen => Self::HalfOpen,
            Circuit::Open => Self::Open,
        }
    }
}

impl From<Step> for steps::Step {
    fn from(step: Step) -> Self {
        match step {
            Step::Ask(member) => Self::Ask(member.to_bits()),
            Step::CancelAsk => Self::CancelAsk,
            Step::HandBack => Self::HandBack,
            Step::Wait => Self::Wait,
            Step::Done => Self::Done,
        }
    }
}

impl From<steps::Reply> for Reply {
    fn from(steps::Reply { reason, retry_after, reading }: steps::Reply) -> Self {
        let reply = reason.map_or(Self::granted(), |reason| Self::refused(reason.into(), retry_after));
        reading.map_or(reply, |it| {
            let mut reading = Reading::new(it.limit, it.remaining, it.reset);
            reading.used = it.used.unwrap_or(reading.used);
            reply.with_reading(reading)
        })
    }
}
