use paceline_wasmtime::clock::ManualClock;
use paceline_wasmtime::wasmtime::{Config, Engine, component::Component};
use paceline_wasmtime::{
    Backoff, COMPONENT, Counter, Lease, Limiter, Partitioned, Retry, Runtime, Subscription,
};

use crate::{log, manual};

#[test]
fn the_component_imports_its_host_interface_and_no_wasi() {
    let engine = Engine::default();
    let component = Component::new(&engine, COMPONENT).unwrap().component_type();
    let imports: Vec<_> = component.imports(&engine).map(|(name, _)| name).collect();
    assert_eq!(imports, ["paceline:limiter/host@0.2.0"]);
}

#[test]
fn a_precompiled_component_runs_on_an_engine_that_meters_its_guests() {
    let engine = Engine::new(Config::new().consume_fuel(true).epoch_interruption(true)).unwrap();
    let precompiled = engine.precompile_component(COMPONENT).unwrap();
    // SAFETY: this engine has just made these bytes.
    let component = unsafe { Component::deserialize(&engine, precompiled) }.unwrap();
    let limiter = log(&Runtime::with_component(&component, ManualClock::new()).unwrap(), 1);
    engine.increment_epoch();
    assert_eq!([(); 2].map(|()| limiter.attempt(()).unwrap().is_granted()), [true, false]);

    drop(manual());
    assert!(Runtime::preload(&component).unwrap_err().message().contains("before the first runtime"));
}

#[test]
fn another_component_is_an_error() {
    let empty = Component::new(&Engine::default(), b"\0asm\x0d\0\x01\0").unwrap();
    assert!(
        Runtime::with_component(&empty, ManualClock::new())
            .unwrap_err()
            .message()
            .contains("not this release's")
    );
}

const _: () = {
    const fn can_be_shared<T: Send + Sync + 'static>() {}
    can_be_shared::<(Runtime, Limiter, Lease, Subscription, Retry, Backoff, Counter, Partitioned)>();
};
