# Tutti built for aarch64, and tested under emulation: see docs/arm.md.
.PHONY: stage-arm test-arm
ARM_BUILT := target/arm/aarch64-unknown-linux-gnu/$(notdir $(BUILT))
ARM_STAGE := $(CURDIR)/target/arm/stage

stage-arm:
	scripts/prerequisites build arm
	tests/arm/prepare
	tests/arm/cargo build --profile $(PROFILE) --workspace --exclude tutti-tests
	rm -rf "$(ARM_STAGE)"
	tests/arm/emulated scripts/install "$(ARM_BUILT)" "$(ARM_STAGE)" all

# qemu-user has no cross-memory attach, seccomp or limit on address space, and hides a rank's code from
# mpiexec. The guest of tests/tests/arm.rs has a real kernel.
ARM_SKIP := kind_of_rendezvous cross_memory file_strided fall_back wrong_programs
# These need the test cluster, or x86's UCX or other MPIs.
ARM_SKIP += across_hosts starts_ahead between_two_groups through_each_interface
# These are slow, and the same on any processor.
ARM_SKIP += each_parameter builds_the_modules

# The tests themselves are this machine's programs, which start Arm's.
EMULATED := --config 'target."cfg(unix)".runner = "tests/arm/emulated"'
ARM_OPTIONS := $(EMULATED) -- $(addprefix --skip ,$(ARM_SKIP))

test-arm: export TUTTI_PREFIX = $(ARM_STAGE)
test-arm: stage-arm
	scripts/prerequisites test
	tests/arm/cargo test -p rdma-core-sys -p ucx-sys -p ofi-sys header
	QEMU_CPU=neoverse-n1 tests/arm/cargo test -p tutti-datatype --test reductions --test constructors
	QEMU_CPU=a64fx tests/arm/cargo test -p tutti-datatype --test reductions
	cargo test -p tutti-tests --no-fail-fast --test arm --test fortran $(ARM_OPTIONS)
	$(SUITES) $(ARM_OPTIONS)
	TUTTI_TEST_FABRIC=tcp $(SUITES) $(ARM_OPTIONS)
