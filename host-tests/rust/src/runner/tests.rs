use std::{fs, panic};

use serde_json::Value;

use super::super::runtime;
use super::run_file;
use crate::arrivals::arrivals;
use crate::clock::ScenarioClock;
use crate::input::{list, options, text};
use crate::{FOLDER, Snapshots, read};

#[test]
fn scenarios() {
    let names = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut files: Vec<_> = names.filter(|name| name.ends_with(".json")).collect();
    assert!(!files.is_empty());
    files.retain(|file| panic::catch_unwind(|| run_file(file, &Snapshots::new())).is_err());
    assert!(files.is_empty(), "wrong answers in {files:?}");
}

#[test]
fn stored_snapshots_open() {
    for file in ["fixtures/snapshots-v1.json", "fixtures/snapshots-v2.json"] {
        let fixture: Snapshots = serde_json::from_value(read(file)).unwrap();
        let taken = run_file("snapshots.json", &fixture);
        assert!(fixture.keys().all(|name| taken.contains_key(name)), "a fixture has lost its scenario");
    }
}

#[test]
fn the_published_counts_of_the_traces() {
    let (table, mut checked) = (read("fixtures/traces.json"), 0);
    for trace in list(&table["traces"]) {
        let (name, events) = (text(&trace["name"]), arrivals(trace));
        assert_eq!(trace["events"], events.len(), "the events of {name}");
        for definition in list(&table["limiters"]) {
            let (clock, policy) = (ScenarioClock::new(&Value::Null), text(&definition["policy"]));
            let limiter = runtime(clock.clone())
                .create(policy.parse().unwrap(), options(&definition["options"]))
                .unwrap();
            let admitted = events.iter().filter(|(time, key)| {
                clock.step_towards(*time);
                limiter.attempt(key).unwrap().is_granted()
            });
            assert_eq!(definition["admitted"][name], admitted.count(), "{policy} on {name}");
            checked += 1;
        }
    }
    assert_eq!(checked, 28);
}
