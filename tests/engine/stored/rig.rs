use paceline::store::table::{Call, MemoryTable, Reply};
use paceline::store::{
    Action, MemberPlan, Operation, Rule, SharedDefinition, SharedLimit, StoreKey, StoreReply,
};
use paceline::{Engine, LimiterId, Nanos, StoreError};

pub const SECOND: Nanos = 1_000_000_000;
pub const MINUTE: Nanos = 60 * SECOND;
pub const DAY: Nanos = 1440 * MINUTE;
pub const WINDOW: Rule = Rule::FixedWindow { from_first_hit: false };

/// A limit by user.
pub fn limit(rule: Rule, limit: u64, per: Nanos) -> SharedLimit {
    let per = (!matches!(rule, Rule::Concurrency { .. })).then_some(per);
    let [id, name, unit] = Default::default();
    SharedLimit { id, name, unit, by: Some("user".into()), ..SharedLimit::new(rule, limit, per) }
}

pub fn bucket(permits: u64, per: Nanos, burst: u64) -> SharedLimit {
    limit(Rule::TokenBucket { burst, initial: None }, permits, per)
}

pub fn slots(permits: u64, expire_after: Nanos) -> SharedLimit {
    limit(Rule::Concurrency { expire_after }, permits, 0)
}

pub fn named(name: &str, limit: SharedLimit) -> SharedLimit {
    SharedLimit { name: name.into(), ..limit }
}

/// One of each policy. The first six hold nothing.
pub fn every_policy(permits: u64, per: Nanos) -> [SharedLimit; 8] {
    [
        Rule::TokenBucket { burst: permits, initial: None },
        WINDOW,
        Rule::FixedWindow { from_first_hit: true },
        Rule::SlidingLog,
        Rule::simple(paceline::Kind::SlidingCounter),
        Rule::SegmentedWindow { segments: 5 },
        Rule::ReleaseLog { expire_after: per },
        Rule::Concurrency { expire_after: per },
    ]
    .map(|rule| limit(rule, permits, per))
}

pub fn in_memory(limit: &SharedLimit) -> (Engine, LimiterId) {
    let (mut engine, (kind, options)) = (Engine::new(), limit.policy());
    let limiter = engine.create(kind, options).unwrap();
    (engine, limiter)
}

/// One name and one key. Rows are swept as soon as they can be.
#[derive(Default)]
pub struct Store {
    pub table: MemoryTable,
    pub now: Nanos,
}

impl Store {
    pub fn call(
        &mut self,
        limits: &[SharedLimit],
        action: Action,
        key: Option<&str>,
    ) -> Result<StoreReply, StoreError> {
        self.call_with(limits, action, key, vec![])
    }

    pub fn call_with(
        &mut self,
        limits: &[SharedLimit],
        action: Action,
        key: Option<&str>,
        plans: Vec<Option<MemberPlan>>,
    ) -> Result<StoreReply, StoreError> {
        let definition = SharedDefinition { name: "api".into(), limits: limits.into() };
        let keys = key.map_or(vec![], |key| vec![Some(StoreKey::new(key, false)); limits.len()]);
        self.table.sweep(self.now);
        match self.table.run(Call::limiter(&definition, Operation { action, keys, plans }), self.now)? {
            Reply::Limiter(reply) => Ok(reply),
            other => panic!("{other:?}"),
        }
    }

    pub fn act(&mut self, limits: &[SharedLimit], action: Action) -> StoreReply {
        self.call(limits, action, Some("u1")).unwrap()
    }

    pub fn decide(&mut self, limits: &[SharedLimit], cost: u64, within: Nanos) -> StoreReply {
        self.act(limits, Action::Decide { costs: vec![Some(cost); limits.len()], within, blocks: false })
    }

    pub fn take(&mut self, limits: &[SharedLimit], cost: u64) -> Option<String> {
        self.decide(limits, cost, 0).grant
    }

    pub fn refund(&mut self, limits: &[SharedLimit], grant: &str, cost: u64) {
        self.act(limits, Action::Refund { grant: grant.into(), charged: vec![Some(cost); limits.len()] });
    }

    pub fn release(&mut self, limits: &[SharedLimit], grant: &str) {
        self.act(limits, Action::Release { grant: grant.into(), charged: vec![Some(1); limits.len()] });
    }

    pub fn renew(&mut self, limits: &[SharedLimit], grant: &str) -> bool {
        let action = Action::Renew { grant: grant.into(), charged: vec![Some(1); limits.len()] };
        self.act(limits, action).grant.is_some()
    }

    pub fn remaining(&mut self, limits: &[SharedLimit]) -> Vec<u64> {
        self.act(limits, Action::Statistics).readings.iter().map(|it| it.unwrap().remaining).collect()
    }
}

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 24) % bound
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize].clone()
    }
}
