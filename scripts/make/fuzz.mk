# Coverage-guided tests. `make test` only formats and lints them.

.PHONY: fuzz lint-fuzz format-fuzz

FUZZ_SECONDS ?= 300
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*)))

# The core has no unsafe code, so it needs no sanitizer, and therefore no nightly toolchain.
fuzz: setup
	command -v cargo-fuzz >/dev/null || cargo install cargo-fuzz --locked --debug --root "$$PACELINE_CACHE/tools"
	$(foreach target,$(FUZZ_TARGETS),$(call run-fuzzer,$(target)))

define run-fuzzer
mkdir -p fuzz/corpus/$(1)
cargo fuzz run --sanitizer none --debug-assertions $(1) fuzz/corpus/$(1) $(wildcard fuzz/seeds/$(1)) -- \
  -max_total_time=$(FUZZ_SECONDS) -timeout=20 -len_control=10 $(addprefix -dict=,$(wildcard fuzz/dictionaries/$(1).dict))

endef

lint: lint-fuzz
lint-fuzz: setup
	cargo fmt --manifest-path fuzz/Cargo.toml --check
	cargo clippy --manifest-path fuzz/Cargo.toml --locked -- -D warnings

format: format-fuzz
format-fuzz: setup
	cargo fmt --manifest-path fuzz/Cargo.toml
