//! A named limiter's resolver may give a limit that the store has not seen yet. So a key's pause is also noted in the
//! directory of lists, and the process that first enters a list applies those notes to it.

use paceline::NamedList;
use paceline::native::console::{Console, Cursor, Stored};
use paceline::store::{Action, Operation, StoreKey};

use super::limiter::{Kind, Selection, distinct};
use super::named::CLIENT;
use super::session::Session;
use crate::failure::Result;

/// The directory's key that is paused for as long as any note lasts. Each note is `paused client KEY` or `paused key KEY`.
const ANY: &str = "paused";

/// Notes a pause of the selected keys, or its end.
pub fn note(session: &mut Session, action: &Action, selection: &Selection) -> Result<()> {
    let Some(directory) = directory(session)? else { return Ok(()) };
    let notes = session.limiter.members.iter().zip(selection).filter_map(|(member, key)| {
        let kind = if member.by.as_deref() == Some(CLIENT) { "client" } else { "key" };
        Some(format!("{ANY} {kind} {}", key.as_ref()?.stored))
    });
    let any = matches!(action, Action::Pause { .. }).then(|| ANY.to_owned());
    for note in distinct(notes.chain(any)) {
        act(&mut *session.console, &directory, action, directory.key(&note)?)?;
    }
    Ok(())
}

pub fn forget_all(session: &mut Session) -> Result<()> {
    let Some(directory) = directory(session)? else { return Ok(()) };
    let mut cursor = Cursor::default();
    while let Some(keys) = session.console.next_keys(&directory, &mut cursor)? {
        for (_, key) in keys.into_iter().filter(|(_, key)| key.stored.starts_with(ANY)) {
            act(&mut *session.console, &directory, &Action::Resume, key)?;
        }
    }
    Ok(())
}

fn directory(Session { console, limiter }: &mut Session) -> Result<Option<Stored>> {
    let Some((app, name)) = limiter.name.rsplit_once(':').filter(|_| limiter.kind == Kind::Named) else {
        return Ok(None);
    };
    // Its keys are text, which a SQLite file does not say.
    Ok(console
        .limiter(&NamedList::directory_name(app, name))?
        .map(|it| Stored { has_readable_keys: true, ..it }))
}

fn act(console: &mut dyn Console, directory: &Stored, action: &Action, key: StoreKey) -> Result<()> {
    console.control(directory, Operation::new(action.clone(), vec![Some(key), None]))?;
    Ok(())
}
