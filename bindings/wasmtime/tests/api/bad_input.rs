//! A trap would stop the whole runtime, so each test ends by using it.

use std::time::Duration;

use paceline_wasmtime::{Cost, ErrorKind, Key, Kind, Limiter, Options, Request, Result, Value};

use crate::{available, log, manual, per_second, poll};

#[test]
fn numbers_near_the_top_are_errors_and_do_no_harm() {
    let limiter = log(&manual().0, 1);
    assert_eq!(limiter.attempt(u64::MAX).unwrap_err().kind(), ErrorKind::InvalidRequest);
    let lease = limiter.attempt(Request::new().timeout(u64::MAX)).unwrap();
    assert_eq!(lease.settle(u64::MAX).unwrap_err().kind(), ErrorKind::InvalidRequest);
    lease.refund();
    assert_eq!(available(&limiter), 1);
}

#[test]
fn members_of_two_runtimes_cannot_be_chained() {
    let error = Limiter::chain([&log(&manual().0, 1), &log(&manual().0, 1)], Options::new()).unwrap_err();
    assert!(error.message().contains("another runtime"), "{error}");
}

#[test]
fn huge_input_is_refused_before_it_is_copied_in() {
    let (runtime, huge) = (manual().0, "x".repeat(2 << 20));
    let limiter = runtime.create(Kind::TokenBucket, per_second(2).with("by", "user")).unwrap();
    let lease = limiter.attempt("u1").unwrap();
    let results = [
        limiter.attempt(&huge).map(drop),
        limiter.acquire_blocking(Key::Named(&vec![("", ""); 1 << 20])).map(drop),
        limiter.peek(Request::new().units(&[(&huge, 1)])).map(drop),
        limiter.statistics(&huge).map(drop),
        limiter.member(&huge).map(drop),
        limiter.reset(&huge),
        limiter.reconfigure(Options::new().with("limit", huge.as_str())),
        limiter.sync(&[("Retry-After", &huge)], Options::new(), "u1").map(drop),
        lease.settle(Cost::Units(&[(&huge, 1)])),
    ];
    for error in results.map(Result::unwrap_err) {
        assert!(error.message().contains("too long to pass"), "{error}");
    }
    assert_eq!(limiter.statistics("u1").unwrap().available, 1);
}

#[test]
fn a_snapshot_of_many_pieces_is_restored_whole_or_not_at_all() {
    let runtime = manual().0;
    let [before, after] =
        [(); 2].map(|()| runtime.create(Kind::TokenBucket, per_second(1).with("by", "user")).unwrap());
    (0..2000).for_each(|user| before.attempt(&format!("{user:0100}")).unwrap().release());
    let snapshot = before.snapshot().unwrap();
    for cut in [0, 100_000] {
        assert_eq!(after.restore(&snapshot[..cut]).unwrap_err().kind(), ErrorKind::InvalidSnapshot);
        assert_eq!(after.keys(), Ok(Vec::new()));
    }
    after.restore(&snapshot).unwrap();
    assert_eq!(after.keys().unwrap().len(), 2000);
}

#[test]
fn no_value_of_any_option_traps() {
    let runtime = manual().0;
    let kinds = "token-bucket leaky-bucket fixed-window sliding-log sliding-counter segmented-window dual-bucket \
        concurrency pacer circuit-breaker adaptive-concurrency";
    let kinds: Vec<Kind> = kinds.split(' ').map(|kind| kind.parse().unwrap()).collect();
    let names = "limit per burst initial segments expireAfter failures cooldown min max requests tokens rate \
        name by unit queue.limit queue.permits keys.max";
    let numbers = ["0", "1", "-1", "0.5", "NaN", "1e400", "9007199254740991", "18446744073709551615"];
    let texts = ["", " ", "\0", "é", "1ns", "36500d", "99999999999999999999d"];
    let values = numbers.map(|number| Value::Number(number.into())).into_iter().chain(texts.map(Value::from));
    let bases =
        [per_second(2), Options::new().with("limit", 2), Options::new().with("rate", 2), Options::new()];
    let mut built = 0;
    for value in values {
        for (kind, name) in kinds.iter().flat_map(|&kind| names.split(' ').map(move |name| (kind, name))) {
            for base in &bases {
                match runtime.create(kind, base.clone().with(name, value.clone())) {
                    Ok(limiter) => {
                        built += 1;
                        use_at_the_extremes(&limiter);
                    }
                    Err(error) => assert_eq!(error.kind(), ErrorKind::InvalidOption, "{error}"),
                }
                assert!(
                    runtime.create(Kind::Concurrency, bases[1].clone()).is_ok(),
                    "{kind:?} with {name} {value:?} trapped"
                );
            }
        }
    }
    assert!(built > 100, "only {built} were built");
}

/// Any of these may be an error.
fn use_at_the_extremes(limiter: &Limiter) {
    for cost in [0, 1, (1 << 53) - 1, u64::MAX] {
        _ = limiter.attempt(cost).and_then(|lease| lease.settle((1 << 53) - 1));
        let request = Request::new().cost(cost).priority(i32::MIN).timeout(u64::MAX);
        _ = poll(&mut Box::pin(limiter.acquire(request)));
    }
    _ = (limiter.adjust(i64::MIN, ()), limiter.adjust(i64::MAX, ()), limiter.pause(Duration::MAX, ()));
    _ = limiter.snapshot().and_then(|snapshot| limiter.restore(&snapshot));
}

#[test]
fn a_limiter_in_the_component_cannot_be_shared() {
    use paceline::native::{Connection, Round, Store};

    struct Unused;

    impl Connection for Unused {
        fn run(&mut self, _: Round) -> Vec<Result<paceline::store::StoreReply, paceline::StoreError>> {
            unreachable!()
        }
    }

    let (limiter, store) = (log(&manual().0, 1), Store::new([Unused], 1, |_| Ok(())));
    let error = limiter.distributed(&store, Options::new().with("name", "api")).unwrap_err();
    assert!(error.message().contains("paceline::native"), "{error}");
    assert_eq!(available(&limiter), 1);
}
