//! `reset`, `pause` and `resume`. Each fails if it finds nothing to change, and ends with where the key then stands.

use paceline::native::console::Console;
use paceline::store::{Action, Operation, StoreKey};
use paceline::{Nanos, StoreErrorKind};
use serde_json::json;

use super::arguments::Target;
use super::keys::IfMissing;
use super::limiter::{Member, Selection};
use super::pause_notes;
use super::session::Session;
use super::standing::{self, BETWEEN_READS, Standing, each_key};
use super::wording::{moment, span};
use crate::failure::{Exit, Failure, Result};
use crate::output::{Output, count};

pub fn reset(target: &Target, member: Option<&str>, output: Output) -> Result<()> {
    let mut session = Session::open(&target.store, &target.name)?;
    let is_meant = session.meant(member)?;
    if target.all {
        return reset_all(&mut session, &is_meant, member.is_some(), output);
    }
    let selection = session.select(target, &is_meant, IfMissing::Refuse)?;
    let Session { console, limiter } = &mut session;
    match standing::read(&mut **console, limiter, &selection, &[]) {
        Ok(standings) if standings.members.iter().any(Standing::has_usage) => {}
        Ok(standings) if standings.members.iter().any(Standing::is_paused) => {
            return Err(nothing("the key has no usage, but it is paused or locked out, which `resume` ends"));
        }
        Ok(_) => return Err(nothing("the key has no usage")),
        Err(error) if error.kind == StoreErrorKind::Damaged => {}
        Err(error) => return Err(error.into()),
    }
    limiter.control(&mut **console, &Action::Reset, &selection, &[])?;
    session.report(&selection, &[], Some("Reset."), output)
}

fn reset_all(
    session: &mut Session,
    is_meant: &dyn Fn(&Member) -> bool,
    is_one: bool,
    output: Output,
) -> Result<()> {
    let Session { console, limiter } = session;
    let has_some = |members: &[Standing]| {
        members.iter().any(|it| is_meant(it.member) && (it.has_usage() || it.is_paused()))
    };
    let common = standing::read_common(&mut **console, limiter);
    let mut is_needed = common.map_or(true, |it| has_some(&it.members) || (it.paused > 0 && !is_one));
    if !is_needed {
        each_key(&mut **console, limiter, &mut |_, _, standings| {
            is_needed = standings.map_or(true, |it| has_some(&it.members));
            Ok(!is_needed)
        })?;
    }
    if !is_needed {
        return Err(nothing("no key has usage"));
    } else if is_one {
        let call = |it: &Member| (it.part, Operation::new(Action::ResetMember { at: it.at }, Vec::new()));
        limiter.send(&mut **console, limiter.members.iter().filter(|it| is_meant(it)).map(call))?;
    } else {
        limiter.control_all(&mut **console, &Action::Reset)?;
        pause_notes::forget_all(session)?;
    }
    print_done(session, "Reset every key.", None, output)
}

pub fn pause(
    target: &Target,
    member: Option<&str>,
    duration: Nanos,
    is_new: bool,
    output: Output,
) -> Result<()> {
    let mut session = Session::open(&target.store, &target.name)?;
    session.refuse_counter()?;
    let action = Action::Pause { duration };
    if target.all {
        session.limiter.control_all(&mut *session.console, &action)?;
        let left = standing::read_common(&mut *session.console, &session.limiter)?.paused;
        return print_done(&session, &format!("Paused every key until {}.", moment(left)), None, output);
    }
    let (is_meant, if_missing) =
        (session.meant(member)?, if is_new { IfMissing::Take } else { IfMissing::OfferNew });
    let selection = session.select(target, &is_meant, if_missing)?;
    session.limiter.control(&mut *session.console, &action, &selection, &[])?;
    if member.is_none() {
        pause_notes::note(&mut session, &action, &selection)?;
    }
    let Session { console, limiter } = &mut session;
    let standings = standing::read(&mut **console, limiter, &selection, &[])?;
    let done = match standings.members.iter().map(|it| it.paused).max() {
        Some(left) if left > duration + BETWEEN_READS => {
            format!("A longer pause stays, until {}. To shorten it, `resume` first.", moment(left))
        }
        _ => format!("Paused for {}.", span(duration)),
    };
    session.report(&selection, &[], Some(&done), output)
}

pub fn resume(target: &Target, member: Option<&str>, output: Output) -> Result<()> {
    let mut session = Session::open(&target.store, &target.name)?;
    session.refuse_counter()?;
    if target.all {
        let was_paused = standing::read_common(&mut *session.console, &session.limiter)?.paused > 0;
        if was_paused {
            session.limiter.control_all(&mut *session.console, &Action::Resume)?;
        }
        pause_notes::forget_all(&mut session)?;
        let keys = change_each(&mut session, &Action::Resume, &|_| true, |it| it.is_paused())?;
        let done = match (was_paused, keys) {
            (false, 0) => return Err(nothing("neither the limiter nor any key is paused")),
            (true, 0) => "Resumed the limiter.".into(),
            (true, _) => format!("Resumed the limiter and {}.", keys_counted(keys)),
            (false, _) => format!("Resumed {}.", keys_counted(keys)),
        };
        return print_done(&session, &done, Some(keys), output);
    }
    let is_meant = session.meant(member)?;
    let selection = session.select(target, &is_meant, IfMissing::Refuse)?;
    let Session { console, limiter } = &mut session;
    let standings = standing::read(&mut **console, limiter, &selection, &[])?;
    if !standings.members.iter().any(Standing::is_paused) {
        return Err(nothing(match standings.paused {
            0 => "the key is not paused; for one that has spent its limit, there are `reset` and `override`",
            _ => "the key is not paused, but the whole limiter is, which `resume --all` ends",
        }));
    }
    limiter.control(&mut **console, &Action::Resume, &selection, &[])?;
    if member.is_none() {
        pause_notes::note(&mut session, &Action::Resume, &selection)?;
    }
    session.report(&selection, &[], Some("Resumed."), output)
}

/// Acts on every key that needs it, and counts those. The members without `by` count as one key.
pub fn change_each(
    Session { console, limiter }: &mut Session,
    action: &Action,
    is_meant: &dyn Fn(&Member) -> bool,
    needs_it: fn(&Standing) -> bool,
) -> Result<u64> {
    let mut changed = 0;
    let mut change = |console: &mut dyn Console, keys: &Selection, members: &[Standing]| {
        if members.iter().any(|it| is_meant(it.member) && needs_it(it)) {
            let keys = keys
                .iter()
                .zip(&limiter.members)
                .map(|(key, member)| key.clone().filter(|_| is_meant(member)));
            limiter.control(console, action, &keys.collect(), &[])?;
            changed += 1;
        }
        Ok(true)
    };
    let common = standing::read_common(&mut **console, limiter)?;
    change(&mut **console, &limiter.select(|it| it.by.is_none().then(StoreKey::default)), &common.members)?;
    each_key(&mut **console, limiter, &mut |console, keys, standings| match standings {
        Err(error) if error.kind == StoreErrorKind::Damaged => Ok(true),
        standings => change(console, keys, &standings?.members),
    })?;
    Ok(changed)
}

pub fn keys_counted(keys: u64) -> String {
    format!("{} key{}", count(keys), if keys == 1 { "" } else { "s" })
}

pub fn print_done(session: &Session, done: &str, keys: Option<u64>, output: Output) -> Result<()> {
    output.print(&json!({ "name": session.limiter.name, "done": done, "keys": keys }), || done.into())
}

pub fn nothing(cause: &str) -> Failure {
    Exit::NotFound.because(format!("nothing was changed: {cause}"))
}
