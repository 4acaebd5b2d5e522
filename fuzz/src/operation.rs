//! Every operation on a store.

use arbitrary::Arbitrary;
use paceline::store::{Action, Ban, Operation, SharedDefinition, StoreCorrection, StoreKey};

use crate::{Count, Span, Tier};

#[derive(Arbitrary, Debug)]
pub struct Act {
    verb: Verb,
    cost: Count,
    /// A member, and its plan.
    plan: Option<(u8, Tier)>,
}

/// A grant is named by how many grants ago it was made. A flag says that the whole name is meant.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Verb {
    Decide { within: Option<Span>, blocks: bool },
    Peek,
    Statistics,
    Settle(u8, Count),
    Refund(u8),
    Release(u8),
    Renew(u8),
    Adjust(i8),
    Correct(Option<Count>, Option<Span>, Option<(Count, Span)>, Option<(Span, Span)>, bool),
    Override(Option<Span>),
    Pause(Span, bool),
    Resume(bool),
    Reset(bool),
    ResetMember(u8),
    Keys,
    Overrides,
}

impl Act {
    pub fn has_plan(&self) -> bool {
        self.plan.is_some() && matches!(self.verb, Verb::Decide { .. } | Verb::Peek | Verb::Override(_))
    }

    /// The definition must have a limit.
    pub fn operation(&self, definition: &SharedDefinition, key: &StoreKey, grants: &[String]) -> Operation {
        let count = definition.limits.len();
        let each = |cost: Count| vec![Some(cost.get()); count];
        let grant = |ago: u8| grants.iter().rev().nth(ago.into()).map_or("1".into(), String::clone);
        let charged = each(self.cost);
        let action = match self.verb {
            Verb::Decide { within, blocks } => {
                Action::Decide { costs: charged, within: within.map_or(0, Span::get), blocks }
            }
            Verb::Peek => Action::Peek { costs: charged },
            Verb::Statistics => Action::Statistics,
            Verb::Settle(ago, real) => Action::Settle { grant: grant(ago), charged, real: each(real) },
            Verb::Refund(ago) => Action::Refund { grant: grant(ago), charged },
            Verb::Release(ago) => Action::Release { grant: grant(ago), charged },
            Verb::Renew(ago) => Action::Renew { grant: grant(ago), charged },
            Verb::Adjust(delta) => Action::Adjust { delta: delta.into() },
            Verb::Correct(remaining, hold, ration, ban, lifts) => {
                let correction = StoreCorrection {
                    remaining: remaining.map(Count::get),
                    hold: hold.map(Span::get),
                    ration: ration.map(|(permits, span)| (permits.get(), span.get())),
                    ban: ban.map(|(lasts, every)| Ban { lasts: lasts.get(), probe_every: every.get() }),
                    lifts,
                };
                Action::Sync { pause: 0, pauses_keys: true, corrections: vec![Some(correction); count] }
            }
            Verb::Override(duration) => Action::Override { duration: duration.map(Span::get) },
            Verb::Pause(duration, _) => Action::Pause { duration: duration.get() },
            Verb::Resume(_) => Action::Resume,
            Verb::Reset(_) => Action::Reset,
            Verb::ResetMember(at) => Action::ResetMember { at: usize::from(at) % count },
            Verb::Keys => Action::Keys,
            Verb::Overrides => Action::Overrides,
        };
        let keys = match self.verb {
            Verb::Pause(_, true) | Verb::Resume(true) | Verb::Reset(true) => Vec::new(),
            Verb::ResetMember(_) | Verb::Keys | Verb::Overrides => Vec::new(),
            _ => vec![Some(key.clone()); count],
        };
        let mut operation = Operation::new(action, keys);
        if let Some((member, tier)) = self.plan.filter(|_| self.has_plan()) {
            operation.plans = vec![None; count];
            operation.plans[usize::from(member) % count] = Some(tier.numbers());
        }
        operation
    }
}
