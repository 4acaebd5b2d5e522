//! Calls each export in any order, with any value of its types. An error is fine, and a trap is not.

use std::path::Path;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, ResourceAny, Type, Val};
use wasmtime::{Result, bail};

use crate::stock::{App, ENGINE, paceline};

const INSTANCES: u64 = 300;
const CALLS: usize = 400;

const ODD_NUMBERS: [u64; 8] =
    [1_000, 1_000_000, 1_000_000_000, 1 << 32, (1 << 53) - 1, 1 << 53, i64::MAX as u64, u64::MAX];
const KEYS: [&str; 3] = ["a", "b", "requests"];
const ODD_TEXTS: &str = "|\0|é| |0|1|-1|0.5|NaN|1e400|1s|1ns|36500d|18446744073709551615|limit|per|burst|by|tokens|\
    strategy|custom|byFunction|true|keys.max|unlimited|token-bucket|openai|retry-after|x-ratelimit-remaining|\
    x-ratelimit-reset|ratelimit|\"a\";r=0;t=99999999999|::1|10.0.0.0/8|[::ffff:1.2.3.4]:80|forwarded|UTC|Europe/Berlin|1mo|timeZone|{|\
    {\"policy\":\"concurrency\",\"limit\":1}|{\"chain\":[{\"policy\":\"sliding-log\",\"limit\":2,\"per\":\"1s\"}]}";

#[tokio::test(start_paused = true)]
async fn nothing_that_a_guest_passes_traps() -> Result<()> {
    call_at_random(&paceline()).await
}

#[tokio::test(start_paused = true)]
async fn nothing_that_a_host_passes_traps() -> Result<()> {
    call_at_random(&paceline().with_file_name("paceline.wasm")).await
}

async fn call_at_random(path: &Path) -> Result<()> {
    let component = Component::from_file(&ENGINE, path)?;
    let exports = exports(&component);
    let mut has_worked = vec![false; exports.len()];
    for seed in 0..INSTANCES {
        let mut app = App::start_with_host(&component).await?;
        let mut junk = Junk { random: seed, ..Junk::default() };
        for _ in 0..CALLS {
            let at = junk.below(exports.len());
            let (name, index) = &exports[at];
            let function = app.instance.get_func(&mut app.store, index).expect("it is exported");
            let signature = function.ty(&app.store);
            let arguments = signature.params().map(|(_, kind)| junk.value(&kind)).collect::<Option<Vec<_>>>();
            let Some(arguments) = arguments else { continue };
            // The component model itself forbids lending a resource and handing it over in one call.
            if matches!(arguments[..], [Val::Resource(lent), .., Val::Resource(given)] if lent == given) {
                continue;
            }
            let mut results = vec![Val::Bool(false); signature.results().len()];
            if let Err(trap) = function.call_async(&mut app.store, &arguments, &mut results).await {
                bail!("seed {seed}: {name} with {arguments:?}: {trap:?}");
            }
            has_worked[at] |= !matches!(results[..], [Val::Result(Err(_))]);
            results.iter().for_each(|result| junk.remember(result));
            if junk.below(20) == 0 && !junk.resources.is_empty() {
                let at = junk.below(junk.resources.len());
                junk.resources.remove(at).resource_drop_async(&mut app.store).await?;
            }
            if junk.below(20) == 0 {
                app.clock.step_wall(1);
            }
        }
        for resource in junk.resources {
            resource.resource_drop_async(&mut app.store).await?;
        }
    }
    let failing: Vec<_> = exports.iter().zip(has_worked).filter(|it| !it.1).map(|it| &it.0.0).collect();
    assert!(failing.is_empty(), "no call got past the checks of {failing:?}");
    Ok(())
}

/// All but those that wait. `own-members.begin` makes their requests.
fn exports(component: &Component) -> Vec<(String, ComponentExportIndex)> {
    let mut functions = Vec::new();
    for (interface, export) in component.component_type().exports(&ENGINE) {
        let ComponentItem::ComponentInstance(instance) = export.ty else { continue };
        let parent = component.get_export_index(None, interface);
        for (name, export) in instance.exports(&ENGINE) {
            let ComponentItem::ComponentFunc(signature) = export.ty else { continue };
            let index = component.get_export_index(parent.as_ref(), name).expect("it is exported");
            functions.extend((!signature.async_()).then(|| (format!("{interface}#{name}"), index)));
        }
    }
    functions
}

/// Makes values, often of what earlier calls have returned.
#[derive(Default)]
struct Junk {
    random: u64,
    resources: Vec<ResourceAny>,
    numbers: Vec<u64>,
    need: Option<Val>,
    snapshot: Vec<Val>,
}

