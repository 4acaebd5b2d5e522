# Mutation testing of the core. It is slow, so `make test` leaves it out.
#
#   make mutants                       a random sample, for ten minutes
#   make mutants PART=queue            the same of one part: charge, queue or store
#   make mutants BUDGET=0 SHARD=2/8    all of the third of eight shards
#   make mutants ONLY=pacer.rs         those that match a regular expression, and (a quirk) all field deletions
#
# It fails if a mutant was missed, which means a gap in the tests or a change that makes no difference.

.PHONY: mutants

MUTANTS_VERSION := 27.1.0
BUDGET ?= 10m
SHARD ?= 0/1
ONLY ?= .
PART ?= all

MUTATED.all := src/policy/**/*.rs src/limit/*.rs src/engine/**/*.rs
MUTATED.charge := src/limit/{charging,mod,pauses,refusing,key_lifetime}.rs
MUTATED.queue := src/engine/queue/*.rs src/limit/{wait_queue,rank}.rs
MUTATED.store := src/engine/shared/*.rs
MUTATED = $(foreach part,$(PART),$(or $(MUTATED.$(part)),$(error PART must be charge, queue, store or all)))

# `timeout` gives 124 when the budget is spent.
mutants: export PROPTEST_CASES ?= 300
mutants: export PROPTEST_MAX_SHRINK_ITERS := 0
mutants: setup
	cargo install -q cargo-mutants --version $(MUTANTS_VERSION) --locked --debug --root "$$PACELINE_CACHE/tools"
	timeout --foreground $(BUDGET) cargo mutants -p paceline --shuffle --shard $(SHARD) --re '$(ONLY)' \
	  $(patsubst %,--file '%',$(MUTATED)) --output "$$CARGO_TARGET_DIR" || [[ $$? =~ ^(2|3|124)$$ ]]
	cd "$$CARGO_TARGET_DIR/mutants.out"; wc -l {caught,missed,timeout,unviable}.txt; [ ! -s missed.txt ]
