//! The Lua script. `scripts/npm/embed-lua.ts` reads the list of its files from here.

use alloc::string::{String, ToString};

/// The text of the script. Each file may use the locals of those before it.
pub const SCRIPT: &str = concat!(
    include_str!("lua/arithmetic.lua"),
    include_str!("lua/batch.lua"),
    include_str!("lua/layouts.lua"),
    include_str!("lua/numbers.lua"),
    include_str!("lua/grants.lua"),
    include_str!("lua/keys.lua"),
    include_str!("lua/pages.lua"),
    include_str!("lua/bucket.lua"),
    include_str!("lua/carry.lua"),
    include_str!("lua/calendar.lua"),
    include_str!("lua/windows.lua"),
    include_str!("lua/log.lua"),
    include_str!("lua/holds.lua"),
    crate::policy::lua_twins!(),
    include_str!("lua/periods.lua"),
    include_str!("lua/moved.lua"),
    include_str!("lua/notes.lua"),
    include_str!("lua/overrides.lua"),
    include_str!("lua/plans.lua"),
    include_str!("lua/records.lua"),
    include_str!("lua/version-1.lua"),
    include_str!("lua/matching.lua"),
    include_str!("lua/related.lua"),
    include_str!("lua/decide.lua"),
    include_str!("lua/calls.lua"),
    include_str!("lua/names.lua"),
    include_str!("lua/moving.lua"),
    include_str!("lua/main.lua"),
);

/// The name by which `EVALSHA` knows the script. It is worked out at each call.
pub fn script_sha() -> String {
    sha1_smol::Sha1::from(SCRIPT).digest().to_string()
}
