//! Reading a limiter's definition from JSON. The options themselves are checked when it is built.

use alloc::{borrow::Cow, format, string::String, vec::Vec};

use hifijson::{SliceLexer, token::Lex, value};

use crate::error::{Error, Quoted, Result, error};
use crate::options::{Options, Value};
use crate::parse::same_name;
use crate::policy::Kind;

const MAX_BYTES: usize = 256 * 1024;
/// Of objects and lists, so about half as many chains.
const MAX_DEPTH: usize = 32;
/// More than any policy has, and few enough to compare each with every other.
const MAX_OPTIONS: usize = 64;

type Json<'a> = value::Value<&'a str, Cow<'a, str>>;

/// One limiter of a definition.
pub(crate) struct Node {
    /// Where it is, such as `chain[1]`; empty at the top.
    pub path: String,
    pub shape: Shape,
    pub options: Options,
}

pub(crate) enum Shape {
    Limit(Kind),
    Chain(Vec<Node>),
}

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
            Err(cause) => {
                let before = &text[..text.floor_char_boundary(text.len() - lexer.as_slice().len())];
                let line = before.split('\n').count();
                let column = before.chars().rev().take_while(|&letter| letter != '\n').count() + 1;
                Err(error!(
                    InvalidOption,
                    "the definition is not JSON: {cause} at line {line}, column {column}"
                ))
            }
        }
    }

    /// An error from building this limiter, with the path of the option at fault in front.
    pub fn locate(&self, error: &Error) -> Error {
        at(&join(&self.path, error.option().unwrap_or_default()), error)
    }

    fn read(path: String, json: Json) -> Result<Self> {
        let Json::Object(fields) = json else {
            return Err(refuse(&path, "a limiter must be an object with \"policy\" or \"chain\""));
        };
        let (mut shape, mut options) = (None, Options::new());
        for (name, json) in fields {
            if !same_name(&name, "policy") && !same_name(&name, "chain") {
                add_option(&mut options, &path, &name, json)?;
            } else if shape.replace(Shape::read(join(&path, &name), &name, json)?).is_some() {
                return Err(refuse(&join(&path, &name), "a limiter has only one \"policy\" or \"chain\""));
            }
        }
        if options.get("strategy").and_then(Value::text).is_some_and(|it| same_name(it, "custom")) {
            return Err(refuse(
                &join(&path, "strategy"),
                "a custom strategy is a function, which JSON cannot hold",
            ));
        }
        let shape = shape.ok_or_else(|| refuse(&path, "a limiter needs \"policy\" or \"chain\""))?;
        Ok(Self { path, shape, options })
    }
}

impl Shape {
    fn read(path: String, field: &str, json: Json) -> Result<Self> {
        match (same_name(field, "chain"), json) {
            (false, Json::String(name)) => name.parse().map(Self::Limit).map_err(|error| at(&path, &error)),
            (false, _) => Err(refuse(&path, "it must be a name, such as \"token-bucket\"")),
            (true, Json::Array(members)) => {
                let read = |(index, member)| Node::read(format!("{path}[{index}]"), member);
                members.into_iter().enumerate().map(read).collect::<Result<_>>().map(Self::Chain)
            }
            (true, _) => Err(refuse(&path, "it must be a list of limiters")),
        }
    }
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

fn at(path: &str, error: &Error) -> Error {
    match path {
        "" => error.clone(),
        path => Error::new(error.kind(), format!("{path}: {error}")).naming(&[path]),
    }
}
