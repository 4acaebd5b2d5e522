//! Records that a host keeps. The tests of `paceline/cloudflare` compare long histories with the engine's.

use paceline::{Engine, ErrorKind, Kind, Nanos, Options, Request, Transaction};

const SECOND: Nanos = 1_000_000_000;

/// One key of one limit, of which only the bytes outlast a call.
struct Row {
    kind: Kind,
    options: Options,
    bytes: Option<Vec<u8>>,
}

impl Row {
    fn new(kind: Kind, options: Options) -> Self {
        Self { kind, options, bytes: None }
    }

    fn act<T>(&mut self, now: Nanos, cost: u64, act: impl FnOnce(&mut Transaction) -> T) -> T {
        let mut transaction = Transaction::new(now, 0);
        transaction.add(self.kind, &self.options, self.bytes.as_deref(), Some(cost)).unwrap();
        let result = act(&mut transaction);
        self.bytes = transaction.saved(0).map(|record| record.bytes).or(self.bytes.take());
        result
    }

    fn remaining(&mut self, now: Nanos) -> u64 {
        self.act(now, 0, |it| it.position(0).unwrap().reading.remaining)
    }
}

fn rate(limit: u64, per: &str) -> Options {
    Options::new().with("limit", limit).with("per", per)
}

#[test]
fn a_renewed_slot_keeps_its_name_and_outlasts_later_ones() {
    let mut row = Row::new(Kind::Concurrency, Options::new().with("limit", 3).with("expireAfter", "5s"));
    let grants = [0, 1, 2].map(|at| row.act(at * SECOND, 1, Transaction::decide).unwrap());
    assert!(row.act(4 * SECOND, 1, |it| it.renew(grants[0])));
    assert!(!row.act(6 * SECOND, 1, |it| it.renew(grants[1])));
    assert_eq!(row.remaining(8 * SECOND), 2);
    row.act(8 * SECOND, 1, |it| it.release(grants[2]));
    assert_eq!(row.remaining(8 * SECOND), 2);
    row.act(8 * SECOND, 1, |it| it.release(grants[0]));
    assert_eq!(row.remaining(8 * SECOND), 3);
}

#[test]
fn a_busy_buckets_record_stays_small_and_its_refunds_mint_nothing() {
    let options = rate(100_000, "1d");
    let (mut row, mut engine) = (Row::new(Kind::TokenBucket, options.clone()), Engine::new());
    let bucket = engine.create(Kind::TokenBucket, options).unwrap();
    let mut grants = Vec::new();
    for now in (0..1000).map(|at| at * SECOND) {
        let lease = engine.attempt(bucket, &Request::new().cost(50), now).unwrap();
        grants.push((lease, row.act(now, 50, Transaction::decide).unwrap()));
    }
    assert!(row.bytes.as_ref().unwrap().len() < 2500);
    let now = 1000 * SECOND;
    let mut shortfall = 0;
    for (mut lease, grant) in grants {
        lease.refund(&mut engine, now);
        row.act(now, 50, |it| it.refund(grant));
        let exact = engine.peek(bucket, &Request::new().cost(0), now).unwrap().readings[0].remaining;
        shortfall = exact.checked_sub(row.remaining(now)).expect("no more than in memory");
    }
    assert!(shortfall < 2500, "{shortfall} of 50,000 permits did not come back");
}

#[test]
fn every_changed_or_missing_byte_is_refused() {
    let mut row = Row::new(Kind::SlidingLog, rate(3, "1m"));
    row.act(SECOND, 2, Transaction::decide);
    let bytes = row.bytes.unwrap();
    let open =
        |kind, bytes: &[u8]| Transaction::new(0, 0).add(kind, &row.options, Some(bytes), None).unwrap_err();
    for at in 0..bytes.len() {
        assert_eq!(open(row.kind, &bytes[..at]).kind(), ErrorKind::StoreDamaged);
        let mut changed = bytes.clone();
        changed[at] ^= 2;
        let kind = if at == 1 { ErrorKind::StoreNewer } else { ErrorKind::StoreDamaged };
        assert_eq!(open(row.kind, &changed).kind(), kind);
    }
    assert!(open(Kind::FixedWindow, &bytes).message().contains("\"sliding-log\""));
}

#[test]
fn a_clock_that_steps_back_is_held() {
    let mut row = Row::new(Kind::TokenBucket, rate(1, "10s"));
    let first = row.act(100 * SECOND, 1, Transaction::decide).unwrap();
    let (wait, serial) = row.act(SECOND, 1, |it| (it.position(0).unwrap().wait, it.serial()));
    assert_eq!(wait, Some(10 * SECOND));
    assert!(serial > first);
}

#[test]
fn limits_that_a_record_cannot_serve_are_refused() {
    for (kind, options) in [
        (Kind::Concurrency, Options::new().with("limit", 1)),
        (Kind::CircuitBreaker, Options::new()),
        (Kind::FixedWindow, rate(1, "1s").with("replenish", "manual")),
    ] {
        let error = Transaction::new(0, 0).add(kind, &options, None, None).unwrap_err();
        assert!(error.message().starts_with("a stored limit must be"), "{error}");
    }
}

#[test]
fn a_record_whose_options_would_now_be_ambiguous_keeps_its_meaning() {
    // Written by 0.1.0 at 1 s: 4 spent of { limit: "10.000", per: "1M" }.
    let hex = "50018094ebdc03000c66697865642d77696e646f7702056c696d6974010631302e303030037065720102314d000000809cb2e5db01040037ff3831b4ec9eb2";
    let mut row = Row::new(Kind::FixedWindow, rate(10, "1m"));
    row.bytes = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).ok()).collect();
    assert_eq!(row.remaining(59 * SECOND), 6);
    assert_eq!(row.remaining(60 * SECOND), 10);
}
