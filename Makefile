.PHONY: demo test bench package test-deploy chaos lint plugins setup

demo: plugins
	target/debug/postroad demo --plugins plugins

test:
	@scripts/setup test
	cargo test --locked --workspace
	cd plugins && ../scripts/with-wasm cargo test --locked

# The long runs: power cuts and freezes on one route and on two, then a bad network, then replicas.
# The tests of links mostly wait, so they all run at once.
chaos: export CHAOS_KILLS ?= 500
chaos: export CHAOS_LEADERS ?= 500
chaos: export CHAOS_STRIDE ?= 1
chaos: export CHAOS_COMMIT_MIB ?= 60
chaos:
	@scripts/setup chaos
	cargo test --locked --workspace --test integration chaos:: -- --include-ignored --nocapture --skip chaos::links --skip chaos::replicas
	cargo test --locked --workspace --test integration chaos::links -- --ignored --nocapture --test-threads 16
	cargo test --locked --workspace --test integration chaos::replicas -- --ignored --nocapture
	cargo test --locked --workspace --test integration -- chaos::replicas::steps chaos::replicas::a_commit --nocapture --test-threads 1

lint:
	@scripts/setup lint
	scripts/lint-console
	scripts/dotnet lint
	cargo fmt --all --check
	cd tests/fuzz && cargo fmt --check
	cargo clippy --locked --manifest-path tests/fuzz/Cargo.toml --target-dir target -- -D warnings
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cd plugins && ../scripts/with-wasm cargo fmt --all --check
	cd plugins && ../scripts/with-wasm cargo clippy --locked --target wasm32-unknown-unknown -- -D warnings
	cd plugins && ../scripts/with-wasm cargo clippy --locked --all-targets -- -D warnings
	cd benches/peers && cargo fmt --check
	cargo clippy --locked --manifest-path benches/peers/Cargo.toml --target-dir target/peers -- -D warnings
	scripts/lint-dependencies

bench:
	@scripts/setup bench
	scripts/bench $(ONLY)

package: setup
	scripts/package

test-deploy: package plugins
	@scripts/setup deploy
	tests/deploy/debian.sh
	tests/deploy/compose.sh
	tests/deploy/helm.sh
	tests/deploy/git.sh

plugins: setup
	cargo build --locked --workspace
	scripts/with-wasm target/debug/postroad plugin build plugins

setup:
	@scripts/setup
