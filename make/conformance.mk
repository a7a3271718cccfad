# The outside suites, and the count of the standard's functions: see docs/conformance.md.
# ONLY picks runs by name, and AGAIN=failed or AGAIN=all says which old results are not kept.
.PHONY: conformance conformance-checked conformance-quick test-large-message
AGAIN ?= stale
CONFORMANCE := python3 -B tests/conformance/main.py "$(STAGE)" target/conformance

conformance: stage
	$(CONFORMANCE) --again $(AGAIN) $(ONLY)

conformance-checked: stage
	$(CONFORMANCE) --again $(AGAIN) --check $(or $(ONLY),mpich)

# Part of `make test`.
conformance-quick: stage
	$(CONFORMANCE) --again all functions $(addprefix mpich/,errhan errors/io group info io topo)

# Needs 9 GB of memory.
test-large-message: stage
	"$(STAGE)/bin/mpicc" -O2 tests/programs/over_four_gib.c -o target/over_four_gib
	for btl in sm tcp; do \
	    "$(STAGE)/bin/mpiexec" --timeout 10min --mca btl self,$$btl -n 2 target/over_four_gib || exit; \
	done
