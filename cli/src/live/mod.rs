//! The verbs on a store: see who is refused, and change it while the service runs.

mod address;
mod arguments;
mod catalog;
mod changing;
mod keys;
mod limiter;
mod listing;
mod named;
mod overriding;
mod pause_notes;
mod report;
mod session;
mod spelling;
mod standing;
mod wording;

pub use arguments::Verb;

use self::session::Session;
use crate::failure::Result;
use crate::output::Output;

pub fn run(verb: Verb, output: Output) -> Result<()> {
    match verb {
        Verb::Inspect { name: None, store, top, .. } => listing::all(&mut *store.open()?, top, output),
        Verb::Inspect { name: Some(name), store, key, exact, cost, top } => {
            let mut session = Session::open(&store, &name)?;
            if key.is_empty() {
                return listing::one(&mut *session.console, &session.limiter, top, output);
            }
            session.inspect(&key, exact, &cost, output)
        }
        Verb::Reset { target, member } => changing::reset(&target, member.as_deref(), output),
        Verb::Pause { target, member, duration, new } => {
            changing::pause(&target, member.as_deref(), duration, new, output)
        }
        Verb::Resume { target, member } => changing::resume(&target, member.as_deref(), output),
        Verb::Override { target, clear: true, member, .. } => {
            overriding::clear(&target, member.as_deref(), output)
        }
        Verb::Override { target, numbers, member, duration, new, replace, .. } => {
            let override_options = overriding::OverrideOptions { duration, is_new: new, replaces: replace };
            overriding::set(&target, &numbers, member.as_deref(), override_options, output)
        }
    }
}
