.PHONY: demo test lint plugins setup

demo: plugins
	target/debug/postroad demo --plugins plugins

test:
	@scripts/setup test
	cargo test --locked --workspace

lint:
	@scripts/setup lint
	scripts/lint-console
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cd plugins && ../scripts/with-wasm cargo fmt --all --check
	cd plugins && ../scripts/with-wasm cargo clippy --locked --target wasm32-unknown-unknown -- -D warnings

plugins: setup
	cargo build --locked --workspace
	scripts/with-wasm target/debug/postroad plugin build plugins

setup:
	@scripts/setup
