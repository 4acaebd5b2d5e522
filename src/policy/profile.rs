//! What the engine knows of a policy.

use crate::answer::Reason;
use crate::calendar::Period;
use crate::error::{Result, error};
use crate::plan::MemberPlan;
use crate::units::Nanos;

/// What a policy is, apart from any key's state.
#[derive(Clone, Copy)]
pub(crate) struct Profile {
    /// Names the rule and the layout of its saved state. It is part of the snapshot format.
    pub rule: &'static str,
    /// The figure reported as the limit.
    pub limit: u64,
    /// The largest cost that can ever be admitted.
    pub capacity: u64,
    pub period: Option<Nanos>,
    /// Whether a grant holds something until it is released.
    pub holds: bool,
    /// Whether each key's limit is its `level`, which moves with outcomes.
    pub adapts: bool,
    /// The reason given when it is not ready.
    pub refusal: Reason,
    /// How long a fresh key is kept, where dropping it at once would only churn the table.
    pub linger: Nanos,
}

impl Profile {
    pub(super) fn new(rule: &'static str, limit: u64, period: Option<Nanos>) -> Self {
        Self {
            rule,
            limit,
            capacity: limit,
            period,
            holds: false,
            adapts: false,
            refusal: Reason::Limited,
            linger: 0,
        }
    }

    /// Whether it has a use for each of a plan's numbers.
    pub fn fits(&self, plan: &MemberPlan) -> bool {
        self.unfit_number(plan).is_none()
    }

    /// Names a number of a plan that it has no use for. `own` is the period where the plan has none.
    pub fn check_plan(&self, plan: &MemberPlan, own: Option<Period>) -> Result<()> {
        match self.unfit_number(plan) {
            Some((name, needs)) => {
                let rule = self.rule;
                Err(error!(
                    InvalidRequest,
                    "\"{name}\" needs {needs}, and this member has the rule \"{rule}\""
                )
                .naming(&[name]))
            }
            None => plan.per.or(own).map_or(Ok(()), |per| plan.check_calendar(per)),
        }
    }

    fn unfit_number(&self, plan: &MemberPlan) -> Option<(&'static str, &'static str)> {
        const CALENDAR: &str = "a fixed window that is not from the first hit";
        let has_calendar = self.rule == "fixed-window";
        let unfit = [
            (plan.burst.is_some() && self.rule != "token-bucket", "burst", "a bucket"),
            (plan.per.is_some() && self.period.is_none(), "per", "a rate limit"),
            (
                plan.per.is_some_and(|per| per.months > 0) && !has_calendar,
                "per",
                "a fixed window that is not from the first hit to be in months",
            ),
            (plan.zone.is_some() && !has_calendar, "timeZone", CALENDAR),
            (plan.start_day.is_some() && !has_calendar, "startDay", CALENDAR),
        ];
        unfit.into_iter().find(|&(is_unfit, ..)| is_unfit).map(|(_, name, needs)| (name, needs))
    }
}
