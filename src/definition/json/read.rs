//! Reading a limiter's definition from JSON. The options themselves are checked when it is built.

use alloc::{borrow::Cow, format, string::String};
use core::fmt::Display;

use hifijson::{SliceLexer, token::Lex, value};

use super::{MAX_BYTES, MAX_DEPTH, Node, Shape};
use crate::definition::Preset;
use crate::error::{Error, ErrorKind, Quoted, Result, error};
use crate::options::{Options, Value};
use crate::parse::same_name;
use crate::policy::Kind;

/// More than any policy has, and few enough to compare each with every other.
const MAX_OPTIONS: usize = 64;

type Json<'a> = value::Value<&'a str, Cow<'a, str>>;

impl Node {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(error!(InvalidOption, "a definition may have {MAX_BYTES} bytes; got {}", text.len()));
        }
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut lexer = SliceLexer::new(text.as_bytes());
        match lexer.exactly_one(Lex::ws_peek, |next, lexer| value::parse_bounded(MAX_DEPTH, next, lexer)) {
            Ok(json) => Self::read(String::new(), json),
            Err(hifijson::Error::Depth) => {
                Err(error!(InvalidOption, "a definition may nest objects and lists {MAX_DEPTH} deep"))
            }
            Err(cause) => Err(not_json(text, text.len() - lexer.as_slice().len(), &cause)),
        }
    }

    /// An error from building this limiter, with the path of the option at fault in front.
    pub fn locate(&self, error: &Error) -> Error {
        locate(&self.path, error)
    }

    /// An error about this limiter as a whole, with its path in front.
    pub fn refuse(&self, error: &Error) -> Error {
        at(&self.path, error)
    }

    fn read(path: String, json: Json) -> Result<Self> {
        let Json::Object(fields) = json else {
            return Err(refuse(&path, "a limiter must be an object with \"policy\" or \"chain\""));
        };
        let (mut shape, mut options) = (None, Options::new());
        for (name, json) in fields {
            let is_shape = same_name(&name, "policy") || same_name(&name, "chain");
            match json {
                // It tells an editor where the schema is.
                Json::String(_) if same_name(&name, "$schema") => {}
                Json::Null => {}
                json if !is_shape => add_option(&mut options, &path, &name, json)?,
                _ if shape.is_some() => {
                    return Err(refuse(
                        &join(&path, &name),
                        "a limiter has only one \"policy\" or \"chain\"",
                    ));
                }
                json => shape = Some((name, json)),
            }
        }
        if options.has_custom_strategy() {
            return Err(refuse(
                &join(&path, "strategy"),
                "a custom strategy is a function, which JSON cannot hold",
            ));
        }
        let Some((field, json)) = shape else { return Err(no_shape(&path, &options)) };
        let inner = join(&path, &field);
        let shape = match (same_name(&field, "chain"), json) {
            (false, Json::String(name)) if same_name(&name, "preset") => {
                let preset = find_preset(&options).map_err(|error| locate(&path, &error))?;
                options = options.without("provider").without("tier");
                Shape::Preset(preset)
            }
            (false, Json::String(name)) => Shape::Limit(name.parse().map_err(|error| at(&inner, &error))?),
            (false, _) => return Err(refuse(&inner, "it must be a name, such as \"token-bucket\"")),
            (true, Json::Array(members)) => {
                let read = |(index, member)| Self::read(format!("{inner}[{index}]"), member);
                Shape::Chain(members.into_iter().enumerate().map(read).collect::<Result<_>>()?)
            }
            (true, _) => return Err(refuse(&inner, "it must be a list of limiters")),
        };
        Ok(Self { path, shape, options })
    }

    /// How many members and chains it has, itself included.
    pub fn size(&self) -> usize {
        1 + self.members().iter().map(Self::size).sum::<usize>()
    }
}

impl Options {
    pub(crate) fn has_custom_strategy(&self) -> bool {
        self.get("strategy").and_then(Value::text).is_some_and(|it| same_name(it, "custom"))
    }
}

fn not_json(text: &str, stopped_at: usize, cause: &hifijson::Error) -> Error {
    let (before, rest) = text.split_at(text.floor_char_boundary(stopped_at));
    let line = before.split('\n').count();
    let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
    let cause: &dyn Display = match rest.as_bytes() {
        [] if before.trim_ascii().is_empty() => &"it is empty",
        [] => &"it ends too soon",
        [b'/', b'/' | b'*', ..] | [b'#', ..] => &"there is a comment",
        [b'}' | b']', ..] if before.trim_ascii_end().ends_with(',') => &"a comma has nothing after it",
        _ => cause,
    };
    error!(InvalidOption, "the definition is not JSON: {cause} at line {line}, column {column}")
}

fn find_preset(options: &Options) -> Result<&'static Preset> {
    let text = |name| options.get(name).map(|value| value.text().unwrap_or_default());
    let provider = text("provider")
        .ok_or_else(|| error!(InvalidOption, "the option \"provider\" is required").naming(&["provider"]))?;
    Preset::find(provider, text("tier")).map_err(|error| error.naming(&["provider"]))
}

/// A field that has a policy's name as its value is most likely a misspelt `policy`.
fn no_shape(path: &str, options: &Options) -> Error {
    let names_policy = |value: &Value| value.text().is_some_and(|text| text.parse::<Kind>().is_ok());
    let misspelt = options.iter().find(|(name, value)| names_policy(value) && !same_name(name, "name"));
    refuse(&join(path, misspelt.map_or("", |(name, _)| name)), "a limiter needs \"policy\" or \"chain\"")
}

/// A nested object gives dotted names, and `null` stands for an option that is not given.
fn add_option(options: &mut Options, path: &str, name: &str, json: Json) -> Result<()> {
    let value = match json {
        Json::Null => return Ok(()),
        Json::Bool(flag) => Value::Flag(flag),
        Json::Number((number, _)) => Value::Unitless(number.into()),
        Json::String(text) => Value::Text(text.into()),
        Json::Array(_) => return Err(refuse(&join(path, name), "only \"chain\" can be a list")),
        Json::Object(fields)
            if fields.is_empty() && !same_name(name, "queue") && !same_name(name, "keys") =>
        {
            return Err(refuse(&join(path, name), "it cannot be an empty object"));
        }
        Json::Object(fields) => {
            return fields
                .into_iter()
                .try_for_each(|(inner, json)| add_option(options, path, &join(name, &inner), json));
        }
    };
    if options.get(name).is_some() {
        return Err(refuse(&join(path, name), &format!("the option {} is given twice", Quoted(name))));
    }
    if options.iter().count() == MAX_OPTIONS {
        return Err(refuse(path, &format!("a limiter has fewer than {MAX_OPTIONS} options")));
    }
    options.set(name, value);
    Ok(())
}

/// A name is cut short, since no real one is that long and paths go into messages.
fn join(path: &str, name: &str) -> String {
    let dot = if path.is_empty() || name.is_empty() { "" } else { "." };
    format!("{path}{dot}{}", &name[..name.floor_char_boundary(60)])
}

fn refuse(path: &str, message: &str) -> Error {
    at(path, &error!(InvalidOption, "{message}"))
}

fn locate(path: &str, error: &Error) -> Error {
    at(&join(path, error.option().unwrap_or_default()), error)
}

fn at(path: &str, error: &Error) -> Error {
    match path {
        // Such as a need for a zone's offsets, which is no fault of the text.
        _ if error.kind() != ErrorKind::InvalidOption => error.clone(),
        "" => error.clone(),
        path => Error::new(error.kind(), format!("{path}: {error}")).naming(&[path]),
    }
}
