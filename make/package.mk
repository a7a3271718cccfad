# The packages, for glibc 2.28 and later: see docs/installing.md. FORMATS picks some of them.
PACKAGES := $(CURDIR)/target/packages
TOOLCHAIN := $(CURDIR)/target/packaging
# Cargo does not notice another linker, so this build has a folder of its own.
PORTABLE := $(CURDIR)/target/portable
.PHONY: package test-packages test-fortran-compilers

package:
	scripts/prerequisites package
	packaging/toolchain "$(TOOLCHAIN)"
	PATH="$(TOOLCHAIN)/bin:$$PATH" CARGO_TARGET_DIR="$(PORTABLE)" $(MAKE) stage INTERFACES=all \
	    BUILT="$(PORTABLE)/$(notdir $(BUILT))" STAGE="$(PORTABLE)/stage"
	rm -rf "$(PACKAGES)"
	PATH="$(TOOLCHAIN)/bin:$$PATH" packaging/package "$(PORTABLE)/stage" "$(PACKAGES)" $(FORMATS)

# One of the tests builds a clone of the latest commit, from cold. ONLY picks tests by name.
test-packages: package
	scripts/prerequisites test-packages
	TUTTI_PREFIX="$(PORTABLE)/stage" TUTTI_TEST_PROFILE=$(PROFILE) \
	    cargo test -p tutti-tests --test packages -- $(ONLY)

# The Fortran programs, built by two releases of flang and by ifx.
test-fortran-compilers: INTERFACES = all
test-fortran-compilers: stage
	scripts/prerequisites flang
	cargo test -p tutti-tests --test fortran_compilers -- $(ONLY)
