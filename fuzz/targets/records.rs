//! A limit kept in a row answers as one in memory does. A damaged row is refused by name, or else
//! gives a limit that keeps the contract.

#![no_main]

use arbitrary::Arbitrary;
use paceline::store::table::{Call, MemoryTable, Reply};
use paceline::store::{
    self, Action, Ban, Operation, SharedDefinition, SharedLimit, StoreCorrection, StoreKey, StoreReply,
};
use paceline::{Engine, Key, MAX_PERIOD, MAX_TIME, Request, StoreError, StoreErrorKind};
use paceline_fuzz::{Count, Edit, Numbers, Rule, Span, damaged};

#[derive(Arbitrary, Debug)]
struct Input {
    rule: Rule,
    numbers: Numbers,
    before: Vec<(Option<Span>, Count, Option<Span>)>,
    /// To the key's row, and to the name's.
    edits: [Vec<Edit>; 2],
    after: Vec<(Option<Span>, Count, Option<Numbers>, Act)>,
}

/// A grant is named by how many grants ago it was made.
#[derive(Arbitrary, Debug)]
enum Act {
    Decide(Option<Span>),
    Settle(u8, Count),
    Refund(u8),
    Release(u8),
    Renew(u8),
    Adjust(i8),
    Correct(Option<Count>, Option<Span>, Option<(Count, Span)>, Option<(Span, Span)>, bool),
    Reset,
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
    for (gap, cost, numbers, act) in input.after {
        store.advance(gap);
        if let Some(limit) = numbers.and_then(|numbers| shared(input.rule, numbers)) {
            store.limit = limit;
        }
        match store.act(act, vec![Some(cost.get())]).map_err(|error| error.kind) {
            Ok(_) | Err(StoreErrorKind::UnknownMember) => {}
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

    fn act(&mut self, act: Act, charged: Vec<Option<u64>>) -> Result<StoreReply, StoreError> {
        let grant = |ago: u8| self.grants.iter().rev().nth(ago.into()).map_or("1".into(), String::clone);
        self.run(match act {
            Act::Decide(within) => {
                let peeked = self.run(Action::Peek { costs: charged.clone() })?;
                let within = within.map_or(0, Span::get);
                let reply = self.run(Action::Decide { costs: charged, within, blocks: false })?;
                assert_eq!(peeked.grant.is_some(), reply.grant.is_some() && reply.delay == Some(0));
                assert!(reply.delay.unwrap() <= within);
                return Ok(reply);
            }
            Act::Settle(ago, real) => {
                Action::Settle { grant: grant(ago), charged, real: vec![Some(real.get())] }
            }
            Act::Refund(ago) => Action::Refund { grant: grant(ago), charged },
            Act::Release(ago) => Action::Release { grant: grant(ago), charged },
            Act::Renew(ago) => Action::Renew { grant: grant(ago), charged },
            Act::Adjust(delta) => Action::Adjust { delta: delta.into() },
            Act::Correct(remaining, hold, ration, ban, lifts) => {
                let correction = StoreCorrection {
                    remaining: remaining.map(Count::get),
                    hold: hold.map(Span::get),
                    ration: ration.map(|(permits, span)| (permits.get(), span.get())),
                    ban: ban.map(|(lasts, every)| Ban { lasts: lasts.get(), probe_every: every.get() }),
                    lifts,
                };
                Action::Sync { pause: 0, pauses_keys: true, corrections: vec![Some(correction)] }
            }
            Act::Reset => Action::Reset,
        })
    }

    fn run(&mut self, action: Action) -> Result<StoreReply, StoreError> {
        let definition = SharedDefinition { name: "fuzz".into(), limits: vec![self.limit.clone()] };
        let operation = Operation::new(action, vec![Some(StoreKey::default())]);
        let Reply::Limiter(reply) = self.table.run(Call::limiter(&definition, operation), self.now)? else {
            unreachable!()
        };
        self.grants.extend(reply.grant.clone());
        Ok(reply)
    }
}
