//! Plans, and a host that knows their zones.

use std::sync::Arc;

use arbitrary::Arbitrary;
use paceline::store::{MemberPlan, Period, Zone};
use paceline::{Engine, Plan, Result};

use crate::{Count, Span};

const OFFSET: i32 = 3_600;
const MEAN_MONTH: u64 = 2_629_746_000_000_000;

/// Makes a call as a host does. Every name with a slash is a zone.
pub fn zoned<T>(engine: &mut Engine, call: impl FnMut(&mut Engine) -> Result<T>) -> Result<T> {
    engine.with_zones(&mut |name, _| name.contains('/').then_some(OFFSET), call)
}

/// The numbers of one member.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Tier {
    Limit(Count),
    Rate(Count, Span),
    Monthly { limit: Count, start_day: u8, has_zone: bool },
}

impl Tier {
    pub fn plan(self) -> Plan {
        Plan::new(&self.numbers().options()).unwrap()
    }

    pub fn numbers(self) -> MemberPlan {
        let (Self::Limit(limit) | Self::Rate(limit, _) | Self::Monthly { limit, .. }) = self;
        let plan = MemberPlan { limit: Some(limit.get()), ..MemberPlan::NONE };
        match self {
            Self::Limit(_) => plan,
            Self::Rate(_, per) => MemberPlan { per: Some(Period { length: per.get(), months: 0 }), ..plan },
            Self::Monthly { start_day, has_zone, .. } => {
                let zone = || Zone { name: "A/B".into(), offsets: vec![(0, OFFSET)], known: 0..1 << 39 };
                MemberPlan {
                    per: Some(Period { length: MEAN_MONTH, months: 1 }),
                    start_day: Some(start_day % 31 + 1),
                    zone: has_zone.then(|| Arc::new(zone())),
                    ..plan
                }
            }
        }
    }
}
