.PHONY: test-gpu test-gpu-models

# On a real GPU. A machine without Rust uses the tree that `make stage` has built elsewhere.
test-gpu: $(if $(shell PATH="$(PATH)" command -v cargo),stage)
	tests/gpu/run "$(STAGE)"

# Each mix of memory on the drivers' models, and the comparisons with the vendors' own files.
test-gpu-models: stage
	scripts/prerequisites test
	cargo test -p tutti-tests --no-fail-fast --test gpu_vendors --test gpu_at_length
