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

.PHONY: test-ugni
test-ugni: stage
	for fabric in ugni ugni-cramped ugni-faulty; do \
	    TUTTI_TEST_FABRIC=$$fabric $(SUITES) -- $(addprefix --skip ,$(OF_SM)) || exit; \
	done

# Verbs, on Soft-RoCE in an emulated guest, or on this machine's adapters. ONLY picks tests by name.
.PHONY: test-rdma test-rdma-hardware
RDMA_TESTS := cargo test -p tutti-tests --test openib --test iboffload

# Compiling in the guest is slow, so the programs are built before it starts.
test-rdma: stage
	scripts/prerequisites rxe
	$(RDMA_TESTS) programs_compile
	TUTTI_TEST_RXE=1 $(RDMA_TESTS) --config 'target."cfg(unix)".runner = "tests/rxe/guest"' \
		-- --test-threads 1 $(ONLY)

test-rdma-hardware: stage
	$(RDMA_TESTS) -- --test-threads 1 --skip in_the_guest $(ONLY)
