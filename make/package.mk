# A tarball that works wherever it is unpacked, and a Debian package.
PACKAGES := $(CURDIR)/target/packages
.PHONY: package test-packages

package:
	scripts/prerequisites package
	$(MAKE) stage INTERFACES=all
	rm -rf "$(PACKAGES)"
	packaging/package "$(STAGE)" "$(PACKAGES)"

# Also builds a clone of the latest commit, from cold.
test-packages: package
	scripts/prerequisites test-packages
	TUTTI_TEST_PROFILE=$(PROFILE) cargo test -p tutti-tests --test packages
