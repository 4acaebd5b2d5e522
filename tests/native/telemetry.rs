use std::sync::{Arc, Mutex};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use paceline::{Event, EventKind};

use crate::{build, manual};

fn grant_two_and_deny_one(name: &str) {
    let limiter = build(&manual().1, "tokenBucket", &format!("limit=2 per=1h by=user {name}"));
    (0..3).for_each(|_| drop(limiter.attempt("secret")));
}

#[test]
fn metrics_count_named_limiters_by_name_and_never_by_key() {
    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, || ["name=api", ""].map(grant_two_and_deny_one));
    let describe = |(key, _, _, value): (metrics_util::CompositeKey, _, _, _)| (key.key().to_string(), value);
    assert_eq!(
        recorder.snapshotter().snapshot().into_vec().into_iter().map(describe).collect::<Vec<_>>(),
        [
            ("Key(paceline_grants_total, [limiter = api])".into(), DebugValue::Counter(2)),
            ("Key(paceline_denied_cost_total, [limiter = api, member = api])".into(), DebugValue::Counter(1)),
            (
                "Key(paceline_denials_total, [limiter = api, member = api, reason = limited])".into(),
                DebugValue::Counter(1)
            ),
        ]
    );
}

#[test]
fn metrics_count_a_dry_run_and_have_no_key_that_another_listener_asks_for() {
    let recorder = DebuggingRecorder::new();
    let (sender, heard) = std::sync::mpsc::channel();
    metrics::with_local_recorder(&recorder, || {
        let trial = r#"{ "policy": "gcra", "name": "trial", "limit": 1, "per": "1h", "by": "user", "enforce": false }"#;
        let limiter = manual().1.from_definition(trial).unwrap();
        let _keys =
            limiter.subscribe_with_keys(move |event| sender.send(event.key.clone()).unwrap()).unwrap();
        (0..3).for_each(|_| drop(limiter.attempt("secret")));
    });
    assert_eq!(heard.try_iter().flatten().collect::<Vec<_>>(), ["secret"; 3]);
    let describe = |(key, _, _, value): (metrics_util::CompositeKey, _, _, _)| (key.key().to_string(), value);
    assert_eq!(
        recorder.snapshotter().snapshot().into_vec().into_iter().map(describe).collect::<Vec<_>>(),
        [
            ("Key(paceline_grants_total, [limiter = trial])".into(), DebugValue::Counter(3)),
            (
                "Key(paceline_would_deny_total, [limiter = trial, member = trial])".into(),
                DebugValue::Counter(2)
            ),
        ]
    );
}

#[test]
fn metrics_have_a_partitioned_limiters_name_and_never_a_partitions() {
    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, || {
        let runtime = manual().1;
        let same = runtime.clone();
        let create = move |key: &str| Ok(build(&same, "tokenBucket", &format!("limit=1 per=1h name={key}")));
        let users = runtime.own(paceline::native::Partitioned::new(create).name("users"));
        (0..2).for_each(|_| drop(users.attempt("secret")));
        let after = build(&runtime, "tokenBucket", "limit=1 per=1h name=after");
        drop(after.attempt(()));
    });
    let series = recorder.snapshotter().snapshot().into_vec();
    assert_eq!(
        series.iter().map(|(key, ..)| key.key().to_string()).collect::<Vec<_>>(),
        [
            "Key(paceline_grants_total, [limiter = users])",
            "Key(paceline_denied_cost_total, [limiter = users, member = users])",
            "Key(paceline_denials_total, [limiter = users, member = users, reason = limited])",
            "Key(paceline_grants_total, [limiter = after])",
        ]
    );
}

#[test]
fn metrics_follow_the_name_through_updates() {
    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, || {
        let named = |name| format!(r#"{{ {name} "chain": [{{ "policy": "concurrency", "limit": 1 }}] }}"#);
        let limiter = manual().1.from_definition(&named("")).unwrap();
        for name in [r#""name": "a","#, r#""name": "a","#, r#""name": "b","#, ""] {
            limiter.update(&named(name)).unwrap();
            drop(limiter.attempt(()));
        }
    });
    let counts = recorder.snapshotter().snapshot().into_vec().into_iter();
    let grants = counts.filter(|(key, ..)| key.key().name() == "paceline_grants_total");
    assert_eq!(
        grants.map(|(key, _, _, value)| (key.key().to_string(), value)).collect::<Vec<_>>(),
        [
            ("Key(paceline_grants_total, [limiter = a])".into(), DebugValue::Counter(2)),
            ("Key(paceline_grants_total, [limiter = b])".into(), DebugValue::Counter(1)),
        ]
    );
}

#[test]
fn a_listener_hears_a_busy_bucket_until_it_unsubscribes_and_may_call_back_in() {
    let limiter = build(&manual().1, "tokenBucket", "limit=5 per=1h");
    (0..3).for_each(|_| drop(limiter.attempt(())));
    let (same, (sender, heard)) = (limiter.clone(), std::sync::mpsc::channel());
    let listener =
        move |event: &Event| sender.send((event.kind, same.statistics(()).unwrap().available)).unwrap();
    let subscription = limiter.subscribe(listener).unwrap();
    [1, 2].into_iter().for_each(|cost| drop(limiter.attempt(cost)));
    drop(subscription);
    drop(limiter.attempt(()));
    assert_eq!(heard.iter().collect::<Vec<_>>(), [(EventKind::Grant, 1), (EventKind::Denial, 1)]);
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn tracing_reports_denials_at_debug_level() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber =
        tracing_subscriber::fmt().with_max_level(tracing::Level::DEBUG).with_ansi(false).without_time();
    // Tracing caches, for all threads, whether a call site is wanted.
    tracing::subscriber::set_global_default(subscriber.with_writer(move || writer.clone()).finish()).unwrap();
    grant_two_and_deny_one("name=traced");
    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let lines: Vec<&str> = text.lines().filter(|line| line.contains("traced")).collect();
    assert_eq!(
        lines,
        [
            r#"DEBUG paceline: limiter="traced" event="denial" value=0 reason="limited" member="traced" cost=1 degraded=false would_deny=false"#
        ]
    );
}

#[test]
fn metrics_have_a_shared_limiters_name_in_its_store() {
    let (recorder, folder) = (DebuggingRecorder::new(), crate::stores::Folder::new());
    let named = |name| format!(r#"{{ {name} "chain": [{{ "policy": "gcra", "limit": 9, "per": "1h" }}] }}"#);
    metrics::with_local_recorder(&recorder, || {
        let source = paceline::native::Runtime::new().from_definition(&named(r#""name": "inner","#)).unwrap();
        let limiter = source.distributed(&folder.store(), crate::options("name=api timeout=60s")).unwrap();
        for name in [r#""name": "other","#, ""] {
            limiter.update(&named(name)).unwrap();
            drop(limiter.attempt_blocking(()));
        }
    });
    let counts = recorder.snapshotter().snapshot().into_vec().into_iter();
    let grants = counts.filter(|(key, ..)| key.key().name() == "paceline_grants_total");
    assert_eq!(
        grants.map(|(key, _, _, value)| (key.key().to_string(), value)).collect::<Vec<_>>(),
        [("Key(paceline_grants_total, [limiter = api])".into(), DebugValue::Counter(2))]
    );
}
