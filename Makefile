.PHONY: demo test lint setup

demo: setup
	cargo build --locked --workspace
	target/debug/postroad demo

test: setup
	cargo test --locked --workspace

lint: setup
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

setup:
	@scripts/setup
