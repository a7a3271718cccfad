# The figures and the plot of docs/performance.md. It needs micromamba, for the peers, and a quiet
# machine. PARTS picks some of it; `bench/main.py --help` lists them.
.PHONY: bench
bench: stage
	test -x target/bench/bin/python || python3 -m venv target/bench
	target/bench/bin/pip install --quiet matplotlib
	target/bench/bin/python -B bench/main.py "$(STAGE)" --rounds $(ROUNDS) --plot docs/sizes.svg --only $(PARTS)

# A rank's memory at 64, 128 and 256 ranks, beside Open MPI's: see docs/performance.md.
.PHONY: bench-footprint
bench-footprint: stage
	bench/footprint "$(STAGE)"