impl Junk {
    fn below(&mut self, end: usize) -> usize {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.random >> 33) as usize % end
    }

    fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items: Vec<_> = items.into_iter().collect();
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len())))
    }

    fn number(&mut self) -> Option<u64> {
        match self.below(10) {
            0 | 1 => self.pick(ODD_NUMBERS),
            2 if !self.numbers.is_empty() => self.pick(self.numbers.clone()),
            _ => self.pick(0..4),
        }
    }

    /// None if it takes a resource that no call has returned yet.
    fn value(&mut self, kind: &Type) -> Option<Val> {
        Some(match kind {
            Type::Bool => Val::Bool(self.below(2) == 0),
            Type::U8 => Val::U8(self.number()? as u8),
            Type::U32 => Val::U32(self.number()? as u32),
            Type::U64 => Val::U64(self.number()?),
            Type::S32 => Val::S32(self.pick([0, 0, 1, -1, i32::MIN, i32::MAX])?),
            Type::S64 => Val::S64(self.pick([0, 1, -1, (1 << 53) - 1, 1 - (1 << 53), i64::MIN, i64::MAX])?),
            Type::Float64 => Val::Float64(self.pick([0.0, 0.5, 1.0, 2.0, -1.0, 1e-300, 1e300, f64::NAN])?),
            Type::String if self.below(2) == 0 => Val::String(self.pick(KEYS)?.into()),
            Type::String if self.below(50) == 0 => Val::String("aé".repeat(self.pick([50, 30_000])?)),
            Type::String => Val::String(self.pick(ODD_TEXTS.split('|'))?.into()),
            Type::List(list) if list.ty() == Type::U8 => {
                let (mut bytes, at) = (self.snapshot.clone(), self.below(2 * self.snapshot.len() + 1));
                bytes.get_mut(at).into_iter().for_each(|byte| *byte = Val::U8(at as u8));
                Val::List(bytes)
            }
            Type::List(list) if is_member_plan(&list.ty()) && self.below(4) > 0 => {
                let Val::Record(mut fields) = self.value(&list.ty())? else { unreachable!() };
                // An empty name fits any lone limiter, and a plan needs at least one number.
                fields[0].1 = Val::String(String::new());
                fields[1].1 = Val::Option(Some(Box::new(Val::U64(self.number()?))));
                Val::List(vec![Val::Record(fields)])
            }
            Type::List(list) => {
                let length = self.pick([0, 0, 1, 1, 2, 3])?;
                Val::List((0..length).map(|_| self.value(&list.ty())).collect::<Option<_>>()?)
            }
            Type::Record(record) if is_need(record.fields().map(|field| field.name)) && self.below(4) > 0 => {
                self.need.clone()?
            }
            Type::Record(record) => Val::Record(
                record
                    .fields()
                    .map(|it| Some((it.name.into(), self.value(&it.ty)?)))
                    .collect::<Option<_>>()?,
            ),
            Type::Tuple(tuple) => Val::Tuple(tuple.types().map(|it| self.value(&it)).collect::<Option<_>>()?),
            Type::Variant(variant) => {
                let case = self.pick(variant.cases())?;
                let payload = case.ty.and_then(|kind| self.value(&kind));
                Val::Variant(case.name.into(), payload.map(Box::new))
            }
            Type::Enum(names) => Val::Enum(self.pick(names.names())?.into()),
            Type::Option(_) if self.below(4) > 0 => Val::Option(None),
            Type::Option(option) => Val::Option(Some(Box::new(self.value(&option.ty())?))),
            Type::Own(wanted) | Type::Borrow(wanted) => {
                let resource =
                    self.pick(self.resources.clone().into_iter().filter(|it| it.ty() == *wanted))?;
                if matches!(kind, Type::Own(_)) {
                    self.resources.retain(|other| *other != resource);
                }
                Val::Resource(resource)
            }
            _ => unimplemented!("{kind:?}"),
        })
    }

    fn remember(&mut self, value: &Val) {
        match value {
            Val::U64(number) => self.numbers.push(*number),
            Val::Resource(resource) => self.resources.push(*resource),
            Val::List(bytes) if matches!(bytes[..], [Val::U8(_), ..]) => self.snapshot = bytes.clone(),
            Val::Record(fields) if is_need(fields.iter().map(|(name, _)| name.as_str())) => {
                self.need = Some(value.clone());
            }
            Val::Record(fields) => fields.iter().for_each(|(_, field)| self.remember(field)),
            Val::Tuple(items) => items.iter().for_each(|item| self.remember(item)),
            Val::Variant(_, Some(inner))
            | Val::Option(Some(inner))
            | Val::Result(Ok(Some(inner)) | Err(Some(inner))) => self.remember(inner),
            _ => {}
        }
    }
}

fn is_member_plan(kind: &Type) -> bool {
    matches!(kind, Type::Record(record) if record.fields().any(|field| field.name == "start-day"))
}

fn is_need<'a>(fields: impl Iterator<Item = &'a str>) -> bool {
    fields.eq(["table", "key"])
}
