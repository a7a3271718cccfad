PREFIX ?= $(HOME)/.local
# A distribution's own folders: see docs/installing.md.
LIBDIR =
SYSCONFDIR =
# `dev` builds sooner and keeps debug assertions; only `release` is fit for measuring.
PROFILE ?= release
# `standard` leaves out MPICH's and Open MPI's interfaces, and Fortran.
INTERFACES ?= $(if $(filter dev,$(PROFILE)),standard,all)

export PATH := $(PATH):$(HOME)/.cargo/bin
BUILT := target/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
STAGE := $(CURDIR)/target/stage
OTHER_INTERFACES := tutti-fortran $(foreach it,mpich openmpi,tutti-bindings-$(it) tutti-fortran-$(it))
LEFT_OUT = tutti-tests $(if $(filter standard,$(INTERFACES)),$(OTHER_INTERFACES))

.PHONY: build install stage run test test-compilers reference lint lint-rust lint-scripts clean

build:
	scripts/prerequisites build
	cargo build --locked --profile $(PROFILE) --workspace $(addprefix --exclude ,$(LEFT_OUT))

install: build
	scripts/install "$(BUILT)" "$(DESTDIR)$(if $(LIBDIR),$(LIBDIR)/tutti,$(PREFIX))" $(INTERFACES)
	packaging/spread "$(DESTDIR)" "$(PREFIX)" "$(LIBDIR)" "$(SYSCONFDIR)"

# The tree that the example and the tests run against.
stage: build
	rm -rf "$(STAGE)"
	scripts/install "$(BUILT)" "$(STAGE)" $(INTERFACES)

run: stage
	"$(STAGE)/bin/mpicc" -O2 examples/heat.c -lm -o target/heat
	"$(STAGE)/bin/mpiexec" -n 4 target/heat

# Most job tests wait more than they compute, so at least four run at once.
TEST_THREADS := $(shell echo $$(( $$(nproc) < 4 ? 4 : $$(nproc) )))

test: INTERFACES = all
test:
	scripts/prerequisites --optional build test slurm
	scripts/run-suites \
	    '$(MAKE) lint-rust' '$(MAKE) lint-scripts' \
	    '$(MAKE) stage INTERFACES=$(INTERFACES)' \
	    '$(MAKE) -o stage conformance-quick' \
	    'RUST_TEST_THREADS=$(TEST_THREADS) cargo test --workspace --no-fail-fast' \
	    'cargo test -p tutti-sync -p tutti-btl-sm --features tutti-sync/loom,tutti-btl-sm/loom --lib model' \
	    '$(MAKE) -o stage test-rdma ONLY=smoke'

# The MPI suites again, over TCP and across hosts, less the tests that count on one host's memory.
.PHONY: test-tcp test-cluster hpcc bench-scale
SUITES := cargo test -p tutti-tests --no-fail-fast --test cases --test matching --test collectives --test datatypes
OF_ONE_HOST := each_parameter fall_back only_communicators_that_are_used
OF_SM := kind_of_rendezvous cross_memory past_the_caches

test-tcp: stage
	TUTTI_TEST_FABRIC=tcp $(SUITES) -- $(addprefix --skip ,$(OF_SM))

test-cluster: stage
	TUTTI_TEST_FABRIC=cluster $(SUITES) -- $(addprefix --skip ,$(OF_SM) $(OF_ONE_HOST))
	cargo test -p tutti-tests --test cluster_scale

hpcc: stage
	tests/cluster/hpcc "$(STAGE)"

bench-scale: stage
	tests/cluster/bench-scale "$(STAGE)"

# Needs micromamba, and 2 GB for a second Rust release.
test-compilers: stage
	test -x target/other-rust/bin/cargo || \
	    micromamba create --quiet --yes --prefix "$(CURDIR)/target/other-rust" --channel conda-forge rust=1.90
	OTHER_RUST="$(CURDIR)/target/other-rust" cargo test -p tutti-tests --test other_compiler

reference: stage
	env -i "$(STAGE)/bin/tutti" config reference >docs/parameters.md

lint:
	scripts/prerequisites build test
	$(MAKE) lint-rust lint-scripts

lint-rust:
	cargo fmt --all --check
	rustfmt --edition 2024 --check tools/tutti/templates/*.rs tests/faults/*.rs
	cargo clippy --workspace --all-targets -- -D warnings

lint-scripts:
	scripts/lint-scripts

# The longer suites, benchmarks and packages.
include $(wildcard make/*.mk)

clean:
	cargo clean

# Needs cargo-fuzz (`cargo install cargo-fuzz`). The parsers are safe Rust, so no sanitizer is used.
FUZZ_SECONDS ?= 600
.PHONY: fuzz
fuzz:
	mkdir -p mca-params/fuzz/corpus
	cd mca-params && cargo fuzz run --sanitizer none files fuzz/corpus tests/cases -- \
		-max_total_time=$(FUZZ_SECONDS) -timeout=5
