# The WebAssembly component.

.PHONY: component lint-component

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
WASM_ONLY_CRATES := paceline-component paceline-component-wasi

lint: lint-component
lint-component: setup
	cargo clippy --locked $(addprefix -p ,$(WASM_ONLY_CRATES)) --target wasm32-unknown-unknown --profile wasm -- -D warnings
