# Other people's binaries, each under Tutti and under its own MPI. ONLY picks tests by name.
.PHONY: test-ecosystem test-fortran
test-ecosystem test-fortran: INTERFACES = all

test-ecosystem: stage
	scripts/prerequisites test ecosystem
	cargo test -p tutti-tests --test ecosystem -- --test-threads 1 $(ONLY)

# One at a time, since the tests of files share a file name.
test-fortran: stage
	python3 -B tests/conformance/main.py "$(STAGE)" target/conformance --jobs 1 --again all $(or $(ONLY),fortran)

# The profile's times, its page in a browser, and its places in Python. It needs a quiet machine.
.PHONY: test-profile
test-profile: INTERFACES = all
test-profile: stage
	scripts/prerequisites test profile
	TUTTI_TEST_QUIET=1 cargo test -p tutti-tests --test profile --test profile_tools -- --test-threads 1 --nocapture
