//! A limit kept in a row answers as one in memory does. A damaged row is refused by name, or else
//! gives a limit that keeps the contract.

#![no_main]

use arbitrary::Arbitrary;
use paceline::store::table::{Call, MemoryTable, Reply};
use paceline::store::{self, Action, Operation, SharedDefinition, SharedLimit, StoreKey, StoreReply};
use paceline::{Engine, Key, MAX_PERIOD, MAX_TIME, Request, StoreError, StoreErrorKind};
use paceline_fuzz::{Act, Count, Edit, Numbers, Rule, Span, damaged};

#[derive(Arbitrary, Debug)]
struct Input {
    rule: Rule,
    numbers: Numbers,
    before: Vec<(Option<Span>, Count, Option<Span>)>,
    /// To the key's row, and to the name's.
    edits: [Vec<Edit>; 2],
    after: Vec<(Option<Span>, Option<Numbers>, Act)>,
}

struct Store {
    table: MemoryTable,
    limit: SharedLimit,
    grants: Vec<String>,
    now: u64,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let Some(limit) = shared(input.rule, input.numbers) else { return };
    let (mut engine, (kind, options)) = (Engine::new(), limit.policy());
    let limiter = engine.create(kind, options).unwrap();
    let mut store = Store { table: MemoryTable::default(), limit, grants: Vec::new(), now: 0 };
    for (gap, cost, pause) in input.before {
        let now = store.advance(gap);
        if let Some(pause) = pause {
            store.run(Action::Pause { duration: pause.get() }).unwrap();
            engine.pause(limiter, pause.get(), Key::None, now).unwrap();
        }
        let lease = engine.attempt(limiter, &Request::new().cost(cost.get()), now).unwrap();
        let reply =
            store.run(Action::Decide { costs: vec![Some(cost.get())], within: 0, blocks: false }).unwrap();
        assert_eq!(reply.grant.is_some(), lease.is_granted());
        let (stored, expected) = (reply.readings[0].unwrap(), lease.reading());
        assert_eq!(
            (stored.remaining, stored.reset),
            (expected.remaining, expected.reset.unwrap_or(u64::MAX))
        );
    }

    for ((state, _), edits) in store.table.rows.values_mut().zip(&input.edits) {
        *state = damaged(state, edits);
    }
    let is_damaged = input.edits.iter().any(|edits| !edits.is_empty());
    for (gap, numbers, act) in input.after {
        store.advance(gap);
        if let Some(limit) = numbers.and_then(|numbers| shared(input.rule, numbers)) {
            store.limit = limit;
        }
        match store.act(&act).map_err(|error| error.kind) {
            Ok(_) | Err(StoreErrorKind::UnknownMember) => {}
            // A plan may not suit the policy.
            Err(StoreErrorKind::Unusable) if act.has_plan() => {}
            Err(kind) => {
                assert!(is_damaged && matches!(kind, StoreErrorKind::Damaged | StoreErrorKind::Newer))
            }
        }
    }
});

fn shared(rule: Rule, numbers: Numbers) -> Option<SharedLimit> {
    let expire_after = numbers.lifetime.get();
    let per = (rule != Rule::ExpiringSlots).then(|| numbers.per.get());
    let rule = match rule {
        Rule::Bucket => store::Rule::TokenBucket { burst: numbers.burst(), initial: None },
        Rule::EpochWindow => store::Rule::FixedWindow { from_first_hit: false },
        Rule::FirstHitWindow => store::Rule::FixedWindow { from_first_hit: true },
        Rule::Log => store::Rule::SlidingLog,
        Rule::ReleaseLog => store::Rule::ReleaseLog { expire_after },
        Rule::Counter => store::Rule::simple(paceline::Kind::SlidingCounter),
        Rule::Segments => store::Rule::SegmentedWindow { segments: numbers.segments() },
        Rule::ExpiringSlots => store::Rule::Concurrency { expire_after },
        _ => return None,
    };
    let [id, name, unit] = Default::default();
    Some(SharedLimit { id, name, unit, ..SharedLimit::new(rule, numbers.limit.get(), per) })
}

impl Store {
    fn advance(&mut self, gap: Option<Span>) -> u64 {
        self.now = (self.now + gap.map_or(0, Span::get)).min(MAX_TIME - MAX_PERIOD);
        self.now
    }

    fn act(&mut self, act: &Act) -> Result<StoreReply, StoreError> {
        let operation = act.operation(&self.definition(), &StoreKey::default(), &self.grants);
        let Action::Decide { costs, within, .. } = operation.action.clone() else {
            return self.send(operation);
        };
        let peeked = self.send(Operation { action: Action::Peek { costs }, ..operation.clone() })?;
        let reply = self.send(operation)?;
        assert_eq!(peeked.grant.is_some(), reply.grant.is_some() && reply.delay == Some(0));
        assert!(reply.delay.unwrap() <= within);
        Ok(reply)
    }

    fn definition(&self) -> SharedDefinition {
        SharedDefinition { name: "fuzz".into(), limits: vec![self.limit.clone()] }
    }

    fn run(&mut self, action: Action) -> Result<StoreReply, StoreError> {
        self.send(Operation::new(action, vec![Some(StoreKey::default())]))
    }

    fn send(&mut self, operation: Operation) -> Result<StoreReply, StoreError> {
        let call = Call::limiter(&self.definition(), operation);
        let Reply::Limiter(reply) = self.table.run(call, self.now)? else { unreachable!() };
        self.grants.extend(reply.grant.clone());
        Ok(reply)
    }
}
