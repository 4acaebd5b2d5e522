# The core crate's native handle, and the packaged crate.

.PHONY: lint-native test-native test-crate bench-native crate

lint: lint-native
lint-native: setup
	cargo clippy --locked -p paceline --all-features --all-targets -- -D warnings
	RUSTDOCFLAGS='-D warnings' cargo doc --locked -q -p paceline --all-features --no-deps
	for feature in std tokio smol metrics tracing redis sqlite time-zones axum; do \
	  cargo clippy --locked -q -p paceline --features $$feature -- -D warnings; \
	done

# The library's unit tests include loom's models, and its doctests the samples of the manual's Rust pages.
# The tests of shared limits start their own Valkey servers.
test: test-native test-crate
test-native: setup
	cargo test --locked -p paceline --all-features --lib --test native --test axum
	cargo test --locked -p paceline --features std --lib native::zones
	cargo test --locked -p paceline --all-features --doc
	cargo run --locked -p paceline --all-features --example paced_client

test-crate: crate
	host-tests/install-crate.sh

dist: crate
crate: setup
	cargo package --locked -q -p paceline --allow-dirty --no-verify
	mkdir -p dist
	cp "$$CARGO_TARGET_DIR"/package/paceline-$$(cargo pkgid -p paceline | sed 's/.*[#@]//').crate dist/

bench: bench-native
bench-native: setup
	cargo run --locked -q --release -p paceline-native-bench
