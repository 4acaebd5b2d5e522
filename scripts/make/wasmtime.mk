# The crate paceline-wasmtime, and the scenario files in the Rust hosts.

.PHONY: lint-wasmtime demo-wasmtime wasmtime-example test-wasmtime test-wasmtime-crate bench-wasmtime wasmtime-crate
.PHONY: puppet test-lending

WASM_ONLY_CRATES += paceline-empty-component paceline-example-guest paceline-puppet

# Kept apart from the rest of the workspace, whose features would make cargo build wasmtime once more.
WASMTIME_CRATES := paceline-wasmtime paceline-host-tests paceline-wasmtime-bench paceline-guest-tests

lint: lint-wasmtime
lint-wasmtime: setup
	cargo clippy --locked $(addprefix -p ,$(WASMTIME_CRATES)) --all-targets -- -D warnings

# The demo runs this example too, once it is built.
demo-wasmtime: wasmtime-example demo
wasmtime-example: setup
	cargo build --locked -p paceline-wasmtime --example paced_calls

test: test-wasmtime test-wasmtime-crate
test-wasmtime: js
	cargo test --locked $(addprefix -p ,$(WASMTIME_CRATES))
	node --test host-tests/wasmtime/snapshots.test.js

puppet: setup
	$(call build-component,paceline-puppet,$$CARGO_TARGET_DIR/component/puppet.wasm)

test: test-lending
test-lending: puppet
	cargo test --locked -p paceline-wasmtime -p paceline-host-tests --test lending
	$(call build-component,paceline-example-guest,$$CARGO_TARGET_DIR/component/plugin.wasm)
	cargo run --locked -q -p paceline-wasmtime --example untrusted_guest "$$CARGO_TARGET_DIR/component/plugin.wasm"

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
