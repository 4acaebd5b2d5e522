# The Rust workspace.

.PHONY: lint-rust format-rust test-core bench-growth

lint: lint-rust
lint-rust: setup
	cargo fmt --all --check
	cargo clippy --locked --workspace $(addprefix --exclude ,$(WASMTIME_CRATES)) --all-targets -- -D warnings
	cargo build --locked -p paceline --no-default-features --target wasm32-unknown-unknown

format: format-rust
format-rust: setup
	cargo fmt --all

test: test-core
test-core: setup
	cargo test --locked -p paceline

bench: bench-growth
bench-growth: setup
	cargo bench --locked -q -p paceline --bench growth
