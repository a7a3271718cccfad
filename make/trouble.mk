# Long runs of what can go wrong.
.PHONY: trials soak test-chaos test-check loom miri

trials: stage
	TUTTI_TEST_TRIALS=500 cargo test -p tutti-tests --test surroundings harmed

# The transports run at once. Verbs come after them: beside them the emulated guest is starved.
SOAK_MINUTES ?= 30
SOAK_FABRICS ?= host tcp cluster ucx-sm ucx-tcp ugni-faulty chaos openib
SOAK := cargo test -q -p tutti-tests --test soak
soak: export TUTTI_TEST_SOAK_SECONDS = $(shell expr $(SOAK_MINUTES) '*' 60)
soak: stage
	scripts/prerequisites test rxe
	$(SOAK) --no-run
	$(MAKE) --jobs --keep-going $(addprefix soak-,$(SOAK_FABRICS))

soak-openib: | $(addprefix soak-,$(filter-out openib,$(SOAK_FABRICS)))
	$(PREPARE_GUEST)
	TUTTI_TEST_RXE=1 TUTTI_TEST_FABRIC=openib $(SOAK) $(IN_GUEST) -- --nocapture chosen

soak-%:
	TUTTI_TEST_FABRIC=$* $(SOAK) -- --nocapture chosen

test-chaos: stage
	TUTTI_TEST_FABRIC=chaos $(SUITES) -- $(addprefix --skip ,$(OF_SM) over_two_gib)

# The correct programs among the cases and the applications, under `mpiexec --check`. The two that
# are skipped have the mistakes that docs/conformance.md names.
test-check: export TUTTI_TEST_FABRIC = checked
test-check: INTERFACES = all
test-check: stage
	scripts/prerequisites test ecosystem
	cargo test -p tutti-tests --test cases cases::
	cargo test -p tutti-tests --test ecosystem -- --test-threads 1 --skip hpc_challenge --skip opencoarrays

loom:
	cargo test -p tutti-sync --features loom
	cargo test -p tutti-btl-sm --features loom model
	LOOM_MAX_PREEMPTIONS=4 cargo test -p tutti-bcol-sm model

miri:
	@cargo miri --version || { echo "Miri is not installed; it comes with a nightly Rust"; exit 1; }
	cargo miri test -p tutti-abi -p tutti-copy -p tutti-datatype --lib
