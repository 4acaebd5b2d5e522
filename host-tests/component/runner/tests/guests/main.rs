//! Guests on a stock runtime. `make test-guests` builds them and runs this.

mod junk;
mod stock;

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::Duration;

use stock::{App, ENGINE, composed, guest, paceline};
use wasmtime::Result;
use wasmtime::component::Component;
use wasmtime::component::types::ComponentItem;

static TEST_GUEST: LazyLock<Component> = LazyLock::new(|| composed("test-guest.wasm").unwrap());

const FOUR_CALLS: [&str; 4] =
    ["call 1 waited 0 ms", "call 2 waited 50 ms", "call 3 waited 200 ms", "call 4 waited 250 ms"];

async fn run(component: &Component) -> Result<Vec<String>> {
    let lines: Result<Vec<String>, String> = App::start(component).await?.call("run").await?;
    lines.map_err(wasmtime::Error::msg)
}

#[tokio::test(start_paused = true)]
async fn the_rust_guest_waits_for_its_pace_and_for_slots() -> Result<()> {
    assert_eq!(run(&composed("rust-guest.wasm")?).await?, FOUR_CALLS);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_python_guest_waits_for_its_pace_and_for_slots() -> Result<()> {
    assert_eq!(run(&composed("python-guest.wasm")?).await?, FOUR_CALLS);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_guest_chains_a_limiter_of_its_own() -> Result<()> {
    let lines = run(&composed("own-limiter-guest.wasm")?).await?;
    assert_eq!(lines[..4], FOUR_CALLS);
    let probes = [
        "midway: 2 waiting, 0 available, refusal Some((Reason::Limited, None))",
        "1 available, refusal None",
        "0 available, refusal Some((Reason::Limited, Some(50)))",
        "replenished: false",
    ];
    assert_eq!(lines[4..], probes);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_test_guest_finds_no_fault() -> Result<()> {
    let faults: Vec<String> = App::start(&TEST_GUEST).await?.call("faults").await?;
    assert!(faults.is_empty(), "{faults:#?}");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn windows_follow_the_wall_clock_forward_and_never_back() -> Result<()> {
    let mut app = App::start(&TEST_GUEST).await?;
    let mut grants = Vec::new();
    for seconds in [0, 0, 1799, 1, -7200, 7200, 3600] {
        app.clock.step_wall(seconds);
        grants.push(app.call::<bool>("attempt-hourly").await?);
    }
    assert_eq!(grants, [true, false, false, true, false, false, true]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_waiter_is_served_soon_after_the_machine_wakes() -> Result<()> {
    let mut app = App::start(&TEST_GUEST).await?;
    assert!(app.call::<bool>("attempt-hourly").await?);
    let clock = app.clock.clone();
    let sleep_machine = async {
        tokio::time::sleep(Duration::from_millis(10_500)).await;
        clock.step_wall(3600);
    };
    assert!(tokio::join!(app.call::<bool>("acquire-hourly"), sleep_machine).0?);
    assert_eq!(clock.elapsed().as_secs(), 11);
    Ok(())
}

/// The functions of a component's imported or exported interfaces, as `interface#function`.
fn functions<'a>(items: impl Iterator<Item = (&'a str, ComponentItem)>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (interface, item) in items {
        let ComponentItem::ComponentInstance(instance) = item else { continue };
        for (name, export) in instance.exports(&ENGINE) {
            if matches!(export.ty, ComponentItem::ComponentFunc(_)) {
                names.insert(format!("{interface}#{name}"));
            }
        }
    }
    names
}

#[test]
fn it_imports_only_clocks_and_random_and_exports_only_what_a_test_calls() -> Result<()> {
    let paceline = Component::from_file(&ENGINE, paceline())?.component_type();
    let imports: Vec<_> = paceline.imports(&ENGINE).map(|(name, _)| name).collect();
    let is_allowed = |name: &&str| name.starts_with("wasi:clocks/") || name.starts_with("wasi:random/");
    assert!(imports.iter().all(is_allowed), "{imports:?}");

    // The linker leaves a guest only the imports that its code calls.
    let guest = Component::from_file(&ENGINE, guest("test-guest.wasm"))?.component_type();
    let called = functions(guest.imports(&ENGINE).map(|(name, import)| (name, import.ty)));
    let exported = functions(paceline.exports(&ENGINE).map(|(name, export)| (name, export.ty)));
    assert!(!exported.is_empty());
    assert_eq!(exported.difference(&called).collect::<Vec<_>>(), [""; 0]);
    Ok(())
}
