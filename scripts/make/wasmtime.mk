# The crate paceline-wasmtime, and the scenario files in the Rust hosts.

.PHONY: lint-wasmtime demo-wasmtime wasmtime-programs test-wasmtime test-wasmtime-crate bench-wasmtime wasmtime-crate
.PHONY: puppet test-lending

WASM_ONLY_CRATES += paceline-empty-component paceline-example-guest paceline-puppet

# Kept apart from the rest of the workspace, whose features would make cargo build wasmtime once more.
WASMTIME_CRATES := paceline-wasmtime paceline-host-tests paceline-wasmtime-bench paceline-guest-tests
# Each build selects all of them and a test or an example, and so gets the same features.
ONE_WASMTIME := --locked $(addprefix -p ,$(WASMTIME_CRATES))

# The first checks wasmtime with the features that a user gets, as `make api` does. The second needs WASI's
# features too, so it lints on the tests' build instead of checking wasmtime again.
lint: lint-wasmtime
lint-wasmtime: setup
	cargo clippy $(subst -p paceline-guest-tests,,$(ONE_WASMTIME)) --all-targets -- -D warnings
	RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo build $(ONE_WASMTIME) --test guests

wasmtime-programs: setup
	cargo build $(ONE_WASMTIME) --examples --bin exchange-snapshots

# The demo runs the example `paced_calls` too, once it is built.
demo-wasmtime: wasmtime-programs demo

test: test-wasmtime test-wasmtime-crate
test-wasmtime: js wasmtime-programs
	cargo test $(ONE_WASMTIME)
	node --test host-tests/wasmtime/snapshots.test.js

puppet: setup
	$(call build-component,paceline-puppet,$$CARGO_TARGET_DIR/component/puppet.wasm)

test: test-lending
test-lending: puppet wasmtime-programs
	cargo test $(ONE_WASMTIME) --test lending
	$(call build-component,paceline-example-guest,$$CARGO_TARGET_DIR/component/plugin.wasm)
	"$$CARGO_TARGET_DIR/debug/examples/untrusted_guest" "$$CARGO_TARGET_DIR/component/plugin.wasm"

test-wasmtime-crate: crate wasmtime-crate node_modules/.package-lock.json
	node --test host-tests/wasmtime/install.test.js

# The packaged crate carries the component, so that its users need no wasm toolchain.
dist: wasmtime-crate
wasmtime-crate: component
	trap 'rm bindings/wasmtime/paceline.wasm' EXIT; cp dist/paceline.wasm bindings/wasmtime/; \
	  cargo package --locked -q -p paceline -p paceline-wasmtime --allow-dirty --no-verify
	cp "$$CARGO_TARGET_DIR"/package/paceline-wasmtime-$$(cargo pkgid -p paceline | sed 's/.*[#@]//').crate dist/

bench: bench-wasmtime
bench-wasmtime: puppet
	$(call build-component,paceline-empty-component,$$CARGO_TARGET_DIR/empty.wasm)
	cargo run --locked -q --release -p paceline-wasmtime-bench "$$CARGO_TARGET_DIR/empty.wasm"
	cargo run --locked -q --release -p paceline-wasmtime-bench --bin tenants
