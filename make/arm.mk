# Tutti built for aarch64, and tested under emulation: see docs/arm.md.
.PHONY: stage-arm test-arm test-arm-suites
ARM_STAGE := $(CURDIR)/target/arm/stage
# The tests themselves are this machine's programs, which start Arm's.
ARM_TEST := TUTTI_PREFIX="$(ARM_STAGE)" cargo test -p tutti-tests --no-fail-fast \
	--config 'target."cfg(unix)".runner = "tests/arm/emulated"'

stage-arm:
	scripts/prerequisites build arm
	tests/arm/prepare
	tests/arm/cargo build --profile $(PROFILE) --workspace --exclude tutti-tests
	rm -rf "$(ARM_STAGE)"
	tests/arm/emulated scripts/install "$(subst target/,target/arm/aarch64-unknown-linux-gnu/,$(BUILT))" "$(ARM_STAGE)" all

# qemu-user has no cross-memory attach, seccomp or limit on address space, and hides a rank's code from
# mpiexec. The guest of tests/tests/arm.rs has a real kernel for most of these.
OF_A_REAL_KERNEL := kind_of_rendezvous cross_memory fall_back wrong_programs
# These start this machine's UCX, Slurm or other MPIs.
OF_X86_PROGRAMS := across_hosts starts_ahead between_two_groups through_each_interface

test-arm: stage-arm
	$(ARM_TEST) --test arm --test fortran -- $(addprefix --skip ,$(OF_X86_PROGRAMS) builds_the_modules)
	for cpu in neoverse-n1 a64fx; do QEMU_CPU=$$cpu tests/arm/cargo test -p tutti-datatype --test reductions --test constructors || exit; done
	for fabric in host tcp; do \
	    TUTTI_TEST_FABRIC=$$fabric $(ARM_TEST) $(filter-out cargo test -p tutti-tests --no-fail-fast,$(SUITES)) -- \
	        $(addprefix --skip ,$(OF_A_REAL_KERNEL) $(OF_X86_PROGRAMS)) || exit; \
	done
