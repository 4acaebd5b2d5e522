# The two WebAssembly components, and their examples.

.PHONY: component lint-component lint-component-python component-tools guests
.PHONY: test-definitions test-component-hosts test-guests

# Builds the crate $(1) as the component $(2).
define build-component
cargo build --locked -p $(1) --target wasm32-unknown-unknown --profile wasm
mkdir -p "$$(dirname "$(2)")"
cargo run --locked -q -p paceline-componentize -- \
  "$$CARGO_TARGET_DIR/wasm32-unknown-unknown/wasm/$(subst -,_,$(1)).wasm" "$(2)"
endef

dist: component
component: setup
	$(call build-component,paceline-component,dist/paceline.wasm)
	$(call build-component,paceline-component-wasi,dist/paceline-wasi.wasm)

# These crates are empty on other targets.
GUEST_CRATES := rust-guest own-limiter-guest paceline-test-guest
WASM_ONLY_CRATES := paceline-component paceline-component-wasi $(GUEST_CRATES)

lint: lint-component
lint-component: setup
	cargo clippy --locked $(addprefix -p ,$(WASM_ONLY_CRATES)) --target wasm32-unknown-unknown --profile wasm -- -D warnings

COMPONENT_TOOLS := $$PACELINE_CACHE/component-tools
COMPONENT_BUILDS := $$CARGO_TARGET_DIR/component
COMPONENTIZE_PY := "$(COMPONENT_TOOLS)/bin/componentize-py" --quiet -d wit -d examples/component-guest/app.wit -w example:guest/app

component-tools: setup
	@host-tests/component/setup.sh

lint: lint-component-python
lint-component-python: component-tools
	rm -rf "$(COMPONENT_BUILDS)/python"
	$(COMPONENTIZE_PY) bindings "$(COMPONENT_BUILDS)/python"
	MYPYPATH="$(COMPONENT_BUILDS)/python" "$(COMPONENT_TOOLS)/bin/mypy" --strict --follow-imports silent \
	  --cache-dir "$(COMPONENT_TOOLS)/mypy" examples/component-host/host.py examples/component-guest/python/app.py \
	  examples/component-host/zones.py host-tests/component/*.py

test: test-definitions test-component-hosts test-guests

test-definitions: setup
	cargo test --locked -p paceline --all-features --test definitions

test-component-hosts: component component-tools node_modules/.package-lock.json
	node host-tests/component/transpile.js dist/paceline.wasm "$(COMPONENT_BUILDS)/jco"
	cc -std=gnu2x -Wall -Werror examples/component-host/host.c -o "$(COMPONENT_BUILDS)/host" \
	  -I"$(COMPONENT_TOOLS)/c/include" -L"$(COMPONENT_TOOLS)/c" -Wl,-rpath,"$(COMPONENT_TOOLS)/c" -lwasmtime
	node --test host-tests/component/*.test.js

guests: component-tools
	$(call build-component,rust-guest,$(COMPONENT_BUILDS)/rust-guest.wasm)
	$(call build-component,own-limiter-guest,$(COMPONENT_BUILDS)/own-limiter-guest.wasm)
	$(call build-component,paceline-test-guest,$(COMPONENT_BUILDS)/test-guest.wasm)
	$(COMPONENTIZE_PY) componentize -p examples/component-guest/python app -o "$(COMPONENT_BUILDS)/python-guest.wasm"

test-guests: component guests
	cargo test $(ONE_WASMTIME) --test guests
