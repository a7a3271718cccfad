# The MPI suites over UCX's shared memory and TCP, with the system's UCX and conda-forge's newest.
# Needs micromamba, unless NEWEST_UCX is a prefix that has UCX already.
NEWEST_UCX ?= $(CURDIR)/target/newest-ucx
.PHONY: test-ucx test-one-ucx
test-ucx: stage
	scripts/prerequisites test
	test -e "$(NEWEST_UCX)/lib/libucp.so.0" || \
	    micromamba create --quiet --yes --prefix "$(NEWEST_UCX)" --channel conda-forge ucx
	$(MAKE) test-one-ucx
	TUTTI_TEST_UCX="$(NEWEST_UCX)" $(MAKE) test-one-ucx

# `give_it_back` weighs all of a process's shared memory, and so would count UCX's own.
OF_BTLS := $(OF_SM) over_tcp cramped
test-one-ucx:
	cargo test -p ucx-sys
	cargo test -p tutti-tests --test ucx
	TUTTI_TEST_FABRIC=ucx-tcp $(SUITES) -- $(addprefix --skip ,$(OF_BTLS))
	TUTTI_TEST_FABRIC=ucx-sm $(SUITES) -- $(addprefix --skip ,$(OF_BTLS) give_it_back)

# The MPI suites over btl-ofi: on the system's libfabric and conda-forge's, on psm3 between test hosts,
# and under each strict profile. `make test-rdma` has verbs. psm3 does not lead to spawned jobs.
PROVIDERS ?= tcp newest psm3 $(addprefix strict-,cxi efa efa-direct opx psm3)
.PHONY: test-ofi test-ucc
test-ofi: stage
	scripts/prerequisites test
	for provider in $(PROVIDERS); do \
	    export TUTTI_TEST_FABRIC=ofi-$$provider; \
	    cargo test -p tutti-tests --test ofi each_provider && \
	    $(SUITES) -- $(addprefix --skip ,$(OF_SM) $(OF_ONE_HOST) give_it_back) \
	        $$(test $${provider#strict-} != psm3 || echo --skip library::spawn) || exit; \
	done

# The collectives' suites with bcol-ucc, on the UCC of conda-forge's Open MPI.
test-ucc: stage
	TUTTI_TEST_UCC="$$(tests/ecosystem/conda openmpi)" cargo test -p ucc-sys --test header
	cargo test -p tutti-tests --test ucc
	TUTTI_TEST_FABRIC=ucc cargo test -p tutti-tests --no-fail-fast --test cases -- $(COLLECTIVE) bcast_ collective_forms

.PHONY: test-ugni
test-ugni: stage
	for fabric in ugni ugni-cramped ugni-faulty; do \
	    TUTTI_TEST_FABRIC=$$fabric $(SUITES) -- $(addprefix --skip ,$(OF_SM)) || exit; \
	done

# Verbs, on Soft-RoCE in an emulated guest, or on this machine's adapters. ONLY picks tests by name,
# and leaves out the MPI suites.
.PHONY: test-rdma test-rdma-hardware test-verbs
IN_GUEST := --config 'target."cfg(unix)".runner = "tests/rxe/guest"'
PREPARE_GUEST := cargo run -q -p tutti-tests --bin prepare-guest
VERBS_TEST = cargo test -p tutti-tests --no-fail-fast $(RUNNER)
# These take minutes on an emulated processor, or more memory than the guest has.
TOO_BIG_FOR_GUEST := over_two_gib many_communicators live_communicators

test-rdma: stage
	scripts/prerequisites rxe
	$(PREPARE_GUEST)
	TUTTI_TEST_RXE=1 $(MAKE) test-verbs RUNNER='$$(IN_GUEST)' SKIP='$(TOO_BIG_FOR_GUEST)'
ifndef ONLY
	cargo test -p tutti-tests --test own_kernel -- --test-threads 1
endif

test-rdma-hardware: stage
	$(MAKE) test-verbs SKIP=in_the_guest

POINT_TO_POINT := cancel_ freed_in_flight wildcard_order type_odd_extents library::requests send_modes
# The broadcast case moves 150 MB, which is too much for the smallest packets.
COLLECTIVE := alltoall_ reduce_ library::communicators
ONE_SIDED := rma_ window_
verbs-options = -- --test-threads 1 $(addprefix --skip ,$(SKIP))
verbs-cases = TUTTI_TEST_FABRIC=$(1) $(VERBS_TEST) --test cases $(verbs-options) $(2)
test-verbs:
	$(VERBS_TEST) --test openib --test iboffload --test ucx_verbs $(verbs-options) $(ONLY)
ifndef ONLY
	TUTTI_TEST_FABRIC=openib $(VERBS_TEST) --test cases --test datatypes $(verbs-options)
	$(call verbs-cases,openib-cramped,$(POINT_TO_POINT) $(COLLECTIVE) rma_tickets)
	$(call verbs-cases,iboffload,$(COLLECTIVE) bcast_)
	$(call verbs-cases,iboffload-cramped,$(COLLECTIVE))
	$(call verbs-cases,ofi-verbs,$(POINT_TO_POINT))
	$(call verbs-cases,ucx-verbs,$(POINT_TO_POINT) $(COLLECTIVE) bcast_ collective_forms $(ONE_SIDED))
endif

# Figures as ratios to Open MPI, which needs micromamba. Run them on a quiet machine.
ROUNDS ?= 5
.PHONY: bench-rdma bench-ucx bench-ofi
bench-rdma: stage
	scripts/prerequisites rxe perftest
	bench/rdma "$(STAGE)" $(ROUNDS)

bench-ucx: stage
	bench/ucx "$(STAGE)" $(ROUNDS)

bench-ofi: stage
	bench/ofi "$(STAGE)" $(ROUNDS)
