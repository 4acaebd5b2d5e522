# The Rust workspace.

.PHONY: lint-rust format-rust test-core bench-growth

# A macro declares the simple policies, so `cargo fmt` does not find their files.
MACRO_MODULES := --edition 2024 $(patsubst %.lua,%.rs,$(wildcard src/policy/*.lua))

lint: lint-rust
lint-rust: setup
	cargo fmt --all --check
	rustfmt --check $(MACRO_MODULES)
	cargo clippy --locked --workspace $(addprefix --exclude ,$(WASMTIME_CRATES)) --all-targets -- -D warnings
	cargo build --locked -p paceline --no-default-features --target wasm32-unknown-unknown

format: format-rust
format-rust: setup
	cargo fmt --all
	rustfmt $(MACRO_MODULES)

test: test-core
test-core: setup
	cargo test --locked -p paceline

bench: bench-growth
bench-growth: setup
	cargo bench --locked -q -p paceline --bench growth
